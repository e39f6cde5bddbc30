//! The detector of Harris and Skowronski's bat paper, on which trained detectors are built: one
//! peak in each frame of one band.
//!
//! A [`scanner::Scanner`] converts samples to a track of frames, and a [`segmenter::Segmenter`]
//! converts the track to calls. Frames and noise estimates are aligned to the start of the
//! recording, so its parts can be scanned separately, on any number of threads, and give the same
//! track.

mod call_extraction;
pub mod config;
pub mod frame_features;
mod frame_scorer;
pub mod scanner;
pub mod segmenter;
