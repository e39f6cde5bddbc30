//! Runs every scale of the ladder, in chunks.

use std::ops::Range;

use super::floor::NoiseFloor;
use super::octaves::Octave;
use super::ridge::Ridge;
use super::scale::{MIN_FFT_SIZE, Scale};
use super::viterbi::PathSearch;
use crate::dsp::band::Band;
use crate::dsp::pyramid::Pyramid;
use crate::dsp::series::{compute_sum_of_squares, split_evenly};
use crate::error::Result;
use crate::runtime::workers::Workers;

/// No window exceeds both of these.
const MAX_WINDOW_S: f64 = 3.0;
const MAX_WINDOW_SAMPLES: usize = 4096;
/// This fraction of the energy at each end is padding, which must not lower the noise floor.
const PADDING_ENERGY_FRACTION: f64 = 1e-4;
/// A click is widened to this many samples, so that some frames lie within it.
const MIN_UNPADDED_SAMPLES: usize = 8 * MIN_FFT_SIZE;
/// The noise floor is renewed after about this many samples, or this many frames if that is longer.
const FLOOR_BLOCK_SAMPLES: usize = 1 << 18;
const FLOOR_BLOCK_FRAMES: usize = 1024;
/// A task covers about this many cells, so that they stay in the cache.
const CHUNK_CELLS: usize = 1 << 17;

/// What was measured at one scale.
pub struct ScaleAnalysis {
    pub scale: Scale,
    /// One for each of the equal blocks of [`Ladder::unpadded_span`].
    floors: Vec<NoiseFloor>,
    pub ridge: Ridge,
    pub octaves: Vec<Octave>,
}

pub struct Ladder {
    /// The input samples without any near-silence at either end.
    pub unpadded_span: Range<usize>,
    /// In ascending order of window length.
    pub scales: Vec<ScaleAnalysis>,
}

impl Ladder {
    pub fn analyse(pyramid: &Pyramid, limits: Band, workers: &Workers) -> Result<Self> {
        let unpadded_span = trim_padding(pyramid.samples());
        let max_window_len = ((MAX_WINDOW_S * pyramid.sample_rate) as usize)
            .max(MAX_WINDOW_SAMPLES)
            .min(2 * unpadded_span.len() / 3)
            .max(MIN_FFT_SIZE);
        let window_lengths =
            (MIN_FFT_SIZE.ilog2()..=max_window_len.ilog2()).map(|exponent| 1 << exponent);
        let scales = workers.map(window_lengths, |window_len| {
            let scale = Scale::from_window_len(window_len);
            let octave_bands = scale.list_octaves(limits, 2 * window_len > max_window_len);
            analyse_scale(
                pyramid,
                scale,
                &unpadded_span,
                limits,
                &octave_bands,
                workers,
            )
        })?;
        let mut scales: Vec<ScaleAnalysis> = scales.into_iter().collect::<Result<_>>()?;
        let mut longer_ridge = None;
        for analysis in scales.iter_mut().rev() {
            analysis.ridge.weigh_runs(analysis.scale, longer_ridge);
            longer_ridge = Some(&analysis.ridge);
        }
        Ok(Self {
            unpadded_span,
            scales,
        })
    }

    /// The scale with the shortest window of at least `window_len` samples, or else the last.
    pub fn select_scale(&self, window_len: usize) -> &ScaleAnalysis {
        let index = (self.scales).partition_point(|other| other.scale.window_len() < window_len);
        &self.scales[index.min(self.scales.len() - 1)]
    }

    /// The octave nearest to `frequency`, and its scale.
    pub fn select_octave(&self, frequency: f64) -> Option<(Scale, &Octave)> {
        let distance = |band: Band| (band.low - frequency).max(frequency - band.high);
        (self.scales.iter())
            .flat_map(|analysis| {
                analysis
                    .octaves
                    .iter()
                    .map(|octave| (analysis.scale, octave))
            })
            .min_by(|a, b| distance(a.1.band).total_cmp(&distance(b.1.band)))
    }

    pub fn get_floor<'a>(&self, analysis: &'a ScaleAnalysis, sample: usize) -> &'a NoiseFloor {
        select_floor(&analysis.floors, &self.unpadded_span, sample)
    }
}

fn select_floor<'a>(
    floors: &'a [NoiseFloor],
    span: &Range<usize>,
    sample: usize,
) -> &'a NoiseFloor {
    let index = sample.saturating_sub(span.start) * floors.len() / span.len();
    &floors[index.min(floors.len() - 1)]
}

fn analyse_scale(
    pyramid: &Pyramid,
    scale: Scale,
    unpadded_span: &Range<usize>,
    limits: Band,
    octave_bands: &[Band],
    workers: &Workers,
) -> Result<ScaleAnalysis> {
    let signal = &pyramid.levels[scale.level];
    let block_len = FLOOR_BLOCK_SAMPLES.max(FLOOR_BLOCK_FRAMES * scale.hop());
    let floors = workers.map(split_evenly(unpadded_span.len(), block_len), |block| {
        let start = unpadded_span.start;
        NoiseFloor::estimate(signal, scale, start + block.start..start + block.end)
    })?;

    let frame_count = (pyramid.samples().len() - 1).div_ceil(scale.hop()) + 1;
    let chunks = split_evenly(frame_count, CHUNK_CELLS / scale.bin_count());
    let paths = workers.map(chunks, |frames| {
        let centre = (frames.start + frames.end) / 2 * scale.hop();
        let search = PathSearch {
            signal,
            scale,
            floor: select_floor(&floors, unpadded_span, centre),
            ridge_bins: scale.select_ridge_bins(limits),
            octave_bands,
            frame_count,
        };
        search.find_path(frames)
    })?;
    let (points, octave_powers): (Vec<_>, Vec<_>) = paths.into_iter().unzip();
    Ok(ScaleAnalysis {
        scale,
        floors,
        ridge: Ridge::from_path(&points.concat(), scale),
        octaves: (octave_bands.iter().enumerate())
            .map(|(index, &band)| {
                let power = octave_powers
                    .iter()
                    .flat_map(|powers| &powers[index])
                    .copied()
                    .collect();
                Octave::new(band, power, scale.select_inner_frames(unpadded_span))
            })
            .collect(),
    })
}

fn trim_padding(samples: &[f32]) -> Range<usize> {
    let compute_energy = |sample: &f32| f64::from(sample * sample);
    let total = compute_sum_of_squares(samples);
    let count_padding = |inward: &mut dyn Iterator<Item = &f32>| {
        let mut remaining_energy = PADDING_ENERGY_FRACTION * total;
        let is_padding = |sample: &&f32| {
            remaining_energy -= compute_energy(sample);
            remaining_energy > 0.0
        };
        inward.take_while(is_padding).count()
    };
    let start = count_padding(&mut samples.iter());
    let end = samples.len() - count_padding(&mut samples.iter().rev());
    let margin = MIN_UNPADDED_SAMPLES.saturating_sub(end - start) / 2;
    start.saturating_sub(margin)..(end + margin).min(samples.len())
}
