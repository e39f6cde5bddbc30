//! Keeps one box for a call that was found in parts, at two scales or on two channels.

use super::boxes::CallBox;

/// A box is a duplicate if better boxes at its frequencies cover this fraction of its duration.
const MIN_COVERED_FRACTION: f64 = 0.3;
/// Two boxes with this intersection over union in time are one call, at any frequencies.
const MIN_SIMULTANEOUS_IOU: f64 = 0.8;
/// So are two at one scale, if this fraction of one is within the other, and it either shares an
/// end with it, to this many hops, or is this much fainter.
const MIN_CONTAINED_FRACTION: f64 = 0.7;
const MAX_END_DIFFERENCE_HOPS: f64 = 2.5;
const MIN_HARMONIC_DROP_DB: f64 = 12.0;
/// That does not apply to a box this probable, which is more likely to be another caller.
const MIN_DISTINCT_PROBABILITY: f64 = 0.95;
/// A box with no onset continues one that ended under this many hops before it, if their bands are
/// within this ratio.
const MAX_FADE_HOPS: f64 = 20.0;
const MAX_BAND_RATIO: f64 = 1.5;
/// A less probable box does not change another one.
pub const MIN_PART_PROBABILITY: f64 = 0.15;

/// The indices of every two `boxes` that are under `max_gap_s` apart. `boxes` is in order of onset.
fn find_overlapping_pairs(boxes: &[CallBox], max_gap_s: f64) -> impl Iterator<Item = [usize; 2]> {
    (0..boxes.len()).flat_map(move |first| {
        (first + 1..boxes.len())
            .take_while(move |&second| boxes[second].onset_s < boxes[first].offset_s + max_gap_s)
            .map(move |second| [first, second])
    })
}

/// Returns the boxes that remain, in order of onset.
///
/// Only boxes with different sources compete. Their times may differ by `tolerance_s`.
pub fn remove_duplicates(
    mut boxes: Vec<CallBox>,
    are_sources_different: fn(&CallBox, &CallBox) -> bool,
    get_merit: fn(&CallBox) -> f64,
    tolerance_s: f64,
) -> Vec<CallBox> {
    boxes.sort_by(|a, b| a.onset_s.total_cmp(&b.onset_s));
    let mut covered_s = vec![0.0; boxes.len()];
    for indices in find_overlapping_pairs(&boxes, tolerance_s) {
        let [a, b] = indices.map(|index| &boxes[index]);
        if are_sources_different(a, b)
            && a.band_hz.low <= b.band_hz.high
            && b.band_hz.low <= a.band_hz.high
        {
            let worse = indices[usize::from(get_merit(a) >= get_merit(b))];
            covered_s[worse] += a.compute_overlap_s(b) + tolerance_s;
        }
    }
    (boxes.into_iter().zip(covered_s))
        .filter(|(call, covered_s)| *covered_s < MIN_COVERED_FRACTION * call.duration_s())
        .map(|(call, _)| call)
        .collect()
}

/// Joins the parts of a call that fades and resumes. `boxes` are of one scale.
pub fn join_fragments(mut boxes: Vec<CallBox>) -> Vec<CallBox> {
    boxes.sort_by(|a, b| a.onset_s.total_cmp(&b.onset_s));
    let (mut recent, mut joined) = (Vec::<CallBox>::new(), Vec::new());
    for part in boxes {
        let min_offset_s = part.onset_s - MAX_FADE_HOPS * part.hop_s;
        joined.extend(recent.extract_if(.., |call| call.offset_s < min_offset_s));
        let is_continued = |call: &&mut CallBox| {
            !part.has_onset
                && call.probability.min(part.probability) >= MIN_PART_PROBABILITY
                && part.band_hz.low < MAX_BAND_RATIO * call.band_hz.high
                && call.band_hz.low < MAX_BAND_RATIO * part.band_hz.high
        };
        match recent.iter_mut().rfind(is_continued) {
            Some(call) => call.absorb(&part),
            None => recent.push(part),
        }
    }
    joined.append(&mut recent);
    joined
}

/// Merges each box into a more probable one whose times it follows.
pub fn merge_harmonics(mut boxes: Vec<CallBox>) -> Vec<CallBox> {
    boxes.sort_by(|a, b| a.onset_s.total_cmp(&b.onset_s));
    let mut parents: Vec<Option<usize>> = vec![None; boxes.len()];
    for [a, b] in find_overlapping_pairs(&boxes, 0.0) {
        let (call, part) = if boxes[a].probability >= boxes[b].probability {
            (a, b)
        } else {
            (b, a)
        };
        if is_harmonic(&boxes[part], &boxes[call])
            && parents[part].is_none_or(|other| boxes[other].probability < boxes[call].probability)
        {
            parents[part] = Some(call);
        }
    }
    for index in (0..boxes.len()).filter(|&index| parents[index].is_some()) {
        let root = std::iter::successors(Some(index), |&index| parents[index]).last();
        let (part, call) = (boxes[index], &mut boxes[root.unwrap_or(index)]);
        if part.probability >= MIN_PART_PROBABILITY {
            call.absorb(&part);
        }
    }
    (boxes.into_iter().zip(parents))
        .filter_map(|(call, parent)| parent.is_none().then_some(call))
        .collect()
}

fn is_harmonic(part: &CallBox, call: &CallBox) -> bool {
    let overlap_s = part.compute_overlap_s(call);
    let end_difference_s = (part.onset_s - call.onset_s)
        .abs()
        .min((part.offset_s - call.offset_s).abs());
    let is_contained =
        part.hop_s == call.hop_s && overlap_s > MIN_CONTAINED_FRACTION * part.duration_s();
    overlap_s > MIN_SIMULTANEOUS_IOU * (part.duration_s() + call.duration_s() - overlap_s)
        || is_contained
            && part.probability < MIN_DISTINCT_PROBABILITY
            && (end_difference_s < MAX_END_DIFFERENCE_HOPS * call.hop_s
                || part.snr_db < call.snr_db - MIN_HARMONIC_DROP_DB)
}
