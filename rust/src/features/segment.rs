//! Cepstral features of a segment of a recording, with levels relative to its background.

use super::extractor::{FeatureExtractor, add_log_powers, compute_mean_row};
use crate::dsp::cepstra::{NEPERS_PER_DB, append_deltas};
use crate::dsp::series::{apply_morphological_opening, compute_mean, find_nonnegative_max};
use crate::error::Result;
use crate::runtime::workers::Workers;

/// The noisier copy has white noise this far above the background, but at least [`HEADROOM_DB`]
/// below the loudest frame.
const ADDED_NOISE_DB: f32 = 10.0;
const HEADROOM_DB: f32 = 15.0;
/// Any level that keeps all log powers positive would work.
const EQUALISED_FLOOR_NEPERS: f32 = 20.0;

impl FeatureExtractor {
    /// Returns the features, then those of a noisier copy if `with_noise`; and the background's
    /// feature row.
    pub fn extract_segment_features(
        &self,
        samples: &[f32],
        with_noise: bool,
        workers: &Workers,
    ) -> Result<(Vec<Vec<f32>>, Vec<f32>)> {
        let channel_count = self.config.channel_count;
        let mut spectra = self.compute_log_spectra(samples, self.config.hop, 1, workers)?;
        // Digital silence is a gap in the recording. It is excluded from the background, then
        // filled with it.
        let is_gap = self.find_silent_frames(samples, spectra.len() / channel_count);
        if self.constants.stationary_frames > 0 {
            self.equalise_background(&mut spectra, &is_gap);
        }
        let levels = self.compute_frame_levels(&spectra);
        let background_frames =
            select_background_frames(&levels, &is_gap, self.constants.background_fraction);
        let background = compute_mean_row(&spectra, channel_count, &background_frames);
        for (row, _) in spectra
            .chunks_exact_mut(channel_count)
            .zip(&is_gap)
            .filter(|pair| *pair.1)
        {
            row.copy_from_slice(&background);
        }

        let (rows, floor) = (self.compute_cepstra(&spectra), compute_mean(&background));
        let mut copies = vec![self.finalise_rows(rows, floor)];
        let mut background_row = self.compute_cepstra(&background);
        background_row[0] = 0.0;
        if with_noise {
            let noise_level = (floor + ADDED_NOISE_DB * NEPERS_PER_DB)
                .min(find_nonnegative_max(&levels) - HEADROOM_DB * NEPERS_PER_DB);
            // Whitened background frames fluctuate as real noise does in these filters.
            let whitened = |&frame: &usize| {
                let row = spectra[frame * channel_count..].iter().zip(&background);
                row.map(move |(power, background_power)| noise_level + power - background_power)
            };
            let noise: Vec<f32> = background_frames
                .iter()
                .cycle()
                .take(levels.len())
                .flat_map(whitened)
                .collect();
            add_log_powers(&mut spectra, &noise, 1.0);
            let levels = self.compute_frame_levels(&spectra);
            let floor = compute_mean(&compute_mean_row(
                &levels,
                1,
                &select_background_frames(&levels, &is_gap, self.constants.background_fraction),
            ));
            copies.push(self.finalise_rows(self.compute_cepstra(&spectra), floor));
        }
        Ok((copies, background_row))
    }

    /// Shifts the background to one level throughout, which removes fades and steps in gain.
    fn equalise_background(&self, spectra: &mut [f32], is_gap: &[bool]) {
        let mut levels = self.compute_frame_levels(spectra);
        for (level, _) in levels.iter_mut().zip(is_gap).filter(|pair| *pair.1) {
            *level = f32::MAX;
        }
        let floors = apply_morphological_opening(&levels, self.constants.stationary_frames);
        let rows = spectra.chunks_exact_mut(self.config.channel_count);
        for (row, floor) in rows.zip(floors).filter(|pair| pair.1 < f32::MAX) {
            row.iter_mut()
                .for_each(|power| *power += EQUALISED_FLOOR_NEPERS - floor);
        }
    }

    fn compute_frame_levels(&self, spectra: &[f32]) -> Vec<f32> {
        spectra
            .chunks_exact(self.config.channel_count)
            .map(compute_mean)
            .collect()
    }

    /// Whether the middle half of each frame is constant.
    fn find_silent_frames(&self, samples: &[f32], frame_count: usize) -> Vec<bool> {
        let radius = self.config.frame_length / 4;
        let is_gap = |frame: usize| {
            let centre = frame * self.config.hop;
            let middle =
                &samples[centre.saturating_sub(radius)..samples.len().min(centre + radius)];
            middle.iter().all(|&sample| sample == middle[0])
        };
        (0..frame_count).map(is_gap).collect()
    }

    /// Fills the deltas, and replaces each level by its saturated distance above `floor`.
    fn finalise_rows(&self, mut rows: Vec<f32>, floor: f32) -> Vec<f32> {
        let (column_count, saturation) = (
            self.config.column_count(),
            self.constants.saturation_db * NEPERS_PER_DB,
        );
        append_deltas(&mut rows, column_count, self.config.cepstrum_count + 1);
        for level in rows.iter_mut().step_by(column_count) {
            let ratio = (*level - floor) / saturation;
            *level = saturation * ratio / (1.0 + ratio * ratio).sqrt();
        }
        rows
    }
}

/// The indices of the quietest `fraction` of the frames that are not gaps, in order. Never empty.
fn select_background_frames(levels: &[f32], is_gap: &[bool], fraction: f64) -> Vec<usize> {
    let mut frames: Vec<usize> = (0..levels.len()).filter(|&frame| !is_gap[frame]).collect();
    if frames.is_empty() {
        return vec![0];
    }
    let last = (fraction * frames.len() as f64) as usize;
    frames.select_nth_unstable_by(last, |&a, &b| levels[a].total_cmp(&levels[b]));
    frames.truncate(last + 1);
    frames.sort_unstable();
    frames
}
