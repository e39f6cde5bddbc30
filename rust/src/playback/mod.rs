//! Shifts calls into the audible range.

mod bandpass;
mod division;
mod heterodyne;
pub mod limiter;
mod peak_tracker;
pub mod resample;
pub mod shifter;
mod stage;
mod synthesis;
