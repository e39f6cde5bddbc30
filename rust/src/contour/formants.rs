//! Finds the path through the comb fits that does not mistake a formant for the pitch.
//!
//! In a window of a few of its own periods, a formant resembles a tone. So a comb that matches only
//! one peak must fit better than one that matches many. And where a call becomes noisy, its pitch
//! is unlikely to jump far above that of its tonal parts.

use super::path_search::find_best_path_with_linear_cost;
use crate::dsp::series::find_runs;

/// The cost of a one-octave jump, where a frame with a perfect fit scores 1.
const OCTAVE_JUMP_COST: f32 = 4.0;
/// A frame is tonal if its fit exceeds this. A call has a tonal pitch if [`MIN_TONAL_FRACTION`] of
/// its frames are tonal.
const MIN_TONAL_FIT: f32 = 0.6;
const MIN_TONAL_FRACTION: f32 = 0.05;
/// A formant's mean fit is below this. A whistle's is higher, even in noise.
const MAX_FORMANT_FIT: f32 = 0.4;
/// A comb loses this fraction of a fit up to [`MAX_FORMANT_FIT`] if the strongest component is its
/// first harmonic. The discount falls to zero at [`UNDISCOUNTED_HARMONIC`].
const SINGLE_PEAK_DISCOUNT: f32 = 0.25;
const UNDISCOUNTED_HARMONIC: f32 = 6.0;

/// Returns each frame's candidate index.
///
/// `fits` has a row for each frame, from the shortest period on. `harmonic_numbers` says which
/// harmonic of each candidate the strongest component would be.
pub fn find_pitch_path(
    fits: &[&[f32]],
    weights: &[f32],
    harmonic_numbers: impl Iterator<Item = f32>,
    candidates_per_octave: usize,
) -> Vec<usize> {
    let discount =
        |n: f32| SINGLE_PEAK_DISCOUNT * (1.0 - n.log(UNDISCOUNTED_HARMONIC)).clamp(0.0, 1.0);
    let discounts: Vec<f32> = harmonic_numbers.map(discount).collect();
    let candidate_count = discounts.len();
    let mut scores = Vec::with_capacity(candidate_count * fits.len());
    for row in fits {
        let score =
            |(fit, fraction): (&f32, &f32)| fit - fraction * fit.clamp(0.0, MAX_FORMANT_FIT);
        scores.extend(row.iter().zip(&discounts).map(score));
    }
    let find_path = |scores: &[f32]| {
        let row = |frame: usize| &scores[frame * candidate_count..][..candidate_count];
        find_best_path_with_linear_cost(
            row,
            weights,
            OCTAVE_JUMP_COST / candidates_per_octave as f32,
        )
    };

    let path = find_path(&scores);
    let fit = |frame: usize| fits[frame][path[frame]];
    let min_candidate = find_tonal_pitch(&path, fit).map_or(0, |tonal_candidate| {
        tonal_candidate.saturating_sub(candidates_per_octave)
    });
    let mut formants = find_runs(path.iter().map(|&candidate| candidate < min_candidate));
    formants.retain(|run| run.clone().map(fit).sum::<f32>() < MAX_FORMANT_FIT * run.len() as f32);
    if formants.is_empty() {
        return path;
    }
    for frame in formants.into_iter().flatten() {
        scores[frame * candidate_count..][..min_candidate].fill(-1.0);
    }
    find_path(&scores)
}

/// The candidate at the upper quartile of the tonal frames' pitches.
fn find_tonal_pitch(path: &[usize], fit: impl Fn(usize) -> f32) -> Option<usize> {
    let frames = (0..path.len()).filter(|&frame| fit(frame) > MIN_TONAL_FIT);
    let mut tonal_candidates: Vec<usize> = frames.map(|frame| path[frame]).collect();
    let quartile = tonal_candidates.len() / 4;
    (tonal_candidates.len() as f32 > MIN_TONAL_FRACTION * path.len() as f32)
        .then(|| *tonal_candidates.select_nth_unstable(quartile).1)
}
