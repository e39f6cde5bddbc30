//! The default estimate: the thesis's tests at every point, averaged by the points' weights.
//!
//! A clip, a marked call and a recording take the same path. No sound is included or excluded by a
//! threshold, so the settings are a continuous function of the contour.

use std::ops::{Range, RangeInclusive};

use super::resampled_contour::{POINTS_PER_CALL, ResampledContour};
use super::states::{StateFeatures, TEST_SIDE_POINTS};
use super::stationarity::compute_log_stationarity;
use super::{ContourView, Estimate, FixedSettings};
use crate::contour::timescale::{Timescale, compute_weight};
use crate::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::stats::find_quantile_position;

const STATE_COUNT_RANGE: RangeInclusive<f64> = 3.0..=15.0;
/// The frame length of a stationary call, as a fraction of its duration.
const MAX_FRAME_FRACTION: f64 = 1.0 / 4.0;
/// The frame length is proportional to the stationary interval to this power.
const FRAME_EXPONENT: f64 = 0.6;
/// A state lasts at least this many periods of the middle of the band, so that a click has few.
const MIN_STATE_PERIODS: f64 = 4.0;
/// The standard error of the log frame length includes `exp(-evidence / DOUBTFUL_EVIDENCE)`.
const DOUBTFUL_EVIDENCE: f64 = 50.0;
/// A sound is reported as a call if it has this fraction of the weight of a call of typical
/// duration.
const MIN_CALL_WEIGHT_FRACTION: f64 = 0.1;
const MIN_FRAME_PERIODS: f64 = 8.0;
const HOPS_PER_FRAME: f64 = 6.0;
const MIN_HOP_FRACTION: f64 = 1.0 / 64.0;
const FRAMES_PER_STATE: f64 = 3.0;
/// This fraction of the weight is trimmed from each end of a call's span.
const TRIMMED_WEIGHT_FRACTION: f64 = 0.01;
const MIN_POINTS: usize = 8;
/// An interval extends this many standard errors on each side.
const INTERVAL_STANDARD_ERRORS: f64 = 1.645;

pub struct RobustOptions {
    pub frame_threshold: f64,
    /// Takes the hop from the two-sample test on first differences, instead of from the frame.
    pub overlap_threshold: Option<f64>,
    pub state_threshold: f64,
    /// Takes all the sounds as parts of one call.
    pub is_single_call: bool,
}

/// The weighted sums of a quantity and of its square.
#[derive(Clone, Copy, Default)]
struct Moments {
    weight: f64,
    sum: f64,
    square_sum: f64,
}

impl Moments {
    fn add(self, value: f64, weight: f64) -> Self {
        self.merge(Self {
            weight,
            sum: weight * value,
            square_sum: weight * value * value,
        })
    }

    fn merge(self, other: Self) -> Self {
        Self {
            weight: self.weight + other.weight,
            sum: self.sum + other.sum,
            square_sum: self.square_sum + other.square_sum,
        }
    }

    fn mean(self) -> f64 {
        self.sum / self.weight.max(1e-30)
    }

    /// Neighbouring points share their tests, so only every [`TEST_SIDE_POINTS`]th is independent.
    fn standard_error(self) -> f64 {
        let variance = (self.square_sum / self.weight.max(1e-30) - self.mean().powi(2)).max(0.0);
        (variance / (self.weight / TEST_SIDE_POINTS as f64).max(1.0)).sqrt()
    }
}

/// One sound's contribution to the estimate.
struct SoundStatistics {
    /// In fractional points of the contour.
    span: Range<f64>,
    log_stationarity: Moments,
    change: Moments,
    log_frequency: Moments,
}

pub fn estimate_settings(
    contour: ContourView,
    sounds: &[Range<usize>],
    options: &RobustOptions,
    fixed: FixedSettings,
    workers: &Workers,
) -> Result<Estimate> {
    let actual = sounds.iter().map(Range::len).max().unwrap_or(0);
    if actual < MIN_POINTS {
        let required = MIN_POINTS;
        return Err(Error::TooFewPoints { actual, required });
    }
    let salience: Vec<f32> = contour
        .salience
        .iter()
        .map(|&power| (power as f32).max(0.0))
        .collect();
    let timescale = Timescale::measure(&salience).ok_or(Error::OnlyNoise)?;
    let duration = match options.is_single_call {
        true => timescale.duration.max(timescale.compute_total_duration()),
        false => timescale.duration,
    };
    let statistics = workers.map(sounds, |sound| {
        SoundStatistics::measure(contour, &timescale, sound.clone(), duration, options)
    })?;
    let pool = |select: fn(&SoundStatistics) -> Moments| {
        statistics
            .iter()
            .map(select)
            .fold(Moments::default(), Moments::merge)
    };
    let (log_stationarity, change) = (
        pool(|sound| sound.log_stationarity),
        pool(|sound| sound.change),
    );
    if change.weight <= 0.0 {
        return Err(Error::OnlyNoise);
    }

    let max_weight = statistics
        .iter()
        .map(|sound| sound.change.weight)
        .fold(0.0, f64::max);
    let min_weight = MIN_CALL_WEIGHT_FRACTION * max_weight.min(POINTS_PER_CALL as f64);
    let calls: Vec<&SoundStatistics> = statistics
        .iter()
        .filter(|sound| sound.change.weight >= min_weight)
        .collect();
    let distance = |call: &&&SoundStatistics| {
        (call.change.weight / POINTS_PER_CALL as f64).ln().abs()
            + (call.log_stationarity.mean() - log_stationarity.mean()).abs()
    };
    let typical_span = calls
        .iter()
        .min_by(|a, b| distance(a).total_cmp(&distance(b)))
        .ok_or(Error::OnlyNoise)?
        .span
        .clone();
    let typical = ResampledContour::new(
        contour,
        &timescale.relative_power,
        typical_span.clone(),
        POINTS_PER_CALL,
    );
    let features = StateFeatures::new(&typical);
    let to_seconds = |position: f64| (position - 0.5).max(0.0) * contour.step_s;
    let typical_duration_s = (typical_span.end - typical_span.start) * contour.step_s;
    fixed.check_within_call(typical_duration_s)?;

    let max_frame_s = MAX_FRAME_FRACTION * duration * contour.step_s;
    let log_frequency = pool(|sound| sound.log_frequency);
    let min_frame_s = if log_frequency.weight > 0.0 {
        MIN_FRAME_PERIODS / log_frequency.mean().exp()
    } else {
        0.0
    };
    let exponent = FRAME_EXPONENT;
    let estimated_frame_s = (max_frame_s * (exponent * log_stationarity.mean()).exp())
        .max(min_frame_s)
        .min(max_frame_s);
    let frame_length_s = fixed.choose_frame_length_s(estimated_frame_s);

    let fixed_hop_s = fixed
        .spacing
        .map(|spacing| spacing.to_hop_s(frame_length_s))
        .transpose()?;
    // An HMM cannot fit a call that has fewer frames than it has states.
    let frame_count = fixed_hop_s.map_or(f64::INFINITY, |hop_s| {
        ((typical_duration_s - frame_length_s) / hop_s)
            .floor()
            .max(0.0)
            + 1.0
    });
    let period_count =
        duration * contour.step_s * contour.band_hz.low.midpoint(contour.band_hz.high);
    let count_states = |mean_change: f64| {
        // The onset and the offset are changes too, and together count about one.
        let count = 0.25 + mean_change * (POINTS_PER_CALL / TEST_SIDE_POINTS) as f64;
        let count = count.min(period_count / MIN_STATE_PERIODS);
        let count = count.clamp(*STATE_COUNT_RANGE.start(), *STATE_COUNT_RANGE.end());
        fixed
            .state_count
            .unwrap_or(count.round().min(frame_count) as usize)
    };
    let state_count = count_states(change.mean());
    let hop_s = fixed_hop_s.unwrap_or_else(|| {
        let spacing_s = typical_duration_s / POINTS_PER_CALL as f64;
        let frame_points = ((estimated_frame_s / spacing_s) as usize).clamp(2, POINTS_PER_CALL / 4);
        let hop_s = options
            .overlap_threshold
            .map_or(estimated_frame_s / HOPS_PER_FRAME, |threshold| {
                features.compute_mean_shift(frame_points, threshold) * spacing_s
            });
        let duration_s = if options.is_single_call {
            typical_duration_s
        } else {
            duration * contour.step_s
        };
        (hop_s.max(MIN_HOP_FRACTION * duration_s))
            .min(duration_s / (FRAMES_PER_STATE * state_count as f64))
            .min(frame_length_s)
    });

    // With little evidence the duration is only that of the input, and may be wrong by any factor.
    let duration_error = (-contour.evidence / DOUBTFUL_EVIDENCE).exp();
    let log_frame_error = (exponent * log_stationarity.standard_error())
        .hypot(timescale.log_duration_std / 2.0)
        .hypot(duration_error);
    let frame_factor = match fixed.frame_length_s {
        Some(_) => 1.0,
        None => (INTERVAL_STANDARD_ERRORS * log_frame_error).exp(),
    };
    let change_margin = INTERVAL_STANDARD_ERRORS * change.standard_error();
    let to_boundary_s = |point: f64| {
        to_seconds(
            typical_span.start
                + point / POINTS_PER_CALL as f64 * (typical_span.end - typical_span.start),
        )
    };
    Ok(Estimate {
        frame_length_s,
        hop_s,
        boundaries_s: features
            .find_boundaries(state_count)
            .into_iter()
            .map(to_boundary_s)
            .collect(),
        call_spans_s: calls
            .iter()
            .map(|call| to_seconds(call.span.start)..to_seconds(call.span.end))
            .collect(),
        frame_length_interval_s: Some((
            frame_length_s / frame_factor,
            frame_length_s * frame_factor,
        )),
        state_count_interval: Some((
            count_states(change.mean() - change_margin),
            count_states(change.mean() + change_margin),
        )),
    })
}

impl SoundStatistics {
    /// `duration` is that of a typical call, in points of the contour.
    fn measure(
        contour: ContourView,
        timescale: &Timescale,
        sound: Range<usize>,
        duration: f64,
        options: &RobustOptions,
    ) -> Self {
        let weights: Vec<f64> = (timescale.relative_power[sound.clone()].iter())
            .map(|&power| f64::from(compute_weight(power)).powi(2))
            .collect();
        let [start, end] = [TRIMMED_WEIGHT_FRACTION, 1.0 - TRIMMED_WEIGHT_FRACTION]
            .map(|quantile| sound.start as f64 + find_quantile_position(&weights, quantile));
        let mut statistics = Self {
            span: start..end,
            log_stationarity: Moments::default(),
            change: Moments::default(),
            log_frequency: Moments::default(),
        };
        if end <= start {
            return statistics;
        }

        let spacing = duration / POINTS_PER_CALL as f64;
        let inner_count = (sound.len() as f64 / spacing).ceil() as usize;
        let point_count = inner_count + 2 * TEST_SIDE_POINTS;
        let first = sound.start as f64 - TEST_SIDE_POINTS as f64 * spacing;
        let resampled = ResampledContour::new(
            contour,
            &timescale.relative_power,
            first..first + point_count as f64 * spacing,
            point_count,
        );
        let features = StateFeatures::new(&resampled);
        for point in TEST_SIDE_POINTS..TEST_SIDE_POINTS + inner_count {
            let weight = resampled.weight[point];
            if weight > 0.0 {
                let log_stationarity = compute_log_stationarity(
                    &resampled,
                    point,
                    spacing * contour.step_s,
                    options.frame_threshold,
                );
                statistics.log_stationarity =
                    statistics.log_stationarity.add(log_stationarity, weight);
                statistics.change = statistics.change.add(
                    features.measure_change(point, options.state_threshold),
                    weight,
                );
                statistics.log_frequency = statistics.log_frequency.add(
                    resampled.frequency_hz[point].ln(),
                    weight * resampled.ridge_weight[point],
                );
            }
        }
        statistics
    }
}
