//! Scores frames against Gaussian mixtures, with a frame in each vector lane.

use std::array::from_fn;
use std::f64::consts::TAU;
use std::ops::Range;

use pulp::Simd;

use super::network::LOG_ZERO;
use super::whitening::compute_whitening_matrix;
use super::{CovarianceType, HmmSet, build_consecutive_ranges};
use crate::error::{Error, Result};
use crate::runtime::simd::{Lanes, MAX_LANES, Scratch, Tile, transpose};

/// This many matrix rows, times up to two vectors of frames, fill AVX2's registers.
const BLOCK_ROWS: usize = 4;

/// The rows of a matrix, interleaved [`BLOCK_ROWS`] at a time, each with a bias.
struct AffineMap(Vec<([f32; BLOCK_ROWS], Vec<[f32; BLOCK_ROWS]>)>);

impl AffineMap {
    /// Each row is a bias and its weights. Short rows, as of a triangular matrix, are zero-padded.
    fn new(rows: &[(f64, Vec<f64>)]) -> Self {
        let build_block = |rows: &[(f64, Vec<f64>)]| {
            let width = rows.iter().map(|row| row.1.len()).max().unwrap_or(0);
            let get_element =
                |row: usize, column: usize| Some(*rows.get(row)?.1.get(column)? as f32);
            let column = |column| from_fn(|row| get_element(row, column).unwrap_or(0.0));
            let biases = from_fn(|row| rows.get(row).map_or(0.0, |row| row.0 as f32));
            (biases, (0..width).map(column).collect())
        };
        Self(rows.chunks(BLOCK_ROWS).map(build_block).collect())
    }

    /// The map `x -> whitening * (x - mean)`.
    fn standardising(whitening: &[f64], mean: &[f64]) -> Self {
        let row = |(i, row): (usize, &[f64])| (-dot_product(row, mean), row[..=i].to_vec());
        let rows = whitening.chunks(mean.len()).enumerate().map(row);
        Self::new(&rows.collect::<Vec<_>>())
    }

    /// Writes the mapped `inputs` to `outputs`, and returns the sum of squares of the outputs.
    #[inline(always)]
    fn apply<S: Simd, const V: usize>(
        &self,
        simd: S,
        inputs: &[[S::f32s; V]],
        outputs: &mut [[S::f32s; V]],
    ) -> [Lanes<S>; V] {
        let mut squares = [Lanes::splat(simd, 0.0); V];
        for ((biases, columns), outputs) in
            self.0.iter().zip(outputs.as_chunks_mut::<BLOCK_ROWS>().0)
        {
            let mut sums = [squares; BLOCK_ROWS];
            for row in 0..BLOCK_ROWS {
                sums[row] = [Lanes::splat(simd, biases[row]); V];
            }
            for (column, input) in columns.iter().zip(inputs) {
                for row in 0..BLOCK_ROWS {
                    let weight = Lanes::splat(simd, column[row]);
                    for v in 0..V {
                        sums[row][v] = Lanes(simd, input[v]).mul_add(weight, sums[row][v]);
                    }
                }
            }
            for row in 0..BLOCK_ROWS {
                for v in 0..V {
                    outputs[row][v] = sums[row][v].1;
                    squares[v] = sums[row][v].mul_add(sums[row][v], squares[v]);
                }
            }
        }
        squares
    }
}

/// The parameters for the squared Mahalanobis distance of a frame from each Gaussian.
enum DistanceModel {
    /// For [`BLOCK_ROWS`] Gaussians and one dimension at a time, the scales and the shifts.
    Diagonal(Vec<[[f32; BLOCK_ROWS]; 2]>),
    Full(Vec<AffineMap>),
    /// After the frame is standardised once, each distance needs only a dot product with the mean.
    Shared {
        standardising: AffineMap,
        products: AffineMap,
    },
}

pub struct GaussianScorer {
    pub dimension_count: usize,
    distance_model: DistanceModel,
    /// Each Gaussian's log density at its mean, plus its log weight.
    log_peak_densities: Vec<f32>,
    states: Vec<Range<usize>>,
}

/// The destination of [`GaussianScorer::score_into`]. `rows` receives each frame's log likelihoods,
/// `stride` apart.
pub struct ScoreOutput<'a> {
    pub rows: &'a mut [f32],
    pub stride: usize,
    /// The state to put in each column.
    pub state_indices: &'a [usize],
    /// Each Gaussian's posterior probability within its state, with a row of frames for each
    /// Gaussian. May be empty.
    pub responsibilities: &'a mut [f32],
}

impl ScoreOutput<'_> {
    /// Writes the rows of `frames`, whose scores are vector `v` of each state's `totals`.
    #[inline(always)]
    fn write_rows<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        totals: &[[S::f32s; V]],
        v: usize,
        frames: Range<usize>,
    ) {
        for (i, columns) in self.state_indices.chunks(S::F32_LANES).enumerate() {
            let mut tile: Tile<S> = [simd.splat_f32s(0.0); MAX_LANES];
            for (row, slot) in tile[..S::F32_LANES].iter_mut().enumerate() {
                if let Some(&state) = columns.get(row) {
                    *slot = totals[state][v];
                }
            }
            transpose(simd, &mut tile);
            let (index, column_count) = (
                i * S::F32_LANES,
                S::F32_LANES.min(self.stride - i * S::F32_LANES),
            );
            for (frame, &scores) in frames.clone().zip(&tile) {
                let row = &mut self.rows[frame * self.stride + index..][..column_count];
                Lanes(simd, scores).store_partial(row);
            }
        }
    }
}

/// Copies the first frames into vector `v` of `inputs`, one frame in each lane. Inputs past
/// `dimension_count` are unspecified.
#[inline(always)]
fn transpose_into_lanes<S: Simd, const V: usize>(
    simd: S,
    frames: &[f32],
    dimension_count: usize,
    inputs: &mut [[S::f32s; V]],
    v: usize,
) {
    for index in (0..dimension_count).step_by(S::F32_LANES) {
        let mut tile: Tile<S> = [simd.splat_f32s(0.0); MAX_LANES];
        let block = &frames[index..index + (S::F32_LANES - 1) * dimension_count + S::F32_LANES];
        for (lane, slot) in tile[..S::F32_LANES].iter_mut().enumerate() {
            *slot = Lanes::load(simd, &block[lane * dimension_count..]).1;
        }
        transpose(simd, &mut tile);
        for (input, &values) in inputs[index..index + S::F32_LANES].iter_mut().zip(&tile) {
            input[v] = values;
        }
    }
}

impl GaussianScorer {
    pub fn new(hmm_set: &HmmSet) -> Result<Self> {
        Self::for_states(hmm_set, 0..hmm_set.mixture_sizes.len(), None)
    }

    /// A scorer for the states in `states`. For a shared covariance, `shared_whitening` avoids
    /// factoring it again.
    pub fn for_states(
        hmm_set: &HmmSet,
        states: Range<usize>,
        shared_whitening: Option<&[f64]>,
    ) -> Result<Self> {
        let (dimension_count, sizes) = (
            hmm_set.dimension_count,
            &hmm_set.mixture_sizes[states.clone()],
        );
        let first_gaussian: usize = hmm_set.mixture_sizes[..states.start].iter().sum();
        let gaussians = first_gaussian..first_gaussian + sizes.iter().sum::<usize>();
        let covariance = |k: usize| &hmm_set.covariances[hmm_set.covariance_range(k)];
        let log_scale = |whitening: &[f64]| {
            whitening
                .iter()
                .step_by(dimension_count + 1)
                .map(|x| x.ln())
                .sum()
        };
        let mut log_scales: Vec<f64> = Vec::new();

        let distance_model = match hmm_set.covariance_type {
            CovarianceType::Diagonal => {
                let mut table = vec![
                    [[0.0; BLOCK_ROWS]; 2];
                    gaussians.len().div_ceil(BLOCK_ROWS) * dimension_count
                ];
                for (i, k) in gaussians.clone().enumerate() {
                    log_scales.push(-0.5 * covariance(k).iter().map(|x| x.ln()).sum::<f64>());
                    for (d, (variance, mean)) in
                        covariance(k).iter().zip(hmm_set.mean(k)).enumerate()
                    {
                        let [scales, shifts] = &mut table[i / BLOCK_ROWS * dimension_count + d];
                        scales[i % BLOCK_ROWS] = variance.sqrt().recip() as f32;
                        shifts[i % BLOCK_ROWS] = (-mean / variance.sqrt()) as f32;
                    }
                }
                DistanceModel::Diagonal(table)
            }
            CovarianceType::Full => {
                let mut affine_maps = Vec::new();
                for k in gaussians.clone() {
                    let whitening = compute_whitening_matrix(covariance(k), dimension_count)?;
                    log_scales.push(log_scale(&whitening));
                    affine_maps.push(AffineMap::standardising(&whitening, hmm_set.mean(k)));
                }
                DistanceModel::Full(affine_maps)
            }
            CovarianceType::Shared => {
                let whitening = match shared_whitening {
                    Some(shared_whitening) => shared_whitening.to_vec(),
                    None => compute_whitening_matrix(covariance(0), dimension_count)?,
                };
                log_scales = vec![log_scale(&whitening); gaussians.len()];
                // Centring on the average of the means keeps the products small, and therefore
                // precise.
                let sum_means = |d| gaussians.clone().map(|k| hmm_set.mean(k)[d]).sum::<f64>();
                let centre: Vec<f64> = (0..dimension_count)
                    .map(|d| sum_means(d) / gaussians.len() as f64)
                    .collect();
                let build_product_row = |k: usize| {
                    let offset: Vec<f64> = hmm_set
                        .mean(k)
                        .iter()
                        .zip(&centre)
                        .map(|(a, b)| a - b)
                        .collect();
                    let rows = whitening.chunks(dimension_count).enumerate();
                    let mean: Vec<f64> = rows
                        .map(|(i, row)| dot_product(&row[..=i], &offset))
                        .collect();
                    (
                        dot_product(&mean, &mean),
                        mean.iter().map(|x| -2.0 * x).collect(),
                    )
                };
                DistanceModel::Shared {
                    standardising: AffineMap::standardising(&whitening, &centre),
                    products: AffineMap::new(
                        &gaussians.clone().map(build_product_row).collect::<Vec<_>>(),
                    ),
                }
            }
        };
        if !log_scales.iter().all(|scale| scale.is_finite()) {
            return Err(Error::SingularCovariance);
        }
        let compute_log_peak = |(k, scale): (usize, f64)| {
            ((hmm_set.weights[k].ln() + scale - 0.5 * dimension_count as f64 * TAU.ln()) as f32)
                .max(LOG_ZERO)
        };
        Ok(Self {
            dimension_count,
            distance_model,
            log_peak_densities: gaussians.zip(log_scales).map(compute_log_peak).collect(),
            states: build_consecutive_ranges(sizes.iter().copied()),
        })
    }

    /// Each frame's log likelihoods for `state_indices`, in rows of `stride` values.
    pub fn score_frames(&self, frames: &[f32], state_indices: &[usize], stride: usize) -> Vec<f32> {
        let mut rows = vec![0.0; frames.len() / self.dimension_count * stride];
        self.score_into(
            frames,
            ScoreOutput {
                rows: &mut rows,
                stride,
                state_indices,
                responsibilities: &mut [],
            },
        );
        rows
    }

    pub fn score_into(&self, frames: &[f32], mut output: ScoreOutput) {
        vectorized!(simd => self.score_with_simd(simd, frames, &mut output));
    }

    #[inline(always)]
    fn score_with_simd<S: Simd>(&self, simd: S, frames: &[f32], output: &mut ScoreOutput) {
        let (frame_count, mut scratch) = (frames.len() / self.dimension_count, Scratch::default());
        for first in (0..frame_count).step_by(2 * S::F32_LANES) {
            let block = first..frame_count.min(first + 2 * S::F32_LANES);
            if block.len() > S::F32_LANES {
                self.score_block::<S, 2>(simd, frames, block, output, &mut scratch);
            } else {
                self.score_block::<S, 1>(simd, frames, block, output, &mut scratch);
            }
        }
    }

    #[inline(always)]
    fn score_block<S: Simd, const V: usize>(
        &self,
        simd: S,
        frames: &[f32],
        block: Range<usize>,
        output: &mut ScoreOutput,
        scratch: &mut Scratch,
    ) {
        let (dimension_count, block_len) = (self.dimension_count, V * S::F32_LANES);
        let padded_dimension_count = (dimension_count + 1).next_multiple_of(MAX_LANES);
        let padded_gaussian_count = self.log_peak_densities.len().next_multiple_of(BLOCK_ROWS);
        let buffer = scratch.get_buffer::<S::f32s>(
            V * (2 * padded_dimension_count + padded_gaussian_count + self.states.len()),
        );
        let (inputs, buffer) = buffer
            .as_chunks_mut::<V>()
            .0
            .split_at_mut(padded_dimension_count);
        let (standardised, buffer) = buffer.split_at_mut(padded_dimension_count);
        let (scores, totals) = buffer.split_at_mut(padded_gaussian_count);

        for (v, start) in block.clone().step_by(S::F32_LANES).enumerate() {
            let mut remainder = &frames[start * dimension_count..];
            if remainder.len() <= dimension_count * S::F32_LANES + S::F32_LANES {
                // The last frames are zero-padded, so that every load is a full vector.
                let tail: &mut [f32] = bytemuck::cast_slice_mut(standardised.as_flattened_mut());
                tail[..remainder.len()].copy_from_slice(remainder);
                tail[remainder.len()..].fill(0.0);
                remainder = tail;
            }
            transpose_into_lanes(simd, remainder, dimension_count, inputs, v);
        }
        self.compute_distances(simd, inputs, standardised, scores);

        for (state, total) in self.states.iter().zip(totals.iter_mut()) {
            let (scores, log_peak_densities) = (
                &mut scores[state.clone()],
                &self.log_peak_densities[state.clone()],
            );
            for v in 0..V {
                let mut max_score = Lanes::splat(simd, LOG_ZERO);
                for (score, &log_peak_density) in scores.iter_mut().zip(log_peak_densities) {
                    score[v] = Lanes(simd, score[v])
                        .mul_add(
                            max_score.broadcast(-0.5),
                            max_score.broadcast(log_peak_density),
                        )
                        .1;
                    max_score = max_score.max(Lanes(simd, score[v]));
                }
                total[v] = max_score.1;
                if scores.len() == 1 {
                    scores[0][v] = max_score.broadcast(1.0).1;
                    continue;
                }
                let mut sum = max_score.broadcast(0.0);
                for score in scores.iter_mut() {
                    score[v] = (Lanes(simd, score[v]) - max_score).exp().1;
                    sum = sum + Lanes(simd, score[v]);
                }
                total[v] = (max_score + sum.ln()).1;
                let scale = max_score.broadcast(1.0) / sum;
                for score in scores.iter_mut() {
                    score[v] = (Lanes(simd, score[v]) * scale).1;
                }
            }
        }

        for (v, start) in block.clone().step_by(S::F32_LANES).enumerate() {
            output.write_rows(simd, totals, v, start..block.end.min(start + S::F32_LANES));
        }
        let responsibilities: &[f32] = bytemuck::cast_slice(scores.as_flattened());
        for (row, responsibilities) in output
            .responsibilities
            .chunks_exact_mut(frames.len() / dimension_count)
            .zip(responsibilities.chunks_exact(block_len))
        {
            row[block.clone()].copy_from_slice(&responsibilities[..block.len()]);
        }
    }

    #[inline(always)]
    fn compute_distances<S: Simd, const V: usize>(
        &self,
        simd: S,
        inputs: &[[S::f32s; V]],
        standardised: &mut [[S::f32s; V]],
        distances: &mut [[S::f32s; V]],
    ) {
        match &self.distance_model {
            DistanceModel::Diagonal(table) => {
                for (table, distances) in table
                    .chunks_exact(self.dimension_count)
                    .zip(distances.as_chunks_mut::<BLOCK_ROWS>().0)
                {
                    let mut sums = [[Lanes::splat(simd, 0.0).1; V]; BLOCK_ROWS];
                    for ([scales, shifts], input) in table.iter().zip(inputs) {
                        for row in 0..BLOCK_ROWS {
                            let (scale, shift) = (
                                Lanes::splat(simd, scales[row]),
                                Lanes::splat(simd, shifts[row]),
                            );
                            for v in 0..V {
                                let z = Lanes(simd, input[v]).mul_add(scale, shift);
                                sums[row][v] = z.mul_add(z, Lanes(simd, sums[row][v])).1;
                            }
                        }
                    }
                    *distances = sums;
                }
            }
            DistanceModel::Full(affine_maps) => {
                for (map, distance) in affine_maps.iter().zip(distances) {
                    let squares = map.apply(simd, inputs, standardised);
                    for v in 0..V {
                        distance[v] = squares[v].1;
                    }
                }
            }
            DistanceModel::Shared {
                standardising,
                products,
            } => {
                let squares = standardising.apply(simd, inputs, standardised);
                products.apply(simd, standardised, distances);
                for distance in distances {
                    for v in 0..V {
                        distance[v] = (Lanes(simd, distance[v]) + squares[v]).1;
                    }
                }
            }
        }
    }
}

/// Whether all `values` are finite and small enough to square in `f32`.
pub fn is_in_range(values: &[f32]) -> bool {
    vectorized!(_simd => values.iter().fold(true, |is_valid, value| is_valid & (value.abs() < 1e9)))
}

/// Four independent accumulators hide the latency of each addition.
fn dot_product(a: &[f64], b: &[f64]) -> f64 {
    let len = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..len].as_chunks::<4>(), b[..len].as_chunks::<4>());
    let sums = a
        .iter()
        .zip(b)
        .fold([0.0; 4], |sums, (a, b)| from_fn(|i| sums[i] + a[i] * b[i]));
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}
