//! A call as the pass grouping represents it.

/// At or above this peak frequency, a caller is assumed to keep its pitch and rhythm, as an
/// echolocating bat does.
const MIN_ECHOLOCATION_HZ: f64 = 14_000.0;
/// A pause ends a pass if it is longer than both this and [`PAUSE_CALL_LENGTHS`] times the call's
/// duration.
const MIN_PAUSE_S: f64 = 1.0;
const PAUSE_CALL_LENGTHS: f64 = 10.0;

/// The `log_` fields are the natural logs of frequencies in Hz.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub onset_s: f64,
    pub offset_s: f64,
    pub log_low: f64,
    pub log_high: f64,
    pub log_peak: f64,
    pub level_db: f64,
}

impl Call {
    /// Any value but the times may be NaN, where a table lacks it.
    pub fn new([onset_s, offset_s, low_hz, high_hz, peak_hz, level_db]: [f64; 6]) -> Self {
        let to_log = |value: f64| (value.is_finite() && value > 0.0).then(|| value.ln());
        let (log_low, log_high) = (to_log(low_hz), to_log(high_hz));
        let log_centre = log_low
            .zip(log_high)
            .map(|(log_low, log_high)| (log_low + log_high) / 2.0);
        let log_peak = to_log(peak_hz).or(log_centre).unwrap_or(0.0);
        let (log_low, log_high) = (
            log_low.unwrap_or(log_peak).min(log_peak),
            log_high.unwrap_or(log_peak).max(log_peak),
        );
        let level_db = if level_db.is_finite() { level_db } else { 0.0 };
        Self {
            onset_s,
            offset_s,
            log_low,
            log_high,
            log_peak,
            level_db,
        }
    }

    pub fn is_echolocation(&self) -> bool {
        self.log_peak >= MIN_ECHOLOCATION_HZ.ln()
    }

    /// The longest pause after this call that does not end its pass.
    pub fn max_pause_s(&self) -> f64 {
        compute_max_pause_s(self.offset_s - self.onset_s)
    }
}

/// The longest pause within a bout of calls that last `call_duration_s` each.
pub fn compute_max_pause_s(call_duration_s: f64) -> f64 {
    MIN_PAUSE_S.max(PAUSE_CALL_LENGTHS * call_duration_s)
}
