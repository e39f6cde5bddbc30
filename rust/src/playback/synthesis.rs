//! One sine that follows each frame's peak: Harris and Skowronski's Eq 1.
//!
//! As printed, its ramp is not divided by the frame's length, and its phase advances twice.

use pulp::Simd;

use super::peak_tracker::PeakTracker;
use super::stage::Stage;
use crate::detect::stft_plan::StftPlan;
use crate::runtime::simd::{ComplexLanes, Lanes, MAX_LANES};

/// The highest frequency played, in cycles per output sample. Higher ones would alias.
const MAX_FREQUENCY: f64 = 0.47;

pub struct SineSynthesiser {
    tracker: PeakTracker,
    /// Converts input Hz to cycles per output sample.
    frequency_scale: f64,
    samples_per_frame: f64,
    frame_count: usize,
    /// The last frame's amplitude, and the phase at its end in turns.
    amplitude: Option<f64>,
    phase: f64,
}

impl SineSynthesiser {
    pub fn new(plan: StftPlan, factor: f64, output_sample_rate: f64) -> Self {
        Self {
            frequency_scale: 1.0 / (factor * output_sample_rate),
            samples_per_frame: plan.window.len() as f64 * output_sample_rate / plan.sample_rate,
            tracker: PeakTracker::new(plan),
            frame_count: 0,
            amplitude: None,
            phase: 0.0,
        }
    }
}

/// `phase`, in turns, and `amplitude` are each the value before the first sample, and the increment
/// per sample.
#[inline(always)]
fn synthesise_ramped_tone<S: Simd>(
    simd: S,
    phase: (f64, f64),
    amplitude: (f64, f64),
    output: &mut [f32],
) {
    // Rounding error accumulates in the phasor, so it is recomputed after this many samples.
    const RESYNC_INTERVAL: usize = 256;
    let lane_offsets: [f32; MAX_LANES] = std::array::from_fn(|lane| lane as f32 + 1.0);
    let (lane_offsets, lane_count) = (Lanes::load(simd, &lane_offsets), S::F32_LANES as f64);
    let rotation =
        ComplexLanes::from_turns(lane_offsets.broadcast((phase.1 * lane_count).fract() as f32));
    for (i, chunk) in output.chunks_mut(RESYNC_INTERVAL).enumerate() {
        let chunk_start = (i * RESYNC_INTERVAL) as f64;
        let start_phase = (phase.0 + phase.1 * chunk_start).fract() as f32;
        let mut phasor = ComplexLanes::from_turns(lane_offsets * phase.1 as f32 + start_phase);
        let mut envelope =
            lane_offsets * amplitude.1 as f32 + (amplitude.0 + amplitude.1 * chunk_start) as f32;
        for samples in chunk.chunks_exact_mut(S::F32_LANES) {
            (phasor.im * envelope).store(samples);
            (phasor, envelope) = (
                phasor * rotation,
                envelope + (amplitude.1 * lane_count) as f32,
            );
        }
    }
}

impl Stage for SineSynthesiser {
    fn push(&mut self, samples: &[f32], is_last: bool, output: &mut Vec<f32>) {
        for peak in self.tracker.push(samples, is_last) {
            let frame_boundary =
                |frame: usize| (frame as f64 * self.samples_per_frame).round() as usize;
            let len = frame_boundary(self.frame_count + 1) - frame_boundary(self.frame_count);
            self.frame_count += 1;

            let phase_step = f64::from(peak.frequency_hz) * self.frequency_scale;
            let end_amplitude = if phase_step < MAX_FREQUENCY {
                peak.amplitude.into()
            } else {
                0.0
            };
            let start_amplitude = self
                .amplitude
                .replace(end_amplitude)
                .unwrap_or(end_amplitude);
            let (slope, start) = ((end_amplitude - start_amplitude) / len as f64, output.len());
            output.resize(start + len.next_multiple_of(MAX_LANES), 0.0);
            vectorized!(simd => synthesise_ramped_tone(simd, (self.phase, phase_step), (start_amplitude, slope), &mut output[start..]));
            output.truncate(start + len);
            self.phase = (self.phase + phase_step * len as f64).fract();
        }
    }
}
