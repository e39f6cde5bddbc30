//! Tracks a ridge in spectrograms of every window length, before any decision on where calls are.
//!
//! Each scale has twice the window of the one before. [`floor`] estimates a scale's background,
//! [`scoring`] compares each cell with it, [`viterbi`] finds the best path, [`ridge`] weighs the
//! evidence along that path, and [`selection`] chooses a scale for each instant.

mod analysis;
pub mod floor;
pub mod octaves;
pub mod ridge;
mod scale;
mod scoring;
pub mod selection;
mod viterbi;

pub use analysis::{Ladder, ScaleAnalysis};
pub use scale::{HOPS_PER_WINDOW, OCTAVE_BIN, Scale};
