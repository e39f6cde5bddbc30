//! A range of frequencies.

/// The unit is cycles per input sample, unless the name or the documentation of a value says Hz.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band {
    pub low: f64,
    pub high: f64,
}

impl Band {
    pub const FULL: Self = Self::new(0.0, 0.5);

    pub const fn new(low: f64, high: f64) -> Self {
        Self { low, high }
    }

    #[inline]
    pub fn width(self) -> f64 {
        self.high - self.low
    }

    /// The fractional index of `frequency` among `point_count` evenly spaced points from `low` to
    /// `high`.
    #[inline]
    pub fn position(self, frequency: f64, point_count: usize) -> f64 {
        (frequency - self.low) * ((point_count - 1) as f64 / self.width())
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self::new(self.low * factor, self.high * factor)
    }

    pub fn clamped_to(self, limits: Self) -> Self {
        let clamp = |edge: f64| edge.clamp(limits.low, limits.high);
        Self::new(clamp(self.low), clamp(self.high))
    }

    pub fn extended_to(self, frequency: f64) -> Self {
        Self::new(self.low.min(frequency), self.high.max(frequency))
    }
}
