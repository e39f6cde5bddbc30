//! The best path through a model, from its entry to its exit.

use pulp::Simd;

use super::HmmSet;
use super::network::{
    Arcs, LOG_ZERO, Network, RESCALING_INTERVAL_FRAMES, is_possible, subtract_max_score,
};
use super::scorer::GaussianScorer;
use crate::error::Result;
use crate::runtime::simd::Lanes;
use crate::runtime::workers::Workers;

/// Frames are scored this many at a time, so that their scores stay in the cache.
const BLOCK_FRAMES: usize = 256;

pub struct Viterbi {
    dimension_count: usize,
    pub scorer: GaussianScorer,
    network: Network,
}

impl Viterbi {
    pub fn new(hmm_set: &HmmSet) -> Result<Self> {
        let models: Vec<usize> = (0..hmm_set.transitions.len()).collect();
        Ok(Self {
            dimension_count: hmm_set.dimension_count,
            scorer: GaussianScorer::new(hmm_set)?,
            network: Network::new(hmm_set, &models),
        })
    }

    /// Each model's log likelihood, or minus infinity where it has no path.
    pub fn score_models(&self, frames: &[f32], workers: &Workers) -> Result<Vec<f64>> {
        let (rows, score_offset) = self.compute_trellis(frames, false, workers)?;
        Ok((0..self.network.state_ranges.len())
            .map(|model| self.find_final_state(&rows, score_offset, model).1)
            .collect())
    }

    /// Returns the score of `model`, and the state of each frame. The states are empty if no path
    /// exists.
    pub fn align(
        &self,
        frames: &[f32],
        model: usize,
        workers: &Workers,
    ) -> Result<(f64, Vec<usize>)> {
        let (rows, score_offset) = self.compute_trellis(frames, true, workers)?;
        let (mut state, score) = self.find_final_state(&rows, score_offset, model);
        let mut states =
            vec![0; frames.len() / self.dimension_count * usize::from(score.is_finite())];
        // Only the best path's predecessors are needed, so they are recomputed instead of stored.
        let (first_state, previous_rows) = (
            self.network.state_ranges[model].start,
            rows.rchunks_exact(self.network.row_len()).skip(1),
        );
        self.network.with_arcs(
            #[inline(always)]
            |arcs| {
                for (slot, previous_row) in states.iter_mut().rev().zip(previous_rows) {
                    *slot = state - first_state;
                    state = arcs.find_best_source(previous_row, state);
                }
            },
        );
        Ok((score, states))
    }

    fn find_final_state(&self, rows: &[f32], score_offset: f64, model: usize) -> (usize, f64) {
        let final_scores = &rows[rows.len() - self.network.row_len() + self.network.margin..];
        match self
            .network
            .find_best_exit(final_scores, self.network.state_ranges[model].clone())
        {
            (state, score) if is_possible(score) => (state, score_offset + f64::from(score)),
            (state, _) => (state, f64::NEG_INFINITY),
        }
    }

    /// Returns the score rows of all frames or of the last block, preceded by one earlier row; and
    /// the offset subtracted from them.
    fn compute_trellis(
        &self,
        frames: &[f32],
        keeps_all_rows: bool,
        workers: &Workers,
    ) -> Result<(Vec<f32>, f64)> {
        let (network, row_len) = (&self.network, self.network.row_len());
        let kept_row_count = (frames.len() / self.dimension_count).min(if keeps_all_rows {
            usize::MAX
        } else {
            BLOCK_FRAMES
        });
        let (mut rows, mut score_offset) =
            (Vec::with_capacity((kept_row_count + 1) * row_len), 0.0);
        rows.resize(row_len, LOG_ZERO);
        for (i, block) in frames
            .chunks(BLOCK_FRAMES * self.dimension_count)
            .enumerate()
        {
            workers.check_cancelled()?;
            let emissions = self
                .scorer
                .score_frames(block, &network.state_indices, network.stride);
            if !keeps_all_rows {
                rows.drain(..rows.len() - row_len);
            }
            let start = rows.len() - row_len;
            rows.resize(
                rows.len() + block.len() / self.dimension_count * row_len,
                LOG_ZERO,
            );
            score_offset += vectorized!(simd => network.with_arcs(
                #[inline(always)]
                |arcs| self.fill_trellis_rows(simd, arcs, &emissions, &mut rows[start..], i == 0),
            ));
        }
        Ok((rows, score_offset))
    }

    /// Fills each row after the first, and returns the offset that it subtracted.
    #[inline(always)]
    fn fill_trellis_rows<S: Simd>(
        &self,
        simd: S,
        arcs: Arcs,
        emissions: &[f32],
        rows: &mut [f32],
        is_start: bool,
    ) -> f64 {
        let row_len = arcs.stride + 2 * arcs.margin;
        let (mut score_offset, log_zero) = (0.0, Lanes::splat(simd, LOG_ZERO));
        for (frame, emissions) in emissions.chunks_exact(arcs.stride).enumerate() {
            let (previous_row, next_row) = rows[frame * row_len..].split_at_mut(row_len);
            let next_row = &mut next_row[arcs.margin..][..arcs.stride];
            for index in (0..arcs.stride).step_by(S::F32_LANES) {
                let mut best = if is_start && frame == 0 {
                    Lanes::load(simd, &self.network.entry_scores[index..])
                } else {
                    log_zero
                };
                for diagonal in 0..arcs.state_offsets.len() {
                    best = best.max(arcs.score_arcs(simd, diagonal, previous_row, index));
                }
                (best + Lanes::load(simd, &emissions[index..])).store(&mut next_row[index..]);
            }
            if (frame + 1).is_multiple_of(RESCALING_INTERVAL_FRAMES) {
                score_offset += subtract_max_score(simd, next_row);
            }
        }
        score_offset
    }
}
