//! Compares two sequences of calls: box matching and edit distance.

use crate::error::Result;
use crate::runtime::workers::Workers;

/// The most candidates examined for one box, which bounds the time when many boxes coincide.
const MAX_CANDIDATES: usize = 256;

#[derive(Clone, Copy)]
pub struct CallBox {
    pub onset_s: f64,
    pub offset_s: f64,
    pub low_hz: f64,
    pub high_hz: f64,
}

/// Matches two lists, each sorted by onset, one to one. Returns pairs of indices whose bands
/// overlap.
///
/// With `tolerance_s`, it maximises the number of pairs whose onsets differ by at most that,
/// among `MAX_CANDIDATES` candidates for each box.
/// Without, it greedily pairs boxes in descending order of temporal intersection over union.
pub fn match_boxes(
    boxes: &[CallBox],
    other_boxes: &[CallBox],
    tolerance_s: Option<f64>,
) -> Vec<(usize, usize)> {
    match tolerance_s {
        Some(tolerance_s) => match_by_onset(boxes, other_boxes, tolerance_s + 1e-9),
        None => match_by_overlap(boxes, other_boxes),
    }
}

fn bands_overlap(a: &CallBox, b: &CallBox) -> bool {
    a.low_hz.max(b.low_hz) < a.high_hz.min(b.high_hz)
}

fn match_by_onset(
    boxes: &[CallBox],
    other_boxes: &[CallBox],
    tolerance_s: f64,
) -> Vec<(usize, usize)> {
    let find_candidates = |i: usize, min_index: usize| {
        let first =
            other_boxes.partition_point(|other| other.onset_s < boxes[i].onset_s - tolerance_s);
        (first.max(min_index)..other_boxes.len())
            .take(MAX_CANDIDATES)
            .take_while(move |&j| other_boxes[j].onset_s <= boxes[i].onset_s + tolerance_s)
            .filter(move |&j| bands_overlap(&boxes[i], &other_boxes[j]))
    };
    let (mut match_of_box, mut match_of_other) =
        (vec![None; boxes.len()], vec![None; other_boxes.len()]);
    // Each box takes its earliest unmatched candidate, or one freed by an augmenting path.
    let (mut visited_from, mut last_matched) = (vec![None; other_boxes.len()], 0_usize);
    for i in 0..boxes.len() {
        let (mut stack, mut visited) = (vec![i], Vec::new());
        let mut unmatched = None;
        while let Some(box_index) = stack.pop().filter(|_| unmatched.is_none()) {
            // Centres the limited candidate range on the latest match.
            for j in find_candidates(box_index, last_matched.saturating_sub(MAX_CANDIDATES / 2)) {
                if unmatched.is_none() && visited_from[j].is_none() {
                    visited_from[j] = Some(box_index);
                    visited.push(j);
                    stack.extend(match_of_other[j]);
                    unmatched = match_of_other[j].is_none().then_some(j);
                }
            }
        }
        // No later augmenting path passes through what a failed search visited, so only a
        // successful search resets `visited_from`.
        if unmatched.is_none() {
            visited.clear();
        }
        while let Some((j, box_index)) = unmatched.and_then(|j| Some((j, visited_from[j]?))) {
            (match_of_other[j], unmatched, last_matched) = (
                Some(box_index),
                match_of_box[box_index].replace(j),
                last_matched.max(j),
            );
        }
        visited.into_iter().for_each(|j| visited_from[j] = None);
    }
    // Each box has its earliest candidate; move it to a later, unmatched one whose onset is closer.
    let mut pairs: Vec<_> = (0..boxes.len())
        .filter_map(|i| Some((i, match_of_box[i]?)))
        .collect();
    for (i, j) in pairs.iter_mut().rev() {
        let distance = |j: usize| (other_boxes[j].onset_s - boxes[*i].onset_s).abs();
        for next in find_candidates(*i, *j + 1) {
            if match_of_other[next].is_some() || distance(next) >= distance(*j) {
                break;
            }
            match_of_other.swap(std::mem::replace(j, next), next);
        }
    }
    pairs
}

fn match_by_overlap(boxes: &[CallBox], other_boxes: &[CallBox]) -> Vec<(usize, usize)> {
    let mut candidates = Vec::new();
    // Of two spans that overlap, one starts within the other.
    for (outer, inner, is_swapped) in [(boxes, other_boxes, false), (other_boxes, boxes, true)] {
        for (i, call_box) in outer.iter().enumerate() {
            let first = inner.partition_point(|other| other.onset_s < call_box.onset_s);
            let overlapping = inner.iter().enumerate().skip(first).take(MAX_CANDIDATES);
            let overlapping =
                overlapping.take_while(|(_, other)| other.onset_s < call_box.offset_s);
            for (j, other) in overlapping.filter(|(_, other)| bands_overlap(call_box, other)) {
                let overlap_ratio = (call_box.offset_s.min(other.offset_s) - other.onset_s)
                    / (call_box.offset_s.max(other.offset_s) - call_box.onset_s);
                candidates.push((overlap_ratio, if is_swapped { (j, i) } else { (i, j) }));
            }
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let (mut is_box_matched, mut is_other_matched) =
        (vec![false; boxes.len()], vec![false; other_boxes.len()]);
    let mut pairs = Vec::new();
    for (_, (i, j)) in candidates {
        if !is_box_matched[i] && !is_other_matched[j] {
            (is_box_matched[i], is_other_matched[j]) = (true, true);
            pairs.push((i, j));
        }
    }
    pairs.sort_unstable();
    pairs
}

/// The Levenshtein distance, by Ukkonen's diagonal method, whose run time grows with the distance.
pub fn compute_edit_distance(a: &[u32], b: &[u32], workers: &Workers) -> Result<usize> {
    let (row_count, column_count) = (a.len() as isize, b.len() as isize);
    // For each diagonal, the furthest index into `a` reached with `edit_count` edits.
    let mut furthest_rows = vec![isize::MIN / 2; a.len() + b.len() + 3];
    let diagonal_index = |diagonal: isize| (diagonal + row_count + 1) as usize;
    furthest_rows[diagonal_index(0)] = -1;
    for edit_count in 0.. {
        workers.check_cancelled()?;
        let mut lower_diagonal_row = isize::MIN / 2;
        for diagonal in (-edit_count).max(-row_count)..=edit_count.min(column_count) {
            let previous_row = furthest_rows[diagonal_index(diagonal)];
            let mut row = lower_diagonal_row
                .max(previous_row + 1)
                .max(furthest_rows[diagonal_index(diagonal + 1)] + 1)
                .min(row_count)
                .min(column_count - diagonal);
            while row < row_count
                && row + diagonal < column_count
                && a[row as usize] == b[(row + diagonal) as usize]
            {
                row += 1;
            }
            (lower_diagonal_row, furthest_rows[diagonal_index(diagonal)]) = (previous_row, row);
        }
        if furthest_rows[diagonal_index(column_count - row_count)] >= row_count {
            return Ok(edit_count as usize);
        }
    }
    unreachable!()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn compute_edit_distance_by_table(a: &[u32], b: &[u32]) -> usize {
        let mut row: Vec<usize> = (0..=b.len()).collect();
        for (i, x) in a.iter().enumerate() {
            let mut next = vec![i + 1];
            for (j, y) in b.iter().enumerate() {
                next.push(
                    (row[j] + usize::from(x != y))
                        .min(row[j + 1] + 1)
                        .min(next[j] + 1),
                );
            }
            row = next;
        }
        row[b.len()]
    }

    proptest! {
        #![proptest_config(crate::runtime::testing::seeded_config())]
        #[test]
        fn edit_distance_matches_the_full_table(a in vec(0..3u32, 0..12), b in vec(0..3u32, 0..12)) {
            prop_assert_eq!(compute_edit_distance(&a, &b, &Workers::inline()), Ok(compute_edit_distance_by_table(&a, &b)));
        }
    }
}
