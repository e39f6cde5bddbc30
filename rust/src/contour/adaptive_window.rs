//! Chooses the Wigner window at each instant by intersecting confidence intervals.
//!
//! A longer window is accepted while its estimate stays within the noise of the previous window's.
//! Estimates from long windows change slowly, so they are evaluated at few instants and
//! interpolated.

use std::ops::Range;

use super::tracking_filter::{Component, FILTER_LEN};
use super::wigner_peak::{MAX_LAG_STRIDES, Polyphase, compute_bias_factor, generate_phase_kernel};
use crate::dsp::series::upsample;

/// The acceptance falls from 1 to 0 over this range of the squared difference between two windows'
/// estimates, divided by its variance.
const LOCAL_ERROR_RANGE: Range<f32> = 15.0..45.0;
/// The same for the mean over a wide neighbourhood, which detects a small but persistent bias.
const WIDE_ERROR_RANGE: Range<f32> = 2.5..5.0;
/// The length of that neighbourhood, in multiples of the longer window's `max_lag`.
const WIDE_SPAN_LAGS: usize = 16;
/// Errors are clipped to this, so that one frequency step does not shorten the windows of its whole
/// neighbourhood.
const MAX_WIDE_ERROR: f32 = 16.0;

pub struct AdaptiveEstimate {
    /// The frequency at every sample, in cycles per sample.
    pub frequency: Vec<f32>,
    /// The index of the window chosen at every sample.
    pub window_indices: Vec<u8>,
}

/// One window's estimates at every `stride`th sample.
struct WindowEstimates {
    max_lag: usize,
    stride: usize,
    peaks: Vec<f32>,
    estimates: Vec<f32>,
    /// The FIR filter that maps the phase to `estimates`.
    kernel: Vec<f32>,
}

/// `max_lags` are the candidate windows' largest lags, in ascending order.
pub fn estimate_adaptively(component: &Component, max_lags: &[usize]) -> AdaptiveEstimate {
    let pilot = &component.pilot;
    let mut levels: Vec<WindowEstimates> = Vec::new();
    let mut acceptances: Vec<Vec<f32>> = Vec::new();
    let mut polyphase = Polyphase::new(&component.signal);
    let window_count = max_lags
        .partition_point(|max_lag| 2 * max_lag < pilot.len())
        .max(1);
    for &max_lag in &max_lags[..window_count] {
        let current = WindowEstimates::new(levels.last(), max_lag, &mut polyphase, pilot);
        if let Some(shorter_window) = levels.last() {
            let acceptance = current.compute_acceptance(shorter_window, component);
            if acceptance.iter().all(|&weight| weight == 0.0) {
                break;
            }
            acceptances.push(acceptance);
        }
        levels.push(current);
    }

    // From the longest window down, each estimate replaces the next shorter one in proportion to
    // its acceptance.
    let mut longer_window = levels.pop().expect("there is at least one window");
    let mut window_indices = vec![levels.len() as u8; longer_window.estimates.len()];
    while let (Some(mut current), Some(acceptance)) = (levels.pop(), acceptances.pop()) {
        let (factor, window_index) = (longer_window.stride / current.stride, levels.len() as u8);
        let longer_estimate = upsample(longer_window.estimates, factor, current.estimates.len());
        let weights = upsample_with(&acceptance, factor, |a, b| if a < b { a } else { b });
        for ((estimate, longer_estimate), weight) in current
            .estimates
            .iter_mut()
            .zip(longer_estimate)
            .zip(&weights)
        {
            *estimate += weight * (longer_estimate - *estimate);
        }
        window_indices = (upsample_with(&window_indices, factor, u8::min)
            .into_iter()
            .zip(weights))
        .map(|(longer_index, weight)| {
            if weight > 0.5 {
                longer_index
            } else {
                window_index
            }
        })
        .collect();
        longer_window = current;
    }
    AdaptiveEstimate {
        frequency: upsample(longer_window.estimates, longer_window.stride, pilot.len()),
        window_indices: upsample_with(&window_indices, longer_window.stride, u8::min),
    }
}

/// Upsamples by `factor`, a power of two. Each new point is `interpolate` of its two neighbours.
fn upsample_with<T: Copy>(
    values: &[T],
    mut factor: usize,
    interpolate: impl Fn(T, T) -> T,
) -> Vec<T> {
    let mut values = values.to_vec();
    while factor > 1 {
        let mut upsampled = vec![values[values.len() - 1]; 2 * values.len()];
        for (pair, neighbours) in upsampled
            .as_chunks_mut::<2>()
            .0
            .iter_mut()
            .zip(values.windows(2))
        {
            (pair[0], pair[1]) = (neighbours[0], interpolate(neighbours[0], neighbours[1]));
        }
        (values, factor) = (upsampled, factor / 2);
    }
    values
}

fn decimate(values: &[f32], factor: usize) -> Vec<f32> {
    let mut decimated =
        vec![values[(values.len() - 1) / factor * factor]; values.len().div_ceil(factor)];
    for (decimated, group) in decimated.iter_mut().zip(values.chunks_exact(factor)) {
        *decimated = group[0];
    }
    decimated
}

/// The moving mean over `width` values, a power of two, after clipping each to `max_value`.
fn compute_clipped_moving_mean(values: &[f32], width: usize, max_value: f32) -> Vec<f32> {
    // The ends are mirrored, and sums of doubling length keep the loops vectorised.
    let last = values.len() - 1;
    let mut sums = Vec::with_capacity(values.len() + width);
    sums.extend((0..width / 2).rev().map(|i| values[i.min(last)]));
    sums.extend_from_slice(values);
    sums.extend((0..width.div_ceil(2)).map(|i| values[last.saturating_sub(i)]));
    let mut next_sums = sums.clone();
    vectorized!(_simd => {
        for sum in &mut sums {
            *sum = if *sum < max_value { *sum } else { max_value } * (width as f32).recip();
        }
        for bit in 0..width.ilog2() {
            for ((next_sums, early), late) in next_sums.iter_mut().zip(&sums).zip(&sums[1 << bit..]) {
                *next_sums = early + late;
            }
            std::mem::swap(&mut sums, &mut next_sums);
        }
    });
    sums.truncate(values.len());
    sums
}

/// Adds `weight` times `kernel` to the middle of `total`.
fn add_centred(total: &mut [f32], kernel: impl Iterator<Item = f32>, len: usize, weight: f32) {
    let start = (total.len() - len) / 2;
    for (total, tap) in total[start..].iter_mut().zip(kernel) {
        *total += weight * tap;
    }
}

impl WindowEstimates {
    fn new(
        shorter_window: Option<&Self>,
        max_lag: usize,
        polyphase: &mut Polyphase,
        pilot: &[f32],
    ) -> Self {
        let stride = 1 << (2 * max_lag / MAX_LAG_STRIDES).max(1).ilog2();
        polyphase.increase_stride(stride);
        let initial_estimates = match shorter_window {
            Some(shorter_window) => decimate(&shorter_window.peaks, stride / shorter_window.stride),
            None => decimate(pilot, stride),
        };
        let peaks = polyphase.refine_peaks(max_lag, &initial_estimates);
        let mut estimates = peaks.clone();
        let mut kernel: Vec<f32> = generate_phase_kernel(max_lag).collect();

        // The bias is proportional to the squared window length, so two sufficiently different
        // windows can cancel it.
        if let Some(shorter_window) =
            shorter_window.filter(|shorter_window| 3 * max_lag >= 4 * shorter_window.max_lag)
        {
            let weight = compute_bias_factor(max_lag)
                / (compute_bias_factor(max_lag) - compute_bias_factor(shorter_window.max_lag));
            for (estimate, shorter) in estimates.iter_mut().zip(initial_estimates) {
                *estimate += weight * (shorter - *estimate);
            }
            kernel.iter_mut().for_each(|tap| *tap *= 1.0 - weight);
            add_centred(
                &mut kernel,
                generate_phase_kernel(shorter_window.max_lag),
                2 * shorter_window.max_lag + 1,
                weight,
            );
        }
        Self {
            max_lag,
            stride,
            peaks,
            estimates,
            kernel,
        }
    }

    /// A weight for each instant: 1 where this estimate agrees with `shorter_window`, falling to 0
    /// where it is biased.
    fn compute_acceptance(&self, shorter_window: &Self, component: &Component) -> Vec<f32> {
        let mut difference = self.kernel.clone();
        add_centred(
            &mut difference,
            shorter_window.kernel.iter().copied(),
            shorter_window.kernel.len(),
            -1.0,
        );
        let gain = Component::compute_noise_gain(&difference);
        let shorter = decimate(
            &shorter_window.estimates,
            self.stride / shorter_window.stride,
        );
        let noise = decimate(&component.phase_noise, self.stride);
        let mut squared_errors: Vec<f32> = (self.estimates.iter().zip(shorter))
            .map(|(longer, shorter)| (longer - shorter).powi(2))
            .collect();
        // Across a frequency step both windows may be right at every evaluated instant while the
        // interpolation is wrong, so its error is added.
        for (squared_error, neighbours) in squared_errors
            .iter_mut()
            .skip(2)
            .zip(self.estimates.windows(5))
        {
            *squared_error += ((neighbours[0] + neighbours[4]
                - 4.0 * (neighbours[1] + neighbours[3])
                + 6.0 * neighbours[2])
                / 16.0)
                .powi(2);
        }
        for (squared_error, noise) in squared_errors.iter_mut().zip(noise) {
            *squared_error /= gain * noise;
        }
        let margin = self.max_lag.div_ceil(self.stride);
        if squared_errors.len() <= 2 * margin {
            return vec![0.0; squared_errors.len()];
        }

        // No window is accepted where it extends beyond the signal.
        let interior = margin..squared_errors.len() - margin;
        let span = 1 << (self.max_lag.max(FILTER_LEN / 2) / self.stride).ilog2();
        let local_error = compute_clipped_moving_mean(&squared_errors[interior.clone()], span, 1e4);
        let wide_error = compute_clipped_moving_mean(
            &squared_errors[interior.clone()],
            WIDE_SPAN_LAGS * span,
            MAX_WIDE_ERROR,
        );
        let to_weight = |mean: f32, range: Range<f32>| {
            ((range.end - mean) * (range.end - range.start).recip()).clamp(0.0, 1.0)
        };
        squared_errors.fill(0.0);
        for ((weight, local_error), wide_error) in squared_errors[interior]
            .iter_mut()
            .zip(local_error)
            .zip(wide_error)
        {
            *weight =
                to_weight(local_error, LOCAL_ERROR_RANGE) * to_weight(wide_error, WIDE_ERROR_RANGE);
        }
        squared_errors
    }
}
