//! One sound's contour at a spacing that is a fixed fraction of the calls' duration, so that no
//! estimate depends on the sample rate or the step.

use std::ops::Range;

use super::ContourView;
use crate::contour::timescale::compute_weight;

pub const POINTS_PER_CALL: usize = 128;
/// The level is that of `(x + LEVEL_FLOOR) / (x + LEVEL_CEILING)`, where `x` is the relative power.
/// So changes far below the calls, and the ripple of their loudest parts, count for little.
const LEVEL_FLOOR: f64 = 0.03;
const LEVEL_CEILING: f64 = 2.0;

/// Each vector has a value for each point.
#[derive(Default)]
pub struct ResampledContour {
    /// From 0 in a gap to 1.
    pub weight: Vec<f64>,
    /// `weight` times the ridge's confidence, or zero where there is no ridge.
    pub ridge_weight: Vec<f64>,
    /// Holds its last value where there is no ridge.
    pub frequency_hz: Vec<f64>,
    /// The standard deviation of the frequency within each point, which shows a trill too fast for
    /// the points.
    pub frequency_std_hz: Vec<f64>,
    pub level_db: Vec<f64>,
}

impl ResampledContour {
    /// `span` is in fractional points of `contour`, where point `i` covers `i..i + 1`. It may
    /// extend beyond the contour's ends. `relative_power` has a value for each of the contour's
    /// points.
    pub fn new(
        contour: ContourView,
        relative_power: &[f32],
        span: Range<f64>,
        point_count: usize,
    ) -> Self {
        let point_width = (span.end - span.start) / point_count as f64;
        let mut resampled = Self::default();
        let mut mean_hz = f64::NAN;
        for point in 0..point_count {
            let from = span.start + point as f64 * point_width;
            let to = from + point_width;
            let [mut power, mut confidence, mut frequency_sum, mut square_sum] = [0.0; 4];
            for i in from as usize..(to.ceil() as usize).min(relative_power.len()) {
                let fraction = (to.min(i as f64 + 1.0) - from.max(i as f64)) / point_width;
                power += fraction * f64::from(relative_power[i]);
                let frequency_hz = contour.frequency_hz[i];
                if frequency_hz > 0.0 {
                    let weight = fraction * contour.confidence[i];
                    confidence += weight;
                    frequency_sum += weight * frequency_hz;
                    square_sum += weight * frequency_hz * frequency_hz;
                }
            }
            if confidence > 0.0 {
                mean_hz = frequency_sum / confidence;
            }
            let weight = f64::from(compute_weight(power as f32));
            resampled.weight.push(weight);
            resampled.ridge_weight.push(weight * confidence);
            resampled.frequency_hz.push(mean_hz);
            (resampled.frequency_std_hz).push(
                (square_sum / confidence - mean_hz * mean_hz)
                    .max(0.0)
                    .sqrt(),
            );
            resampled
                .level_db
                .push(10.0 * ((power + LEVEL_FLOOR) / (power + LEVEL_CEILING)).log10());
        }
        let first_hz = resampled
            .frequency_hz
            .iter()
            .copied()
            .find(|hz| hz.is_finite());
        for frequency_hz in resampled
            .frequency_hz
            .iter_mut()
            .take_while(|hz| !hz.is_finite())
        {
            *frequency_hz = first_hz.unwrap_or(1.0);
        }
        resampled
    }
}
