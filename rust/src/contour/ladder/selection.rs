//! Chooses, for each instant, the scale whose ridge has the most merit.

use std::ops::Range;

use super::analysis::{Ladder, ScaleAnalysis};
use super::ridge::Run;
use super::scale::HOPS_PER_WINDOW;
use crate::dsp::series::{extract_padded, find_runs};

/// Changing to or from a scale costs the merit of this many of its frames. So a long window does
/// not gain by smearing a call's ends, or by bridging the gaps between calls.
const SWITCH_COST_FRAMES: f32 = 8.0;
/// Two ridges within this frequency ratio may be harmonics of one call, and compete by merit alone.
/// Further apart the higher one is favoured, since low-frequency noise is often the loudest sound.
pub const NEUTRAL_RATIO: f32 = 8.0;

/// Consecutive frames of one run, where its scale was chosen.
pub struct Selection<'a> {
    pub analysis: &'a ScaleAnalysis,
    pub run: &'a Run,
    pub frames: Range<usize>,
    /// In input samples. The spans of selections do not overlap.
    pub span: Range<usize>,
    pub harmonic: Harmonic,
    /// From 1, down to 0 if ridges far above this one have nearly all of the input's energy.
    pub relevance: f32,
}

impl Selection<'_> {
    /// The mean frequency and the total of power times frequency, both weighted by confidence.
    fn measure_energy(&self) -> (f32, f32) {
        let (ridge, frames) = (&self.analysis.ridge, self.frames.clone());
        let (mut power, mut moment) = (f32::MIN_POSITIVE, 0.0);
        for (amplitude, frequency) in ridge.amplitude[frames.clone()]
            .iter()
            .zip(&ridge.frequency[frames])
        {
            power += amplitude.powi(2);
            moment += amplitude.powi(2) * frequency;
        }
        let gain = self.run.confidence * self.run.novelty.powi(2);
        (
            moment / power,
            gain.powi(2) * moment * self.analysis.scale.hop() as f32,
        )
    }
}

/// The component that the contour follows, relative to a selection's ridge.
#[derive(Clone, Copy)]
pub struct Harmonic {
    pub frequency_ratio: f32,
    /// The factor from the ridge's power to that of the stronger of the two.
    pub power_gain: f32,
}

impl Harmonic {
    pub const RIDGE: Self = Self {
        frequency_ratio: 1.0,
        power_gain: 1.0,
    };
}

/// The best ridge so far in one frame.
#[derive(Clone, Copy, Default)]
struct Candidate {
    merit: f32,
    frequency: f32,
}

impl Candidate {
    /// The merit, raised if `frequency` is far below this candidate's, and lowered if far above.
    fn compute_merit_against(self, frequency: f32) -> f32 {
        let ratio = self.frequency / frequency;
        let excess_ratio = ratio / ratio.clamp(NEUTRAL_RATIO.recip(), NEUTRAL_RATIO);
        self.merit * excess_ratio.powi(2)
    }
}

/// The mean merit about every second frame, with the frequency of the best of those frames.
fn halve_frame_rate(candidates: &[Candidate], frame_count: usize) -> Vec<Candidate> {
    let get = |index: usize| candidates.get(index).copied().unwrap_or_default();
    let select_better = |a: Candidate, b: Candidate| if a.merit > b.merit { a } else { b };
    (0..frame_count)
        .map(|frame| {
            let (before, centre, after) = (
                get((2 * frame).wrapping_sub(1)),
                get(2 * frame),
                get(2 * frame + 1),
            );
            Candidate {
                merit: (before.merit + 2.0 * centre.merit + after.merit) / 4.0,
                ..select_better(select_better(before, after), centre)
            }
        })
        .collect()
}

/// The selections in time order.
///
/// From the shortest window up, each scale competes with the best of the shorter ones, on its own
/// grid of frames.
pub fn select_scales(ladder: &Ladder, sample_count: usize) -> Vec<Selection<'_>> {
    let mut selections: Vec<Selection> = Vec::new();
    let mut best: Vec<Candidate> = Vec::new();
    for analysis in &ladder.scales {
        let (ridge, hop) = (&analysis.ridge, analysis.scale.hop());
        best = halve_frame_rate(&best, ridge.merit.len());
        let to_sample = |frame: usize| (frame * hop).saturating_sub(hop / 2).min(sample_count);

        let mut winners = Vec::new();
        for runs in ridge.runs.chunk_by(|a, b| a.frames.end == b.frames.start) {
            let first = runs[0].frames.start;
            let frames = first..runs[runs.len() - 1].frames.end;
            let merit = &ridge.merit[frames.clone()];
            let shorter_merit: Vec<f32> = frames
                .map(|frame| best[frame].compute_merit_against(ridge.frequency[frame]))
                .collect();
            for won in find_winning_frames(merit, &shorter_merit) {
                let won = first + won.start..first + won.end;
                for frame in won.clone() {
                    best[frame] = Candidate {
                        merit: ridge.merit[frame],
                        frequency: ridge.frequency[frame],
                    };
                }
                for run in runs {
                    let frames = run.frames.start.max(won.start)..run.frames.end.min(won.end);
                    let span = to_sample(frames.start)..to_sample(frames.end);
                    if !span.is_empty() {
                        winners.push(Selection {
                            analysis,
                            run,
                            frames,
                            span,
                            harmonic: Harmonic::RIDGE,
                            relevance: 1.0,
                        });
                    }
                }
            }
        }
        selections = subtract_spans(selections, &winners);
        selections.append(&mut winners);
        selections.sort_by_key(|selection| selection.span.start);
    }
    assign_relevance(&mut selections);
    selections
}

/// Extends the preference for higher ridges to those at other times. Otherwise low-frequency noise
/// would be traced wherever the call pauses.
fn assign_relevance(selections: &mut [Selection]) {
    let energies: Vec<(f32, f32)> = selections.iter().map(Selection::measure_energy).collect();
    let mut octave_energies = [0.0; u32::BITS as usize];
    for &(frequency, energy) in &energies {
        octave_energies[(-frequency.log2() as usize).min(octave_energies.len() - 1)] += energy;
    }
    let total = octave_energies.iter().sum::<f32>() + f32::MIN_POSITIVE;
    for (selection, (frequency, _)) in selections.iter_mut().zip(energies) {
        let mut far_energy = 0.0;
        for (octave, energy) in octave_energies.into_iter().enumerate() {
            let lower_edge = 0.5f32.powi(octave as i32 + 1);
            far_energy += energy * (1.0 - (NEUTRAL_RATIO * frequency / lower_edge).min(1.0));
        }
        selection.relevance = (1.0 - far_energy / total).powi(2);
    }
}

/// The ranges of frames in which `merit` replaces `shorter_merit`, by a two-state Viterbi search.
fn find_winning_frames(merit: &[f32], shorter_merit: &[f32]) -> Vec<Range<usize>> {
    // The difference between the best totals that end with and without this scale.
    let (mut lead, mut leads) = (0.0f32, Vec::with_capacity(merit.len()));
    let mut switch_costs = vec![0.0; merit.len()];
    let padded = extract_padded(
        merit,
        1 - HOPS_PER_WINDOW as isize,
        merit.len() + 2 * HOPS_PER_WINDOW - 3,
    );
    for (cost, neighbours) in switch_costs
        .iter_mut()
        .zip(padded.array_windows::<{ 2 * HOPS_PER_WINDOW - 2 }>())
    {
        *cost = SWITCH_COST_FRAMES
            * neighbours
                .iter()
                .fold(0.0, |a, &b| if a > b { a } else { b });
    }
    for ((merit, shorter_merit), &cost) in merit.iter().zip(shorter_merit).zip(&switch_costs) {
        leads.push(lead);
        lead = if lead > cost {
            cost
        } else if lead < -cost {
            -cost
        } else {
            lead
        } + (merit - shorter_merit);
    }
    let (mut is_winning, mut path) = (lead > 0.0, vec![false; merit.len()]);
    for ((state, previous_lead), cost) in path.iter_mut().zip(leads).zip(switch_costs).rev() {
        *state = is_winning;
        is_winning = previous_lead > if is_winning { -cost } else { cost };
    }
    find_runs(path)
}

/// The parts of `selections` that are outside every span of `winners`. Both are in time order.
fn subtract_spans<'a>(selections: Vec<Selection<'a>>, winners: &[Selection]) -> Vec<Selection<'a>> {
    let mut remainders = Vec::with_capacity(selections.len());
    for selection in selections {
        let first = winners.partition_point(|winner| winner.span.end <= selection.span.start);
        let overlapping = (winners[first..].iter().map(|winner| winner.span.clone()))
            .take_while(|span| span.start < selection.span.end);
        let (mut start, end, hop) = (
            selection.span.start,
            selection.span.end,
            selection.analysis.scale.hop(),
        );
        for removed in overlapping.chain(std::iter::once(end..end)) {
            if start < removed.start {
                let to_frame = |sample: usize| (sample + hop / 2) / hop;
                remainders.push(Selection {
                    frames: to_frame(start)..to_frame(removed.start - 1) + 1,
                    span: start..removed.start,
                    ..selection
                });
            }
            start = removed.end;
        }
    }
    remainders
}
