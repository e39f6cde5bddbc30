//! Finds calls in recordings of any length, and groups them into passes.
//!
//! [`learned`] is the default detector. [`peak`] is the one on which users train their own, and the
//! files in this directory serve it and `listen`.

mod buzz;
mod clutter;
pub mod constants;
pub mod frame;
pub mod learned;
pub mod noise_floor;
pub mod passes;
pub mod peak;
pub mod stft_plan;
