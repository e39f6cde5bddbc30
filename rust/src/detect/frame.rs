//! The score and spectral peak of one frame.

/// A frame that scores too low to be described has zero in all fields but `score`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Frame {
    /// `snr_db` minus the clutter around the peak.
    pub score: f32,
    /// The peak's level above the floor.
    pub snr_db: f32,
    /// The peak's power, where full scale is 1.
    pub power: f32,
    /// The peak and its two edges.
    pub frequency_hz: f32,
    pub low_hz: f32,
    pub high_hz: f32,
    /// The mean level above the floor in the audible subbands below an ultrasonic band.
    pub audible_snr_db: f32,
    /// The power of the whole band, if every frame is described.
    pub energy: f32,
    /// A trained detector's log odds of a call.
    pub log_odds: f32,
}
