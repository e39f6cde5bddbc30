//! Viterbi searches for the best candidate in each frame.

/// The candidate of each frame that minimises the sum of `cost(frame, candidate)` and
/// `transition_cost(frame, previous candidate, candidate)`.
#[inline]
pub fn find_min_cost_path<const CANDIDATES: usize>(
    frame_count: usize,
    cost: impl Fn(usize, usize) -> f32,
    transition_cost: impl Fn(usize, usize, usize) -> f32,
) -> Vec<usize> {
    let mut totals: [f32; CANDIDATES] = std::array::from_fn(|to| cost(0, to));
    let mut backpointers = vec![[0u8; CANDIDATES]; frame_count];
    for (frame, backpointers) in backpointers.iter_mut().enumerate().skip(1) {
        totals = std::array::from_fn(|to| {
            let (from, total) = find_min_cost(
                (0..CANDIDATES).map(|from| totals[from] + transition_cost(frame, from, to)),
            );
            backpointers[to] = from as u8;
            total + cost(frame, to)
        });
    }
    let mut path = vec![find_min_cost(totals.into_iter()).0; frame_count];
    for frame in (1..frame_count).rev() {
        path[frame - 1] = backpointers[frame][path[frame]].into();
    }
    path
}

/// The index in each frame's `row` that maximises the weighted sum of scores, minus `step_cost`
/// times each change of index.
pub fn find_best_path_with_linear_cost<'a>(
    row: impl Fn(usize) -> &'a [f32],
    weights: &[f32],
    step_cost: f32,
) -> Vec<usize> {
    let candidate_count = row(0).len();
    let (mut totals, mut best_scores) = (
        Vec::with_capacity(candidate_count * weights.len()),
        vec![0.0; candidate_count],
    );
    for (frame, weight) in weights.iter().enumerate() {
        (best_scores.iter_mut().zip(row(frame)))
            .for_each(|(total, score)| *total += weight * score);
        totals.extend_from_slice(&best_scores);
        // The cost is linear, so one sweep in each direction finds the best predecessor of every
        // index.
        let sweep = |neighbour_score: f32, total: &mut f32| {
            *total = if neighbour_score > *total {
                neighbour_score
            } else {
                *total
            };
            *total - step_cost
        };
        best_scores.iter_mut().fold(f32::MIN, sweep);
        best_scores.iter_mut().rev().fold(f32::MIN, sweep);
    }
    let mut path = vec![0; weights.len()];
    for (frame, totals) in totals.chunks(candidate_count).enumerate().rev() {
        let next = path.get(frame + 1).copied();
        let cost = |i: usize| next.map_or(0.0, |next| step_cost * i.abs_diff(next) as f32);
        path[frame] = find_min_cost((0..candidate_count).map(|i| cost(i) - totals[i])).0;
    }
    path
}

fn find_min_cost(costs: impl Iterator<Item = f32>) -> (usize, f32) {
    let select_lower =
        |best: (usize, f32), next: (usize, f32)| if next.1 < best.1 { next } else { best };
    costs.enumerate().fold((0, f32::INFINITY), select_lower)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn min_cost_path_ignores_outlier_and_follows_sustained_change() {
        let best = [0, 0, 1, 0, 0, 1, 1, 1];
        let path = find_min_cost_path::<2>(
            best.len(),
            |frame, candidate| f32::from(best[frame] != candidate),
            |_, from, to| 0.8 * f32::from(from != to),
        );
        assert_eq!(path, [0, 0, 0, 0, 0, 1, 1, 1]);
    }
}
