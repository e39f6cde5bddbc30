//! The sufficient statistics that one Baum-Welch iteration accumulates for a model.

use std::ops::Range;

use pulp::Simd;

use super::forward_backward::ForwardBackward;
use super::network::Network;
use super::scorer::{GaussianScorer, ScoreOutput};
use super::{CovarianceType, build_consecutive_ranges};
use crate::runtime::simd::MAX_LANES;

/// A frame with a smaller occupancy of a Gaussian is omitted from its sums.
const MIN_OCCUPANCY: f32 = 1e-6;

/// For each Gaussian, the weighted count of frames, their sum, and the sum of their products.
pub struct Moments {
    dimension_count: usize,
    covariance_type: CovarianceType,
    row_len: usize,
    accumulators: Vec<f64>,
}

impl Moments {
    /// A shared covariance needs no products here, since their total is known in advance.
    pub fn new(
        gaussian_count: usize,
        dimension_count: usize,
        covariance_type: CovarianceType,
    ) -> Self {
        let row_len = 1
            + dimension_count
            + match covariance_type {
                CovarianceType::Diagonal => dimension_count,
                CovarianceType::Full => dimension_count * dimension_count,
                CovarianceType::Shared => 0,
            };
        Self {
            dimension_count,
            covariance_type,
            row_len,
            accumulators: vec![0.0; gaussian_count * row_len],
        }
    }

    #[inline(always)]
    pub fn add(&mut self, gaussian: usize, weight: f64, frame: &[f32]) {
        let (count, remainder) =
            self.accumulators[gaussian * self.row_len..][..self.row_len].split_at_mut(1);
        let (sums, products) = remainder.split_at_mut(self.dimension_count);
        count[0] += weight;
        add_scaled(sums, weight, frame);
        match self.covariance_type {
            CovarianceType::Diagonal => {
                for (product, &value) in products.iter_mut().zip(frame) {
                    *product += weight * f64::from(value) * f64::from(value);
                }
            }
            CovarianceType::Full => {
                for (row, &value) in products.chunks_exact_mut(self.dimension_count).zip(frame) {
                    add_scaled(row, weight * f64::from(value), frame);
                }
            }
            CovarianceType::Shared => {}
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.accumulators
            .iter_mut()
            .zip(&other.accumulators)
            .for_each(|(a, b)| *a += b);
    }

    pub fn count(&self, gaussian: usize) -> f64 {
        self.accumulators[gaussian * self.row_len]
    }

    pub fn mean(&self, gaussian: usize) -> Vec<f64> {
        let sums = &self.accumulators[gaussian * self.row_len + 1..][..self.dimension_count];
        sums.iter().map(|sum| sum / self.count(gaussian)).collect()
    }

    /// The covariance about the mean: a row of variances or a full matrix, as `covariance_type`
    /// says.
    pub fn covariance(&self, gaussian: usize) -> Vec<f64> {
        let (mean, dimension_count) = (self.mean(gaussian), self.dimension_count);
        let products =
            &self.accumulators[gaussian * self.row_len..][1 + dimension_count..self.row_len];
        let centred = |(element_index, product): (usize, &f64)| {
            let row = if self.covariance_type == CovarianceType::Full {
                element_index / dimension_count
            } else {
                element_index
            };
            product / self.count(gaussian) - mean[row] * mean[element_index % dimension_count]
        };
        products.iter().enumerate().map(centred).collect()
    }
}

/// A bit mask of the states whose occupancy is at least [`MIN_OCCUPANCY`].
#[inline(always)]
fn find_occupied_states(occupancies: &[f32; MAX_LANES]) -> u32 {
    (0..MAX_LANES).fold(0, |bits, k| {
        bits | u32::from(occupancies[k] >= MIN_OCCUPANCY) << k
    })
}

#[inline(always)]
fn add_scaled(sums: &mut [f64], weight: f64, frame: &[f32]) {
    for (sum, &value) in sums.iter_mut().zip(frame) {
        *sum += weight * f64::from(value);
    }
}

pub struct Statistics {
    pub moments: Moments,
    /// Counts, laid out as the model's transitions are.
    pub transitions: Vec<f64>,
    pub log_likelihood: f64,
    /// The number of sequences for which the model has no path.
    pub skipped_count: usize,
}

/// Accumulates the statistics of one model over its training sequences.
pub struct StatisticsAccumulator {
    pub dimension_count: usize,
    pub covariance_type: CovarianceType,
    pub mixture_sizes: Vec<usize>,
    pub scorer: GaussianScorer,
    pub network: Network,
}

impl StatisticsAccumulator {
    pub fn accumulate(&self, sequences: &[&[f32]]) -> Statistics {
        vectorized!(simd => self.accumulate_with_simd(simd, sequences))
    }

    #[inline(always)]
    fn accumulate_with_simd<S: Simd>(&self, simd: S, sequences: &[&[f32]]) -> Statistics {
        let (dimension_count, stride) = (self.dimension_count, self.network.stride);
        let (states, gaussian_count) = (
            build_consecutive_ranges(self.mixture_sizes.iter().copied()),
            self.mixture_sizes.iter().sum(),
        );
        // Short sequences are concatenated for scoring, so that no lanes are idle.
        let frames = sequences.concat();
        let frame_count = frames.len() / dimension_count;
        let (mut rows, mut responsibilities) = (
            vec![0.0; frame_count * stride],
            vec![0.0; frame_count * gaussian_count],
        );
        let state_indices: Vec<usize> = (0..states.len()).collect();
        self.scorer.score_into(
            &frames,
            ScoreOutput {
                rows: &mut rows,
                stride,
                state_indices: &state_indices,
                responsibilities: &mut responsibilities,
            },
        );

        let mut forward_backward = ForwardBackward::new(&self.network);
        let mut moments = Moments::new(gaussian_count, dimension_count, self.covariance_type);
        let (mut log_likelihood, mut skipped_count) = (0.0, 0);
        for Range { start, end } in build_consecutive_ranges(
            sequences
                .iter()
                .map(|sequence| sequence.len() / dimension_count),
        ) {
            let Some(score) =
                forward_backward.accumulate(simd, &mut rows[start * stride..end * stride])
            else {
                skipped_count += 1;
                continue;
            };
            log_likelihood += score;
            for frame in start..end {
                let row = &rows[frame * stride..][..stride];
                for (chunk_index, occupancies) in row.as_chunks::<MAX_LANES>().0.iter().enumerate()
                {
                    let mut bits = find_occupied_states(occupancies);
                    while bits != 0 {
                        let state_index = chunk_index * MAX_LANES + bits.trailing_zeros() as usize;
                        bits &= bits - 1;
                        let (state, occupancy) = (&states[state_index], row[state_index]);
                        for gaussian in state.clone() {
                            let weight =
                                occupancy * responsibilities[gaussian * frame_count + frame];
                            if weight >= MIN_OCCUPANCY {
                                moments.add(
                                    gaussian,
                                    f64::from(weight),
                                    &frames[frame * dimension_count..][..dimension_count],
                                );
                            }
                        }
                    }
                }
            }
        }
        Statistics {
            moments,
            transitions: self.build_transition_counts(&forward_backward),
            log_likelihood,
            skipped_count,
        }
    }

    fn build_transition_counts(&self, counts: &ForwardBackward) -> Vec<f64> {
        let (state_count, network) = (self.mixture_sizes.len(), &self.network);
        let matrix_size = state_count + 2;
        let mut matrix = vec![0.0; matrix_size * matrix_size];
        for to in 0..state_count {
            matrix[to + 1] = counts.entry_counts[to];
            matrix[(to + 2) * matrix_size - 1] = counts.exit_counts[to];
            for (state_offset, arcs) in network
                .state_offsets
                .iter()
                .zip(counts.arc_counts.chunks(network.stride))
            {
                if let Some(from) = to
                    .checked_add_signed(-state_offset)
                    .filter(|&from| from < state_count)
                {
                    matrix[(from + 1) * matrix_size + to + 1] = arcs[to];
                }
            }
        }
        matrix
    }
}

impl Statistics {
    pub fn merge(mut self, other: Self) -> Self {
        self.moments.merge(&other.moments);
        self.transitions
            .iter_mut()
            .zip(&other.transitions)
            .for_each(|(a, b)| *a += b);
        self.log_likelihood += other.log_likelihood;
        self.skipped_count += other.skipped_count;
        self
    }
}
