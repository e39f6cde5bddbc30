//! Gabor features: the energy of lines and edges at each orientation, in each region of a
//! spectrogram.

use std::f32::consts::PI;

use pulp::Simd;

use super::log_spectrogram::{BAND_COUNT, Row};
use super::pooling::{compute_triangle_weights, pool_bands};
use crate::runtime::simd::Lanes;

/// A kernel covers this many frames and bands.
const KERNEL_SIZE: usize = 5;
/// The number of orientations for lines, and also for edges.
const ANGLE_COUNT: usize = 8;
const TIME_REGIONS: usize = 3;
const FREQUENCY_REGIONS: usize = 16;
pub const GABOR_FEATURE_LEN: usize = 2 * ANGLE_COUNT * TIME_REGIONS * FREQUENCY_REGIONS;

/// The weight of each tap at each angle: first for lines, then for edges.
pub struct GaborKernels([[[f32; ANGLE_COUNT]; KERNEL_SIZE * KERNEL_SIZE]; 2]);

pub fn build_kernels() -> GaborKernels {
    let mut all_kernels = [[[0.0; ANGLE_COUNT]; KERNEL_SIZE * KERNEL_SIZE]; 2];
    for (is_edge, kernels) in [false, true].into_iter().zip(&mut all_kernels) {
        for k in 0..ANGLE_COUNT {
            let angle = k as f32 * PI / ANGLE_COUNT as f32 * if is_edge { 2.0 } else { 1.0 };
            let taps: [f32; KERNEL_SIZE * KERNEL_SIZE] = std::array::from_fn(|tap| {
                let (time, band) = (
                    (tap / KERNEL_SIZE) as f32 - 2.0,
                    (tap % KERNEL_SIZE) as f32 - 2.0,
                );
                let projection = time * angle.sin() + band * angle.cos();
                let wave = if is_edge {
                    projection.sin()
                } else {
                    (1.6 * projection).cos()
                };
                wave * (-(time * time + band * band) / 5.0).exp()
            });
            let mean = taps.iter().sum::<f32>() / taps.len() as f32;
            let norm = taps.iter().map(|x| (x - mean).powi(2)).sum::<f32>().sqrt();
            (kernels.iter_mut().zip(taps)).for_each(|(weights, x)| weights[k] = (x - mean) / norm);
        }
    }
    GaborKernels(all_kernels)
}

impl GaborKernels {
    /// Writes the features of the first `band_count` bands. Frames before and after `spectrogram`
    /// are zero.
    #[inline(always)]
    pub fn compute_features<S: Simd>(
        &self,
        simd: S,
        spectrogram: &[Row],
        band_count: usize,
        features: &mut [f32],
    ) {
        const RADIUS: usize = KERNEL_SIZE / 2;
        let mut padded = vec![[0.0; BAND_COUNT + 2 * RADIUS]; spectrogram.len() + 2 * RADIUS];
        for (padded, row) in padded[RADIUS..].iter_mut().zip(spectrogram) {
            padded[..RADIUS].fill(row[0]);
            padded[RADIUS..][..band_count].copy_from_slice(&row[..band_count]);
            padded[RADIUS + band_count..].fill(row[band_count - 1]);
        }
        let mut energies = [[[0.0; BAND_COUNT]; TIME_REGIONS]; 2 * ANGLE_COUNT];
        for (time, rows) in padded.array_windows().enumerate() {
            let time_weights = compute_triangle_weights(time, spectrogram.len(), TIME_REGIONS);
            for band in (0..band_count).step_by(S::F32_LANES) {
                let (lines, edges) = self.compute_responses(simd, rows, band);
                let negated_edges = [
                    edges[0] * -1.0,
                    edges[1] * -1.0,
                    edges[2] * -1.0,
                    edges[3] * -1.0,
                ];
                let (line_energies, remainder) = energies.split_at_mut(ANGLE_COUNT);
                let (edge_energies, negated_edge_energies) =
                    remainder.split_at_mut(ANGLE_COUNT / 2);
                add_energies(&lines, line_energies, time_weights, band);
                add_energies(&edges, edge_energies, time_weights, band);
                add_energies(&negated_edges, negated_edge_energies, time_weights, band);
            }
        }
        pool_bands(energies.as_flattened(), band_count, features);
        features.iter_mut().for_each(|x| *x = x.abs().sqrt().sqrt());
    }

    /// Under a 180-degree rotation a line kernel is symmetric and an edge kernel is antisymmetric.
    /// So opposite taps share one product, and half of the edge responses are the negatives of the
    /// others.
    #[inline(always)]
    fn compute_responses<S: Simd>(
        &self,
        simd: S,
        rows: &[[f32; BAND_COUNT + KERNEL_SIZE - 1]; KERNEL_SIZE],
        band: usize,
    ) -> ([Lanes<S>; ANGLE_COUNT], [Lanes<S>; ANGLE_COUNT / 2]) {
        const CENTRE_TAP: usize = KERNEL_SIZE * KERNEL_SIZE / 2;
        assert!(band + S::F32_LANES <= BAND_COUNT);
        let zero = Lanes::splat(simd, 0.0);
        let (mut lines, mut edges) = ([zero; ANGLE_COUNT], [zero; ANGLE_COUNT / 2]);
        for tap in 0..=CENTRE_TAP {
            let (row, shift) = (tap / KERNEL_SIZE, tap % KERNEL_SIZE);
            let value = Lanes::load(simd, &rows[row][band + shift..]);
            let mirrored = Lanes::load(
                simd,
                &rows[KERNEL_SIZE - 1 - row][band + KERNEL_SIZE - 1 - shift..],
            );
            let (sum, difference) = (
                if tap == CENTRE_TAP {
                    value
                } else {
                    value + mirrored
                },
                value - mirrored,
            );
            for (line, &weight) in lines.iter_mut().zip(&self.0[0][tap]) {
                *line = sum.mul_add(zero.broadcast(weight), *line);
            }
            for (edge, &weight) in edges.iter_mut().zip(&self.0[1][tap]) {
                *edge = difference.mul_add(zero.broadcast(weight), *edge);
            }
        }
        (lines, edges)
    }
}

#[inline(always)]
fn add_energies<S: Simd>(
    responses: &[Lanes<S>],
    energies: &mut [[Row; TIME_REGIONS]],
    time_weights: [(usize, f32); 2],
    band: usize,
) {
    for (&response, parts) in responses.iter().zip(energies) {
        let energy = response.max(response.broadcast(0.0)) * response;
        for (part, weight) in time_weights {
            let total = &mut parts[part][band..];
            (energy.mul_add(energy.broadcast(weight), Lanes::load(energy.0, total))).store(total);
        }
    }
}

/// Halves the resolution on both axes. The result is in the first half of each row.
#[inline(always)]
pub fn downsample_spectrogram(spectrogram: &[Row]) -> Vec<Row> {
    let mut downsampled = vec![[0.0; BAND_COUNT]; spectrogram.len().div_ceil(2)];
    for (row, pair) in downsampled.iter_mut().zip(spectrogram.chunks(2)) {
        let (first, last) = (&pair[0], &pair[pair.len() - 1]);
        for (b, level) in row[..BAND_COUNT / 2].iter_mut().enumerate() {
            *level = 0.25 * (first[2 * b] + first[2 * b + 1] + last[2 * b] + last[2 * b + 1]);
        }
    }
    downsampled
}
