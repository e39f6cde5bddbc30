//! Estimates a frame length, a hop and HMM states from a contour, and measures calls.

pub mod measurement;
mod modulation;
mod resampled_contour;
pub mod robust;
mod states;
mod stationarity;
mod sweep;
pub mod thesis;
pub mod waveform;

use std::ops::Range;

use crate::contour::Contour;
use crate::dsp::band::Band;
use crate::error::{Error, Result};

/// A borrowed view of a contour's columns. Point `i` is at `i * step_s`.
#[derive(Clone, Copy)]
pub struct ContourView<'a> {
    pub step_s: f64,
    pub frequency_hz: &'a [f64],
    pub bandwidth_hz: &'a [f64],
    pub power_db: &'a [f64],
    pub window_s: &'a [f64],
    pub confidence: &'a [f64],
    pub salience: &'a [f64],
    pub evidence: f64,
    pub band_hz: Band,
}

impl<'a> ContourView<'a> {
    pub fn from_contour(contour: &'a Contour) -> Self {
        Self {
            step_s: contour.step_s,
            frequency_hz: &contour.frequency_hz,
            bandwidth_hz: &contour.bandwidth_hz,
            power_db: &contour.power_db,
            window_s: &contour.window_s,
            confidence: &contour.confidence,
            salience: &contour.salience,
            evidence: contour.evidence,
            band_hz: contour.band_hz,
        }
    }
}

/// A hop or an overlap in seconds, or an overlap as a fraction of the frame.
#[derive(Clone, Copy, Debug)]
pub enum FrameSpacing {
    Hop(f64),
    Overlap(f64),
    OverlapFraction(f64),
}

/// The settings that the user has fixed, which are not estimated.
#[derive(Clone, Copy, Default)]
pub struct FixedSettings {
    pub frame_length_s: Option<f64>,
    pub spacing: Option<FrameSpacing>,
    pub state_count: Option<usize>,
}

#[derive(Debug)]
pub struct Estimate {
    pub frame_length_s: f64,
    pub hop_s: f64,
    /// The state boundaries, one more than there are states.
    pub boundaries_s: Vec<f64>,
    /// The calls from which the estimate was made.
    pub call_spans_s: Vec<Range<f64>>,
    /// The lowest and highest plausible values. The thesis method has none.
    pub frame_length_interval_s: Option<(f64, f64)>,
    pub state_count_interval: Option<(usize, usize)>,
}

impl FrameSpacing {
    fn to_hop_s(self, frame_length_s: f64) -> Result<f64> {
        match self {
            Self::Hop(hop_s) => Ok(hop_s),
            Self::OverlapFraction(fraction) => Ok(frame_length_s * (1.0 - fraction)),
            Self::Overlap(overlap_s) if overlap_s < frame_length_s => {
                Ok(frame_length_s - overlap_s)
            }
            Self::Overlap(overlap_s) => Err(Error::OverlapExceedsFrame {
                overlap_s,
                frame_length_s,
            }),
        }
    }
}

impl FixedSettings {
    fn check_within_call(&self, call_duration_s: f64) -> Result<()> {
        let hop_s = match self.spacing {
            Some(FrameSpacing::Hop(hop_s)) => Some(hop_s),
            _ => None,
        };
        check_option_within_call("frame_length", self.frame_length_s, call_duration_s)?;
        check_option_within_call("hop", hop_s, call_duration_s)
    }

    /// An estimated frame is never shorter than a fixed hop, which would skip samples.
    fn choose_frame_length_s(&self, estimated_length_s: f64) -> f64 {
        match (self.frame_length_s, self.spacing) {
            (Some(frame_length_s), _) => frame_length_s,
            (None, Some(FrameSpacing::Hop(hop_s))) => estimated_length_s.max(hop_s),
            _ => estimated_length_s,
        }
    }
}

fn check_option_within_call(
    option: &'static str,
    value_s: Option<f64>,
    call_duration_s: f64,
) -> Result<()> {
    match value_s {
        Some(value_s) if value_s > call_duration_s => Err(Error::LongerThanCall {
            option,
            value_s,
            call_duration_s,
        }),
        _ => Ok(()),
    }
}
