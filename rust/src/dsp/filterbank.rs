//! Triangular filters, evenly spaced on a warped frequency axis, as HTK lays them out.

use std::ops::Range;

use super::band::Band;

const MEL_KNEE_HZ: f64 = 700.0;
/// The knee of [`Warp::Band`] as a fraction of the upper band edge: that of the mel scale for
/// telephone speech.
const BAND_KNEE_FRACTION: f64 = 0.175;
const HTK_TICKS_PER_SECOND: f64 = 1e7;

#[derive(Clone, Copy, PartialEq)]
pub enum Warp {
    /// HTK's mel scale, with its rounding of the sample period.
    Mel,
    Linear,
    /// The mel curve, scaled to the band.
    Band,
}

/// Without `band_hz`, the filters span zero to half of `sample_rate`.
#[derive(Clone, Copy)]
pub struct FilterbankConfig {
    pub sample_rate: f64,
    pub fft_size: usize,
    pub band_hz: Option<Band>,
    pub warp: Warp,
}

impl FilterbankConfig {
    /// The bins in use, and the warped position of each between the band edges, from 0 to 1.
    fn compute_bin_positions(&self) -> (Range<usize>, Vec<f64>) {
        let sample_rate = match self.warp {
            Warp::Mel => {
                HTK_TICKS_PER_SECOND / (HTK_TICKS_PER_SECOND / self.sample_rate).floor().max(1.0)
            }
            _ => self.sample_rate,
        };
        let bin_width_hz = sample_rate / self.fft_size as f64;
        let band_hz = self.band_hz.unwrap_or(Band::new(0.0, sample_rate / 2.0));
        let end = ((band_hz.high / bin_width_hz + 0.5) as usize).min(self.fft_size / 2);
        let bins = ((band_hz.low / bin_width_hz + 1.5) as usize).min(end)..end;
        let warp = |frequency_hz: f64| match self.warp {
            Warp::Mel => (frequency_hz / MEL_KNEE_HZ).ln_1p(),
            Warp::Linear => frequency_hz,
            Warp::Band => (frequency_hz / (BAND_KNEE_FRACTION * band_hz.high)).ln_1p(),
        };
        let warped = Band::new(warp(band_hz.low), warp(band_hz.high));
        let positions = bins
            .clone()
            .map(|bin| warped.position(warp(bin as f64 * bin_width_hz), 2));
        (bins, positions.collect())
    }

    /// The largest channel count, up to `max_channel_count`, at which every filter contains a bin.
    pub fn find_max_channel_count(&self, max_channel_count: usize) -> usize {
        /// A bin at the very edge of a filter does not count.
        const MIN_AREA: f32 = 0.1;
        let has_no_empty_filter = |&channel_count: &usize| {
            let areas = Filterbank::new(self, channel_count).compute_areas(channel_count);
            areas.iter().all(|&area| area > MIN_AREA)
        };
        (1..=max_channel_count)
            .rev()
            .find(has_no_empty_filter)
            .unwrap_or(0)
    }
}

pub struct Filterbank {
    pub bins: Range<usize>,
    /// For each bin, the index of the filter below it, and its weight in the filter above. Indices
    /// 0 and `channel_count + 1` stand for the band edges.
    pub bin_weights: Vec<(usize, f32)>,
}

impl Filterbank {
    pub fn new(config: &FilterbankConfig, channel_count: usize) -> Self {
        let (bins, positions) = config.compute_bin_positions();
        let compute_weight = |position: f64| {
            let filter_position = position * (channel_count + 1) as f64;
            let lower_filter = (filter_position as usize).min(channel_count);
            (lower_filter, (filter_position - lower_filter as f64) as f32)
        };
        Self {
            bins,
            bin_weights: positions.into_iter().map(compute_weight).collect(),
        }
    }

    /// The sum of each filter's weights.
    pub fn compute_areas(&self, channel_count: usize) -> Vec<f32> {
        let mut sums = vec![0.0; channel_count + 2];
        for &(lower_filter, weight) in &self.bin_weights {
            sums[lower_filter] += 1.0 - weight;
            sums[lower_filter + 1] += weight;
        }
        sums[1..=channel_count].to_vec()
    }
}
