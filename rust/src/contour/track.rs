//! Refines a ridge: isolates it with a tracking filter, then applies the adaptive Wigner window.

use std::ops::Range;

use super::adaptive_window::{AdaptiveEstimate, estimate_adaptively};
use super::jumps::{Jump, JumpSearch};
use super::ladder::selection::Selection;
use super::ladder::{HOPS_PER_WINDOW, ScaleAnalysis};
use super::tracking_filter::{Component, FILTER_LEN};
use crate::dsp::pyramid::Pyramid;
use crate::dsp::series::{
    interpolate_cubic, interpolate_linear, powers_to_db, split_position, upsample,
};

/// The largest lag of the default Wigner windows, in periods of the ridge.
const MAX_LAG_PERIODS: f32 = 400.0;
/// The ridge's frequency is held for this many frames beyond each end, to fill the filter.
const MARGIN_FRAMES: usize = HOPS_PER_WINDOW / 2;

pub struct Track<'a> {
    analysis: &'a ScaleAnalysis,
    frames: Range<usize>,
    /// The input sample of the first estimate.
    start: usize,
    /// Estimates per input sample.
    inverse_stride: f64,
    adaptive_estimate: AdaptiveEstimate,
    jumps: Vec<Jump>,
    /// The candidates' lengths in input samples.
    window_lengths: Vec<usize>,
    /// For each of `frames`, in dB re full scale.
    levels_db: Vec<f32>,
    confidence: Vec<f32>,
}

/// The largest default lag in frames, and so the context that makes adjacent tracks agree.
pub fn compute_max_lag_frames(analysis: &ScaleAnalysis, frame: usize) -> usize {
    let periods_per_frame = analysis.ridge.frequency[frame] * analysis.scale.hop() as f32;
    ((MAX_LAG_PERIODS / periods_per_frame) as usize).max(2 * HOPS_PER_WINDOW)
}

impl<'a> Track<'a> {
    /// `group` are consecutive selections of one scale, and `frames` lie within their runs.
    /// `window_lengths` replace the default Wigner windows.
    pub fn new(
        pyramid: &Pyramid,
        group: &[Selection<'a>],
        frames: Range<usize>,
        window_lengths: Option<&[usize]>,
    ) -> Self {
        let analysis = group[0].analysis;
        let (scale, ridge) = (analysis.scale, &analysis.ridge);
        let stride = scale.window_len() / FILTER_LEN;
        let first_frame = frames.start.saturating_sub(MARGIN_FRAMES);
        let mut frequencies = Vec::with_capacity(frames.len() + 2 * MARGIN_FRAMES);
        let (mut powers, mut jump_frames) = (Vec::with_capacity(frames.len()), Vec::new());
        for selection in group {
            let run_frames = &selection.run.frames;
            let start = (first_frame + frequencies.len()).max(frames.start);
            let run_frequencies = ridge
                .frequency
                .get(start..run_frames.end.min(frames.end))
                .unwrap_or(&[]);
            let Some(first) = run_frequencies.first() else {
                continue;
            };
            let amplitudes = &ridge.amplitude[start..][..run_frequencies.len()];
            powers.extend(
                amplitudes
                    .iter()
                    .map(|amplitude| amplitude * amplitude * selection.harmonic.power_gain),
            );
            match frequencies.is_empty() {
                true => frequencies.resize(
                    frames.start - first_frame,
                    first * selection.harmonic.frequency_ratio,
                ),
                false => jump_frames.push(frequencies.len()),
            }
            frequencies.extend(
                run_frequencies
                    .iter()
                    .map(|frequency| frequency * selection.harmonic.frequency_ratio),
            );
        }
        frequencies.extend([frequencies[frequencies.len() - 1]; MARGIN_FRAMES]);
        let max_frequency = f64::from(frequencies.iter().copied().fold(0.0, f32::max));
        let level = (pyramid.select_level(max_frequency)).min(stride.ilog2() as usize);

        let (start, level_hop) = (first_frame * scale.hop(), scale.hop() >> level);
        let signal = pyramid.levels[level].get(start >> level..).unwrap_or(&[]);
        let pilot = upsample(
            smooth_pilot(&frequencies, &jump_frames, (1 << level) as f32),
            level_hop,
            (frequencies.len() - 1) * level_hop,
        );
        let component = Component::isolate(signal, &pilot, stride >> level);

        let (max_lags, window_lengths) = match window_lengths {
            Some(window_lengths) => convert_windows_to_lags(window_lengths, stride),
            None => build_dyadic_lags(
                compute_max_lag_frames(analysis, frames.start.midpoint(frames.end)) * scale.hop(),
                stride,
            ),
        };
        let adaptive_estimate = estimate_adaptively(&component, &max_lags);
        let jump_search = JumpSearch {
            signal,
            decimation: stride >> level,
            component: &component,
            frequency: &adaptive_estimate.frequency,
        };
        let frame_to_index = |frame: usize| (2 * frame - 1) * FILTER_LEN / (2 * HOPS_PER_WINDOW);
        let mut levels_db = powers_to_db(powers);
        levels_db
            .iter_mut()
            .for_each(|level_db| *level_db += pyramid.scale_db as f32);
        Self {
            jumps: jump_search.find_jumps(jump_frames.into_iter().map(frame_to_index)),
            confidence: ridge.compute_confidence(scale, &frames),
            analysis,
            frames,
            start,
            inverse_stride: (stride as f64).recip(),
            adaptive_estimate,
            window_lengths,
            levels_db,
        }
    }

    /// Frequency, bandwidth, power in dB, window and confidence at an input sample, in input
    /// samples' units.
    #[inline]
    pub fn get_point(&self, sample: f64) -> [f64; 5] {
        const FRAMES_PER_ESTIMATE: f64 = HOPS_PER_WINDOW as f64 / FILTER_LEN as f64;
        let mut position = (sample - self.start as f64) * self.inverse_stride;
        let next_jump = (self.jumps).partition_point(|jump| (jump.transition.1 as f64) < position);
        if let Some(jump) = self.jumps.get(next_jump) {
            position = jump.move_out_of_transition(position);
        }
        let frame = position * FRAMES_PER_ESTIMATE - self.frames.start.min(MARGIN_FRAMES) as f64;
        let AdaptiveEstimate {
            frequency,
            window_indices,
        } = &self.adaptive_estimate;
        let window_index = window_indices[split_position(position, frequency.len() - 1).0];
        let ridge = &self.analysis.ridge;
        let interpolate = |values: &[f32]| f64::from(interpolate_linear(values, frame));
        [
            f64::from(interpolate_cubic(frequency, position)) * self.inverse_stride,
            interpolate(&ridge.spread[self.frames.clone()]) * self.inverse_stride
                / FILTER_LEN as f64,
            interpolate(&self.levels_db),
            self.window_lengths[usize::from(window_index)] as u32 as f64,
            interpolate(&self.confidence),
        ]
    }
}

/// Removes the beats from nearby harmonics, except across `jump_frames`, and multiplies by
/// `factor`.
fn smooth_pilot(frequencies: &[f32], jump_frames: &[usize], factor: f32) -> Vec<f32> {
    let mut smoothed = frequencies.to_vec();
    for (smoothed, [before, centre, after]) in
        smoothed[1..].iter_mut().zip(frequencies.array_windows())
    {
        *smoothed += (before - 2.0 * centre + after) / 4.0;
    }
    for &frame in jump_frames {
        smoothed[frame - 1..=frame].copy_from_slice(&frequencies[frame - 1..=frame]);
    }
    smoothed
        .iter_mut()
        .for_each(|frequency| *frequency *= factor);
    smoothed
}

/// The windows' largest lags in strides, and their lengths in input samples.
fn build_dyadic_lags(max_lag_samples: usize, stride: usize) -> (Vec<usize>, Vec<usize>) {
    std::iter::successors(Some(FILTER_LEN / 8), |lag| {
        Some(2 * lag).filter(|lag| lag * stride <= max_lag_samples)
    })
    .map(|max_lag| (max_lag, (2 * max_lag + 1) * stride))
    .unzip()
}

fn convert_windows_to_lags(window_lengths: &[usize], stride: usize) -> (Vec<usize>, Vec<usize>) {
    let mut pairs: Vec<_> = window_lengths
        .iter()
        .map(|&w| ((w / (2 * stride)).max(1), w))
        .collect();
    pairs.dedup_by_key(|pair| pair.0);
    pairs.into_iter().unzip()
}
