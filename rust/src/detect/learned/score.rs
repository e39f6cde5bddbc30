//! The probability that a box is a call.

use crate::dsp::series::find_nonnegative_max;

/// Simulated scenes are easier than real ones, so the network's log odds are lowered by this.
const LOG_ODDS_DISCOUNT: f64 = 2.0;
/// A longer box is more evidence. The log odds rise by this times the log of its length over the
/// typical one, up to `MAX_LENGTH_RATIO`.
const LENGTH_WEIGHT: f64 = 0.5;
const MAX_LENGTH_RATIO: f64 = 16.0;
/// In frames, at each scale.
const TYPICAL_LENGTHS: [f64; 3] = [8.0, 24.0, 8.0];
/// So is a clearer one. They rise by this for each dB over the typical SNR, up to `MAX_SNR_DB`.
const SNR_WEIGHT: f64 = 0.03;
const TYPICAL_SNR_DB: f64 = 23.0;
const MAX_SNR_DB: f64 = 38.0;

/// `probabilities` has the network's output for each of the box's frames.
pub fn compute_probability(probabilities: &[f32], snr_db: f64, scale_index: usize) -> f64 {
    let to_log_odds = |probability: f64| (probability / (1.001 - probability)).ln();
    // Weighting by the squared probability discounts the uncertain frames at the call's edges.
    let sum_powers = |exponent| -> f64 {
        probabilities
            .iter()
            .map(|&p| f64::from(p).powi(exponent))
            .sum()
    };
    let (mean, max) = (
        sum_powers(3) / sum_powers(2),
        find_nonnegative_max(probabilities),
    );
    let length_ratio = probabilities.len() as f64 / TYPICAL_LENGTHS[scale_index];
    let log_odds = to_log_odds(mean).midpoint(to_log_odds(max.into()))
        + LENGTH_WEIGHT * length_ratio.min(MAX_LENGTH_RATIO).ln()
        + SNR_WEIGHT * (snr_db.min(MAX_SNR_DB) - TYPICAL_SNR_DB);
    1.0 / (1.0 + (LOG_ODDS_DISCOUNT - log_odds).exp())
}
