//! The numerical core of vocalrs.
//!
//! A module imports only from the rows below its own, or without a cycle within its row:
//!
//! 1. `bindings`
//! 2. `estimate`, `playback`
//! 3. `detect`, `contour`, `features`, `hmm`
//! 4. `dsp`, `stats`
//! 5. `runtime`, `error`

#![forbid(unsafe_code)]
// `bindings` is the only entry point, so unused code can be detected only in builds that have it.
#![cfg_attr(not(feature = "python"), allow(dead_code))]

// Declared first, since the other modules use its macros.
#[macro_use]
mod runtime;

#[cfg(feature = "python")]
mod bindings;
mod contour;
mod detect;
mod dsp;
mod error;
mod estimate;
mod features;
mod hmm;
mod playback;
mod stats;
