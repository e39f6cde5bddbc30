//! Refines a period by normalised autocorrelation.

use std::ops::Range;

use super::series::{compute_dot_product, extract_padded};

/// A shorter window would correlate by chance.
const MIN_WINDOW_SAMPLES: usize = 16;
/// The lags searched are within this fraction of the initial period.
const PERIOD_TOLERANCE: f64 = 0.07;

pub struct PeriodEstimate {
    pub period: f64,
    pub correlation: f32,
    pub power: f32,
}

impl PeriodEstimate {
    /// Finds the best lag near `period`, in a window of `window_periods` periods about `centre`.
    /// `centre` and `period` are in samples of `signal`.
    pub fn measure(signal: &[f32], centre: f64, period: f64, window_periods: f64) -> Self {
        let window_len = ((window_periods * period) as usize).max(MIN_WINDOW_SAMPLES);
        let compute_lag = |deviation: f64| (period * (1.0 + deviation)).round() as usize;
        let lags: Range<usize> =
            compute_lag(-PERIOD_TOLERANCE).max(2) - 1..compute_lag(PERIOD_TOLERANCE).max(2) + 2;
        let len = window_len + lags.end;
        let start =
            ((centre - len as f64 / 2.0).round() as usize).min(signal.len().saturating_sub(len));
        let mut samples = extract_padded(signal, start as isize, len);
        // Removes the mean, since wind and hum would correlate at any lag.
        let mean = samples.iter().sum::<f32>() / len as f32;
        samples.iter_mut().for_each(|sample| *sample -= mean);
        let correlation = |lag: usize| {
            let aligned = &samples[(lags.end - lag) / 2..];
            let (a, b) = (&aligned[..window_len], &aligned[lag..][..window_len]);
            compute_dot_product(a, b)
                / (compute_dot_product(a, a) * compute_dot_product(b, b) + 1e-30).sqrt()
        };
        let correlations: Vec<f32> = lags.clone().map(correlation).collect();
        let best = (1..correlations.len() - 1).fold(1, |best, i| {
            if correlations[i] > correlations[best] {
                i
            } else {
                best
            }
        });
        let (offset, correlation) = interpolate_cosine_peak(
            correlations[best - 1],
            correlations[best],
            correlations[best + 1],
        );
        let refined_period = (lags.start + best) as f64 + f64::from(offset);
        Self {
            period: refined_period.clamp(
                period * (1.0 - 2.0 * PERIOD_TOLERANCE),
                period * (1.0 + 2.0 * PERIOD_TOLERANCE),
            ),
            correlation,
            power: compute_dot_product(&samples, &samples) / len as f32,
        }
    }
}

/// The offset and height of the peak of a cosine through three values, which is exact for a tone.
fn interpolate_cosine_peak(before: f32, middle: f32, after: f32) -> (f32, f32) {
    let step = ((before + after) / (2.0 * middle)).acos();
    let phase = ((after - before) / (2.0 * middle * step.sin())).atan();
    match middle > 0.0 && (phase / step).abs() < 1.0 {
        true => (phase / step, (middle / phase.cos()).min(1.0)),
        false => (0.0, middle),
    }
}
