//! The landmarks of a bat's downward sweep, after Anabat and SonoBat.

use super::ContourView;
use crate::stats::LinearRegression;

/// The characteristic frequency is in this final fraction of the call.
const FINAL_FRACTION: f64 = 0.4;
/// Slopes are fitted over this fraction of the call.
const SLOPE_WINDOW_FRACTION: f64 = 0.2;
/// The sweep has a knee if its start is this many times as steep as its body.
const MIN_KNEE_SLOPE_RATIO: f64 = 1.5;
const MAX_POINTS: usize = 100;

/// Each point is a time in seconds and a frequency in Hz.
pub struct SweepLandmarks {
    /// The end of the flattest part that ends in the last 40% of the call.
    pub characteristic: (f64, f64),
    /// The slope of that part.
    pub slope_hz_per_s: f64,
    /// Where the steep start turns into the body.
    pub knee: Option<(f64, f64)>,
}

impl SweepLandmarks {
    /// `None` if the call has too few `points`, or has gaps.
    pub fn measure(contour: ContourView, points: &[usize]) -> Option<Self> {
        let span_len = points[points.len() - 1] + 1 - points[0];
        if points.len() < 10 || 10 * points.len() < 9 * span_len {
            return None;
        }
        let point_count = points.len().min(MAX_POINTS);
        let curve: Vec<(f64, f64)> = (0..point_count)
            .map(|k| points[k * (points.len() - 1) / (point_count - 1)])
            .map(|i| (i as f64 * contour.step_s, contour.frequency_hz[i]))
            .collect();
        let window_len = (SLOPE_WINDOW_FRACTION * point_count as f64) as usize;
        let fit_line = |end: usize| {
            let mut line = LinearRegression::default();
            (curve[end - window_len..=end].iter()).for_each(|&(time_s, frequency_hz)| {
                line.add(time_s - curve[end].0, frequency_hz, 1.0)
            });
            line
        };
        let first = point_count - (FINAL_FRACTION * point_count as f64) as usize;
        let slopes: Vec<f64> = (first..point_count)
            .map(|end| fit_line(end).slope().abs())
            .collect();
        let min_slope = slopes.iter().copied().fold(f64::MAX, f64::min);
        // Takes the last slope within `tolerance` of the minimum, so that noise does not choose the
        // point on a straight segment.
        let duration_s = span_len as f64 * contour.step_s;
        let tolerance = 0.1 * min_slope + 0.01 * curve[first].1 / duration_s;
        let end = first
            + slopes
                .iter()
                .rposition(|&slope| slope <= min_slope + tolerance)?;
        let (body_fit, time_s) = (fit_line(end), curve[end].0);

        let (start, chord_slope) = (
            curve[0],
            (body_fit.predict(0.0) - curve[0].1) / (time_s - curve[0].0),
        );
        let distance_below_chord =
            |point: &&(f64, f64)| start.1 + chord_slope * (point.0 - start.0) - point.1;
        let knee = curve[..end]
            .iter()
            .max_by(|a, b| distance_below_chord(a).total_cmp(&distance_below_chord(b)));
        let is_steep =
            -fit_line(window_len).slope() > MIN_KNEE_SLOPE_RATIO * (min_slope + tolerance);
        Some(Self {
            characteristic: (time_s, body_fit.predict(0.0)),
            slope_hz_per_s: body_fit.slope(),
            knee: knee.copied().filter(|_| is_steep),
        })
    }
}
