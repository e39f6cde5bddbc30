//! Assigns calls to callers, by a beam search for the most likely hypothesis.
//!
//! Each call continues one caller's pitch, level and rhythm, starts a new caller, or is an outlier.
//! Costs are negative log densities over time, log frequencies and dB.

use super::call::Call;
use crate::error::Result;
use crate::runtime::workers::Workers;

const BEAM_WIDTH: usize = 12;
const BEAM_COST_MARGIN: f64 = 14.0;
const MAX_CALLERS: usize = 4;
const OUTLIER_COST: f64 = 6.5;
const NEW_CALLER_COST: f64 = 11.0;
/// The scale of the change in log pitch between calls is
/// `BASE_LOG_PITCH_SCALE + PITCH_SCALE_PER_BANDWIDTH * log_bandwidth`.
const BASE_LOG_PITCH_SCALE: f64 = 0.015;
const PITCH_SCALE_PER_BANDWIDTH: f64 = 0.08;
/// The notes of a song vary far more.
const SONG_LOG_PITCH_SCALE: f64 = 0.3;
const LEVEL_SCALE_DB: f64 = 5.0;
/// The interval density is a mixture. These components are
/// `(multiple of the mean interval, weight)`, where 2 means one missed call; [`IRREGULAR_WEIGHT`]
/// covers any other interval.
const INTERVAL_MULTIPLES: [(f64, f64); 2] = [(1.0, 0.6), (2.0, 0.1)];
const IRREGULAR_WEIGHT: f64 = 0.3;
const LOG_INTERVAL_SCALE: f64 = 0.13;
const IRREGULAR_LOG_INTERVAL_SCALE: f64 = 0.8;
/// The expected first interval, in durations of the first call.
const SONG_FIRST_INTERVAL_LENGTHS: f64 = 3.0;
const ECHOLOCATION_FIRST_INTERVAL_LENGTHS: f64 = 20.0;
/// The weight of each new call in a caller's running means.
const UPDATE_WEIGHT: f64 = 0.6;

#[derive(Clone, Copy)]
struct Caller {
    /// The position of its first call in `call_indices`, which identifies the track.
    first_call: usize,
    /// The times of its last call, with running means of the other fields.
    last: Call,
    /// The running mean of the log of its interval in seconds.
    mean_log_interval: Option<f64>,
}

impl Caller {
    fn compute_cost(&self, call: &Call) -> f64 {
        let (last, interval_s) = (&self.last, call.onset_s - self.last.onset_s);
        // One caller's calls cannot overlap, though a box may extend into the call's echo.
        let is_overlap = interval_s <= (last.offset_s - last.onset_s) / 2.0;
        if is_overlap || call.offset_s < last.offset_s {
            return f64::INFINITY;
        }
        let log_bandwidth = (call.log_high - call.log_low + last.log_high - last.log_low) / 2.0;
        let log_pitch_scale = match last.is_echolocation() || call.is_echolocation() {
            true => BASE_LOG_PITCH_SCALE + PITCH_SCALE_PER_BANDWIDTH * log_bandwidth,
            false => SONG_LOG_PITCH_SCALE,
        };
        let density = student_t_density(call.log_low - last.log_low, log_pitch_scale)
            * student_t_density(call.log_peak - last.log_peak, log_pitch_scale)
            * student_t_density(call.level_db - last.level_db, LEVEL_SCALE_DB)
            * self.compute_interval_density(interval_s.ln())
            / interval_s;
        // Offsets the song's wide pitch distribution, since outliers among its notes vary as
        // widely.
        let song_bonus = if log_pitch_scale == SONG_LOG_PITCH_SCALE {
            4.0
        } else {
            0.0
        };
        -density.ln() - song_bonus
    }

    fn compute_interval_density(&self, log_interval: f64) -> f64 {
        let Some(mean_log_interval) = self.mean_log_interval else {
            let call_lengths = match self.last.is_echolocation() {
                true => ECHOLOCATION_FIRST_INTERVAL_LENGTHS,
                false => SONG_FIRST_INTERVAL_LENGTHS,
            };
            let expected_log_interval =
                (call_lengths * (self.last.offset_s - self.last.onset_s)).ln();
            return student_t_density(log_interval - expected_log_interval, 1.0);
        };
        let deviation = log_interval - mean_log_interval;
        let regular_densities = INTERVAL_MULTIPLES.map(|(multiple, weight)| {
            weight * student_t_density(deviation - multiple.ln(), LOG_INTERVAL_SCALE)
        });
        regular_densities.iter().sum::<f64>()
            + IRREGULAR_WEIGHT * student_t_density(deviation, IRREGULAR_LOG_INTERVAL_SCALE)
    }

    fn with_call(&self, call: &Call) -> Self {
        let blend = |old: f64, new: f64| old + UPDATE_WEIGHT * (new - old);
        let (last, log_interval) = (&self.last, (call.onset_s - self.last.onset_s).ln());
        // The update is capped, so that a missed call does not double the mean interval.
        let mean_log_interval = self
            .mean_log_interval
            .map_or(log_interval, |x| blend(x, log_interval.min(x + 0.3)));
        let last = Call {
            log_low: blend(last.log_low, call.log_low),
            log_high: blend(last.log_high, call.log_high),
            log_peak: blend(last.log_peak, call.log_peak),
            level_db: blend(last.level_db, call.level_db),
            ..*call
        };
        Self {
            last,
            mean_log_interval: Some(mean_log_interval),
            ..*self
        }
    }
}

/// The density of Student's t with three degrees of freedom.
fn student_t_density(value: f64, scale: f64) -> f64 {
    0.3676 / (scale * (1.0 + (value / scale).powi(2) / 3.0).powi(2))
}

#[derive(Clone, Copy, Default)]
struct Hypothesis {
    cost: f64,
    callers: [Option<Caller>; MAX_CALLERS],
    /// The index of its latest backpointer.
    backpointer_index: usize,
}

enum Assignment {
    ExistingCaller(usize),
    NewCaller,
    Outlier,
}

/// Groups `call_indices` by caller, in order of each caller's first call. Each outlier is a
/// separate track.
pub fn assign_tracks(
    calls: &[Call],
    call_indices: &[usize],
    workers: &Workers,
) -> Result<Vec<Vec<usize>>> {
    // Each entry is the previous backpointer's index, and the `first_call` of the track that the
    // call joined.
    let mut backpointers = vec![(0, 0)];
    let (mut hypotheses, mut next_hypotheses, mut candidates) =
        (vec![Hypothesis::default()], Vec::new(), Vec::new());
    for (position, call) in call_indices.iter().map(|&i| &calls[i]).enumerate() {
        workers.check_cancelled()?;
        for (i, hypothesis) in hypotheses.iter_mut().enumerate() {
            for (slot, caller) in hypothesis.callers.iter_mut().enumerate() {
                caller
                    .take_if(|state| call.onset_s - state.last.offset_s > state.last.max_pause_s());
                if let Some(state) = caller {
                    candidates.push((
                        hypothesis.cost + state.compute_cost(call),
                        i,
                        Assignment::ExistingCaller(slot),
                    ));
                }
            }
            candidates.push((hypothesis.cost + NEW_CALLER_COST, i, Assignment::NewCaller));
            candidates.push((hypothesis.cost + OUTLIER_COST, i, Assignment::Outlier));
        }
        candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
        let max_cost = candidates[0].0 + BEAM_COST_MARGIN;
        for (cost, i, assignment) in candidates.drain(..).take_while(|x| x.0 <= max_cost) {
            let (mut hypothesis, mut first_call) = (hypotheses[i], position);
            match assignment {
                Assignment::ExistingCaller(slot) => {
                    hypothesis.callers[slot] =
                        hypothesis.callers[slot].map(|state| state.with_call(call));
                    first_call =
                        hypothesis.callers[slot].map_or(position, |state| state.first_call);
                }
                Assignment::NewCaller => {
                    let last_onset_s =
                        |x: &Option<Caller>| x.map_or(f64::MIN, |state| state.last.onset_s);
                    let least_recent = hypothesis
                        .callers
                        .iter_mut()
                        .min_by(|a, b| last_onset_s(a).total_cmp(&last_onset_s(b)));
                    if let Some(slot) = least_recent {
                        *slot = Some(Caller {
                            first_call,
                            last: *call,
                            mean_log_interval: None,
                        });
                    }
                }
                Assignment::Outlier => {}
            }
            if !next_hypotheses
                .iter()
                .any(|better| has_same_state(better, &hypothesis))
            {
                backpointers.push((hypothesis.backpointer_index, first_call));
                next_hypotheses.push(Hypothesis {
                    cost,
                    backpointer_index: backpointers.len() - 1,
                    ..hypothesis
                });
            }
            if next_hypotheses.len() == BEAM_WIDTH {
                break;
            }
        }
        hypotheses.clear();
        std::mem::swap(&mut hypotheses, &mut next_hypotheses);
    }

    let (mut tracks, mut backpointer_index) = (
        vec![Vec::new(); call_indices.len()],
        hypotheses[0].backpointer_index,
    );
    for &call in call_indices.iter().rev() {
        tracks[backpointers[backpointer_index].1].push(call);
        backpointer_index = backpointers[backpointer_index].0;
    }
    tracks.retain(|track| !track.is_empty());
    tracks.iter_mut().for_each(|track| track.reverse());
    Ok(tracks)
}

/// Whether two hypotheses have equivalent active callers. Such duplicates would fill the beam.
fn has_same_state(a: &Hypothesis, b: &Hypothesis) -> bool {
    let is_subset = |a: &Hypothesis, b: &Hypothesis| {
        a.callers.iter().flatten().all(|caller| {
            b.callers.iter().flatten().any(|other| {
                let difference = caller.mean_log_interval.unwrap_or(9.0)
                    - other.mean_log_interval.unwrap_or(9.0);
                caller.last.onset_s == other.last.onset_s && difference.abs() < LOG_INTERVAL_SCALE
            })
        })
    };
    is_subset(a, b) && is_subset(b, a)
}
