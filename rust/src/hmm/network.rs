//! The states of several models in one array, with a state in each vector lane.
//!
//! Transitions are stored by diagonal, so a left-to-right model needs only two shifted loads.

use std::collections::BTreeMap;
use std::ops::Range;

use pulp::Simd;

use super::{HmmSet, build_consecutive_ranges};
use crate::runtime::simd::{Lanes, MAX_LANES};

/// The log of zero. Unlike minus infinity, it can be subtracted from itself.
pub const LOG_ZERO: f32 = -1e30;
/// The maximum is subtracted from the scores at this interval, to keep them precise in `f32`.
pub const RESCALING_INTERVAL_FRAMES: usize = 16;

pub fn is_possible(score: f32) -> bool {
    score > LOG_ZERO / 2.0
}

/// A network's transitions. Diagonal `i` has the arcs from each state `s` to
/// `s + state_offsets[i]`.
#[derive(Clone, Copy)]
pub struct Arcs<'a> {
    pub state_offsets: &'a [isize],
    pub stride: usize,
    pub margin: usize,
    log_probabilities: &'a [f32],
}

impl Arcs<'_> {
    /// For the states from `index` on, the values in `row` of their source states on `diagonal`.
    #[inline(always)]
    pub fn load_source_values<S: Simd>(
        self,
        simd: S,
        diagonal: usize,
        row: &[f32],
        index: usize,
    ) -> Lanes<S> {
        Lanes::load_shifted(
            simd,
            row,
            self.margin + index,
            -self.state_offsets[diagonal],
        )
    }

    /// As [`Self::load_source_values`], plus the log probabilities of the arcs.
    #[inline(always)]
    pub fn score_arcs<S: Simd>(
        self,
        simd: S,
        diagonal: usize,
        row: &[f32],
        index: usize,
    ) -> Lanes<S> {
        let log_probabilities = Lanes::load(
            simd,
            &self.log_probabilities[diagonal * self.stride + index..],
        );
        self.load_source_values(simd, diagonal, row, index) + log_probabilities
    }

    /// The state from which the best path in `row` reaches `state`.
    #[inline(always)]
    pub fn find_best_source(self, row: &[f32], state: usize) -> usize {
        let mut best = (LOG_ZERO / 2.0, state);
        for (diagonal, &state_offset) in self.state_offsets.iter().enumerate() {
            let source = state.wrapping_add_signed(-state_offset);
            let score = row[source.wrapping_add(self.margin)]
                + self.log_probabilities[diagonal * self.stride + state];
            if score > best.0 {
                best = (score, source);
            }
        }
        best.1
    }
}

/// Subtracts the maximum from all `scores`, and returns it.
#[inline(always)]
pub fn subtract_max_score<S: Simd>(simd: S, scores: &mut [f32]) -> f64 {
    let vectors = S::as_mut_simd_f32s(scores).0;
    let mut max_score = Lanes::splat(simd, LOG_ZERO);
    for &vector in vectors.iter() {
        max_score = max_score.max(Lanes(simd, vector));
    }
    let max_score = Some(max_score.reduce_max())
        .filter(|&max_score| is_possible(max_score))
        .unwrap_or(0.0);
    for vector in vectors {
        *vector = (Lanes(simd, *vector) - max_score).1;
    }
    f64::from(max_score)
}

pub struct Network {
    /// Each model's range of states in this network.
    pub state_ranges: Vec<Range<usize>>,
    /// Each state's index in the [`HmmSet`].
    pub state_indices: Vec<usize>,
    /// The state count, rounded up to whole vectors.
    pub stride: usize,
    /// The padding on each side of a row, which equals the largest state offset.
    pub margin: usize,
    pub state_offsets: Vec<isize>,
    /// For each state offset, the log probability of the arc into each state.
    log_probabilities: Vec<f32>,
    pub entry_scores: Vec<f32>,
    pub exit_scores: Vec<f32>,
}

impl Network {
    /// `models` are indices into `hmm_set`, and may repeat.
    pub fn new(hmm_set: &HmmSet, models: &[usize]) -> Self {
        let states = hmm_set.state_ranges();
        let state_ranges =
            build_consecutive_ranges(models.iter().map(|&model| states[model].len()));
        let state_indices: Vec<usize> = models
            .iter()
            .flat_map(|&model| states[model].clone())
            .collect();
        let stride = state_indices.len().next_multiple_of(MAX_LANES);
        let create_empty_row = || vec![LOG_ZERO; stride];
        let (mut entry_scores, mut exit_scores, mut diagonals) =
            (create_empty_row(), create_empty_row(), BTreeMap::new());
        for (&model, state_range) in models.iter().zip(&state_ranges) {
            let matrix_size = state_range.len() + 2;
            let arcs = hmm_set.transitions[model].iter().enumerate();
            for (element_index, probability) in arcs.filter(|(_, probability)| **probability > 0.0)
            {
                let log_probability = probability.ln() as f32;
                match (
                    (element_index / matrix_size).checked_sub(1),
                    (element_index % matrix_size).checked_sub(1),
                ) {
                    (None, Some(to)) if to < state_range.len() => {
                        entry_scores[state_range.start + to] = log_probability
                    }
                    (Some(from), Some(to))
                        if from < state_range.len() && to == state_range.len() =>
                    {
                        exit_scores[state_range.start + from] = log_probability
                    }
                    (Some(from), Some(to)) if from < state_range.len() => {
                        diagonals
                            .entry(to as isize - from as isize)
                            .or_insert_with(create_empty_row)[state_range.start + to] =
                            log_probability;
                    }
                    _ => {}
                }
            }
        }
        diagonals.entry(0).or_insert_with(create_empty_row);
        let margin = diagonals
            .keys()
            .map(|state_offset| state_offset.unsigned_abs())
            .max()
            .unwrap_or(0);
        Self {
            state_ranges,
            state_indices,
            stride,
            margin,
            state_offsets: diagonals.keys().copied().collect(),
            log_probabilities: diagonals.into_values().flatten().collect(),
            entry_scores,
            exit_scores,
        }
    }

    /// Compiles `body` separately for common network shapes, so that its short loops unroll.
    #[inline(always)]
    pub fn with_arcs<R>(&self, body: impl FnOnce(Arcs) -> R) -> R {
        let arcs = |state_offsets, stride, margin| Arcs {
            state_offsets,
            stride,
            margin,
            log_probabilities: &self.log_probabilities,
        };
        match (&self.state_offsets[..], self.stride) {
            ([0], MAX_LANES) => body(arcs(&[0], MAX_LANES, 0)),
            ([0, 1], MAX_LANES) => body(arcs(&[0, 1], MAX_LANES, 1)),
            ([0, 1], stride) => body(arcs(&[0, 1], stride, 1)),
            (state_offsets, stride) => body(arcs(state_offsets, stride, self.margin)),
        }
    }

    /// A padded row of `value`. State 0 is at index `margin`.
    pub fn create_row(&self, value: f32) -> Vec<f32> {
        vec![value; self.row_len()]
    }

    pub fn row_len(&self) -> usize {
        self.stride + 2 * self.margin
    }

    /// The best state from which to exit `state_range`, and its score including the exit arc.
    #[inline(always)]
    pub fn find_best_exit(&self, scores: &[f32], state_range: Range<usize>) -> (usize, f32) {
        let mut best = (state_range.start, LOG_ZERO);
        for state in state_range {
            let score = scores[state] + self.exit_scores[state];
            if score > best.1 {
                best = (state, score);
            }
        }
        best
    }
}
