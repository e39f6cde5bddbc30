//! The frames, bins and subbands of a detector's short-time Fourier transform.

use std::ops::Range;

use super::constants::Constants;
use crate::dsp::band::Band;
use crate::dsp::pyramid::{ALIAS_FREE_BANDWIDTH, select_level};
use crate::dsp::series::build_hann_window;

/// The limits on the frame length, in samples of the plan's level.
const MIN_WINDOW_LEN: usize = 16;
const MAX_WINDOW_LEN: usize = 4096;
const MAX_LEVEL: usize = 16;
/// Each subband's level is compared with those of this many subbands on each side.
pub const NEIGHBOUR_SUBBANDS: usize = 2;
const ULTRASONIC_SUBBAND_HZ: f64 = 5000.0;
/// A band that is not ultrasonic is split into this many subbands.
const DEFAULT_SUBBAND_COUNT: usize = 16;

#[derive(Clone, Debug)]
pub struct StftPlan {
    pub constants: Constants,
    /// How many times the input's sample rate is halved. The fields below refer to the decimated
    /// signal.
    pub level: usize,
    pub sample_rate: f64,
    pub window: Vec<f32>,
    pub hop: usize,
    pub fft_size: usize,
    /// Whether the calls are the narrow lines of bats and rodents, so that all broad sounds are
    /// clutter.
    pub is_ultrasonic: bool,
    /// Groups of bins, lowest first.
    pub subbands: Vec<Range<usize>>,
    /// The subbands within the band. The others only measure the sound adjacent to it.
    pub searched_subbands: Range<usize>,
}

impl StftPlan {
    pub fn new(
        input_sample_rate: f64,
        band_hz: Band,
        frame_length_s: f64,
        hop_s: f64,
        is_ultrasonic: bool,
    ) -> Self {
        let extra_subbands = if is_ultrasonic { NEIGHBOUR_SUBBANDS } else { 0 };
        let max_hz = band_hz.high + extra_subbands as f64 * ULTRASONIC_SUBBAND_HZ;
        let level = select_level(max_hz / input_sample_rate)
            .min((frame_length_s * input_sample_rate / MIN_WINDOW_LEN as f64).log2() as usize)
            .min(MAX_LEVEL);
        let sample_rate = input_sample_rate / (1 << level) as f64;
        let window_len = (2 * (frame_length_s * sample_rate / 2.0).round().min(1e9) as usize)
            .clamp(MIN_WINDOW_LEN, MAX_WINDOW_LEN);
        let fft_size = window_len.next_power_of_two();

        // Each bin that is used has a neighbour on both sides.
        let last_bin = match level {
            0 => fft_size / 2 - 1,
            _ => (ALIAS_FREE_BANDWIDTH * fft_size as f64) as usize + 1,
        };
        let to_bin = |frequency_hz: f64| {
            ((frequency_hz / sample_rate * fft_size as f64).round() as usize).clamp(1, last_bin)
        };
        let low_bin = to_bin(band_hz.low).min(last_bin - 1);
        let high_bin = (to_bin(band_hz.high) + 1).clamp(low_bin + 1, last_bin);
        let subband_bins = match is_ultrasonic {
            true => ULTRASONIC_SUBBAND_HZ / sample_rate * fft_size as f64,
            false => (high_bin - low_bin) as f64 / DEFAULT_SUBBAND_COUNT as f64,
        };
        let split_into_subbands = |bins: Range<usize>| {
            let count =
                ((bins.len() as f64 / subband_bins).round().max(1.0) as usize).min(bins.len());
            let edge = move |i: usize| bins.start + i * bins.len() / count;
            (0..count).map(move |i| edge(i)..edge(i + 1))
        };
        let mut subbands = Vec::new();
        if is_ultrasonic {
            subbands.extend(split_into_subbands(
                to_bin(ULTRASONIC_SUBBAND_HZ.min(band_hz.low / 2.0)).min(low_bin)..low_bin,
            ));
        }
        let first = subbands.len();
        subbands.extend(split_into_subbands(low_bin..high_bin));
        let searched_subbands = first..subbands.len();
        subbands.extend(split_into_subbands(high_bin..to_bin(max_hz).max(high_bin)));
        Self {
            constants: Constants::default(),
            level,
            sample_rate,
            window: build_hann_window(window_len),
            hop: ((hop_s * sample_rate).round() as usize)
                .clamp(window_len.div_ceil(16), window_len),
            fft_size,
            is_ultrasonic,
            subbands,
            searched_subbands,
        }
    }

    /// The bins in the band.
    pub fn band_bins(&self) -> Range<usize> {
        self.subbands[self.searched_subbands.start].start
            ..self.subbands[self.searched_subbands.end - 1].end
    }

    pub fn bin_width_hz(&self) -> f32 {
        (self.sample_rate / self.fft_size as f64) as f32
    }

    pub fn hop_s(&self) -> f64 {
        self.hop as f64 / self.sample_rate
    }

    /// The nearest whole number of hops.
    pub fn seconds_to_hops(&self, duration_s: f64) -> usize {
        (duration_s / self.hop_s()).round() as usize
    }

    /// The first sample of `frame`. Frames at the ends are moved inward, since padding would cause
    /// a click.
    pub fn frame_start(&self, frame: usize, signal_len: usize) -> usize {
        let window_len = self.window.len();
        let start = (frame * self.hop).saturating_sub((window_len - self.hop) / 2);
        start.min(signal_len - window_len)
    }

    /// The number of frames in `input_len` input samples. Frame `k` represents the time from hop
    /// `k` to hop `k + 1`.
    pub fn frame_count(&self, input_len: usize) -> usize {
        match input_len.div_ceil(1 << self.level) {
            len if len < self.window.len() => 0,
            _ => (input_len >> self.level) / self.hop,
        }
    }
}
