//! Ultrasonic sounds that are loud enough to be calls, but are not.

use super::constants::Constants;
use super::frame::Frame;
use crate::stats::compute_nonnegative_median;

fn compute_mean(frames: &[Frame], value: fn(&Frame) -> f32) -> f32 {
    frames.iter().map(value).sum::<f32>() / frames.len() as f32
}

/// A footstep, a raindrop or an impact is nearly as strong in the audible range as in the
/// ultrasonic band.
pub fn is_broadband_transient(frames: &[Frame], constants: &Constants) -> bool {
    let audible_snr_db = compute_mean(frames, |frame| frame.audible_snr_db);
    audible_snr_db > constants.min_transient_snr_db
        && compute_mean(frames, |frame| frame.score) - audible_snr_db
            < constants.max_transient_excess_db
}

/// A bush-cricket's song is a band of noise, whose peak frequency jumps both up and down.
pub fn is_insect_noise(frames: &[Frame], constants: &Constants) -> bool {
    let frequency_steps = || {
        frames
            .windows(2)
            .map(|pair| pair[1].frequency_hz - pair[0].frequency_hz)
    };
    let step_sizes: Vec<f32> = frequency_steps().map(f32::abs).collect();
    compute_mean(frames, |frame| frame.frequency_hz) < constants.max_insect_hz
        && compute_nonnegative_median(&step_sizes) > constants.min_insect_step_hz
        && (frequency_steps().filter(|&step| step < 0.0).count() as f32)
            < constants.min_sweep_down_fraction * step_sizes.len() as f32
}
