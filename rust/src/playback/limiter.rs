//! A peak limiter for the playback signal.

/// Reduces the gain immediately for a sample that would clip, and restores it slowly.
pub struct Limiter {
    gain: f32,
    /// The decaying peak of the amplified signal, divided by [`Self::CEILING`]. At least 1.
    gain_reduction: f32,
    release_factor: f32,
}

impl Limiter {
    const CEILING: f32 = 0.95;
    const RELEASE_TIME_S: f64 = 0.2;

    pub fn new(gain: f32, sample_rate: f64) -> Self {
        let release_factor = (-1.0 / (Self::RELEASE_TIME_S * sample_rate)).exp() as f32;
        Self {
            gain,
            gain_reduction: 1.0,
            release_factor,
        }
    }

    pub fn apply(&mut self, samples: &mut [f32]) {
        for sample in samples {
            let amplified = *sample * self.gain;
            self.gain_reduction = (self.gain_reduction * self.release_factor)
                .max(amplified.abs() / Self::CEILING)
                .max(1.0);
            *sample = amplified / self.gain_reduction;
        }
    }
}
