//! The time for which a call stays the same, by growing a regression (thesis section 3.3.1).

use super::resampled_contour::{POINTS_PER_CALL, ResampledContour};
use crate::stats::LinearRegression;

/// A stationary interval is at most this many points, which is about a twentieth of the call.
const MAX_INTERVAL_POINTS: usize = POINTS_PER_CALL / 20 + 1;
/// It is at least this fraction of that.
const MIN_STATIONARITY: f64 = 0.1;
/// It ends where the power has changed by this much.
const MAX_CHANGE_DB: f64 = 20.0;
/// The log stationarity of a sound without a ridge. A doubtful ridge gives a value in between.
const UNTRACKED_LOG_STATIONARITY: f64 = -1.0;
/// A ridge counts in full where its confidence is at least this.
const FULL_CONFIDENCE: f64 = 0.6;

/// The log of the stationary interval about `centre`, as a fraction of [`MAX_INTERVAL_POINTS`].
///
/// The interval grows while the call stays within `threshold` DFT bins (Eq 3.3) and within
/// [`MAX_CHANGE_DB`].
pub fn compute_log_stationarity(
    contour: &ResampledContour,
    centre: usize,
    spacing_s: f64,
    threshold: f64,
) -> f64 {
    let (mut frequency_fit, mut level_fit) =
        (LinearRegression::default(), LinearRegression::default());
    let mut interval_points = MAX_INTERVAL_POINTS as f64;
    for radius in 0..=MAX_INTERVAL_POINTS / 2 {
        for point in [centre - radius, centre + radius]
            .into_iter()
            .take(radius + 1)
        {
            let offset = point as f64 - centre as f64;
            frequency_fit.add(
                offset,
                contour.frequency_hz[point],
                contour.ridge_weight[point],
            );
            level_fit.add(offset, contour.level_db[point], 1.0);
        }
        // At these slopes, each limit is reached after `1 / rate` points.
        let rate = (frequency_fit.slope().abs() * spacing_s / threshold)
            .sqrt()
            .max(level_fit.slope().abs() / MAX_CHANGE_DB);
        if rate * (2 * radius + 1) as f64 > 1.0 {
            // The first regression has three points, but its slope may imply a shorter interval.
            let previous_points = if radius > 1 { 2 * radius - 1 } else { 0 };
            interval_points = rate.recip().max(previous_points as f64);
            break;
        }
    }
    let trill_limit = (contour.frequency_std_hz[centre] * spacing_s).recip();
    let stationarity =
        (interval_points.min(trill_limit) / MAX_INTERVAL_POINTS as f64).max(MIN_STATIONARITY);
    let trust =
        (contour.ridge_weight[centre] / (FULL_CONFIDENCE * contour.weight[centre])).min(1.0);
    trust * stationarity.ln() + (1.0 - trust) * UNTRACKED_LOG_STATIONARITY
}
