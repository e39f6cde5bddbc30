//! How much of a call there is at each instant, from ridges, from the envelope and from a prior.
//!
//! The salience is a power. It has three parts: the selected ridges; the power above the noise in
//! each octave, which shows pulsed and noisy calls; and the input's whole envelope, which dominates
//! only while the other two have little evidence, as in a cut-out call with no background. Every
//! power is multiplied by its frequency. That equalises pink noise, so that wind and engines do not
//! outweigh a call far above them.

use std::f32::consts::{FRAC_1_SQRT_2, LN_10};
use std::ops::Range;

use super::ladder::octaves::Octave;
use super::ladder::selection::Selection;
use super::ladder::{HOPS_PER_WINDOW, Ladder, OCTAVE_BIN, Scale};
use crate::dsp::series::{
    apply_morphological_opening, compute_sum, compute_sum_of_squares, interpolate_linear,
    powers_to_db,
};

/// The weight of an excess that lasts [`SUSTAINED_FRAMES`], about 70 periods, relative to a ridge.
const SUSTAINED_WEIGHT: f32 = 0.6;
const SUSTAINED_FRAMES: f32 = 24.0;
/// The weight of any excess. It is low, so that clicks and rain matter only where there is no call.
const TRANSIENT_WEIGHT: f32 = 0.002;
/// The evidence from one frame whose excess is e times the noise plus [`MIN_EVIDENT_POWER`].
const EXCESS_EVIDENCE: f32 = 0.12;
const MIN_EVIDENT_POWER: f32 = 1e-4;
/// The envelope's fraction of the salience is `exp(-(evidence / scale)^2)`, where `scale` is
/// `PRIOR_EVIDENCE + COVERAGE_EVIDENCE * coverage`. Calls that cover much of the input raise its
/// noise floor, and so are likely to extend further than they were found to.
const PRIOR_EVIDENCE: f64 = 8.0;
const COVERAGE_EVIDENCE: f64 = 450.0;

pub struct Salience {
    /// For each frame of the ladder's first scale. The sum is 1, unless all are zero.
    pub power: Vec<f32>,
    /// The distance between frames, in input samples.
    pub hop: usize,
    /// The sum of the log-likelihood ratios for a call. It is near zero for stationary noise.
    pub evidence: f32,
    /// The fraction of `power` that is the whole envelope.
    pub prior_fraction: f32,
}

impl Salience {
    pub fn new(ladder: &Ladder, selections: &[Selection]) -> Self {
        let span = &ladder.unpadded_span;
        let mut salience = Self {
            power: Vec::new(),
            hop: ladder.scales[0].scale.hop(),
            evidence: 0.0,
            prior_fraction: 1.0,
        };
        let mut envelope = Vec::new();
        for analysis in ladder.scales.iter().rev() {
            let frame_count = analysis.ridge.frequency.len();
            salience.power = double_frame_rate(&salience.power, frame_count);
            envelope = double_frame_rate(&envelope, frame_count);
            let frames = analysis.scale.select_inner_frames(span);
            for octave in analysis.octaves.iter().filter(|_| frames.len() > 1) {
                salience.add_excess(octave, analysis.scale, frames.clone());
                add_envelope(octave, frames.clone(), &mut envelope);
            }
        }
        envelope[..span.start / salience.hop].fill(0.0);
        envelope[span.end.div_ceil(salience.hop)..].fill(0.0);
        selections
            .iter()
            .for_each(|selection| salience.add_ridge(selection, span));
        salience.mix_with_prior(&envelope, span.len());
        salience
    }

    /// `self.power` has the frames of `scale`.
    fn add_excess(&mut self, octave: &Octave, scale: Scale, frames: Range<usize>) {
        let (weight, excess) = (
            compute_octave_weight(octave),
            &octave.excess[frames.clone()],
        );
        // The top octave shares the frames of the one below it, so each has twice the periods.
        let top_bin = octave.band.high as f32 * (scale.hop() * HOPS_PER_WINDOW) as f32;
        let frame_weight = (top_bin / (2 * OCTAVE_BIN) as f32).max(1.0);
        let sustained =
            apply_morphological_opening(excess, (SUSTAINED_FRAMES / frame_weight) as usize);
        for ((power, excess), sustained) in self.power[frames].iter_mut().zip(excess).zip(sustained)
        {
            *power += weight * (SUSTAINED_WEIGHT * sustained + TRANSIENT_WEIGHT * excess);
        }
        let inverse_noise = (octave.noise_power + MIN_EVIDENT_POWER).recip();
        let ratios = excess
            .iter()
            .map(|excess| (excess * inverse_noise).max(1.0));
        let log_ratio_sum = compute_sum(&powers_to_db(ratios.collect())) as f32 * (LN_10 / 10.0);
        self.evidence += frame_weight * EXCESS_EVIDENCE * log_ratio_sum;
    }

    /// Only the part of `selection` within `unpadded_span` is evidence.
    fn add_ridge(&mut self, selection: &Selection, unpadded_span: &Range<usize>) {
        let Selection {
            analysis,
            run,
            span,
            ..
        } = selection;
        let (ridge, ridge_hop) = (&analysis.ridge, analysis.scale.hop());
        let frames = selection
            .frames
            .start
            .saturating_sub(1)
            .max(run.frames.start)
            ..(selection.frames.end + 1).min(run.frames.end);
        let gain = selection.relevance * run.confidence * run.novelty.powi(2);
        let amplitudes: Vec<f32> = (ridge.amplitude[frames.clone()]
            .iter()
            .zip(&ridge.frequency[frames.clone()]))
        .map(|(amplitude, frequency)| gain * amplitude * frequency.sqrt())
        .collect();
        let frames_per_index = self.hop as f64 / ridge_hop as f64;
        let indices = span.start.div_ceil(self.hop)..span.end.div_ceil(self.hop);
        let mut position = indices.start as f64 * frames_per_index - frames.start as f64;
        for power in &mut self.power[indices] {
            *power += interpolate_linear(&amplitudes, position).powi(2);
            position += frames_per_index;
        }
        let overlap = span.start.max(unpadded_span.start)..span.end.min(unpadded_span.end);
        let run_fraction = overlap.len() as f32 / (run.frames.len() * ridge_hop) as f32;
        self.evidence += run.evidence * run.novelty.powi(2) * run_fraction;
    }

    fn mix_with_prior(&mut self, envelope: &[f32], sample_count: usize) {
        let (total, envelope_total) = (compute_sum(&self.power), compute_sum(envelope));
        let covered_frames =
            total.powi(2) / (compute_sum_of_squares(&self.power) + f64::MIN_POSITIVE);
        let coverage = (covered_frames * self.hop as f64 / sample_count as f64).min(1.0);
        let scale = PRIOR_EVIDENCE + COVERAGE_EVIDENCE * coverage;
        let prior_fraction = (-(f64::from(self.evidence) / scale).powi(2)).exp();
        self.prior_fraction = prior_fraction as f32;
        let gain = ((1.0 - prior_fraction) / (total + 1e-30)) as f32;
        // Subnormal products would be slow.
        let envelope_gain =
            (prior_fraction / (envelope_total + 1e-30)) as f32 * f32::from(prior_fraction > 1e-12);
        for (power, envelope) in self.power.iter_mut().zip(envelope) {
            *power = *power * gain + envelope * envelope_gain;
        }
    }
}

fn compute_octave_weight(octave: &Octave) -> f32 {
    octave.band.high as f32 * FRAC_1_SQRT_2
}

/// Adds the power of `frames`, and holds its first and last values beyond them.
fn add_envelope(octave: &Octave, frames: Range<usize>, envelope: &mut [f32]) {
    // An octave with few frames fades in, so that the result does not jump with the input's length.
    let weight = compute_octave_weight(octave) * (frames.len() as f32 / 16.0).min(1.0);
    let powers = &octave.power[frames.clone()];
    let (head, remainder) = envelope.split_at_mut(frames.start);
    let (inner, tail) = remainder.split_at_mut(powers.len());
    head.iter_mut()
        .for_each(|value| *value += weight * powers[0]);
    (inner.iter_mut().zip(powers)).for_each(|(value, power)| *value += weight * power);
    tail.iter_mut()
        .for_each(|value| *value += weight * powers[powers.len() - 1]);
}

/// Interpolates linearly to twice the frame rate, keeping `frame_count` values.
fn double_frame_rate(values: &[f32], frame_count: usize) -> Vec<f32> {
    let mut doubled =
        vec![values.last().copied().unwrap_or(0.0); (2 * values.len()).max(frame_count)];
    for (pair, [value, next]) in doubled
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(values.array_windows())
    {
        *pair = [*value, (value + next) / 2.0];
    }
    doubled.truncate(frame_count);
    doubled
}
