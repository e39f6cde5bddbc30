//! The analytic signal of one segment and band.

use std::cell::RefCell;
use std::f32::consts::PI;
use std::ops::Range;

use realfft::RealFftPlanner;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;

use super::band::Band;
use super::complex_signal::ComplexSignal;
use super::series::extract_padded;

pub struct AnalyticSignal {
    pub signal: ComplexSignal,
    /// The input index of the first sample.
    pub start: usize,
}

impl AnalyticSignal {
    /// `margin` is the length of the fade on each side of `span`, which prevents clicks.
    pub fn new(samples: &[f32], span: Range<usize>, margin: usize, band: Band) -> Self {
        thread_local! {
            static PLANNERS: RefCell<(RealFftPlanner<f32>, FftPlanner<f32>)> =
                RefCell::new((RealFftPlanner::new(), FftPlanner::new()));
        }
        let fft_size = choose_fft_size(span.len() + 2 * margin);
        let (forward, inverse) = PLANNERS.with_borrow_mut(|(real, complex)| {
            (
                real.plan_fft_forward(fft_size),
                complex.plan_fft_inverse(fft_size),
            )
        });
        let mut samples = extract_with_fades(samples, span.clone(), margin);
        samples.resize(fft_size, 0.0);
        let mut spectrum = forward.make_output_vec();
        forward
            .process(&mut samples, &mut spectrum)
            .expect("the buffers have the plan's lengths");

        let bin_width = 1.0 / fft_size as f64;
        let low_bin = ((band.low / bin_width).ceil() as usize).max(1);
        let high_bin = ((band.high / bin_width) as usize).min(spectrum.len() - 2);
        let mut analytic = vec![Complex32::ZERO; fft_size];
        for bin in low_bin..=high_bin {
            analytic[bin] = spectrum[bin] * (2.0 / fft_size as f32);
        }
        inverse.process(&mut analytic);

        let unpadded = &analytic[margin..margin + span.len()];
        Self {
            signal: ComplexSignal {
                re: unpadded.iter().map(|z| z.re).collect(),
                im: unpadded.iter().map(|z| z.im).collect(),
            },
            start: span.start,
        }
    }
}

/// Four sizes per octave keep both the padding and the number of cached plans small.
fn choose_fft_size(len: usize) -> usize {
    let power_of_two = len.max(32).next_power_of_two();
    let sizes = [9, 10, 12, 16].map(|sixteenths| power_of_two / 16 * sixteenths);
    sizes
        .into_iter()
        .find(|&fft_size| fft_size >= len)
        .unwrap_or(power_of_two)
}

/// Copies `span` and `margin` samples on each side, which fade to zero. Pads with zeros beyond the
/// ends of `signal`.
fn extract_with_fades(signal: &[f32], span: Range<usize>, margin: usize) -> Vec<f32> {
    let len = span.len() + 2 * margin;
    let mut samples = extract_padded(signal, span.start as isize - margin as isize, len);
    for i in 0..margin {
        let gain = 0.5 - 0.5 * (PI * i as f32 / margin as f32).cos();
        samples[i] *= gain;
        samples[len - 1 - i] *= gain;
    }
    samples
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::testing::generate_tone;

    #[test]
    fn analytic_signal_preserves_tone_amplitude_and_frequency() {
        let tone = generate_tone(0.021, 20_000);
        let analytic = AnalyticSignal::new(&tone, 5000..9000, 2000, Band::new(0.015, 0.027));
        let ComplexSignal { re, im } = &analytic.signal;
        for i in 1..re.len() {
            let step = Complex32::new(re[i], im[i]) * Complex32::new(re[i - 1], -im[i - 1]);
            assert!((step.norm() - 1.0).abs() < 0.01);
            assert!((step.arg() / (2.0 * PI) - 0.021).abs() < 1e-5);
        }
    }
}
