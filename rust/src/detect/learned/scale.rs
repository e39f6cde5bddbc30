//! The three frame lengths at which a recording is analysed, and the bands of each.
//!
//! Frequencies in bins are cycles per frame, so every scale has the same bands.

use std::ops::Range;
use std::sync::LazyLock;

use pulp::Simd;

use crate::dsp::band::Band;
use crate::dsp::pyramid::{ALIAS_FREE_BANDWIDTH, select_level};
use crate::dsp::series::build_hann_window;
use crate::dsp::spectrogram::Spectrogram;
use crate::runtime::simd::{Lanes, transpose_into_rows};

pub const BAND_COUNT: usize = 80;
/// Band centres are linear up to the first of these, and logarithmic from there to the second.
const LINEAR_BINS: f64 = 28.0;
const MAX_BINS: f64 = 220.0;
/// The ultrasonic, audible and low scales: a frame length, and the frequency that a band must exceed.
const SCALES: [(f64, f64); 3] = [(0.001, 13e3), (0.008, 300.0), (0.128, 0.0)];
/// A scale under another one must reach this bin, which lets it be decimated further.
const OVERLAP_BINS: f64 = 131.0;
/// Above this fraction of the sample rate, a recorder's anti-aliasing filter leaves only aliases.
const USABLE_RATE_FRACTION: f64 = 0.48;
/// Up to this rate, the audible scale covers nearly all of the usable frequencies.
const MAX_AUDIBLE_RATE_HZ: f64 = 64e3;
/// Decimation leaves at least this many bins, so that a frame has `MIN_WINDOW_LEN` samples.
const MIN_BINS: f64 = 8.0;
const MIN_WINDOW_LEN: usize = 16;
const MIN_FRAME_COUNT: usize = 3;

pub type Spectrum = [f32; BAND_COUNT];

/// The centre in bins of band `index`, which may be fractional, or just outside the bands.
pub fn compute_band_centre(index: f64) -> f64 {
    let exponent = (index + 1.0 - LINEAR_BINS) / (BAND_COUNT as f64 - LINEAR_BINS);
    match exponent > 0.0 {
        true => LINEAR_BINS * (MAX_BINS / LINEAR_BINS).powf(exponent),
        false => index + 1.0,
    }
}

/// The centre of band `index` is at `index + 1`.
static PADDED_CENTRES: LazyLock<[f64; BAND_COUNT + 2]> =
    LazyLock::new(|| std::array::from_fn(|index| compute_band_centre(index as f64 - 1.0)));

/// In bins.
pub static BAND_WIDTHS: LazyLock<Spectrum> = LazyLock::new(|| {
    std::array::from_fn(|band| (PADDED_CENTRES[band + 2] - PADDED_CENTRES[band]) as f32 / 2.0)
});

#[derive(Clone)]
pub struct Scale {
    /// Selects the network's biases.
    pub index: usize,
    /// The number of times that the sample rate is halved.
    pub level: usize,
    /// Half a frame, in samples at `level`.
    pub hop: usize,
    pub hop_s: f64,
    /// The frequencies that are searched. The other bands have no power.
    pub band_hz: Band,
    pub bands: Range<usize>,
    window: Vec<f32>,
    /// The first FFT bin and the weights of each of `bands`.
    filters: Vec<(usize, Vec<f32>)>,
}

/// The scales that can hold a call in `band_hz`, from the shortest frame to the longest.
pub fn plan_scales(sample_rate: f64, sample_count: usize, band_hz: Band) -> Vec<Scale> {
    let band_hz = band_hz.clamped_to(Band::new(0.0, USABLE_RATE_FRACTION * sample_rate));
    let mut scales = Vec::new();
    for (index, (frame_s, min_call_hz)) in SCALES.into_iter().enumerate() {
        if band_hz.high <= min_call_hz || (index == 0 && sample_rate <= MAX_AUDIBLE_RATE_HZ) {
            continue;
        }
        // The last scale is stretched for a band that is too low even for it.
        let frame_s = match index + 1 == SCALES.len() {
            true => frame_s.max(MIN_BINS / band_hz.high),
            false => frame_s,
        };
        let top_bins = if scales.is_empty() {
            MAX_BINS
        } else {
            OVERLAP_BINS
        };
        let top_hz = band_hz.high.clamp(MIN_BINS / frame_s, top_bins / frame_s);
        let level = select_level(top_hz / sample_rate);
        let level = level.min(sample_count.max(1).ilog2() as usize);
        let level_rate = sample_rate / (1usize << level) as f64;
        let hop = (level_rate * frame_s / 2.0).round() as usize;
        if 2 * hop >= MIN_WINDOW_LEN && (sample_count >> level) / hop > MIN_FRAME_COUNT {
            scales.extend(Scale::new(index, level, level_rate, hop, band_hz));
        }
    }
    scales
}

impl Scale {
    fn new(index: usize, level: usize, rate: f64, hop: usize, band_hz: Band) -> Option<Self> {
        let (window_len, bin_hz) = (2 * hop, rate / (2 * hop) as f64);
        let top_fraction = if level == 0 {
            USABLE_RATE_FRACTION
        } else {
            ALIAS_FREE_BANDWIDTH
        };
        let band_hz =
            band_hz.clamped_to(Band::new(0.0, (top_fraction * rate).min(MAX_BINS * bin_hz)));
        // A band is searched if any part of it is nearer to `band_hz` than its neighbours are.
        let compute_edge_hz = |band: usize| compute_band_centre(band as f64 - 0.5) * bin_hz;
        let is_searched = |&band: &usize| {
            compute_edge_hz(band + 1) > band_hz.low
                && compute_edge_hz(band) < band_hz.high
                && PADDED_CENTRES[band + 1] <= USABLE_RATE_FRACTION * window_len as f64
        };
        let bands = (0..BAND_COUNT).find(is_searched)?..(0..BAND_COUNT).rfind(is_searched)? + 1;
        (band_hz.width() > 0.0).then(|| Self {
            index,
            level,
            hop,
            hop_s: hop as f64 / rate,
            band_hz,
            filters: (bands.clone().map(|band| build_filter(band, window_len))).collect(),
            bands,
            window: build_hann_window(window_len),
        })
    }

    /// The frequency of a fractional band index, limited to those that are searched.
    pub fn convert_to_hz(&self, band_index: f64) -> f64 {
        (compute_band_centre(band_index) / (2.0 * self.hop_s))
            .clamp(self.band_hz.low, self.band_hz.high)
    }

    /// The band powers of every whole frame in `samples`. Each frame's mean is removed first.
    pub fn compute_spectra(&self, samples: &[f32]) -> Vec<Spectrum> {
        vectorized!(simd => self.compute_spectra_in_lanes(simd, samples))
    }

    #[inline(always)]
    fn compute_spectra_in_lanes<S: Simd>(&self, simd: S, samples: &[f32]) -> Vec<Spectrum> {
        let frame_count = (samples.len() / self.hop).saturating_sub(1);
        let starts: Vec<usize> = (0..frame_count).map(|frame| frame * self.hop).collect();
        let mut spectra = vec![[0.0; BAND_COUNT]; frame_count.next_multiple_of(S::F32_LANES)];
        let mut spectrogram = Spectrogram::new(self.window.len().next_power_of_two());
        let zero = Lanes::splat(simd, 0.0);
        for (starts, spectra) in starts
            .chunks(S::F32_LANES)
            .zip(spectra.chunks_mut(S::F32_LANES))
        {
            let frames = spectrogram.load_frames(simd, samples, starts, 0, self.window.len());
            // Relative to the first sample, a constant frame is exactly zero.
            let (origin, mut means) = (Lanes(simd, frames[0]), [zero; 2]);
            for (pair, weights) in frames
                .as_chunks::<2>()
                .0
                .iter()
                .zip(self.window.as_chunks::<2>().0)
            {
                for i in 0..2 {
                    means[i] = (Lanes(simd, pair[i]) - origin)
                        .mul_add(zero.broadcast(weights[i]), means[i]);
                }
            }
            let mean = origin + means[0] + means[1];
            for (sample, &weight) in frames.iter_mut().zip(&self.window) {
                *sample = ((Lanes(simd, *sample) - mean) * weight).1;
            }
            let (powers, mut bands) = (spectrogram.transform_frames(simd), [zero.1; BAND_COUNT]);
            for (band, (first_bin, weights)) in
                bands[self.bands.clone()].iter_mut().zip(&self.filters)
            {
                for (&power, &weight) in powers[*first_bin..].iter().zip(weights) {
                    *band = simd.mul_add_e_f32s(power, simd.splat_f32s(weight), *band);
                }
            }
            transpose_into_rows(simd, &bands, spectra.as_flattened_mut(), BAND_COUNT);
        }
        spectra.truncate(frame_count);
        spectra
    }
}

/// A triangle of unit area, between the centres of the neighbouring bands.
fn build_filter(band: usize, window_len: usize) -> (usize, Vec<f32>) {
    let fft_size = window_len.next_power_of_two();
    let [low, centre, high] =
        [0, 1, 2].map(|i| PADDED_CENTRES[band + i] * fft_size as f64 / window_len as f64);
    let bins = low as usize + 1..(high.ceil() as usize).min(fft_size / 2);
    let compute_weight = |bin: usize| {
        ((bin as f64 - low) / (centre - low)).min((high - bin as f64) / (high - centre))
    };
    let area: f64 = bins.clone().map(compute_weight).sum();
    (
        bins.start,
        bins.map(|bin| (compute_weight(bin) / area) as f32)
            .collect(),
    )
}
