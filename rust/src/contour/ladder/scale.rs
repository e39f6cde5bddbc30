//! One window length of the ladder, and its frames and bins.

use std::ops::Range;

use crate::dsp::band::Band;
use crate::dsp::pyramid::ALIAS_FREE_BANDWIDTH;

pub const HOPS_PER_WINDOW: usize = 4;
pub const MIN_FFT_SIZE: usize = 64;
/// A longer window uses this size at a lower sample rate.
const MAX_FFT_SIZE: usize = 512;
/// A ridge has at least this many periods in its window.
pub const MIN_BIN: usize = 3;
/// Each scale measures the power in the octave that starts at this bin.
pub const OCTAVE_BIN: usize = 8;

/// One window length. Frame `i` is centred on input sample `i * hop()`.
#[derive(Clone, Copy)]
pub struct Scale {
    /// The pyramid level that is transformed.
    pub level: usize,
    pub fft_size: usize,
}

impl Scale {
    pub fn from_window_len(window_len: usize) -> Self {
        let fft_size = window_len.min(MAX_FFT_SIZE);
        let level = (window_len / fft_size).ilog2() as usize;
        Self { level, fft_size }
    }

    /// In input samples.
    pub fn window_len(self) -> usize {
        self.fft_size << self.level
    }

    pub fn hop(self) -> usize {
        self.window_len() / HOPS_PER_WINDOW
    }

    /// The number of bins that are free of aliases.
    pub fn bin_count(self) -> usize {
        match self.level {
            0 => self.fft_size / 2,
            _ => (ALIAS_FREE_BANDWIDTH * self.fft_size as f64) as usize,
        }
    }

    /// The frames whose windows lie within `span`, and so have no click from its ends.
    pub fn select_inner_frames(self, span: &Range<usize>) -> Range<usize> {
        let radius = HOPS_PER_WINDOW / 2;
        span.start.div_ceil(self.hop()) + radius..(span.end / self.hop() + 1).saturating_sub(radius)
    }

    /// The bins in which a ridge within `limits` may peak.
    pub fn select_ridge_bins(self, limits: Band) -> Range<usize> {
        let bins = limits.scaled(self.window_len() as f64);
        let end = (bins.high.round() as usize + 1).min(self.bin_count() - 1);
        (bins.low.round() as usize).max(MIN_BIN).min(end)..end
    }

    /// The octaves whose power this scale measures, within `limits`, in ascending order. The first
    /// scale also has the top octave, and the last one's octave extends down to [`MIN_BIN`].
    pub fn list_octaves(self, limits: Band, is_last: bool) -> Vec<Band> {
        let low_bin = if is_last { MIN_BIN } else { OCTAVE_BIN };
        let mut octaves = vec![Band::new(low_bin as f64, 2.0 * OCTAVE_BIN as f64)];
        if self.window_len() == MIN_FFT_SIZE {
            octaves.push(Band::new(2.0, 4.0).scaled(OCTAVE_BIN as f64));
        }
        (octaves.into_iter())
            .map(|bins| {
                bins.scaled((self.window_len() as f64).recip())
                    .clamped_to(limits)
            })
            .filter(|band| band.width() > 0.0)
            .collect()
    }
}
