//! The default contour: ridges are tracked everywhere, and then refined within each sound.

use std::ops::Range;

use super::fundamental::{Fundamental, PitchSearch};
use super::harmonics::align_harmonics;
use super::ladder::Ladder;
use super::ladder::selection::{Selection, select_scales};
use super::salience::Salience;
use super::sounds::{find_sounds, select_overlapping};
use super::summary::SpanSummary;
use super::timescale::Timescale;
use super::track::{Track, compute_max_lag_frames};
use super::voicing::Voicing;
use super::{Contour, ContourOptions, ContourSliceMut, TimeGrid, echoes, spectrum};
use crate::dsp::band::Band;
use crate::dsp::pyramid::Pyramid;
use crate::dsp::series::{powers_to_db, split_evenly, trim_range};
use crate::error::{Error, Result};
use crate::runtime::workers::Workers;

/// A long ridge is refined, and a long sound's pitch is tracked, in chunks of this many periods.
const CHUNK_PERIODS: f64 = 8192.0;
/// The default step is the lesser of the calls' duration and their ridges' window, divided by
/// these.
const POINTS_PER_CALL: f64 = 128.0;
const POINTS_PER_WINDOW: f64 = 8.0;
/// The band extends above the calls' frequencies, and below their F0, by this factor.
const BAND_MARGIN: f64 = 1.2;
/// F0 is sought for this many periods beyond each sound.
const F0_MARGIN_PERIODS: f64 = 120.0;
/// A run is background, such as hum between calls, if it has less than this fraction of the mean
/// novelty.
const MIN_RELATIVE_NOVELTY: f32 = 0.5;
/// Adjacent chunks of F0 overlap by this many periods on each side.
const CONTEXT_PERIODS: f64 = 32.0;

#[derive(Clone, Copy, PartialEq)]
pub enum FollowMode {
    Strongest,
    Fundamental,
}

/// The analysis from which both the contour of the strongest component and that of F0 are read.
pub struct Tracker<'a> {
    pyramid: &'a Pyramid,
    options: &'a ContourOptions,
    ladder: &'a Ladder,
    selections: Vec<Selection<'a>>,
    salience: Salience,
    timescale: Timescale,
    /// In input samples.
    sounds: Vec<Range<usize>>,
    /// Of all the ridges, if there is any.
    summary: Option<SpanSummary>,
}

/// The contour of the strongest component, and that of F0 if `follow_mode` asks for it.
pub fn compute_contours(
    pyramid: &Pyramid,
    options: &ContourOptions,
    follow_mode: FollowMode,
    workers: &Workers,
) -> Result<(Contour, Option<Contour>)> {
    let ladder = Ladder::analyse(
        pyramid,
        options.normalised_band(pyramid.sample_rate),
        workers,
    )?;
    let tracker = Tracker::new(pyramid, options, &ladder)?;
    let mut strongest = tracker.track_strongest(workers)?;
    let mut fundamental = match follow_mode {
        FollowMode::Strongest => None,
        FollowMode::Fundamental => Some(tracker.track_fundamental(&strongest, workers)?),
    };
    for contour in std::iter::once(&mut strongest).chain(&mut fundamental) {
        echoes::remove_echoes(contour);
    }
    Ok((strongest, fundamental))
}

/// Whether the input is anything but plain noise.
pub fn has_call(pyramid: &Pyramid, options: &ContourOptions, workers: &Workers) -> Result<bool> {
    let ladder = Ladder::analyse(
        pyramid,
        options.normalised_band(pyramid.sample_rate),
        workers,
    )?;
    Ok(Tracker::new(pyramid, options, &ladder).is_ok())
}

impl<'a> Tracker<'a> {
    fn new(pyramid: &'a Pyramid, options: &'a ContourOptions, ladder: &'a Ladder) -> Result<Self> {
        let sample_count = pyramid.samples().len();
        let limits = options.normalised_band(pyramid.sample_rate);
        let mut selections = select_scales(ladder, sample_count);
        let salience = Salience::new(ladder, &selections);
        if spectrum::is_plain_noise(ladder, &salience, sample_count, limits) {
            return Err(Error::OnlyNoise);
        }
        let timescale = Timescale::measure(&salience.power).ok_or(Error::OnlyNoise)?;
        let summary = SpanSummary::new(ladder, &selections, &(0..sample_count));
        // A steady line is the call if nothing else has much evidence.
        let min_novelty = summary.map_or(0.0, |summary| {
            MIN_RELATIVE_NOVELTY * summary.novelty * (1.0 - salience.prior_fraction)
        });
        selections.retain(|selection| selection.relevance * selection.run.novelty >= min_novelty);
        align_harmonics(pyramid, limits, &mut selections);
        Ok(Self {
            sounds: find_sounds(&salience, &timescale, &selections, sample_count),
            summary,
            pyramid,
            options,
            ladder,
            selections,
            salience,
            timescale,
        })
    }

    fn limits(&self) -> Band {
        self.options.normalised_band(self.pyramid.sample_rate)
    }

    fn build_grid(&self, step_s: f64) -> TimeGrid {
        TimeGrid::new(
            step_s,
            self.pyramid.sample_rate,
            self.pyramid.samples().len(),
        )
    }

    /// A round number of seconds.
    fn choose_step_s(&self) -> f64 {
        let duration = self.timescale.duration * self.salience.hop as f64;
        let window_len = self
            .summary
            .map_or(f64::INFINITY, |summary| summary.window_len);
        let step_samples = (duration / POINTS_PER_CALL).min(window_len / POINTS_PER_WINDOW);
        let target_step_s = step_samples.max(2.5) / self.pyramid.sample_rate;
        let decade = 10f64.powi(-target_step_s.log10().floor() as i32);
        let digit = [5.0, 2.0]
            .into_iter()
            .find(|&digit| digit <= target_step_s * decade);
        digit.unwrap_or(1.0) / decade
    }

    /// The calls' spectrum, extended to their ridges and down to their fundamental.
    fn measure_band(&self) -> Band {
        let limits = self.limits();
        let spectrum_band = spectrum::measure_band(
            self.pyramid,
            self.ladder,
            &self.selections,
            &self.salience,
            &self.timescale,
            limits,
        );
        let mut band = spectrum_band
            .or(self
                .summary
                .map(|summary| Band::new(summary.pitch, summary.pitch)))
            .unwrap_or(limits);
        let compute_energy = |span: &&Range<usize>| {
            let frames = span.start / self.salience.hop..span.end / self.salience.hop;
            self.salience.power[frames].iter().sum::<f32>()
        };
        let strongest_sound = self
            .sounds
            .iter()
            .map(|span| (span, compute_energy(&span)))
            .max_by(|a, b| a.1.total_cmp(&b.1));
        if let Some(search) =
            strongest_sound.and_then(|(span, _)| self.build_pitch_search(span.clone()))
        {
            let lowest = Fundamental::find_lowest(&search).unwrap_or(search.sound.pitch);
            band = band
                .extended_to(search.sound.pitch)
                .extended_to(lowest / BAND_MARGIN);
        }
        Band::new(band.low, band.high * BAND_MARGIN).clamped_to(limits)
    }

    fn build_pitch_search(&self, span: Range<usize>) -> Option<PitchSearch<'_>> {
        let to_cycles = |band_hz: Band| band_hz.scaled(self.pyramid.sample_rate.recip());
        Some(PitchSearch {
            pyramid: self.pyramid,
            ladder: self.ladder,
            sound: SpanSummary::new(
                self.ladder,
                select_overlapping(&self.selections, &span),
                &span,
            )?,
            calls: self.summary?,
            span,
            limits: self.limits(),
            pitch_range: self.options.f0_range_hz.map(to_cycles),
        })
    }

    fn track_strongest(&self, workers: &Workers) -> Result<Contour> {
        let step_s = self.options.step_s.unwrap_or_else(|| self.choose_step_s());
        let (grid, band) = (self.build_grid(step_s), self.measure_band());
        let mut contour = Contour::unvoiced(step_s, grid, band.scaled(self.pyramid.sample_rate));
        contour.evidence = self.salience.evidence.into();
        contour.calls = self
            .sounds
            .iter()
            .map(|span| grid.samples_to_indices(span))
            .filter(|call| !call.is_empty())
            .collect();
        contour.salience = grid.resample(&self.salience.power, self.salience.hop);
        let pitch = self
            .summary
            .map_or(band.low.midpoint(band.high), |summary| summary.pitch);
        if let Some((scale, octave)) = self.ladder.select_octave(pitch) {
            contour.power_db = grid.resample(&powers_to_db(octave.power.clone()), scale.hop());
            contour
                .power_db
                .iter_mut()
                .for_each(|level_db| *level_db += self.pyramid.scale_db);
        }

        let mut chunks: Vec<(&[Selection], Range<usize>)> = Vec::new();
        for sound in &self.sounds {
            let is_same_ridge = |a: &Selection, b: &Selection| {
                std::ptr::eq(a.analysis, b.analysis) && a.span.end == b.span.start
            };
            for group in select_overlapping(&self.selections, sound).chunk_by(is_same_ridge) {
                let span = group[0].span.start.max(sound.start)
                    ..group[group.len() - 1].span.end.min(sound.end);
                let frequency = group[0].analysis.ridge.frequency[group[0].frames.start];
                for chunk in split_into_chunks(span, frequency.into()) {
                    chunks.push((select_overlapping(group, &chunk), chunk));
                }
            }
        }
        let slices = contour.split_mut(
            chunks
                .iter()
                .map(|(_, span)| grid.sample_to_index(span.end)),
        );
        workers.map(chunks.into_iter().zip(slices), |((group, span), slice)| {
            self.refine_chunk(group, span, grid, slice)
        })?;
        Ok(contour)
    }

    /// `group` are consecutive selections of one scale, which cover `span`.
    fn refine_chunk(
        &self,
        group: &[Selection],
        span: Range<usize>,
        grid: TimeGrid,
        mut slice: ContourSliceMut,
    ) {
        let (first, last, points) = (
            &group[0],
            &group[group.len() - 1],
            grid.samples_to_indices(&span),
        );
        if points.is_empty() {
            return;
        }
        let hop = first.analysis.scale.hop();
        let context = compute_max_lag_frames(first.analysis, first.frames.start);
        let frames = (span.start / hop)
            .saturating_sub(context)
            .max(first.run.frames.start)
            ..(span.end / hop + context).min(last.run.frames.end);
        let track = Track::new(
            self.pyramid,
            group,
            frames,
            self.options.window_lengths.as_deref(),
        );
        let (sample_rate, limits) = (self.pyramid.sample_rate, self.limits());
        let sample_period_s = sample_rate.recip();
        for index in points {
            let [frequency, bandwidth, level_db, window, confidence] =
                track.get_point(grid.index_to_sample(index));
            let frequency_hz = frequency.clamp(limits.low, limits.high) * sample_rate;
            slice.set_point(
                index,
                [
                    frequency_hz,
                    bandwidth * sample_rate,
                    level_db,
                    window * sample_period_s,
                    confidence,
                ],
            );
        }
    }

    fn track_fundamental(&self, strongest: &Contour, workers: &Workers) -> Result<Contour> {
        let (grid, sample_rate) = (self.build_grid(strongest.step_s), self.pyramid.sample_rate);
        let mut contour = strongest.clone();
        contour.frequency_hz.fill(f64::NAN);
        contour.confidence.fill(0.0);
        let Some(SpanSummary { pitch, .. }) = self.summary else {
            return Ok(contour);
        };
        let regions = self.extend_sounds((F0_MARGIN_PERIODS / pitch) as usize);
        let chunks: Vec<Range<usize>> = regions
            .iter()
            .flat_map(|region| split_into_chunks(region.clone(), pitch))
            .collect();
        let slices = contour.split_mut(chunks.iter().map(|span| grid.sample_to_index(span.end)));
        workers.map(chunks.into_iter().zip(slices), |(span, mut slice)| {
            let context = (CONTEXT_PERIODS / pitch) as usize;
            let context_span = span.start.saturating_sub(context)
                ..(span.end + context).min(self.pyramid.samples().len());
            let Some(search) = self.build_pitch_search(context_span) else {
                return;
            };
            let voicing = Voicing::estimate(&search);
            let valid = search
                .pitch_range
                .unwrap_or(search.limits)
                .clamped_to(search.limits);
            for index in grid.samples_to_indices(&span) {
                let ridge_frequency = strongest.frequency_hz[index] / sample_rate;
                let (frequency, confidence) =
                    voicing.get_fundamental(ridge_frequency, grid.index_to_sample(index));
                // A sound just outside the limits leaks into the band, but is not a valid pitch.
                let frequency_hz = if (valid.low..=valid.high).contains(&frequency) {
                    frequency * sample_rate
                } else {
                    f64::NAN
                };
                let values = [
                    frequency_hz,
                    strongest.bandwidth_hz[index],
                    strongest.power_db[index],
                    strongest.window_s[index],
                    confidence,
                ];
                slice.set_point(index, values);
            }
        })?;
        let calls = self.sounds.iter().zip(&regions).map(|(sound, region)| {
            let sound = grid.samples_to_indices(sound);
            let is_call =
                |index: usize| sound.contains(&index) || contour.frequency_hz[index] > 0.0;
            (!sound.is_empty()).then(|| trim_range(grid.samples_to_indices(region), is_call))
        });
        contour.calls = calls.flatten().collect();
        Ok(contour)
    }

    /// Each sound with `margin` samples on either side, but no further than halfway to the next.
    /// A faint harmonic call may have a pitch beyond the part that has a ridge.
    fn extend_sounds(&self, margin: usize) -> Vec<Range<usize>> {
        let mut regions: Vec<Range<usize>> = (self.sounds.iter())
            .map(|sound| {
                sound.start.saturating_sub(margin)
                    ..(sound.end + margin).min(self.pyramid.samples().len())
            })
            .collect();
        for (index, [earlier, later]) in self.sounds.array_windows().enumerate() {
            let middle = earlier.end.midpoint(later.start);
            regions[index].end = regions[index].end.min(middle);
            regions[index + 1].start = regions[index + 1].start.max(middle);
        }
        regions
    }
}

/// Splits `span` into chunks of about [`CHUNK_PERIODS`] periods of `frequency`.
fn split_into_chunks(span: Range<usize>, frequency: f64) -> impl Iterator<Item = Range<usize>> {
    let chunk_len = ((CHUNK_PERIODS / frequency) as usize).min(span.len());
    split_evenly(span.len(), chunk_len)
        .map(move |chunk| span.start + chunk.start..span.start + chunk.end)
}
