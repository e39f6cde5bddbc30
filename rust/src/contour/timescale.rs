//! The typical duration of the calls in a salience series, found without segmenting it.
//!
//! A series that is 1 during calls of length D has the autocorrelation `1 - lag / D`. So D can be
//! read from the lag at which the autocorrelation falls to any level.

use crate::dsp::series::{
    compute_dot_product, compute_sum, compute_sum_of_squares, extract_padded, smooth_with_box,
};

/// A point's weight is `sqrt(x / (x + SATURATION))`, where `x` is its relative power less
/// [`MIN_RELATIVE_POWER`]. So all the loud parts of a call count about equally.
const SATURATION: f32 = 0.12;
const MIN_RELATIVE_POWER: f32 = 0.003;
/// The duration is the geometric mean of the readings at evenly spaced levels in this range.
const MIN_LEVEL: f32 = 0.48;
const MAX_LEVEL: f32 = 0.7;
/// The series is smoothed over this fraction of a first estimate, which removes its fine structure.
const SMOOTHING_FRACTION: f64 = 0.1;
const LEVEL_COUNT: usize = 11;
/// The autocorrelation is evaluated at this many lags in each octave.
const LAGS_PER_OCTAVE: usize = 4;

pub struct Timescale {
    /// The smoothed power of each point, relative to the power-weighted mean power.
    pub relative_power: Vec<f32>,
    /// In points.
    pub duration: f64,
    /// The standard deviation of the log duration over the levels. It is small if the calls are
    /// alike and well separated.
    pub log_duration_std: f64,
}

#[inline]
pub fn compute_weight(relative_power: f32) -> f32 {
    let excess = (relative_power - MIN_RELATIVE_POWER).max(0.0);
    (excess / (excess + SATURATION)).sqrt()
}

impl Timescale {
    /// `None` if no value of `salience` is positive.
    pub fn measure(salience: &[f32]) -> Option<Self> {
        let width = Self::from_powers(salience.to_vec())?.duration * SMOOTHING_FRACTION;
        // The smoothed series extends beyond the input, as it would if that had silence around it.
        let margin = width as usize / 2 + 1;
        let padded = extract_padded(salience, -(margin as isize), salience.len() + 2 * margin);
        let mut timescale = Self::from_powers(smooth_with_box(&padded, width.max(1.0)))?;
        timescale.relative_power.drain(..margin);
        timescale.relative_power.truncate(salience.len());
        // Smoothing lengthens every call by the width.
        timescale.duration /= 1.0 + SMOOTHING_FRACTION;
        Some(timescale)
    }

    /// The total length of the calls in points, without the gaps between them.
    pub fn compute_total_duration(&self) -> f64 {
        let squares = self
            .relative_power
            .iter()
            .map(|&power| f64::from(compute_weight(power).powi(2)));
        let (sum, square_sum) = squares.fold((0.0, 0.0), |(a, b), square| {
            (a + square, b + square * square)
        });
        sum * sum / square_sum
    }

    fn from_powers(mut powers: Vec<f32>) -> Option<Self> {
        let (total, square_total) = (compute_sum(&powers), compute_sum_of_squares(&powers));
        if square_total <= 0.0 {
            return None;
        }
        let scale = (total / square_total) as f32;
        powers.iter_mut().for_each(|power| *power *= scale);
        let curve =
            compute_autocorrelation(powers.iter().map(|&power| compute_weight(power)).collect());
        let log_durations: [f64; LEVEL_COUNT] = std::array::from_fn(|i| {
            let level = f64::from(
                MIN_LEVEL + (MAX_LEVEL - MIN_LEVEL) * i as f32 / (LEVEL_COUNT - 1) as f32,
            );
            let below = curve
                .iter()
                .position(|point| point.1 <= level)
                .unwrap_or(curve.len() - 1);
            let ((early_lag, early), (late_lag, late)) = (curve[below - 1], curve[below]);
            let lag = early_lag + (late_lag - early_lag) * (early - level) / (early - late);
            (lag / (1.0 - level)).ln()
        });
        let mean = log_durations.iter().sum::<f64>() / LEVEL_COUNT as f64;
        let squares = log_durations.iter().map(|value| (value - mean).powi(2));
        Some(Self {
            relative_power: powers,
            duration: mean.exp(),
            log_duration_std: (squares.sum::<f64>() / LEVEL_COUNT as f64).sqrt(),
        })
    }
}

/// Lags and their normalised autocorrelations, until one is at most [`MIN_LEVEL`]. The series is
/// halved in rate as the lag doubles, so the cost is linear in its length.
fn compute_autocorrelation(mut weights: Vec<f32>) -> Vec<(f64, f64)> {
    let energy = f64::from(compute_dot_product(&weights, &weights));
    let (mut curve, mut stride, mut first_lag) = (vec![(0.0, 1.0)], 1.0, 1);
    loop {
        for lag in first_lag..2 * LAGS_PER_OCTAVE {
            let later = &weights[lag.min(weights.len())..];
            let product = compute_dot_product(&weights[..later.len()], later);
            let correlation = f64::from(product) * stride / energy;
            curve.push((lag as f64 * stride, correlation));
            if correlation <= f64::from(MIN_LEVEL) {
                return curve;
            }
        }
        weights.resize(weights.len().next_multiple_of(2), 0.0);
        weights = weights
            .as_chunks()
            .0
            .iter()
            .map(|[a, b]| (a + b) / 2.0)
            .collect();
        (stride, first_lag) = (2.0 * stride, LAGS_PER_OCTAVE);
    }
}
