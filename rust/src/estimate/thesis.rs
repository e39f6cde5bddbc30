//! Frame length, overlap and states as the thesis estimates them (sections 3.3.2 and 3.3.3).
//!
//! The contour has a point at every sample, and lengths here count samples.

use super::{ContourView, Estimate, FixedSettings, check_option_within_call};
use crate::dsp::decibels::db_to_power;
use crate::dsp::series::compute_moving_mean;
use crate::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::stats::{LinearRegression, PrefixSums, compute_welch_statistic};

/// The regression's decimation factor increases by one at every multiple of this length.
const DECIMATION_LEN: usize = 1024;
const MIN_FRAME_SAMPLES: usize = 32;
const SMOOTHING_SAMPLES: usize = 5;

pub struct ThesisOptions {
    pub frame_threshold: f64,
    pub overlap_threshold: f64,
    pub state_threshold: f64,
    pub smoothing_s: Option<f64>,
    pub min_frame_length_s: Option<f64>,
    pub min_frames_per_state: usize,
    /// Whether the states are decided on first differences.
    pub uses_differences: bool,
}

pub fn estimate_settings(
    contour: ContourView,
    options: &ThesisOptions,
    fixed: FixedSettings,
    workers: &Workers,
) -> Result<Estimate> {
    let step_s = contour.step_s;
    let to_samples = |time_s: f64| ((time_s / step_s).round() as usize).max(1);
    let min_frame_len = options
        .min_frame_length_s
        .map_or(MIN_FRAME_SAMPLES, to_samples)
        .max(2);
    let trimmed_len = to_samples(contour.window_s.iter().copied().fold(0.0, f64::max)) / 2;
    let (actual, required) = (
        contour.frequency_hz.len(),
        2 * trimmed_len + MIN_FRAME_SAMPLES,
    );
    if actual < required {
        return Err(Error::AudioTooShort { actual, required });
    }
    let kept_range = trimmed_len..actual - trimmed_len;
    let duration_s = kept_range.len() as f64 * step_s;
    fixed.check_within_call(duration_s)?;
    check_option_within_call("min_frame_length", options.min_frame_length_s, duration_s)?;
    check_option_within_call("smoothing", options.smoothing_s, duration_s)?;

    let to_cycles_per_sample = |values: &[f64]| {
        values[kept_range.clone()]
            .iter()
            .map(|frequency_hz| frequency_hz * step_s)
            .collect::<Vec<_>>()
    };
    let frequency = compute_moving_mean(
        &to_cycles_per_sample(contour.frequency_hz),
        options.smoothing_s.map_or(SMOOTHING_SAMPLES, to_samples),
    );
    let bandwidth = to_cycles_per_sample(contour.bandwidth_hz);
    let estimator = FrameEstimator {
        frequency: PrefixSums::new(&frequency),
        variance: PrefixSums::new(&bandwidth.iter().map(|b| b * b).collect::<Vec<_>>()),
        len: kept_range.len(),
        min_frame_len: min_frame_len.min(kept_range.len()),
        options,
    };

    // A frame or hop truncated by the end of the call is unreliable, so it counts only if it is the
    // first.
    let (mut start, mut frame_count, mut frame_len_sum, mut hop_sum) = (0, 0.0, 0.0, 0.0);
    while start + estimator.min_frame_len <= estimator.len {
        workers.check_cancelled()?;
        let estimated_len = fixed
            .frame_length_s
            .map(to_samples)
            .or_else(|| estimator.find_frame_len(start));
        let frame_len = estimated_len
            .unwrap_or(usize::MAX)
            .min(estimator.len - start);
        let estimated_hop = match fixed.spacing {
            // A frame shorter than a fixed overlap advances by one sample; only the mean length
            // must exceed the overlap.
            Some(spacing) => Some(
                spacing
                    .to_hop_s(frame_len as f64 * step_s)
                    .map_or(1, to_samples),
            ),
            None => estimator.find_hop(start, frame_len),
        };
        let is_complete = estimated_len == Some(frame_len) && estimated_hop.is_some();
        let hop = estimated_hop.unwrap_or(frame_len);
        if is_complete || start == 0 {
            (frame_count, frame_len_sum, hop_sum) = (
                frame_count + 1.0,
                frame_len_sum + frame_len as f64,
                hop_sum + hop as f64,
            );
        }
        if !is_complete {
            break;
        }
        start += hop;
    }
    let frame_length_s = fixed.choose_frame_length_s(frame_len_sum / frame_count * step_s);
    let hop_s = match fixed.spacing {
        Some(spacing) => spacing.to_hop_s(frame_length_s)?,
        None => (hop_sum / frame_count * step_s).min(frame_length_s),
    };

    let peak_db = contour.power_db.iter().copied().fold(f64::MIN, f64::max);
    let power: Vec<f64> = contour.power_db[kept_range.clone()]
        .iter()
        .map(|&db| db_to_power(db - peak_db))
        .collect();
    let columns = [
        frequency,
        bandwidth,
        compute_moving_mean(&power, to_samples(frame_length_s)),
    ];
    let inner_boundaries = match fixed.state_count {
        Some(state_count) => (1..state_count)
            .map(|i| i as f64 * kept_range.len() as f64 / state_count as f64)
            .collect(),
        None => find_state_boundaries(
            &columns,
            to_samples(frame_length_s),
            to_samples(hop_s),
            options,
        ),
    };
    let positions = [0.0]
        .into_iter()
        .chain(inner_boundaries)
        .chain([kept_range.len() as f64]);
    let boundaries: Vec<f64> = positions
        .map(|boundary| (trimmed_len as f64 + boundary) * step_s)
        .collect();
    let call = boundaries[0]..boundaries[boundaries.len() - 1];
    Ok(Estimate {
        frame_length_s,
        hop_s,
        boundaries_s: boundaries,
        frame_length_interval_s: None,
        state_count_interval: None,
        call_spans_s: vec![call],
    })
}

/// Frequencies are in cycles per sample.
struct FrameEstimator<'a> {
    frequency: PrefixSums,
    variance: PrefixSums,
    len: usize,
    min_frame_len: usize,
    options: &'a ThesisOptions,
}

impl FrameEstimator<'_> {
    /// The length at which Eq 3.7 exceeds its threshold, but at least two mean periods.
    fn find_frame_len(&self, start: usize) -> Option<usize> {
        let (mut line, mut point_count, mut decimation) = (LinearRegression::default(), 0, 1);
        let mut steepness = 0.0;
        for len in self.min_frame_len..=self.len - start {
            if len > decimation * DECIMATION_LEN {
                (line, point_count, decimation) =
                    (LinearRegression::default(), 0, len.div_ceil(DECIMATION_LEN));
            }
            while (point_count + 1) * decimation <= len {
                let first = start + point_count * decimation;
                line.add(
                    point_count as f64,
                    self.frequency.mean(first..first + decimation),
                    1.0,
                );
                point_count += 1;
                steepness = line.slope().abs() / decimation as f64 * line.mean();
            }
            if steepness * (len * len) as f64 > self.options.frame_threshold {
                return Some(len.max((2.0 / line.mean()).ceil() as usize));
            }
        }
        None
    }

    /// The smallest shift at which Eq 3.9 distinguishes the shifted frame from the original.
    fn find_hop(&self, start: usize, frame_len: usize) -> Option<usize> {
        let frame_range = start..start + frame_len;
        let mean = self.frequency.mean(frame_range.clone());
        let limit = self.options.overlap_threshold * self.variance.mean(frame_range)
            / (frame_len as f64).sqrt();
        (1..=frame_len.min(self.len - start - frame_len)).find(|&shift| {
            let shifted_mean = self
                .frequency
                .mean(start + shift..start + shift + frame_len);
            shift == frame_len || (shifted_mean - mean).abs() > limit
        })
    }
}

/// The positions at which Welch's test on any feature distinguishes the next frame from the current
/// state.
fn find_state_boundaries(
    columns: &[Vec<f64>; 3],
    frame_len: usize,
    hop: usize,
    options: &ThesisOptions,
) -> Vec<f64> {
    let len = columns[0].len() - usize::from(options.uses_differences);
    let sums = columns.each_ref().map(|column| {
        // Eq 3.14. It does not change the statistics, and makes the sums independent of the units.
        let deviation = PrefixSums::new(column)
            .compute_statistics(0..column.len())
            .variance
            .sqrt()
            .max(1e-300);
        let values: Vec<f64> = match options.uses_differences {
            true => column
                .windows(2)
                .map(|pair| (pair[1] - pair[0]) / deviation)
                .collect(),
            false => column.iter().map(|value| value / deviation).collect(),
        };
        PrefixSums::new(&values)
    });
    let min_state_len = options.min_frames_per_state.saturating_mul(hop);
    let (mut inner_boundaries, mut start, mut test_position) = (Vec::new(), 0, min_state_len);
    while test_position.saturating_add(frame_len) <= len {
        let is_different = |sums: &PrefixSums| {
            let (state, next) = (
                sums.compute_statistics(start..test_position),
                sums.compute_statistics(test_position..test_position + frame_len),
            );
            compute_welch_statistic(state, next) > options.state_threshold
        };
        if sums.iter().any(is_different) {
            inner_boundaries.push(test_position as f64);
            (start, test_position) = (test_position, test_position + min_state_len);
        } else {
            test_position += hop;
        }
    }
    inner_boundaries
}
