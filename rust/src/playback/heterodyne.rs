//! Heterodyning: multiplies the input by a carrier, which is fixed or tracks the calls.

use std::collections::VecDeque;
use std::f64::consts::TAU;
use std::ops::Range;

use rustfft::num_complex::Complex64;

use super::peak_tracker::{Peak, PeakTracker};
use super::resample::add_resampling_stages;
use super::stage::{Stage, run_stages};
use crate::detect::stft_plan::StftPlan;

/// Calls below this frequency are shifted up by [`UPSHIFT_HZ`] instead.
const MIN_DOWNSHIFTED_HZ: f64 = 4000.0;
const UPSHIFT_HZ: f64 = 500.0;
/// Higher calls are shifted down to this frequency. The carrier is not retuned while the output
/// stays in [`BEAT_RANGE_HZ`].
const TARGET_BEAT_HZ: f64 = 2000.0;
const BEAT_RANGE_HZ: Range<f64> = 500.0..5000.0;
/// Only a peak with this power ratio to the noise (17 dB) can retune the carrier.
const MIN_RETUNE_SNR: f32 = 50.0;
/// It must also exceed `peak_hold_amplitude`, which is multiplied by this at each frame.
const PEAK_HOLD_DECAY: f32 = 0.99;

pub struct Heterodyne {
    /// Resamples to `sample_rate`, at which the mixing is done.
    upsampling: Vec<Box<dyn Stage>>,
    sample_rate: f64,
    carrier_hz: f64,
    oscillator: Complex64,
    tuner: Option<CarrierTuner>,
    /// Samples whose frame the tuner has not yet analysed.
    buffered_samples: VecDeque<f32>,
    mixed_count: usize,
}

struct CarrierTuner {
    tracker: PeakTracker,
    /// The peaks of the frames from `next_frame_index` on.
    peaks: VecDeque<Peak>,
    next_frame_index: usize,
    samples_per_frame: f64,
    peak_hold_amplitude: f32,
}

impl Heterodyne {
    /// The input is at `plan.sample_rate`, and the output at `sample_rate`, which must not be
    /// lower.
    pub fn new(plan: StftPlan, carrier_hz: Option<f64>, sample_rate: f64) -> Self {
        let mut upsampling = Vec::new();
        add_resampling_stages(&mut upsampling, sample_rate / plan.sample_rate);
        let band = plan.band_bins();
        let band_centre_hz =
            ((band.start * band.end) as f64).sqrt() * f64::from(plan.bin_width_hz());
        Self {
            upsampling,
            sample_rate,
            carrier_hz: carrier_hz.unwrap_or(choose_carrier_hz(band_centre_hz)),
            oscillator: Complex64::ONE,
            tuner: carrier_hz.is_none().then(|| CarrierTuner {
                samples_per_frame: plan.window.len() as f64 * sample_rate / plan.sample_rate,
                tracker: PeakTracker::new(plan),
                peaks: VecDeque::new(),
                next_frame_index: 0,
                peak_hold_amplitude: 0.0,
            }),
            buffered_samples: VecDeque::new(),
            mixed_count: 0,
        }
    }

    fn mix(&mut self, count: usize, output: &mut Vec<f32>) {
        let rotation = Complex64::cis(TAU * self.carrier_hz / self.sample_rate);
        output.extend(self.buffered_samples.drain(..count).map(|sample| {
            self.oscillator *= rotation;
            2.0 * sample * self.oscillator.re as f32
        }));
        self.mixed_count += count;
    }
}

fn choose_carrier_hz(frequency_hz: f64) -> f64 {
    if frequency_hz < MIN_DOWNSHIFTED_HZ {
        UPSHIFT_HZ
    } else {
        frequency_hz - TARGET_BEAT_HZ
    }
}

impl CarrierTuner {
    /// Consumes the next frame if it is complete, and returns its length. May retune `carrier_hz`.
    fn consume_frame(
        &mut self,
        mixed_count: usize,
        buffered_count: usize,
        carrier_hz: &mut f64,
    ) -> Option<usize> {
        let len =
            ((self.next_frame_index + 1) as f64 * self.samples_per_frame) as usize - mixed_count;
        let peak = (len <= buffered_count).then(|| self.peaks.pop_front())??;
        self.next_frame_index += 1;
        self.peak_hold_amplitude *= PEAK_HOLD_DECAY;
        if peak.snr > MIN_RETUNE_SNR && peak.amplitude > self.peak_hold_amplitude {
            self.peak_hold_amplitude = peak.amplitude;
            let frequency_hz = f64::from(peak.frequency_hz);
            if !BEAT_RANGE_HZ.contains(&(frequency_hz - *carrier_hz)) {
                *carrier_hz = choose_carrier_hz(frequency_hz);
            }
        }
        Some(len)
    }
}

impl Stage for Heterodyne {
    fn push(&mut self, samples: &[f32], is_last: bool, output: &mut Vec<f32>) {
        self.buffered_samples
            .extend(run_stages(&mut self.upsampling, samples, is_last));
        if let Some(mut tuner) = self.tuner.take() {
            tuner.peaks.extend(tuner.tracker.push(samples, is_last));
            while let Some(len) = tuner.consume_frame(
                self.mixed_count,
                self.buffered_samples.len(),
                &mut self.carrier_hz,
            ) {
                self.mix(len, output);
            }
            self.tuner = Some(tuner);
        }
        if is_last || self.tuner.is_none() {
            self.mix(self.buffered_samples.len(), output);
        }
    }
}
