//! Feeding buzzes: the rapid pulses that a bat emits as it approaches prey.

use super::call::Call;

/// A train has at least this many consecutive pulses, each within [`MAX_PULSE_INTERVAL_S`] of the
/// previous one.
const MIN_PULSES: usize = 5;
const MAX_PULSE_INTERVAL_S: f64 = 0.016;
/// A train continues across a gap of undetected pulses up to this long.
const MAX_GAP_S: f64 = 0.06;
/// The largest log ratio between the peak frequencies of consecutive pulses.
const MAX_LOG_PITCH_STEP: f64 = 0.5;
/// A buzz starts within this time of one call, and within twice this time of two, since a single
/// call may be the slow start of the train itself.
const MAX_APPROACH_INTERVAL_S: f64 = 0.15;
const MAX_BUZZ_DURATION_S: f64 = 1.0;

/// The call indices of each run of pulses that is too fast for a bat's search phase.
pub fn find_pulse_trains(calls: &[Call]) -> Vec<Vec<usize>> {
    let (mut trains, mut is_assigned) = (Vec::<Vec<usize>>::new(), vec![false; calls.len()]);
    for first in 0..calls.len() {
        if is_assigned[first] || !calls[first].is_echolocation() {
            continue;
        }
        let mut train = vec![first];
        while let Some(next) = find_next_pulse(calls, train[train.len() - 1], &is_assigned) {
            train.push(next);
        }
        let previous_train = trains.last_mut().filter(|previous_train| {
            let last = &calls[previous_train[previous_train.len() - 1]];
            train.len() > 1 && (0.0..MAX_GAP_S).contains(&(calls[first].onset_s - last.onset_s))
        });
        if previous_train.is_some() || train.len() >= MIN_PULSES {
            train.iter().for_each(|&i| is_assigned[i] = true);
            match previous_train {
                Some(previous_train) => previous_train.extend(train),
                None => trains.push(train),
            }
        }
    }
    trains
}

fn find_next_pulse(calls: &[Call], pulse: usize, is_assigned: &[bool]) -> Option<usize> {
    let current = &calls[pulse];
    (pulse + 1..calls.len())
        .take_while(|&i| calls[i].onset_s - current.onset_s <= MAX_PULSE_INTERVAL_S)
        .find(|&i| {
            !is_assigned[i] && (calls[i].log_peak - current.log_peak).abs() < MAX_LOG_PITCH_STEP
        })
}

/// The call that precedes `train` as its approach. Without one, the train is from an insect or a
/// machine.
pub fn find_approach_call(calls: &[Call], is_pulse: &[bool], train: &[usize]) -> Option<usize> {
    let (first, last) = (&calls[train[0]], &calls[train[train.len() - 1]]);
    let distance = |i: usize| (calls[i].log_peak - first.log_peak).abs();
    let find_preceding_calls = |max_interval_s: f64| {
        (0..train[0])
            .rev()
            .take_while(move |&i| first.onset_s - calls[i].onset_s < max_interval_s)
            .filter(|&i| {
                !is_pulse[i] && calls[i].is_echolocation() && distance(i) < MAX_LOG_PITCH_STEP
            })
    };
    let is_buzz = last.onset_s - first.onset_s < MAX_BUZZ_DURATION_S
        && find_preceding_calls(2.0 * MAX_APPROACH_INTERVAL_S).count() > 1;
    find_preceding_calls(MAX_APPROACH_INTERVAL_S)
        .min_by(|&a, &b| distance(a).total_cmp(&distance(b)))
        .filter(|_| is_buzz)
}
