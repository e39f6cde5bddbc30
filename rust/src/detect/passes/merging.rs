//! Merges tracks that belong to one caller: its atypical calls, and the two call types that some
//! bats alternate.

use super::call::Call;
use crate::stats::select_median;

/// A track with fewer calls is not evidence of another caller.
const MIN_TRACK_CALLS: usize = 4;
/// The call types of one caller are within this log frequency ratio of each other.
const MAX_LOG_PITCH_DISTANCE: f64 = 0.42;
/// Calls of one type are within this log frequency ratio.
const SAME_TYPE_LOG_PITCH_DISTANCE: f64 = 0.08;
/// An independent caller would seldom avoid collisions for this many calls.
const MIN_ALTERNATIONS: usize = 6;
/// Two calls collide if their onsets are within this fraction of the track's median interval.
const COLLISION_INTERVAL_FRACTION: f64 = 0.2;
/// Independent callers collide once their timing has drifted by this fraction of an interval.
const MIN_TIMING_DRIFT: f64 = 0.1;
/// Two tracks are one song if chance predicts at least this many overlaps, and at most a quarter as
/// many occur.
const MIN_EXPECTED_OVERLAPS: f64 = 4.0;
/// A track is compared with at most this many earlier tracks.
const MAX_CANDIDATES: usize = 16;

struct Track {
    calls: Vec<usize>,
    onsets_s: Vec<f64>,
    median_log_peak: f64,
    start_s: f64,
    end_s: f64,
}

impl Track {
    fn new(all_calls: &[Call], call_indices: Vec<usize>) -> Self {
        let onsets_s: Vec<f64> = call_indices.iter().map(|&i| all_calls[i].onset_s).collect();
        let median_log_peak = select_median(
            &mut call_indices
                .iter()
                .map(|&i| all_calls[i].log_peak)
                .collect::<Vec<_>>(),
        );
        let (first, last) = (
            &all_calls[call_indices[0]],
            &all_calls[call_indices[call_indices.len() - 1]],
        );
        let (start_s, end_s) = (
            first.onset_s - first.max_pause_s(),
            last.offset_s + last.max_pause_s(),
        );
        Self {
            calls: call_indices,
            onsets_s,
            median_log_peak,
            start_s,
            end_s,
        }
    }

    fn distance_to_nearest_onset_s(&self, time_s: f64) -> f64 {
        let after = self.onsets_s.partition_point(|&onset| onset < time_s);
        let adjacent = &self.onsets_s[after.saturating_sub(1)..self.onsets_s.len().min(after + 1)];
        adjacent
            .iter()
            .fold(f64::MAX, |minimum, x| minimum.min((x - time_s).abs()))
    }

    /// Whether `other` resumes this track's pitch after a short pause, such as the one after a
    /// buzz.
    fn is_continued_by(&self, other: &Self) -> bool {
        let pause = self.onsets_s[self.onsets_s.len() - 1]..self.end_s;
        pause.contains(&other.onsets_s[0])
            && (self.median_log_peak - other.median_log_peak).abs() < SAME_TYPE_LOG_PITCH_DISTANCE
    }

    /// Whether `other` overlaps this track's calls far less often than an independent caller would.
    fn avoids_overlap_with(&self, other: &Self, all_calls: &[Call]) -> bool {
        let duration_s = |&i: &usize| all_calls[i].offset_s - all_calls[i].onset_s;
        let span = self.onsets_s[0]..self.onsets_s[self.onsets_s.len() - 1];
        let duty_cycle = self.calls.iter().map(duration_s).sum::<f64>() / (span.end - span.start);
        let concurrent = other
            .calls
            .iter()
            .map(|&i| &all_calls[i])
            .filter(|x| span.contains(&x.onset_s));
        let is_overlap = |call: &&Call| {
            let before = self.onsets_s.partition_point(|&x| x < call.offset_s);
            before > 0 && all_calls[self.calls[before - 1]].offset_s > call.onset_s
        };
        let expected = duty_cycle * concurrent.clone().count() as f64;
        expected >= MIN_EXPECTED_OVERLAPS
            && concurrent.filter(is_overlap).count() as f64 <= expected / 4.0
    }

    /// Whether `other` stays between this track's calls for longer than an independent caller
    /// would.
    fn alternates_with(&self, other: &Self) -> bool {
        let span = self.onsets_s[0]..self.onsets_s[self.onsets_s.len() - 1];
        let concurrent: Vec<f64> = other
            .onsets_s
            .iter()
            .copied()
            .filter(|x| span.contains(x))
            .collect();
        if concurrent.len() < MIN_ALTERNATIONS {
            return false;
        }
        let first = self
            .onsets_s
            .partition_point(|&x| x < concurrent[0])
            .saturating_sub(1);
        let last = self
            .onsets_s
            .partition_point(|&x| x <= concurrent[concurrent.len() - 1]);
        let mut intervals: Vec<f64> = self.onsets_s[first..=last]
            .windows(2)
            .map(|x| x[1] - x[0])
            .collect();
        let median_interval_s = select_median(&mut intervals);
        let squared_deviations = intervals
            .iter()
            .map(|x| (x / median_interval_s - 1.0).powi(2));
        let collisions = concurrent.iter().filter(|&&x| {
            self.distance_to_nearest_onset_s(x) < COLLISION_INTERVAL_FRACTION * median_interval_s
        });
        // Two perfectly periodic callers never drift, so their alternation is not evidence of one
        // caller.
        10 * collisions.count() <= concurrent.len()
            && (2.0 * squared_deviations.sum::<f64>()).sqrt() > MIN_TIMING_DRIFT
    }
}

/// Merges `tracks`, which are lists of call indices in order of their first calls, into passes.
pub fn merge_tracks(calls: &[Call], tracks: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let tracks = tracks
        .into_iter()
        .map(|call_indices| Track::new(calls, call_indices));
    let (long_tracks, short_tracks): (Vec<_>, Vec<_>) =
        tracks.partition(|x| x.calls.len() >= MIN_TRACK_CALLS);
    let mut passes: Vec<Track> = Vec::new();
    for track in long_tracks {
        let target = passes
            .iter_mut()
            .rev()
            .take(MAX_CANDIDATES)
            .find(|candidate| {
                let (larger, smaller) = match candidate.calls.len() >= track.calls.len() {
                    true => (&**candidate, &track),
                    false => (&track, &**candidate),
                };
                let is_near = (candidate.median_log_peak - track.median_log_peak).abs()
                    < MAX_LOG_PITCH_DISTANCE;
                candidate.is_continued_by(&track)
                    || (is_near && larger.alternates_with(smaller))
                    || larger.avoids_overlap_with(smaller, calls)
            });
        match target {
            Some(candidate) => merge_into(calls, candidate, track),
            None => passes.push(track),
        }
    }

    let mut short_passes: Vec<Track> = Vec::new();
    for track in short_tracks {
        let time_s = track.onsets_s[0];
        let candidate_end =
            passes.partition_point(|candidate| candidate.onsets_s[0] <= track.end_s);
        let assignment_cost = |candidate: &Track| {
            let call = &calls[track.calls[0]];
            let pitch_distance = (candidate.median_log_peak - track.median_log_peak)
                .abs()
                .min((candidate.median_log_peak - call.log_low).abs());
            let is_near = (candidate.start_s..candidate.end_s).contains(&time_s)
                && pitch_distance < MAX_LOG_PITCH_DISTANCE;
            is_near.then(|| {
                pitch_distance / MAX_LOG_PITCH_DISTANCE
                    + candidate.distance_to_nearest_onset_s(time_s) / call.max_pause_s()
            })
        };
        let find_best = |tracks: &[Track]| {
            let costs = tracks.iter().enumerate().rev().take(MAX_CANDIDATES);
            let costs = costs.filter_map(|(i, candidate)| Some((i, assignment_cost(candidate)?)));
            costs.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(i, _)| i)
        };
        match (
            find_best(&passes[..candidate_end]),
            find_best(&short_passes),
        ) {
            (Some(i), _) => passes[i].calls.extend(track.calls),
            (None, Some(i)) => {
                short_passes[i].end_s = short_passes[i].end_s.max(track.end_s);
                short_passes[i].calls.extend(track.calls);
            }
            (None, None) => short_passes.push(track),
        }
    }
    let sorted_indices = |mut track: Track| {
        track.calls.sort_unstable();
        track.calls
    };
    passes
        .into_iter()
        .chain(short_passes)
        .map(sorted_indices)
        .collect()
}

fn merge_into(calls: &[Call], target: &mut Track, track: Track) {
    target.calls.extend(track.calls);
    target.calls.sort();
    *target = Track::new(calls, std::mem::take(&mut target.calls));
}
