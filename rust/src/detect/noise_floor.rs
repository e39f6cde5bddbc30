//! The noise floor in each bin, as it changes through a recording.
//!
//! Each block of frames gives a low quantile, so calls may occupy most frames without raising it.
//! The floor is the median over the neighbouring blocks, so it follows a step without lag, and a
//! constant sound becomes background once it lasts half of those blocks.

use pulp::Simd;

use super::stft_plan::StftPlan;
use crate::dsp::series::find_nonnegative_max;
use crate::dsp::spectrogram::Spectrogram;
use crate::stats::{compute_nonnegative_median, estimate_power_quantile};

pub const BLOCK_FRAMES: usize = 512;
/// A block's floor depends on this many blocks on each side.
pub const FLOOR_RADIUS_BLOCKS: usize = 4;
const SAMPLED_FRAMES: usize = 64;
const NOISE_QUANTILE: f32 = 0.25;
/// The ratio of the mean to that quantile for Gaussian noise: `-1 / ln(1 - NOISE_QUANTILE)`.
const QUANTILE_TO_MEAN: f32 = 3.476;
/// A rat's bout differs from a hum by its breathing pauses, which last this many sampled frames.
const AVERAGED_FRAMES: usize = 8;

/// The noise statistics of one block, for each bin.
#[derive(Default)]
pub struct NoiseStatistics {
    /// The estimated mean noise power.
    power: Vec<f32>,
    /// The minimum mean power of [`AVERAGED_FRAMES`] consecutive sampled frames.
    min_mean_power: Vec<f32>,
    sampled_frame_count: usize,
}

/// Whether `frame` has no digital silence, which is a gap in the recording and not a sample of its
/// noise.
#[inline(always)]
pub fn is_gap_free(frame: &[f32]) -> bool {
    const RUN_LEN: usize = 8;
    let varies = |index: usize| {
        frame[index..index + RUN_LEN]
            .iter()
            .any(|&x| x != frame[index])
    };
    varies(0) && varies(frame.len() / 2) && varies(frame.len() - RUN_LEN)
}

impl NoiseStatistics {
    /// `starts` has the first sample of each of the block's frames.
    #[inline(always)]
    pub fn measure<S: Simd>(
        simd: S,
        plan: &StftPlan,
        spectrogram: &mut Spectrogram,
        signal: &[f32],
        starts: &[usize],
    ) -> Self {
        let subsample = |starts: &[usize]| -> Vec<usize> {
            let count = starts.len().min(SAMPLED_FRAMES);
            (0..count)
                .map(|i| starts[i * starts.len() / count])
                .collect()
        };
        let has_signal = |start: &usize| is_gap_free(&signal[*start..][..plan.window.len()]);
        let mut sampled_starts = subsample(starts);
        let mut is_gated = false;
        if !sampled_starts.iter().all(has_signal) {
            let valid_starts: Vec<usize> = starts.iter().copied().filter(has_signal).collect();
            is_gated = 10 * valid_starts.len() < 9 * starts.len();
            sampled_starts = subsample(&valid_starts);
        }
        if sampled_starts.is_empty() {
            return Self::default();
        }

        let mut rows = vec![0.0; plan.fft_size / 2 * SAMPLED_FRAMES];
        for (i, batch) in sampled_starts.chunks(S::F32_LANES).enumerate() {
            let spectra = spectrogram.compute_power_from_starts(simd, signal, batch, &plan.window);
            for (row, bin) in rows
                .as_chunks_mut::<SAMPLED_FRAMES>()
                .0
                .iter_mut()
                .zip(spectra)
            {
                S::as_mut_simd_f32s(row).0[i] = *bin;
            }
        }
        let rows = || {
            rows.as_chunks::<SAMPLED_FRAMES>()
                .0
                .iter()
                .map(|row| &row[..sampled_starts.len()])
        };
        let estimate_mean = |row| QUANTILE_TO_MEAN * estimate_power_quantile(row, NOISE_QUANTILE);
        let power: Vec<f32> = rows().map(estimate_mean).collect();
        let min_floor =
            (plan.constants.min_floor_to_peak * find_nonnegative_max(&power)).max(1e-30);
        let max_floor = match is_gated {
            true => plan.constants.max_gated_floor_to_median * compute_nonnegative_median(&power),
            false => f32::INFINITY,
        };
        let find_min_mean = |row| {
            compute_run_means(row)
                .fold(f32::INFINITY, f32::min)
                .max(min_floor)
        };
        Self {
            power: power
                .iter()
                .map(|bin| bin.min(max_floor).max(min_floor))
                .collect(),
            min_mean_power: rows().map(find_min_mean).collect(),
            sampled_frame_count: sampled_starts.len(),
        }
    }
}

/// The mean of each run of [`AVERAGED_FRAMES`] values.
#[inline(always)]
fn compute_run_means(row: &[f32]) -> impl Iterator<Item = f32> {
    let runs = row.as_chunks::<AVERAGED_FRAMES>().0.iter();
    runs.map(|run| run.iter().sum::<f32>() / AVERAGED_FRAMES as f32)
}

/// The reciprocal of the noise floor in each bin, or zeros if no block has a valid frame.
#[inline(always)]
pub fn compute_inverse_floor(plan: &StftPlan, blocks: &[NoiseStatistics]) -> Vec<f32> {
    let max_frame_count = blocks
        .iter()
        .map(|block| block.sampled_frame_count)
        .max()
        .unwrap_or(0);
    let reliable_blocks = blocks
        .iter()
        .filter(|block| 2 * block.sampled_frame_count > max_frame_count);
    let mut rows: Vec<Vec<f32>> = reliable_blocks
        .clone()
        .map(|block| block.power.clone())
        .collect();
    if rows.is_empty() {
        return vec![0.0; plan.fft_size / 2];
    }
    // A bubble sort of whole rows sorts all bins at once.
    for end in (rows.len() / 2..rows.len()).rev() {
        for i in 0..end {
            let [lower, upper] = rows
                .get_disjoint_mut([i, i + 1])
                .expect("rows i and i + 1 are distinct and in range");
            for (a, b) in lower.iter_mut().zip(upper) {
                (*a, *b) = if *a < *b { (*a, *b) } else { (*b, *a) };
            }
        }
    }
    let middle = rows.len() / 2;
    let floor = &mut rows[middle];
    for block in reliable_blocks.clone().filter(|_| plan.is_ultrasonic) {
        for (floor, min_mean_power) in floor.iter_mut().zip(&block.min_mean_power) {
            *floor = floor.min(plan.constants.max_floor_to_min_power * min_mean_power);
        }
    }
    let noise_frame_count = NOISE_QUANTILE
        * reliable_blocks
            .map(|block| block.sampled_frame_count)
            .sum::<usize>() as f32;
    let false_alarm_exponent = plan.constants.false_alarm_exponent;
    let cfar_factor = (false_alarm_exponent / noise_frame_count).exp_m1() * noise_frame_count
        / false_alarm_exponent;
    let cfar_factor = cfar_factor.min(plan.constants.max_cfar_factor);
    floor
        .iter()
        .map(|floor| 1.0 / (cfar_factor * floor))
        .collect()
}
