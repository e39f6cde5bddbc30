//! The forward-backward algorithm.
//!
//! The forward pass stores each state's likelihood as `exp(score) * factor`, where `score` is that
//! of the best path and `factor` accounts for all other paths. It records each arc's fraction of
//! the likelihood that enters its state, and the backward pass only distributes occupancy by those
//! fractions. No value can underflow.

use pulp::Simd;

use super::network::{Arcs, LOG_ZERO, Network, is_possible, subtract_max_score};
use crate::runtime::simd::Lanes;

/// A smaller occupancy is set to zero, which also avoids slow subnormal numbers.
const MIN_OCCUPANCY: f32 = 1e-12;
/// A factor is folded into its score before it can exceed `2^MAX_FACTOR_BITS`.
const MAX_FACTOR_BITS: usize = 16;

/// Working memory, and the expected transition counts of all sequences so far.
pub struct ForwardBackward<'a> {
    network: &'a Network,
    arc_fractions: Vec<f32>,
    /// A row of states for each of the network's diagonals.
    pub arc_counts: Vec<f64>,
    pub entry_counts: Vec<f64>,
    pub exit_counts: Vec<f64>,
}

impl<'a> ForwardBackward<'a> {
    pub fn new(network: &'a Network) -> Self {
        let zeros = |row_count: usize| vec![0.0; row_count * network.stride];
        Self {
            network,
            arc_fractions: Vec::new(),
            arc_counts: zeros(network.state_offsets.len()),
            entry_counts: zeros(1),
            exit_counts: zeros(1),
        }
    }

    /// Overwrites the emission scores in `rows` with state occupancies, and adds to the counts.
    /// Returns the log likelihood, or `None` if no path exists.
    #[inline(always)]
    pub fn accumulate<S: Simd>(&mut self, simd: S, rows: &mut [f32]) -> Option<f64> {
        let network = self.network;
        let (final_scores, score_offset) = network.with_arcs(
            #[inline(always)]
            |arcs| self.run_forward_pass(simd, arcs, rows),
        );
        let exit_scores = || {
            final_scores[network.margin..]
                .iter()
                .zip(&network.exit_scores)
                .map(|(a, b)| a + b)
        };
        let max_score = exit_scores().fold(LOG_ZERO, f32::max);
        if !is_possible(max_score) {
            return None;
        }
        let last_row_start = rows.len() - network.stride;
        let mut sum = 0.0;
        for (occupancy, score) in rows[last_row_start..].iter_mut().zip(exit_scores()) {
            *occupancy = if is_possible(score) {
                (score - max_score).exp()
            } else {
                0.0
            };
            sum += *occupancy;
        }
        rows[last_row_start..]
            .iter_mut()
            .for_each(|occupancy| *occupancy /= sum);
        network.with_arcs(
            #[inline(always)]
            |arcs| self.run_backward_pass(simd, arcs, rows),
        );
        add_to_totals(&mut self.entry_counts, rows);
        add_to_totals(&mut self.exit_counts, &rows[last_row_start..]);
        Some(score_offset + f64::from(max_score) + f64::from(sum.ln()))
    }

    /// Returns the last frame's scores, and the offset that was subtracted from them.
    #[inline(always)]
    fn run_forward_pass<S: Simd>(
        &mut self,
        simd: S,
        arcs: Arcs,
        emissions: &[f32],
    ) -> (Vec<f32>, f64) {
        let (stride, margin, diagonal_count) = (arcs.stride, arcs.margin, arcs.state_offsets.len());
        self.arc_fractions
            .resize(emissions.len() * diagonal_count, 0.0);
        let row_len = stride + 2 * margin;
        let (mut score_buffer, mut factor_buffer) =
            (vec![LOG_ZERO; 2 * row_len], vec![1.0; 2 * row_len]);
        let ((mut scores, mut next_scores), (mut factors, mut next_factors)) = (
            score_buffer.split_at_mut(row_len),
            factor_buffer.split_at_mut(row_len),
        );
        for (score, (entry, emission)) in scores[margin..]
            .iter_mut()
            .zip(self.network.entry_scores.iter().zip(emissions))
        {
            *score = entry + emission;
        }
        let (mut score_offset, log_zero) = (0.0, Lanes::splat(simd, LOG_ZERO));
        // Each frame can multiply a factor by the number of diagonals.
        let folding_interval =
            (MAX_FACTOR_BITS / (2 * diagonal_count - 1).ilog2().max(1) as usize).max(1);
        let mut frames_until_folding = folding_interval;
        let frames = emissions
            .chunks_exact(stride)
            .zip(self.arc_fractions.chunks_exact_mut(stride * diagonal_count));
        for (emissions, arc_fractions) in frames.skip(1) {
            for index in (0..stride).step_by(S::F32_LANES) {
                let (mut max_score, mut sum) = (log_zero + log_zero, log_zero.broadcast(0.0));
                for i in 0..diagonal_count {
                    max_score = max_score.max(arcs.score_arcs(simd, i, scores, index));
                }
                (max_score + Lanes::load(simd, &emissions[index..]))
                    .max(log_zero)
                    .store(&mut next_scores[margin + index..]);
                for i in 0..diagonal_count {
                    let fraction = (arcs.score_arcs(simd, i, scores, index) - max_score).exp()
                        * arcs.load_source_values(simd, i, factors, index);
                    fraction.store(&mut arc_fractions[i * stride + index..]);
                    sum = sum + fraction;
                }
                sum.store(&mut next_factors[margin + index..]);
                let scale = sum.broadcast(1.0) / sum;
                for i in 0..diagonal_count {
                    let fraction = &mut arc_fractions[i * stride + index..];
                    (Lanes::load(simd, fraction) * scale).store(fraction);
                }
            }
            (scores, next_scores, factors, next_factors) =
                (next_scores, scores, next_factors, factors);
            frames_until_folding -= 1;
            if frames_until_folding == 0 {
                frames_until_folding = folding_interval;
                fold_factors_into_scores(
                    simd,
                    &mut scores[margin..][..stride],
                    &mut factors[margin..],
                );
                score_offset += subtract_max_score(simd, &mut scores[margin..][..stride]);
            }
        }
        fold_factors_into_scores(
            simd,
            &mut scores[margin..][..stride],
            &mut factors[margin..],
        );
        (scores.to_vec(), score_offset)
    }

    #[inline(always)]
    fn run_backward_pass<S: Simd>(&mut self, simd: S, arcs: Arcs, occupancies: &mut [f32]) {
        let (stride, margin, diagonal_count) = (arcs.stride, arcs.margin, arcs.state_offsets.len());
        let (zero, row_len) = (Lanes::splat(simd, 0.0), stride + 2 * margin);
        let mut flows = vec![0.0; row_len * diagonal_count];
        let counts = &mut self.arc_counts[..diagonal_count * stride];
        for frame in (1..occupancies.len() / stride).rev() {
            let (earlier, later) = occupancies[(frame - 1) * stride..].split_at_mut(stride);
            for i in 0..diagonal_count {
                let arc_fractions = &self.arc_fractions[(frame * diagonal_count + i) * stride..];
                for index in (0..stride).step_by(S::F32_LANES) {
                    let flow = Lanes::load(simd, &later[index..])
                        * Lanes::load(simd, &arc_fractions[index..]);
                    let flow = flow
                        .greater_than(zero.broadcast(MIN_OCCUPANCY))
                        .select_or_zero(flow);
                    flow.store(&mut flows[i * row_len + margin + index..]);
                    add_to_totals(
                        &mut counts[i * stride + index..][..S::F32_LANES],
                        &flow.to_array(),
                    );
                }
            }
            for index in (0..stride).step_by(S::F32_LANES) {
                let mut occupancy = zero;
                for (i, &state_offset) in arcs.state_offsets.iter().enumerate() {
                    occupancy = occupancy
                        + Lanes::load_shifted(
                            simd,
                            &flows,
                            i * row_len + margin + index,
                            state_offset,
                        );
                }
                occupancy.store(&mut earlier[index..]);
            }
        }
    }
}

/// Adds `ln(factor)` to each score, and resets the factor to 1.
#[inline(always)]
fn fold_factors_into_scores<S: Simd>(simd: S, scores: &mut [f32], factors: &mut [f32]) {
    for index in (0..scores.len()).step_by(S::F32_LANES) {
        (Lanes::load(simd, &scores[index..]) + Lanes::load(simd, &factors[index..]).ln())
            .store(&mut scores[index..]);
        Lanes::splat(simd, 1.0).store(&mut factors[index..]);
    }
}

#[inline(always)]
fn add_to_totals(totals: &mut [f64], values: &[f32]) {
    for (total, &value) in totals.iter_mut().zip(values) {
        *total += f64::from(value);
    }
}
