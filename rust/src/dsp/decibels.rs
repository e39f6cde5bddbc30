//! Conversions between power and decibels.

/// `10 * log10(power)`, with a floor of -200 dB.
pub fn power_to_db(power: f64) -> f64 {
    10.0 * power.max(1e-20).log10()
}

pub fn db_to_power(level_db: f64) -> f64 {
    (level_db * (std::f64::consts::LN_10 / 10.0)).exp()
}
