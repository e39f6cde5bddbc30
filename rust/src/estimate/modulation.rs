//! The rate of periodic frequency or amplitude modulation, in cycles per point. Most calls have
//! none.

use crate::dsp::series::{build_hann_window, compute_moving_mean};
use crate::dsp::spectrogram::{compute_padded_power_by_bin, interpolate_peak_offset};

const MAX_POINTS: usize = 1024;
const MIN_CYCLES: f64 = 3.0;
/// The modulation spectrum's peak must have this fraction of the total power.
const MIN_PEAK_POWER_FRACTION: f32 = 0.5;
/// The smallest standard deviations that count as modulation.
const MIN_DEPTH_SEMITONES: f64 = 0.1;
const MIN_DEPTH_DB: f64 = 0.7;
const DYNAMIC_RANGE_DB: f64 = 25.0;

/// Gaps between `points` are filled with the previous frequency.
pub fn estimate_fm_rate(frequency_hz: &[f64], points: &[usize]) -> Option<f64> {
    let (first, len) = (points[0], points[points.len() - 1] + 1 - points[0]);
    let get_frequency_hz =
        |i: usize| frequency_hz[points[points.partition_point(|&point| point <= first + i) - 1]];
    estimate_rate(
        |i| 12.0 * get_frequency_hz(i).log2(),
        len,
        MIN_DEPTH_SEMITONES,
    )
}

pub fn estimate_am_rate(power_db: &[f64]) -> Option<f64> {
    let floor_db = power_db.iter().copied().fold(f64::MIN, f64::max) - DYNAMIC_RANGE_DB;
    estimate_rate(|i| power_db[i].max(floor_db), power_db.len(), MIN_DEPTH_DB)
}

fn estimate_rate(value: impl Fn(usize) -> f64, len: usize, min_depth: f64) -> Option<f64> {
    let stride = len.div_ceil(MAX_POINTS);
    let values: Vec<f64> = (0..len).step_by(stride).map(value).collect();
    if values.len() < 16 {
        return None;
    }
    let trend = compute_moving_mean(&values, values.len() / 3);
    let detrended: Vec<f32> = values
        .iter()
        .zip(trend)
        .map(|(sample, trend)| (sample - trend) as f32)
        .collect();
    let fft_size = (2 * detrended.len()).next_power_of_two();
    let power = compute_padded_power_by_bin(
        &detrended,
        fft_size,
        &[detrended.len() / 2],
        &build_hann_window(detrended.len()),
    );
    let peak = (1..power.len() - 1).max_by(|&a, &b| power[a].total_cmp(&power[b]))?;
    let bin = peak as f64
        + f64::from(interpolate_peak_offset(
            power[peak - 1],
            power[peak],
            power[peak + 1],
        ));
    // A trill that speeds up has a wider peak than the window's own.
    let bins_per_cycle = fft_size as f64 / detrended.len() as f64;
    let radius = (1.5 * bins_per_cycle).max(0.15 * bin) as usize;
    let peak_power: f32 = power[peak.saturating_sub(radius)..(peak + radius + 1).min(power.len())]
        .iter()
        .sum();
    let total_power: f32 = power.iter().sum();
    // A sine of amplitude one has a power of one at its peak, and a variance of one half.
    let depth = (f64::from(peak_power) / (3.0 * bins_per_cycle)).sqrt();
    (bin >= MIN_CYCLES * bins_per_cycle
        && peak_power > MIN_PEAK_POWER_FRACTION * total_power
        && depth > min_depth)
        .then(|| bin / (fft_size * stride) as f64)
}
