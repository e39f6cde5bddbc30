//! Finds the pulses of a feeding buzz.
//!
//! They are as close together as the parts of one call, as weak as echoes, and so short that
//! smoothing attenuates them. They are identified by their regular intervals.

use std::ops::Range;

use super::constants::Constants;
use super::stft_plan::StftPlan;

#[derive(Clone, Debug)]
pub struct BuzzDetector {
    /// The valid intervals between pulses, in frames.
    pub intervals: Range<usize>,
    /// The minimum unsmoothed score of a pulse.
    pub min_score: f32,
}

impl BuzzDetector {
    pub fn new(plan: &StftPlan, min_score: f32) -> Self {
        let constants = &plan.constants;
        let intervals = plan.seconds_to_hops(constants.min_buzz_interval_s).max(4)
            ..plan.seconds_to_hops(constants.max_buzz_interval_s);
        Self {
            intervals,
            min_score,
        }
    }

    /// For each buzz in `frame_count` frames, the frames at which its pulses peak.
    pub fn find_pulse_trains(
        &self,
        frame_count: usize,
        score: impl Fn(usize) -> f32 + Copy,
        constants: &Constants,
    ) -> Vec<Vec<usize>> {
        let prominence = |before: usize, pulse: usize| {
            let quarter = (pulse - before).div_ceil(4);
            let middle = (before + quarter + 1..pulse - quarter).map(score);
            score(before).min(score(pulse)) - middle.fold(0.0, f32::max)
        };
        let is_next_pulse = |before: usize, pulse: usize| {
            self.intervals.contains(&(pulse - before))
                && prominence(before, pulse) > constants.min_pulse_prominence_db / 2.0
        };
        let is_buzz = |train: &Vec<usize>| {
            let prominences = train.windows(2).map(|pair| prominence(pair[0], pair[1]));
            train.len() >= constants.min_buzz_pulses
                && prominences.sum::<f32>()
                    > constants.min_pulse_prominence_db * (train.len() - 1) as f32
        };
        let find_strongest = |candidates: Range<usize>| {
            (candidates.start..candidates.end.min(frame_count))
                .max_by(|&a, &b| score(a).total_cmp(&score(b)))
        };
        let is_peak = |i: usize| {
            let radius = self.intervals.start / 2;
            score(i) >= self.min_score
                && find_strongest(i.saturating_sub(radius)..i + radius + 1) == Some(i)
        };
        let peaks: Vec<usize> = (0..frame_count).filter(|&i| is_peak(i)).collect();

        let mut trains: Vec<Vec<usize>> = Vec::new();
        for (i, &first) in peaks.iter().enumerate() {
            if trains.last().and_then(|train| train.last()) >= Some(&first) {
                continue;
            }
            let candidates = peaks[i + 1..]
                .iter()
                .take_while(|&&peak| peak < first + self.intervals.end);
            let extended_trains = candidates
                .filter(|&&second| is_next_pulse(first, second))
                .map(|&second| {
                    let mut train = vec![first, second];
                    while let [.., before, last] = train[..] {
                        let (expected_frame, tolerance) = (
                            2 * last - before,
                            1 + (constants.buzz_interval_tolerance * (last - before) as f32)
                                as usize,
                        );
                        match find_strongest(
                            expected_frame - tolerance..expected_frame + tolerance + 1,
                        )
                        .filter(|&next| is_peak(next) && is_next_pulse(last, next))
                        {
                            Some(next) => train.push(next),
                            None => break,
                        }
                    }
                    train
                });
            trains.extend(extended_trains.into_iter().find(is_buzz));
        }
        trains
    }
}
