//! Finds the best sequence of models in a stream of frames, in bounded memory.
//!
//! Each token is tagged with the last model that it exited. The model exits form a tree, whose
//! unreachable branches are pruned periodically, so memory grows with the number of calls and not
//! of frames.

use std::ops::Range;

use pulp::Simd;

use super::HmmSet;
use super::network::{LOG_ZERO, Network, is_possible};
use super::scorer::GaussianScorer;
use super::tokens::Tokens;
use crate::error::Result;
use crate::runtime::simd::{Lanes, MAX_LANES};
use crate::runtime::workers::Workers;

const TASK_FRAMES: usize = 256;
/// At most this many emission scores are in memory at once.
const MAX_BUFFERED_SCORES: usize = 1 << 19;
/// Pruning starts only above this many model exits.
const MIN_PRUNE_THRESHOLD: usize = 1 << 14;

/// Which models may follow which. All values are log probabilities.
pub struct Grammar {
    /// The model at each node.
    pub nodes: Vec<usize>,
    pub starts: Vec<f32>,
    /// A row for each source node, with a value for each destination node.
    pub links: Vec<f32>,
    /// Added for starting or ending inside a model, as a call does if the recording truncates it.
    pub truncation_score: f32,
}

#[derive(Debug, PartialEq)]
pub struct Segment {
    pub node: usize,
    pub frames: Range<usize>,
    /// The log likelihood, including the link into the segment.
    pub score: f64,
}

/// A node of the traceback tree: a model that ended before `end_frame`.
#[derive(Clone, Copy, Default)]
struct ModelExit {
    node: u32,
    previous: u32,
    end_frame: usize,
    total_score: f64,
}

pub struct Decoder {
    network: Network,
    /// Rows of [`Grammar::links`], padded to whole vectors.
    links: Vec<f32>,
    truncation_score: f32,
    /// For each node, the range of states with an entry arc, and the range with an exit arc.
    entry_exit_states: Vec<[Range<usize>; 2]>,
    tokens: Tokens,
    /// The best score and tag for entering each node at the next frame; then the same for each
    /// state.
    node_scores: Vec<f32>,
    node_tags: Vec<u32>,
    state_scores: Vec<f32>,
    state_tags: Vec<u32>,
    /// Index 0 is the root, and each exit comes after its `previous`.
    model_exits: Vec<ModelExit>,
    prune_threshold: usize,
}

impl Decoder {
    pub fn new(hmm_set: &HmmSet, grammar: &Grammar) -> Self {
        let network = Network::new(hmm_set, &grammar.nodes);
        let width = grammar.nodes.len().next_multiple_of(MAX_LANES);
        let pad_row = |row: &[f32]| {
            let mut row: Vec<f32> = row
                .iter()
                .map(|log_probability| log_probability.max(LOG_ZERO))
                .collect();
            row.resize(width, LOG_ZERO);
            row
        };
        let find_possible_states = |span: &Range<usize>, log_probabilities: &[f32]| {
            let mut states = span
                .clone()
                .filter(|&state| is_possible(log_probabilities[state]));
            let first = states.next().unwrap_or(span.start);
            first..states.next_back().unwrap_or(first) + 1
        };
        let (starts, truncation_score) = (
            pad_row(&grammar.starts),
            grammar.truncation_score.max(LOG_ZERO),
        );
        let mut state_scores = vec![LOG_ZERO; network.stride];
        for (span, start) in network.state_ranges.iter().zip(&starts) {
            state_scores[span.clone()].fill(start + truncation_score);
        }
        Self {
            links: grammar
                .links
                .chunks(grammar.nodes.len())
                .flat_map(pad_row)
                .collect(),
            truncation_score,
            entry_exit_states: network
                .state_ranges
                .iter()
                .map(|span| {
                    [
                        find_possible_states(span, &network.entry_scores),
                        find_possible_states(span, &network.exit_scores),
                    ]
                })
                .collect(),
            tokens: Tokens::new(&network),
            node_scores: starts,
            node_tags: vec![0; width],
            state_scores,
            state_tags: vec![0; network.stride],
            model_exits: vec![ModelExit::default()],
            prune_threshold: MIN_PRUNE_THRESHOLD,
            network,
        }
    }

    /// Decodes more frames. `scorer` may differ between calls, but must have the same states.
    pub fn push(
        &mut self,
        scorer: &GaussianScorer,
        frames: &[f32],
        workers: &Workers,
    ) -> Result<()> {
        let (stride, dimension_count) = (self.network.stride, scorer.dimension_count);
        let task_count = (MAX_BUFFERED_SCORES / stride).div_ceil(TASK_FRAMES);
        for batch in frames.chunks(task_count * TASK_FRAMES * dimension_count) {
            let score_frames =
                |frames| scorer.score_frames(frames, &self.network.state_indices, stride);
            for emissions in
                workers.map(batch.chunks(TASK_FRAMES * dimension_count), score_frames)?
            {
                vectorized!(simd => for row in emissions.chunks_exact(stride) {
                    self.advance_frame(simd, row);
                });
                if self.model_exits.len() > self.prune_threshold {
                    self.prune_unreachable_exits();
                }
            }
        }
        Ok(())
    }

    /// The best sequence for the frames so far, which is empty if no path exists.
    pub fn trace_back_segments(&mut self) -> Vec<Segment> {
        let score_final_state = |node: usize, state: usize| {
            (
                node,
                state,
                self.tokens.scores()[state]
                    + self.network.exit_scores[state].max(self.truncation_score),
            )
        };
        let nodes = self.network.state_ranges.iter().enumerate();
        let final_scores = nodes.flat_map(|(node, span)| {
            span.clone()
                .map(move |state| score_final_state(node, state))
        });
        let best = final_scores.max_by(|a, b| a.2.total_cmp(&b.2));
        let Some((node, state, score)) = best.filter(|best| is_possible(best.2)) else {
            return Vec::new();
        };
        let (mut model_exit, mut segments) =
            (self.create_model_exit(node, state, score), Vec::new());
        while model_exit.end_frame > 0 {
            let previous = self.model_exits[model_exit.previous as usize];
            segments.push(Segment {
                node: model_exit.node as usize,
                frames: previous.end_frame..model_exit.end_frame,
                score: model_exit.total_score - previous.total_score,
            });
            model_exit = previous;
        }
        segments.reverse();
        segments
    }

    #[inline(always)]
    fn create_model_exit(&mut self, node: usize, state: usize, score: f32) -> ModelExit {
        ModelExit {
            node: node as u32,
            previous: self.tokens.tags()[state],
            end_frame: self.tokens.frame_count,
            total_score: self.tokens.score_offset + f64::from(score),
        }
    }

    #[inline(always)]
    fn advance_frame<S: Simd>(&mut self, simd: S, emissions: &[f32]) {
        for (node, [entries, _]) in self.entry_exit_states.iter().enumerate() {
            for state in entries.clone() {
                self.state_scores[state] =
                    self.node_scores[node] + self.network.entry_scores[state];
                self.state_tags[state] = self.node_tags[node];
            }
        }
        self.tokens.advance(
            simd,
            &self.network,
            emissions,
            (&self.state_scores, &self.state_tags),
        );

        if self.tokens.frame_count == 1 {
            self.state_scores.fill(LOG_ZERO);
        }
        self.node_scores.fill(LOG_ZERO);
        let width = self.node_scores.len();
        for node in 0..self.entry_exit_states.len() {
            let (state, score) = self.network.find_best_exit(
                self.tokens.scores(),
                self.entry_exit_states[node][1].clone(),
            );
            if !is_possible(score) {
                continue;
            }
            let tag = Lanes::splat(simd, f32::from_bits(self.model_exits.len() as u32));
            let model_exit = self.create_model_exit(node, state, score);
            self.model_exits.push(model_exit);
            let tags: &mut [f32] = bytemuck::cast_slice_mut(&mut self.node_tags);
            for index in (0..self.entry_exit_states.len()).step_by(S::F32_LANES) {
                let candidate = Lanes::load(simd, &self.links[node * width + index..]) + score;
                let best = Lanes::load(simd, &self.node_scores[index..]);
                candidate
                    .greater_than(best)
                    .select(tag, Lanes::load(simd, &tags[index..]))
                    .store(&mut tags[index..]);
                best.max(candidate).store(&mut self.node_scores[index..]);
            }
        }
    }

    fn prune_unreachable_exits(&mut self) {
        const UNREACHABLE: u32 = u32::MAX;
        let mut new_indices = vec![UNREACHABLE; self.model_exits.len()];
        new_indices[0] = 0;
        for &tag in self.tokens.tags().iter().chain(&self.node_tags) {
            let mut index = tag as usize;
            while new_indices[index] == UNREACHABLE {
                new_indices[index] = 0;
                index = self.model_exits[index].previous as usize;
            }
        }
        let mut kept_count = 0;
        for index in 0..new_indices.len() {
            if new_indices[index] != UNREACHABLE {
                let model_exit = self.model_exits[index];
                self.model_exits[kept_count] = ModelExit {
                    previous: new_indices[model_exit.previous as usize],
                    ..model_exit
                };
                new_indices[index] = kept_count as u32;
                kept_count += 1;
            }
        }
        self.model_exits.truncate(kept_count);
        for tag in self.tokens.tags().iter_mut().chain(&mut self.node_tags) {
            *tag = new_indices[*tag as usize];
        }
        self.prune_threshold = MIN_PRUNE_THRESHOLD.max(2 * kept_count);
    }

    #[cfg(test)]
    pub fn model_exit_count(&self) -> usize {
        self.model_exits.len()
    }
}
