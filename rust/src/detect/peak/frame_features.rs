//! The per-frame features of a trained detector.

use crate::detect::constants::Constants;
use crate::detect::frame::Frame;
use crate::dsp::decibels::power_to_db;
use crate::dsp::series::compute_moving_mean;
use crate::features::peaks::build_peak_rows;
use crate::stats::select_median;

/// The features are, in order:
///
/// - six from the bat paper: the peak's frequency in semitones and its level, with two orders of
///   deltas;
/// - the untrained score;
/// - the level below the recent maximum, which indicates an echo;
/// - the peak's width in octaves;
/// - the level in the audible range, which indicates a broadband transient;
/// - the mean clutter around the frame, which indicates an insect.
pub const FEATURE_COUNT: usize = 11;

pub fn compute_frame_features(track: &[Frame], constants: &Constants) -> Vec<f32> {
    if track.is_empty() {
        return Vec::new();
    }
    let peaks = (track.iter()).map(|frame| (frame.frequency_hz.max(1e-3).log2(), frame.snr_db));
    let peak_rows = build_peak_rows(peaks, constants.max_slope_semitones);
    let levels_db: Vec<f32> = track.iter().map(|frame| frame.snr_db).collect();
    let saturate = |db: f32| db / (1.0 + (db / constants.saturation_db).powi(2)).sqrt();
    let get_clutter = |frame: &Frame| f64::from(saturate(frame.snr_db) - saturate(frame.score));
    let clutter = compute_moving_mean(
        &track.iter().map(get_clutter).collect::<Vec<_>>(),
        2 * constants.recent_frames + 1,
    );
    let build_row = |(i, (frame, peak_row)): (usize, (&Frame, &[f32; 6]))| {
        let [
            pitch,
            level_db,
            pitch_delta,
            level_delta,
            pitch_acceleration,
            level_acceleration,
        ] = *peak_row;
        let recent_max_db = levels_db[i.saturating_sub(constants.recent_frames)..=i]
            .iter()
            .fold(
                level_db,
                |maximum, &x| if x > maximum { x } else { maximum },
            );
        let width_octaves = (frame.high_hz.max(1e-3) / frame.low_hz.max(1e-3)).log2();
        [
            pitch,
            saturate(level_db),
            pitch_delta,
            level_delta,
            pitch_acceleration,
            level_acceleration,
            saturate(frame.score),
            recent_max_db - level_db,
            width_octaves,
            frame.audible_snr_db,
            clutter[i] as f32,
        ]
    };
    track
        .iter()
        .zip(&peak_rows)
        .enumerate()
        .flat_map(build_row)
        .collect()
}

/// Each frame's energy in the band, in dB above the median.
pub fn compute_energies_db(track: &[Frame]) -> Vec<f32> {
    let mut nonzero_energies: Vec<f64> = track
        .iter()
        .map(|frame| f64::from(frame.energy))
        .filter(|&x| x > 0.0)
        .collect();
    let median_energy = if nonzero_energies.is_empty() {
        1.0
    } else {
        select_median(&mut nonzero_energies)
    };
    track
        .iter()
        .map(|frame| power_to_db(f64::from(frame.energy) / median_energy) as f32)
        .collect()
}
