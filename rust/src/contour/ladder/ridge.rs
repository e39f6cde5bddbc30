//! The evidence along one scale's path, and how well that scale suits the sound.

use std::ops::Range;
use std::sync::LazyLock;

use super::scale::Scale;
use super::viterbi::{ENTRY_COST, PathPoint};
use crate::dsp::series::{apply_fir_filter, build_hann_window, exponentiate, extract_padded};

/// A run's confidence is `1 - exp(-(evidence / EVIDENCE_SCALE)^2)`.
const EVIDENCE_SCALE: f32 = 45.0;
/// A run's novelty is this times the fraction of its amplitude that is not a line, up to 1.
const NOVELTY_GAIN: f32 = 1.4;
/// A run ends where that fraction changes by more than this from one frame to the next.
const MAX_NOVELTY_STEP: f32 = 0.95;
/// A frame's confidence is halved at this power ratio to the noise.
const HALF_CONFIDENCE_SNR: f32 = 7.0;
/// `merit = amplitude * sqrt(score) * exp(-FLUCTUATION_COST * fluctuation - SPREAD_COST * spread)`.
///
/// The fluctuation is the amplitude's second difference, relative to the amplitude. It is large if
/// the window is too short to separate the ridge from other harmonics or from noise. The spread, in
/// bins, is large if the window is too long for a sweep.
const FLUCTUATION_COST: f32 = 5.0;
const SPREAD_COST: f32 = 2.0;
const FLUCTUATION_LAG_FRAMES: usize = 3;
const SMOOTHING_FRAMES: usize = 24;

/// The frames from one entry of the path to the next exit or jump.
pub struct Run {
    pub frames: Range<usize>,
    /// The log-likelihood ratio of a ridge against noise.
    pub evidence: f32,
    /// From 0 to 1, that the run is not a chance alignment of noise.
    pub confidence: f32,
    /// From 0 for a stationary line to 1 for a sound that is absent for part of the time.
    pub novelty: f32,
    /// The factor on the amplitude of a stationary line, which leaves half of its SNR in dB.
    line_gain: f32,
}

/// Each vector has a value for each frame, which is zero outside the runs.
pub struct Ridge {
    pub runs: Vec<Run>,
    /// In cycles per input sample.
    pub frequency: Vec<f32>,
    pub amplitude: Vec<f32>,
    /// The standard deviation of the power about the ridge, in bins.
    pub spread: Vec<f32>,
    /// The power of the noise floor at the ridge.
    noise_power: Vec<f32>,
    /// The amplitude, weighted by how clear and steady the ridge is at this scale.
    pub merit: Vec<f32>,
}

impl Ridge {
    pub(super) fn from_path(path: &[PathPoint], scale: Scale) -> Self {
        let [frequency, amplitude, spread, noise_power, merit] =
            std::array::from_fn(|_| vec![0.0; path.len()]);
        let mut ridge = Self {
            runs: Vec::new(),
            frequency,
            amplitude,
            spread,
            noise_power,
            merit,
        };
        let (bin_width, mut end) = ((scale.window_len() as f32).recip(), 0);
        let is_same_run = |a: &PathPoint, b: &PathPoint| {
            // A path can also slide from a stationary line to a call near it, with no jump.
            let novelty_step =
                (a.novel_amplitude * b.amplitude - b.novel_amplitude * a.amplitude).abs();
            (a.bin > 0.0) == (b.bin > 0.0)
                && !b.starts_run
                && novelty_step <= MAX_NOVELTY_STEP * a.amplitude * b.amplitude
        };
        for points in path.chunk_by(is_same_run) {
            let frames = end..end + points.len();
            end = frames.end;
            let Some(run) = Run::evaluate(points, frames.clone()) else {
                continue;
            };
            for (frame, point) in frames.clone().zip(points) {
                ridge.frequency[frame] = point.bin * bin_width;
                ridge.amplitude[frame] = point.amplitude;
                ridge.spread[frame] = point.spread;
                ridge.noise_power[frame] = point.noise_power;
            }
            compute_merit(
                points,
                &ridge.amplitude[frames.clone()],
                &mut ridge.merit[frames],
            );
            ridge.runs.push(run);
        }
        ridge
    }

    /// Weights the merit by each run's confidence and novelty.
    ///
    /// A short window cannot resolve a small change of frequency, so a run takes the novelty of
    /// `longer`, the ridge of the next scale, where the two coincide.
    pub(super) fn weigh_runs(&mut self, scale: Scale, longer: Option<&Self>) {
        let bin_width = (scale.window_len() as f32).recip();
        for run in &mut self.runs {
            if let Some(longer) = longer.filter(|_| run.novelty < 1.0) {
                let frames = run.frames.start.div_ceil(2)..run.frames.end.div_ceil(2);
                let coincides = |&frame: &usize| {
                    (longer.frequency[frame] - self.frequency[2 * frame]).abs() < bin_width
                };
                let sum_novelty = |other: &Run| {
                    let overlap =
                        other.frames.start.max(frames.start)..other.frames.end.min(frames.end);
                    other.novelty * overlap.filter(coincides).count() as f32
                };
                let total: f32 = longer.get_runs(&frames).iter().map(sum_novelty).sum();
                run.novelty = run.novelty.max(total / frames.len() as f32);
            }
            let gain = run.confidence * run.novelty.powi(2).max(run.line_gain);
            (self.merit[run.frames.clone()].iter_mut()).for_each(|merit| *merit *= gain);
        }
    }

    /// The runs that overlap `frames`.
    pub fn get_runs(&self, frames: &Range<usize>) -> &[Run] {
        let later = &self.runs[self
            .runs
            .partition_point(|run| run.frames.end <= frames.start)..];
        &later[..later.partition_point(|run| run.frames.start < frames.end)]
    }

    /// For each of `frames`, from 0 to 1. It is high where the run is certain, and the ridge is
    /// clear of the noise and smooth. Every one of `frames` is in a run.
    pub fn compute_confidence(&self, scale: Scale, frames: &Range<usize>) -> Vec<f32> {
        let mut confidence = Vec::with_capacity(frames.len());
        for run in self.get_runs(frames) {
            let get_frequency =
                |frame: usize| self.frequency[frame.clamp(run.frames.start, run.frames.end - 1)];
            confidence.extend(
                (run.frames.start.max(frames.start)..run.frames.end.min(frames.end)).map(|frame| {
                    let curvature = get_frequency(frame.saturating_sub(1))
                        - 2.0 * self.frequency[frame]
                        + get_frequency(frame + 1);
                    let (curvature_bins, power) = (
                        curvature * scale.window_len() as f32,
                        self.amplitude[frame].powi(2),
                    );
                    let noise = HALF_CONFIDENCE_SNR * self.noise_power[frame];
                    run.confidence * power / ((power + noise) * (1.0 + curvature_bins.powi(2)))
                }),
            );
        }
        confidence
    }
}

impl Run {
    /// `None` if `points` are no evidence of a ridge.
    fn evaluate(points: &[PathPoint], frames: Range<usize>) -> Option<Self> {
        if points[0].bin == 0.0 {
            return None;
        }
        let [mut net_score, mut sustained_score, mut peak_power] = [0.0f32; 3];
        let [mut amplitude, mut novel_amplitude, mut noise_power] = [0.0f32; 3];
        for point in points {
            let power = point.amplitude * point.amplitude + f32::MIN_POSITIVE;
            peak_power = if power > peak_power {
                power
            } else {
                peak_power
            };
            net_score += point.score;
            // The decay of a ringing raindrop or knock is clear, but is no evidence of a call.
            sustained_score += point.score.max(0.0) * power / peak_power;
            amplitude += point.amplitude;
            novel_amplitude += point.novel_amplitude;
            noise_power += point.noise_power;
        }
        let evidence = net_score.min(sustained_score) - ENTRY_COST;
        let amplitude_snr = amplitude / (noise_power * points.len() as f32).sqrt();
        (evidence > 0.0).then(|| Self {
            frames,
            evidence,
            confidence: 1.0 - (-(evidence / EVIDENCE_SCALE).powi(2)).exp(),
            novelty: (NOVELTY_GAIN * novel_amplitude / amplitude).min(1.0),
            line_gain: amplitude_snr.sqrt().recip().min(1.0),
        })
    }
}

/// Writes the merit of each of a run's `points`, which is largest at the scale that suits it best.
fn compute_merit(points: &[PathPoint], amplitudes: &[f32], merits: &mut [f32]) {
    static WINDOW: LazyLock<Vec<f32>> = LazyLock::new(|| build_hann_window(SMOOTHING_FRAMES));
    const LAG: usize = FLUCTUATION_LAG_FRAMES;
    let padded = extract_padded(amplitudes, -(LAG as isize), amplitudes.len() + 2 * LAG);
    let costs: Vec<f32> = (points.iter().zip(padded.iter().zip(&padded[2 * LAG..])))
        .map(|(point, (before, after))| {
            let fluctuation = (before - 2.0 * point.amplitude + after).abs();
            FLUCTUATION_COST * fluctuation + SPREAD_COST * point.spread * point.amplitude
        })
        .collect();
    let scores: Vec<f32> = (points.iter().map(|point| point.score * point.amplitude)).collect();
    let [totals, mut factors, scores] =
        [amplitudes, &costs, &scores].map(|values| apply_fir_filter(values, &WINDOW));
    for (((merit, factor), total), (score, amplitude)) in
        (merits.iter_mut().zip(&mut factors).zip(totals)).zip(scores.into_iter().zip(amplitudes))
    {
        let inverse_total = (total + f32::MIN_POSITIVE).recip();
        *merit = amplitude * (score.max(0.0) * inverse_total).sqrt();
        *factor *= -inverse_total;
    }
    for (merit, factor) in merits.iter_mut().zip(exponentiate(factors)) {
        *merit *= factor;
    }
}
