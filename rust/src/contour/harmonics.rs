//! Keeps a contour on one harmonic, when another becomes the strongest for part of a call.
//!
//! Where the ridge jumps by a ratio of small integers, the spectrum is tested for the harmonic that
//! it left. A call that really steps to another note has nothing there.

use std::ops::Range;

use super::ladder::selection::{Harmonic, Selection};
use crate::dsp::band::Band;
use crate::dsp::pyramid::Pyramid;
use crate::dsp::series::compute_mean;
use crate::dsp::spectrogram::{NOISE_BANDWIDTH_BINS, compute_power_by_bin};

const MAX_HARMONIC: usize = 8;
/// A jump is between harmonics if its ratio is within this fraction of theirs.
const RATIO_TOLERANCE: f32 = 0.04;
const TESTED_FRAME_COUNT: usize = 8;
/// A harmonic is present if its mean power is this fraction (20 dB) of the ridge's, and
/// [`MIN_PEAK_TO_VALLEY`] times that [`VALLEY_OFFSET`] bins away on both sides.
const MIN_RELATIVE_POWER: f32 = 0.01;
const MIN_PEAK_TO_VALLEY: f32 = 3.0;
const VALLEY_OFFSET: usize = 2;
/// A harmonic replaces the ridge of a whole call if it has this many times its power. The path
/// discounts a steady harmonic as a possible hum, and so may take a weaker one that moves more.
const MIN_POWER_GAIN: f32 = 1.4;

/// Sets each selection's harmonic, working outwards from the strongest of each series of selections
/// that have no gap between them.
pub fn align_harmonics(pyramid: &Pyramid, limits: Band, selections: &mut [Selection]) {
    let is_adjacent = |a: &Selection, b: &Selection| {
        b.span.start - a.span.end
            <= a.analysis
                .scale
                .window_len()
                .max(b.analysis.scale.window_len())
    };
    for series in selections.chunk_by_mut(is_adjacent) {
        let masses = series.iter().map(|selection| {
            compute_mean(&selection.analysis.ridge.amplitude[selection.frames.clone()])
                * selection.span.len() as f32
        });
        let strongest = masses
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(0, |(index, _)| index);
        let spectra = RidgeSpectra::new(pyramid, limits, &series[strongest]);
        let lower_ratios = (2..=MAX_HARMONIC)
            .flat_map(|higher| (1..higher).map(move |lower| lower as f32 / higher as f32));
        let candidates = lower_ratios.filter_map(|ratio| spectra.measure_harmonic(ratio));
        let best = candidates.filter(|harmonic| harmonic.power_gain > MIN_POWER_GAIN);
        series[strongest].harmonic = best
            .max_by(|a, b| a.power_gain.total_cmp(&b.power_gain))
            .unwrap_or(Harmonic::RIDGE);

        let earlier = (0..strongest).rev().map(|index| (index, index + 1));
        let later = (strongest + 1..series.len()).map(|index| (index, index - 1));
        for (index, aligned_index) in earlier.chain(later) {
            let (selection, aligned) = (&series[index], &series[aligned_index]);
            let is_later = index > aligned_index;
            let ratio = get_end_frequency(aligned, is_later) * aligned.harmonic.frequency_ratio
                / get_end_frequency(selection, !is_later);
            series[index].harmonic = (round_to_harmonic_ratio(ratio).filter(|&ratio| ratio != 1.0))
                .and_then(|ratio| {
                    RidgeSpectra::new(pyramid, limits, selection).measure_harmonic(ratio)
                })
                .unwrap_or(Harmonic::RIDGE);
        }
    }
}

fn get_end_frequency(selection: &Selection, is_offset: bool) -> f32 {
    let frame = if is_offset {
        selection.frames.end - 1
    } else {
        selection.frames.start
    };
    selection.analysis.ridge.frequency[frame]
}

/// The simplest ratio of two harmonic numbers that is near `ratio`.
fn round_to_harmonic_ratio(ratio: f32) -> Option<f32> {
    (1..=MAX_HARMONIC)
        .map(|denominator| ((ratio * denominator as f32).round(), denominator as f32))
        .filter(|&(numerator, _)| numerator <= MAX_HARMONIC as f32)
        .map(|(numerator, denominator)| numerator / denominator)
        .find(|rounded| (rounded / ratio - 1.0).abs() < RATIO_TOLERANCE)
}

/// The spectra of a few evenly spaced frames of a selection.
struct RidgeSpectra {
    /// A row for each bin.
    powers: Vec<f32>,
    /// The bins in which a harmonic may peak.
    bins: Range<usize>,
    ridge_bins: [f32; TESTED_FRAME_COUNT],
    ridge_power: f32,
}

impl RidgeSpectra {
    fn new(pyramid: &Pyramid, limits: Band, selection: &Selection) -> Self {
        let (scale, ridge) = (selection.analysis.scale, &selection.analysis.ridge);
        let frames: [usize; TESTED_FRAME_COUNT] = std::array::from_fn(|i| {
            selection.frames.start + (2 * i + 1) * selection.frames.len() / (2 * TESTED_FRAME_COUNT)
        });
        let ridge_bins = scale.select_ridge_bins(limits);
        let centres = frames.map(|frame| (frame * scale.hop()) >> scale.level);
        Self {
            powers: compute_power_by_bin(&pyramid.levels[scale.level], scale.fft_size, &centres),
            bins: ridge_bins.start..ridge_bins.end.min(scale.bin_count() - VALLEY_OFFSET),
            ridge_bins: frames.map(|frame| ridge.frequency[frame] * scale.window_len() as f32),
            ridge_power: frames
                .iter()
                .map(|&frame| ridge.amplitude[frame].powi(2))
                .sum(),
        }
    }

    /// The component that runs parallel to the ridge at `frequency_ratio` times its frequency, if
    /// any.
    fn measure_harmonic(&self, frequency_ratio: f32) -> Option<Harmonic> {
        let mut sums = [0.0; 2 * VALLEY_OFFSET + 1];
        for (column, ridge_bin) in self.ridge_bins.iter().enumerate() {
            let bin = (frequency_ratio * ridge_bin + 0.5) as usize;
            if !self.bins.contains(&bin) {
                return None;
            }
            for (offset, sum) in sums.iter_mut().enumerate() {
                *sum += self.powers[(bin + offset - VALLEY_OFFSET) * TESTED_FRAME_COUNT + column];
            }
        }
        let [lower_valley, below, peak, above, upper_valley] = sums;
        let relative_power = (below + peak + above) / (NOISE_BANDWIDTH_BINS * self.ridge_power);
        let is_peak =
            peak > MIN_PEAK_TO_VALLEY * lower_valley.max(upper_valley) && peak > below.max(above);
        (is_peak && relative_power > MIN_RELATIVE_POWER).then(|| Harmonic {
            frequency_ratio,
            power_gain: relative_power.max(1.0),
        })
    }
}
