//! Frequency division: a square wave driven by a count of zero crossings, scaled by the input's
//! envelope.

use super::stage::Stage;

pub struct FrequencyDivider {
    factor: f64,
    /// The weight of each new sample in `power`.
    smoothing_weight: f64,
    power: f64,
    was_positive: bool,
    /// The output's phase in half periods, times `factor`, which keeps integer factors exact.
    crossing_count: f64,
    samples_since_crossing: f64,
    /// The interval between the last two crossings.
    half_period_samples: f64,
}

impl FrequencyDivider {
    /// The envelope is a mean over about `envelope_samples`.
    pub fn new(factor: f64, envelope_samples: f64) -> Self {
        Self {
            factor,
            smoothing_weight: 2.0 / (envelope_samples + 1.0),
            power: 0.0,
            was_positive: false,
            crossing_count: 0.0,
            samples_since_crossing: 0.0,
            half_period_samples: f64::INFINITY,
        }
    }
}

impl Stage for FrequencyDivider {
    fn push(&mut self, samples: &[f32], _is_last: bool, output: &mut Vec<f32>) {
        output.extend(samples.iter().map(|&sample| {
            let has_crossed = (sample > 0.0) != self.was_positive;
            self.was_positive = sample > 0.0;
            if self.factor >= 1.0 {
                self.crossing_count += f64::from(u8::from(has_crossed));
            } else {
                // To multiply the frequency, the count advances between crossings at the last
                // measured rate.
                self.samples_since_crossing += 1.0;
                if has_crossed {
                    self.half_period_samples = std::mem::take(&mut self.samples_since_crossing);
                }
                self.crossing_count += 1.0 / self.half_period_samples;
            }
            if self.crossing_count >= 2.0 * self.factor {
                self.crossing_count %= 2.0 * self.factor;
            }
            self.power += self.smoothing_weight * (f64::from(sample).powi(2) + 1e-60 - self.power);
            (self.power as f32).sqrt()
                * if self.crossing_count < self.factor {
                    1.0
                } else {
                    -1.0
                }
        }));
    }
}
