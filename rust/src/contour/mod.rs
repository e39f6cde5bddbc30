//! Instantaneous frequency from the pseudo-Wigner distribution with an adaptive window.

mod adaptive_window;
mod echoes;
mod formants;
mod fundamental;
mod harmonics;
mod jumps;
mod ladder;
mod path_search;
pub mod robust;
mod salience;
mod sounds;
mod spectrum;
mod summary;
pub mod thesis;
pub mod timescale;
mod track;
mod tracking_filter;
mod voicing;
mod wigner_peak;
mod wigner_search;

use std::ops::Range;

use crate::dsp::band::Band;
use crate::dsp::series::{interpolate_linear, smooth_with_box};

/// A frequency contour. Point `i` is `i * step_s` after the first sample.
#[derive(Clone)]
pub struct Contour {
    pub step_s: f64,
    pub frequency_hz: Vec<f64>,
    pub bandwidth_hz: Vec<f64>,
    /// In dB, where a full-scale sine is zero.
    pub power_db: Vec<f64>,
    pub window_s: Vec<f64>,
    /// The confidence, from 0 to 1, that the frequency belongs to a call.
    pub confidence: Vec<f64>,
    /// How much of a call there is at each point, as a power with an arbitrary scale.
    pub salience: Vec<f64>,
    /// The sum of the log-likelihood ratios for a call.
    pub evidence: f64,
    /// The points of each separate sound.
    pub calls: Vec<Range<usize>>,
    pub band_hz: Band,
}

/// The options of both the robust and the thesis method.
#[derive(Clone, Default)]
pub struct ContourOptions {
    pub step_s: Option<f64>,
    pub band_hz: Option<Band>,
    /// The range in which the fundamental is sought.
    pub f0_range_hz: Option<Band>,
    /// In input samples, in ascending order.
    pub window_lengths: Option<Vec<usize>>,
}

impl ContourOptions {
    /// `band_hz` in cycles per sample, clamped to the Nyquist frequency.
    fn normalised_band(&self, sample_rate: f64) -> Band {
        self.band_hz.map_or(Band::FULL, |band_hz| {
            band_hz.scaled(1.0 / sample_rate).clamped_to(Band::FULL)
        })
    }
}

/// The times of a contour's points, `spacing_samples` input samples apart.
#[derive(Clone, Copy)]
struct TimeGrid {
    spacing_samples: f64,
    point_count: usize,
}

impl TimeGrid {
    fn new(step_s: f64, sample_rate: f64, sample_count: usize) -> Self {
        let spacing_samples = step_s * sample_rate;
        let point_count = ((sample_count - 1) as f64 / spacing_samples + 1e-6) as usize + 1;
        Self {
            spacing_samples,
            point_count,
        }
    }

    /// The first point at or after an input sample.
    fn sample_to_index(&self, sample: usize) -> usize {
        ((sample as f64 / self.spacing_samples - 1e-6).ceil() as usize).min(self.point_count)
    }

    fn samples_to_indices(&self, samples: &Range<usize>) -> Range<usize> {
        self.sample_to_index(samples.start)..self.sample_to_index(samples.end)
    }

    #[inline]
    fn index_to_sample(&self, index: usize) -> f64 {
        index as i64 as f64 * self.spacing_samples
    }

    /// The value at each point of a series whose frames are `hop` input samples apart. Frames that
    /// are closer than the points are averaged.
    fn resample(&self, values: &[f32], hop: usize) -> Vec<f64> {
        let frames_per_point = self.spacing_samples / hop as f64;
        let smoothed = (frames_per_point > 1.0).then(|| smooth_with_box(values, frames_per_point));
        let values = smoothed.as_deref().unwrap_or(values);
        (0..self.point_count)
            .map(|index| interpolate_linear(values, index as i64 as f64 * frames_per_point).into())
            .collect()
    }
}

/// The points of a contour that one task fills.
struct ContourSliceMut<'a> {
    indices: Range<usize>,
    columns: [&'a mut [f64]; 5],
}

impl ContourSliceMut<'_> {
    /// `values` are the frequency, bandwidth, power, window and confidence.
    #[inline]
    fn set_point(&mut self, index: usize, values: [f64; 5]) {
        for (column, value) in self.columns.iter_mut().zip(values) {
            column[index - self.indices.start] = value;
        }
    }
}

impl Contour {
    /// A contour with no frequency at any point, and no sound.
    fn unvoiced(step_s: f64, grid: TimeGrid, band_hz: Band) -> Self {
        Self {
            step_s,
            frequency_hz: vec![f64::NAN; grid.point_count],
            bandwidth_hz: vec![f64::NAN; grid.point_count],
            power_db: vec![0.0; grid.point_count],
            window_s: vec![f64::NAN; grid.point_count],
            confidence: vec![0.0; grid.point_count],
            salience: Vec::new(),
            evidence: 0.0,
            calls: Vec::new(),
            band_hz,
        }
    }

    /// Splits the columns into consecutive slices that end at `ends`.
    fn split_mut(&mut self, ends: impl Iterator<Item = usize>) -> Vec<ContourSliceMut<'_>> {
        let mut remainder: [&mut [f64]; 5] = [
            &mut self.frequency_hz,
            &mut self.bandwidth_hz,
            &mut self.power_db,
            &mut self.window_s,
            &mut self.confidence,
        ];
        let mut start = 0;
        ends.map(|end| {
            let indices = std::mem::replace(&mut start, end)..end;
            let columns = remainder.each_mut().map(|column| {
                (column.split_off_mut(..indices.len())).expect("ends are ascending point indices")
            });
            ContourSliceMut { indices, columns }
        })
        .collect()
    }
}
