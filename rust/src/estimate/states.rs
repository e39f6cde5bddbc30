//! The number of HMM states that a call needs, and their boundaries.

use pulp::Simd;

use super::resampled_contour::{POINTS_PER_CALL as POINT_COUNT, ResampledContour};
use crate::runtime::simd::{Lanes, MAX_LANES};
use crate::stats::{PrefixSums, compute_welch_statistic};

/// Each test compares this many points on either side.
pub const TEST_SIDE_POINTS: usize = 8;
/// A change of this much in level counts as much as one semitone.
const LEVEL_UNIT_DB: f64 = 3.0;
/// The pitch counts in full where the ridge's confidence is at least this.
const FULL_PITCH_CONFIDENCE: f64 = 1.0 / 6.0;
/// Where there is no ridge, the spectrum is assumed to change by this much, as a typical call's
/// does. The level's own change has the weight [`UNTRACKED_LEVEL_WEIGHT`] against that.
const UNTRACKED_CHANGE: f64 = 0.6;
const UNTRACKED_LEVEL_WEIGHT: f64 = 0.25;
/// A value for each possible end of a segment, and padding for one more vector.
const ROW_LEN: usize = POINT_COUNT + 2 * MAX_LANES;
type Row = [f32; ROW_LEN];

pub struct StateFeatures {
    /// Of the frequency in semitones, and of the level in units of [`LEVEL_UNIT_DB`].
    features: [PrefixSums; 2],
    ridge_weight: PrefixSums,
    weight: PrefixSums,
}

impl StateFeatures {
    pub fn new(contour: &ResampledContour) -> Self {
        let sums = |values: &[f64], scale: fn(f64) -> f64| {
            PrefixSums::new(&values.iter().copied().map(scale).collect::<Vec<_>>())
        };
        Self {
            features: [
                sums(&contour.frequency_hz, |frequency_hz| {
                    12.0 * frequency_hz.log2()
                }),
                sums(&contour.level_db, |db| db / LEVEL_UNIT_DB),
            ],
            ridge_weight: PrefixSums::new(&contour.ridge_weight),
            weight: PrefixSums::new(&contour.weight),
        }
    }

    /// From 0 to 1, how much the call changes at `point`.
    ///
    /// The statistic is Welch's with a fixed sample size, since neighbouring points are far from
    /// independent. It is capped at `threshold`, so a jump of any size is one change.
    pub fn measure_change(&self, point: usize, threshold: f64) -> f64 {
        let sides = [
            point - TEST_SIDE_POINTS..point,
            point..point + TEST_SIDE_POINTS,
        ];
        let [pitch, level] = self.features.each_ref().map(|sums| {
            let [before, after] = sides.clone().map(|side| sums.compute_statistics(side));
            (before.mean - after.mean).powi(2) / (1.0 + before.variance + after.variance)
        });
        let [before, after] = sides
            .map(|side| self.ridge_weight.mean(side.clone()) / (self.weight.mean(side) + 1e-9));
        let trust = (before.min(after) / FULL_PITCH_CONFIDENCE).clamp(0.0, 1.0);
        let [level_only, both] =
            [level, level + pitch].map(|square| (square.sqrt() / threshold).min(1.0));
        let untracked = UNTRACKED_CHANGE + UNTRACKED_LEVEL_WEIGHT * (level_only - UNTRACKED_CHANGE);
        untracked + trust * (both - untracked)
    }

    /// The mean shift of a frame of `frame_points`, in points, at which Welch's test on the first
    /// differences of any feature distinguishes it from the unshifted frame (thesis section 4.3).
    pub fn compute_mean_shift(&self, frame_points: usize, threshold: f64) -> f64 {
        let differences = self.features.each_ref().map(|sums| {
            let first_differences =
                (1..POINT_COUNT).map(|i| sums.mean(i..i + 1) - sums.mean(i - 1..i));
            PrefixSums::new(&first_differences.collect::<Vec<_>>())
        });
        let find_shift = |start: usize| {
            let is_different = |shift: usize, sums: &PrefixSums| {
                let shifted = sums.compute_statistics(start + shift..start + shift + frame_points);
                compute_welch_statistic(
                    sums.compute_statistics(start..start + frame_points),
                    shifted,
                ) > threshold
            };
            (1..frame_points)
                .find(|&shift| differences.iter().any(|sums| is_different(shift, sums)))
        };
        let starts = 0..POINT_COUNT - 2 * frame_points;
        let total: usize = starts
            .clone()
            .map(|start| find_shift(start).unwrap_or(frame_points))
            .sum();
        total as f64 / starts.len() as f64
    }

    /// The boundaries, in points, that split the call into the `state_count` segments that
    /// Gaussians fit best.
    pub fn find_boundaries(&self, state_count: usize) -> Vec<f64> {
        let min_points = POINT_COUNT / (3 * state_count);
        if min_points == 0 {
            return (0..=state_count)
                .map(|i| (i * POINT_COUNT) as f64 / state_count as f64)
                .collect();
        }
        vectorized!(simd => find_optimal_boundaries(simd, &self.compute_segment_costs(simd, min_points), state_count, min_points))
    }

    /// A row for each start, with the cost of one Gaussian for the points up to each end:
    /// `count * ln(determinant)`. It is infinite for fewer than `min_points`.
    #[inline(always)]
    fn compute_segment_costs<S: Simd>(&self, simd: S, min_points: usize) -> Vec<Row> {
        let counts: Row = std::array::from_fn(|i| (min_points + i) as f32);
        let inverses: [f64; POINT_COUNT] =
            std::array::from_fn(|i| ((min_points + i) as f64).recip());
        let [pitch, level] = self.features.each_ref().map(PrefixSums::totals);
        let mut rows = vec![[f32::INFINITY; ROW_LEN]; POINT_COUNT + 1 - min_points];
        for (start, row) in rows.iter_mut().enumerate() {
            let (first, mut determinants) = (start + min_points, [1.0; ROW_LEN]);
            let ends = pitch[first..].iter().zip(&level[first..]).zip(inverses);
            for (determinant, ((a, b), inverse)) in determinants.iter_mut().zip(ends) {
                let variance = |end: &[f64; 2], start: [f64; 2]| {
                    1.0 + (end[1] - start[1]) * inverse - ((end[0] - start[0]) * inverse).powi(2)
                };
                *determinant = (variance(a, pitch[start]) * variance(b, level[start])) as f32;
            }
            for i in (0..=POINT_COUNT - first).step_by(S::F32_LANES) {
                let cost =
                    Lanes::load(simd, &determinants[i..]).ln() * Lanes::load(simd, &counts[i..]);
                cost.store(&mut row[first + i..]);
            }
        }
        rows
    }
}

#[inline(always)]
fn find_optimal_boundaries<S: Simd>(
    simd: S,
    segment_costs: &[Row],
    state_count: usize,
    min_points: usize,
) -> Vec<f64> {
    // `costs[k][end]` is the minimum cost of the points before `end`, in `k` segments.
    let mut costs = vec![[f32::INFINITY; ROW_LEN]; state_count];
    costs[0][0] = 0.0;
    for segment_count in 1..state_count {
        let (previous_costs, current_costs) = costs.split_at_mut(segment_count);
        let starts = previous_costs[segment_count - 1]
            .iter()
            .zip(segment_costs)
            .enumerate();
        for (start, (&cost, row)) in starts.filter(|(_, (cost, _))| cost.is_finite()) {
            let first = (start + min_points) / S::F32_LANES * S::F32_LANES;
            for end in (first..=POINT_COUNT).step_by(S::F32_LANES) {
                let total = Lanes::load(simd, &row[end..]) + cost;
                (total.min(Lanes::load(simd, &current_costs[0][end..])))
                    .store(&mut current_costs[0][end..]);
            }
        }
    }
    let mut boundaries = vec![POINT_COUNT];
    for costs in costs.iter().rev() {
        let end = boundaries[boundaries.len() - 1];
        let totals = costs
            .iter()
            .zip(segment_costs)
            .map(|(cost, row)| cost + row[end]);
        let best = totals.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        boundaries.push(best.map_or(0, |(start, _)| start));
    }
    boundaries
        .into_iter()
        .rev()
        .map(|boundary| boundary as f64)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_boundaries_matches_pitch_steps() {
        let steps = [0, 20, 57, 99, POINT_COUNT];
        let pitch = |point| 5.0 * (steps.partition_point(|&step| step <= point) % 3) as f64;
        let pitches: Vec<f64> = (0..POINT_COUNT).map(pitch).collect();
        let features = StateFeatures {
            features: [&pitches[..], &[0.0; POINT_COUNT]].map(PrefixSums::new),
            ridge_weight: PrefixSums::new(&[]),
            weight: PrefixSums::new(&[]),
        };
        assert_eq!(features.find_boundaries(4), steps.map(|step| step as f64));
    }
}
