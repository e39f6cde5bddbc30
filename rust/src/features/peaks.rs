//! The frame features of Harris and Skowronski's bat paper: the spectral peak after the background
//! is subtracted.

use std::ops::Range;

use super::extractor::FeatureExtractor;
use crate::dsp::band::Band;
use crate::dsp::cepstra::{NEPERS_PER_DB, append_deltas};
use crate::error::Result;
use crate::runtime::workers::Workers;
use crate::stats::select_median;

/// The frequency in semitones above 1 Hz and the level in dB, with two orders of deltas.
pub const PEAK_COLUMN_COUNT: usize = 6;

impl FeatureExtractor {
    /// Returns at least `min_frame_count` rows for the samples in `call`. The other samples give
    /// the background. The filters must be evenly spaced.
    pub fn extract_peak_features(
        &self,
        samples: &[f32],
        call: Range<usize>,
        min_frame_count: usize,
        workers: &Workers,
    ) -> Result<Vec<f32>> {
        let (channel_count, hop) = (
            self.config.channel_count,
            self.choose_hop(call.len(), min_frame_count),
        );
        let padded = self.normalise_and_pad(samples, 1)?;
        let stride = samples.len().div_ceil(self.constants.background_frames);
        let context_spectra = self.analyse_padded(&padded, stride, workers)?;
        let background = estimate_background(
            &context_spectra,
            channel_count,
            &(call.start.div_ceil(stride)..call.end.div_ceil(stride)),
        );
        let spectra = self.analyse_padded(
            &padded[call.start..call.end + self.config.frame_length - 1],
            hop,
            workers,
        )?;

        let filterbank = self.config.filterbank;
        let band = filterbank
            .band_hz
            .unwrap_or(Band::new(0.0, filterbank.sample_rate / 2.0));
        let find_peak = |spectrum: &[f32]| {
            let excess = |channel: usize| spectrum[channel] - background[channel];
            let peak_channel = (0..channel_count)
                .max_by(|&a, &b| excess(a).total_cmp(&excess(b)))
                .unwrap_or(0);
            let [before, after] = [
                peak_channel.saturating_sub(1),
                (peak_channel + 1).min(channel_count - 1),
            ]
            .map(|channel| (excess(channel) - excess(peak_channel)).exp());
            let position =
                peak_channel as f64 + 1.0 + f64::from((after - before) / (before + 1.0 + after));
            let frequency_hz = band.low + band.width() * position / (channel_count + 1) as f64;
            (
                frequency_hz.log2() as f32,
                excess(peak_channel) / NEPERS_PER_DB,
            )
        };
        let rows = build_peak_rows(
            spectra.chunks_exact(channel_count).map(find_peak),
            self.constants.max_slope_semitones,
        );

        let max_level_db = rows
            .iter()
            .fold(f32::MIN, |max_level_db, row| max_level_db.max(row[1]));
        let range_db = self
            .constants
            .peak_range_db
            .min(max_level_db / 2.0)
            .max(0.0);
        let loud_rows: Vec<_> = rows
            .iter()
            .filter(|row| row[1] >= max_level_db - range_db)
            .collect();
        let output_count = loud_rows.len().max(min_frame_count);
        let get_output_row = |i: usize| {
            let mut row = *loud_rows[i * loud_rows.len() / output_count];
            row[1] -= max_level_db;
            row
        };
        Ok((0..output_count).flat_map(get_output_row).collect())
    }
}

/// Builds rows from each frame's peak, in octaves above 1 Hz and in dB. The pitch deltas are
/// clamped to `max_slope_semitones`.
pub fn build_peak_rows(
    peaks: impl Iterator<Item = (f32, f32)>,
    max_slope_semitones: f32,
) -> Vec<[f32; PEAK_COLUMN_COUNT]> {
    let mut rows: Vec<_> = peaks
        .map(|(octaves, level_db)| [12.0 * octaves, level_db, 0.0, 0.0, 0.0, 0.0])
        .collect();
    append_deltas(rows.as_flattened_mut(), PEAK_COLUMN_COUNT, 2);
    for [_, _, pitch_delta, _, pitch_acceleration, _] in &mut rows {
        [*pitch_delta, *pitch_acceleration] = [*pitch_delta, *pitch_acceleration]
            .map(|change| change.clamp(-max_slope_semitones, max_slope_semitones));
    }
    rows
}

/// Each channel's median outside `call`. If there are too few such frames, the median of all
/// frames, smoothed over frequency so that a constant tone is not subtracted from itself.
fn estimate_background(spectra: &[f32], channel_count: usize, call: &Range<usize>) -> Vec<f32> {
    let has_context = spectra.len() / channel_count >= 2 * call.len();
    let channel_median = |channel: usize| {
        let levels = spectra[channel..].iter().step_by(channel_count).enumerate();
        let background_levels = levels.filter(|(frame, _)| !(has_context && call.contains(frame)));
        select_median(
            &mut background_levels
                .map(|(_, &level)| f64::from(level))
                .collect::<Vec<_>>(),
        )
    };
    let medians: Vec<f64> = (0..channel_count).map(channel_median).collect();
    let radius = if has_context { 0 } else { channel_count / 4 };
    let smoothed_median = |index: usize| {
        select_median(
            &mut medians[index.saturating_sub(radius)..channel_count.min(index + radius + 1)]
                .to_vec(),
        ) as f32
    };
    (0..channel_count).map(smoothed_median).collect()
}
