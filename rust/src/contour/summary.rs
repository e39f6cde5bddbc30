//! The typical frequency and power within a span, which set the range of the search for F0.

use std::ops::Range;

use super::ladder::Ladder;
use super::ladder::selection::{NEUTRAL_RATIO, Selection};
use crate::dsp::series::{compute_dot_product, compute_sum, find_nonnegative_max};

/// The fraction of an octave's excess that is taken to be its strongest component.
const COMPONENT_FRACTION: f32 = 0.45;

/// Frequencies are in cycles per input sample. Means are weighted by energy.
#[derive(Clone, Copy)]
pub struct SpanSummary {
    /// The geometric mean frequency of the ridges and of the octaves' excess.
    pub pitch: f64,
    /// The lesser of `pitch` and the same for the ridges alone.
    pub low_pitch: f64,
    pub max_frequency: f64,
    pub peak_power: f32,
    /// The geometric mean of the ridges' windows in input samples, or NaN if there is no ridge.
    pub window_len: f64,
    /// The mean of the runs' novelty. An excess has a novelty of 1.
    pub novelty: f32,
}

impl SpanSummary {
    /// `None` if `span` has neither a selected ridge nor an excess.
    pub fn new(ladder: &Ladder, selections: &[Selection], span: &Range<usize>) -> Option<Self> {
        let [mut total, mut log_frequency, mut log_window, mut novelty] = [0.0f64; 4];
        let (mut max_frequency, mut peak_power) = (0.0f32, 0.0f32);
        for Selection {
            analysis,
            run,
            frames,
            relevance,
            ..
        } in selections
        {
            let (ridge, hop) = (&analysis.ridge, analysis.scale.hop());
            let frames = frames.start.max(span.start / hop)..frames.end.min(span.end / hop + 1);
            let Some(frequencies) = ridge
                .frequency
                .get(frames.clone())
                .filter(|_| !frames.is_empty())
            else {
                continue;
            };
            let powers: Vec<f32> = ridge.amplitude[frames]
                .iter()
                .map(|amplitude| amplitude * amplitude + 1e-30)
                .collect();
            let energy = compute_sum(&powers);
            let weight = energy
                * hop as f64
                * f64::from(relevance * run.confidence * run.novelty + 1e-9).powi(2);
            total += weight;
            log_frequency +=
                weight * (f64::from(compute_dot_product(&powers, frequencies)) / energy).ln();
            log_window += weight * (analysis.scale.window_len() as f64).ln();
            novelty += weight * f64::from(run.novelty);
            max_frequency = max_frequency.max(find_nonnegative_max(frequencies));
            peak_power = peak_power.max(find_nonnegative_max(&powers));
        }
        let [ridge_pitch, window_len] = [log_frequency, log_window].map(|sum| (sum / total).exp());
        let ridge_energy = total;
        for analysis in &ladder.scales {
            let hop = analysis.scale.hop();
            for octave in &analysis.octaves {
                let frames =
                    span.start.div_ceil(hop)..(span.end / hop + 1).min(octave.excess.len());
                let excess = octave.excess.get(frames).unwrap_or(&[]);
                let weight = compute_sum(excess) * f64::from(COMPONENT_FRACTION) * hop as f64;
                let frequency = octave.band.low.midpoint(octave.band.high);
                // An excess far below the ridges counts only if it rivals them in salience.
                let far_energy =
                    ridge_energy * (ridge_pitch - f64::from(NEUTRAL_RATIO) * frequency).max(0.0);
                let weight = weight / (1.0 + (far_energy / (weight * frequency + 1e-60)).powi(4));
                total += weight;
                log_frequency += weight * frequency.ln();
                novelty += weight;
                peak_power = peak_power.max(COMPONENT_FRACTION * find_nonnegative_max(excess));
            }
        }
        let pitch = (log_frequency / total).exp();
        (total > 0.0).then(|| Self {
            pitch,
            low_pitch: ridge_pitch.min(pitch),
            max_frequency: f64::from(max_frequency).max(1.5 * pitch),
            peak_power,
            window_len,
            novelty: (novelty / total) as f32,
        })
    }
}
