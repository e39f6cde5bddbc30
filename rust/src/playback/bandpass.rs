//! A Butterworth filter of fourth order at each edge of a band.

use std::f64::consts::{PI, TAU};

use super::stage::Stage;
use crate::dsp::band::Band;

/// No filter is applied at or above this cutoff, in cycles per sample.
const MAX_CUTOFF: f64 = 0.45;

struct Biquad {
    numerator: [f64; 3],
    denominator: [f64; 2],
    state: [f64; 2],
}

pub struct Bandpass {
    sections: Vec<Biquad>,
    /// The first sample, which is subtracted from all samples so that a DC offset causes no click.
    dc_offset: Option<f32>,
}

impl Bandpass {
    /// `band` is in cycles per sample.
    pub fn new(band: Band) -> Self {
        let mut sections = Vec::new();
        // A `sign` of -1 gives a high-pass section, and +1 a low-pass section.
        for (cutoff, sign) in [(band.low, -1.0), (band.high, 1.0)] {
            let (sin, cos) = (TAU * cutoff).sin_cos();
            for angle in [PI / 8.0, 3.0 * PI / 8.0] {
                let damping = sin * angle.cos();
                let gain = (1.0 - sign * cos) / 2.0;
                sections.extend((cutoff > 0.0 && cutoff < MAX_CUTOFF).then(|| Biquad {
                    numerator: [gain, 2.0 * sign * gain, gain].map(|x| x / (1.0 + damping)),
                    denominator: [-2.0 * cos, 1.0 - damping].map(|x| x / (1.0 + damping)),
                    state: [0.0; 2],
                }));
            }
        }
        Self {
            sections,
            dc_offset: None,
        }
    }
}

impl Stage for Bandpass {
    fn push(&mut self, samples: &[f32], _is_last: bool, output: &mut Vec<f32>) {
        // In silence this keeps the state from decaying into subnormal numbers, which are slow.
        const SUBNORMAL_GUARD: f64 = 1e-100;
        output.extend(samples.iter().map(|&sample| {
            let mut x = f64::from(sample - *self.dc_offset.get_or_insert(sample));
            for Biquad {
                numerator,
                denominator,
                state,
            } in &mut self.sections
            {
                let y = numerator[0] * x + state[0];
                *state = [
                    (numerator[1] * x + state[1]) - denominator[0] * y,
                    (numerator[2] * x + SUBNORMAL_GUARD) - denominator[1] * y,
                ];
                x = y;
            }
            x as f32
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::testing::generate_tone;

    #[test]
    fn bandpass_gain_matches_butterworth_response() {
        let prewarp = |frequency: f64| (PI * frequency).tan();
        for frequency in [0.01, 0.04, 0.1, 0.2, 0.3] {
            let mut output = Vec::new();
            Bandpass::new(Band::new(0.04, 0.2)).push(
                &generate_tone(frequency, 3000),
                true,
                &mut output,
            );
            let power = output[1000..].iter().map(|x| f64::from(x * x)).sum::<f64>() / 1000.0;
            let attenuation = |ratio: f64| 1.0 + ratio.powi(8);
            let expected = 1.0
                / attenuation(prewarp(0.04) / prewarp(frequency))
                / attenuation(prewarp(frequency) / prewarp(0.2));
            assert!((power / expected - 1.0).abs() < 0.01, "at {frequency}");
        }
    }
}
