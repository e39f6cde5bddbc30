//! Divides the input into separate sounds. This is the last stage, and the only one with
//! thresholds.

use std::ops::Range;

use super::ladder::selection::Selection;
use super::salience::Salience;
use super::timescale::Timescale;
use crate::dsp::series::{find_nonnegative_max, find_runs, split_at_minima, trim_range};

/// A dip of this power ratio (21 dB) below the peaks on both sides separates two sounds, if it
/// lasts [`MIN_GAP_FRACTION`] of the shorter one.
const MIN_DIP: f32 = 0.008;
const MIN_GAP_FRACTION: f32 = 0.12;
/// A sound ends at this power ratio (35 dB) to its peak.
const DYNAMIC_RANGE: f32 = 0.0003;
/// A sound without a ridge must reach this relative power.
const MIN_UNTRACKED_POWER: f32 = 0.0002;
/// A ridge that makes a sound of any power has at least this confidence times novelty.
const MIN_NOVEL_CONFIDENCE: f32 = 0.3;

/// The span of each sound in input samples, in time order.
pub fn find_sounds(
    salience: &Salience,
    timescale: &Timescale,
    selections: &[Selection],
    sample_count: usize,
) -> Vec<Range<usize>> {
    let powers = &timescale.relative_power;
    let to_samples = |frames: &Range<usize>| {
        let [start, end] = [frames.start, frames.end]
            .map(|frame| (frame * salience.hop).saturating_sub(salience.hop / 2));
        start.min(sample_count)..end.min(sample_count)
    };
    let trim = |frames: &Range<usize>, min_power: f32| {
        trim_range(frames.clone(), |i| powers[i] >= min_power)
    };
    let has_ridge = |frames: &Range<usize>| {
        select_overlapping(selections, &to_samples(frames))
            .iter()
            .any(|selection| {
                selection.run.confidence * selection.run.novelty > MIN_NOVEL_CONFIDENCE
            })
    };

    let mut sounds: Vec<Range<usize>> = Vec::new();
    let mut previous: Option<(Range<usize>, f32)> = None;
    let is_deep = |minimum: f32, maximum: f32| minimum < MIN_DIP * maximum;
    let runs = find_runs(powers.iter().map(|&power| power > 0.0));
    for frames in runs
        .into_iter()
        .flat_map(|run| split_at_minima(run, |i| powers[i], is_deep))
    {
        let peak = find_nonnegative_max(&powers[frames.clone()]);
        let frames = trim(&frames, DYNAMIC_RANGE * peak);
        if peak < MIN_UNTRACKED_POWER && !has_ridge(&trim(&frames, MIN_DIP * peak)) {
            continue;
        }
        let is_continuation = previous.is_some_and(|(previous_frames, previous_peak)| {
            let dip = MIN_DIP * peak.min(previous_peak);
            let (before, after) = (trim(&previous_frames, dip), trim(&frames, dip));
            ((after.start - before.end) as f32)
                < MIN_GAP_FRACTION * before.len().min(after.len()) as f32
        });
        match sounds.last_mut() {
            Some(sound) if is_continuation => sound.end = frames.end,
            _ => sounds.push(frames.clone()),
        }
        previous = Some((frames, peak));
    }
    sounds
        .iter()
        .map(to_samples)
        .filter(|span| !span.is_empty())
        .collect()
}

/// The selections that overlap `span`.
pub fn select_overlapping<'a, 'b>(
    selections: &'a [Selection<'b>],
    span: &Range<usize>,
) -> &'a [Selection<'b>] {
    let later =
        &selections[selections.partition_point(|selection| selection.span.end <= span.start)..];
    &later[..later.partition_point(|selection| selection.span.start < span.end)]
}
