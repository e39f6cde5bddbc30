//! Removes echoes and reverberation from a contour.
//!
//! An echo contains only frequencies that the call has already had, at a lower level. It follows a
//! sudden drop in level, lasts longer than the call, and either arrives early or fluctuates in
//! level. The quiet parts of a call seldom meet all these conditions.

use std::ops::Range;

use super::Contour;
use crate::stats::select_median;

/// The contour is read at intervals of about this many periods. Each such point is a reading.
const READING_INTERVAL_PERIODS: f64 = 4.0;
const BINS_PER_OCTAVE: f64 = 12.0;
const PITCH_BIN_COUNT: usize = 256;
/// A reading may be an echo if its frequency has earlier been this much louder.
const REPEAT_DROP_DB: f64 = 4.0;
/// A reading this far below the peak may be an echo at any frequency.
const DYNAMIC_RANGE_DB: f64 = 22.0;
/// Reverberation has bursts too, but they last less than this fraction of the call, and stay
/// [`MIN_BURST_DROP_DB`] below its peak.
const MAX_BURST_FRACTION: f64 = 0.1;
const MIN_BURST_DROP_DB: f64 = 0.5;
/// The direct sound ends where its level drops by this much within [`DECAY_STEP_FRACTION`] of its
/// length.
const MIN_DECAY_STEP_DB: f64 = 5.0;
const DECAY_STEP_FRACTION: f64 = 1.0 / 8.0;
/// Nearby surfaces return an undistorted copy within this time of the call's onset.
const EARLY_REFLECTION_S: f64 = 0.025;
/// If a call lasts over this fraction of [`EARLY_REFLECTION_S`], its tail must also meet the three
/// `MIN_TAIL_` limits.
const SHORT_CALL_FRACTION: f64 = 0.6;
const MIN_TAIL_DROP_DB: f64 = 9.0;
const MIN_TAIL_DECAY_DB: f64 = 2.0;
const MIN_TAIL_FLUCTUATION_DB: f64 = 2.5;
/// A sound of fewer periods than this may be a syllable, with more of the call to follow.
const MIN_CALL_PERIODS: f64 = 70.0;
/// Fluctuation is the median distance of a level from the mean of the two levels this many readings
/// away.
const FLUCTUATION_LAG: usize = 6;
/// A call that fluctuates by more than this, and by over a third as much as its tail, cannot be
/// separated from the tail.
const MAX_CALL_FLUCTUATION_DB: f64 = 0.5;
/// A late sound is the next call if it rises by this much, to within [`NEXT_CALL_RANGE_DB`] of the
/// previous call's peak.
const NEXT_CALL_RISE_DB: f64 = 12.0;
const NEXT_CALL_RANGE_DB: f64 = 15.0;

/// Sets the frequency of each echo's points to NaN, and shortens or splits `contour.calls` to
/// match.
pub fn remove_echoes(contour: &mut Contour) {
    let (calls, early_points) = (contour.calls.clone(), EARLY_REFLECTION_S / contour.step_s);
    let find_peak_db = |call: &Range<usize>| {
        contour.power_db[call.clone()]
            .iter()
            .fold(f64::MIN, |a, &b| a.max(b))
    };
    let peaks_db: Vec<f64> = calls.iter().map(find_peak_db).collect();
    let (mut echoes, mut processed_end): (Vec<Range<usize>>, usize) = (Vec::new(), 0);
    for (i, call) in calls.iter().enumerate() {
        // Reverberation breaks into fragments, which are reported as separate sounds.
        let mut end = call.end;
        for (next, &peak_db) in calls.iter().zip(&peaks_db).skip(i + 1) {
            let is_reverberation_fragment = peak_db < peaks_db[i] - NEXT_CALL_RANGE_DB
                && 4 * (next.start - end) < end - call.start;
            if !is_reverberation_fragment && (next.start - call.start) as f64 > early_points {
                break;
            }
            end = next.end;
        }
        while processed_end < call.end
            && let Some(echo) = find_first_echo(contour, call.start.max(processed_end)..end)
        {
            processed_end = echo.end;
            echoes.push(echo);
        }
    }

    for echo in &echoes {
        for column in [
            &mut contour.frequency_hz,
            &mut contour.bandwidth_hz,
            &mut contour.window_s,
        ] {
            column[echo.clone()].fill(f64::NAN);
        }
        contour.confidence[echo.clone()].fill(0.0);
    }
    let parts = calls.iter().flat_map(|call| {
        let later_echoes = &echoes[echoes.partition_point(|echo| echo.end <= call.start)..];
        let split_points = later_echoes
            .iter()
            .map(|echo| echo.end)
            .take_while(|&end| end < call.end);
        let starts = [call.start].into_iter().chain(split_points.clone());
        starts
            .zip(split_points.chain([call.end]))
            .map(|(start, end)| start..end)
    });
    // An echo is at the end of a part, if anywhere.
    let trim_echo = |part: Range<usize>| {
        let echo = echoes.get(echoes.partition_point(|echo| echo.end <= part.start));
        part.start..echo.map_or(part.end, |echo| echo.start.min(part.end))
    };
    contour.calls = parts
        .map(trim_echo)
        .filter(|part| !part.is_empty())
        .collect();
}

fn find_first_echo(contour: &Contour, points: Range<usize>) -> Option<Range<usize>> {
    let pitch_hz = *contour.frequency_hz[points.clone()]
        .iter()
        .find(|frequency_hz| !frequency_hz.is_nan())?;
    let pitch_hz = pitch_hz.max((contour.band_hz.low * contour.band_hz.high).sqrt());
    let stride = ((READING_INTERVAL_PERIODS / (pitch_hz * contour.step_s)) as usize).max(1);
    let sampled = SampledContour {
        contour,
        start: points.start,
        stride,
        early_readings: EARLY_REFLECTION_S / (contour.step_s * stride as f64),
    };
    let reading_count = points.len().div_ceil(stride);
    let mut max_level_by_bin = [f64::MIN; PITCH_BIN_COUNT];
    let (mut peak_db, mut onset, mut last_direct) = (f64::MIN, 0, 0);
    let (mut smoothed_db, mut trough_db, mut direct_run_len) = (0.0, 0.0, 0);
    for k in 0..reading_count {
        let (level_db, frequency_hz) = (
            sampled.level_db(k),
            contour.frequency_hz[sampled.point_index(k)],
        );
        smoothed_db += (level_db - smoothed_db) / (1.0 + (last_direct - onset) as f64 / 3.0);
        let is_late = (k - onset) as f64 > sampled.early_readings;
        trough_db = if is_late {
            smoothed_db.min(trough_db)
        } else {
            smoothed_db
        };
        if frequency_hz.is_nan() {
            continue;
        }
        let bin = (PITCH_BIN_COUNT as f64 / 2.0
            + BINS_PER_OCTAVE * (frequency_hz / pitch_hz).log2()) as usize;
        let adjacent_levels = &mut max_level_by_bin[bin.clamp(1, PITCH_BIN_COUNT - 2) - 1..][..3];
        let is_next_call = smoothed_db > trough_db + NEXT_CALL_RISE_DB
            && smoothed_db > peak_db - NEXT_CALL_RANGE_DB;
        let is_direct =
            level_db > (adjacent_levels[1] - REPEAT_DROP_DB).max(peak_db - DYNAMIC_RANGE_DB);
        direct_run_len = if is_direct { direct_run_len + 1 } else { 0 };
        let is_sustained = direct_run_len as f64
            > MAX_BURST_FRACTION * (last_direct - onset) as f64
            || k <= last_direct + 2;
        if is_next_call || level_db > peak_db - MIN_BURST_DROP_DB || (is_direct && is_sustained) {
            // The next call began at the last reading that was as low as the echo.
            let rise_start = (last_direct..k)
                .rev()
                .find(|&j| sampled.level_db(j) < level_db - NEXT_CALL_RISE_DB / 2.0);
            if let Some(echo) =
                rise_start.and_then(|end| sampled.find_echo(onset, last_direct..end))
            {
                return Some(echo);
            }
            (last_direct, peak_db, smoothed_db, trough_db) =
                (k, peak_db.max(level_db), level_db, level_db);
            while sampled.level_db(onset) < peak_db - DYNAMIC_RANGE_DB {
                onset += 1;
            }
            adjacent_levels
                .iter_mut()
                .for_each(|max_level_db| *max_level_db = max_level_db.max(level_db));
        }
    }
    let echo = sampled.find_echo(onset, last_direct..reading_count)?;
    Some(echo.start..points.end)
}

/// A segment of the contour, read at every `stride`th point.
struct SampledContour<'a> {
    contour: &'a Contour,
    start: usize,
    stride: usize,
    /// [`EARLY_REFLECTION_S`] in readings.
    early_readings: f64,
}

impl SampledContour<'_> {
    fn point_index(&self, reading: usize) -> usize {
        self.start + reading * self.stride
    }

    fn level_db(&self, reading: usize) -> f64 {
        self.contour.power_db[self.point_index(reading)]
    }

    /// The points of the echo, if any, among the `candidates` readings of a call that began at
    /// reading `onset`.
    fn find_echo(&self, onset: usize, candidates: Range<usize>) -> Option<Range<usize>> {
        if candidates.len() <= candidates.start - onset {
            return None;
        }
        let lag = ((DECAY_STEP_FRACTION * (candidates.start - onset) as f64) as usize).max(3);
        let has_fallen = |&k: &usize| {
            self.level_db(k) < self.level_db(k.saturating_sub(lag)) - MIN_DECAY_STEP_DB
        };
        let decay_start = candidates.clone().find(has_fallen)?;
        // The call includes its decay, for as long as the level keeps falling.
        let is_falling = |&k: &usize| self.level_db(k + 1) < self.level_db(k) - 0.5;
        let end = decay_start
            + (decay_start..candidates.end - 1)
                .take(lag)
                .take_while(is_falling)
                .count();
        let (call_len, tail) = ((end - onset) as f64, end..candidates.end);
        if tail.len() as f64 <= call_len.max(2.0 * FLUCTUATION_LAG as f64) {
            return None;
        }
        let mean_level_db = |readings: Range<usize>| {
            readings.clone().map(|k| self.level_db(k)).sum::<f64>() / readings.len() as f64
        };
        let middle = tail.start + tail.len() / 2;
        let (first_half_db, second_half_db) = (
            mean_level_db(tail.start..middle),
            mean_level_db(middle..tail.end),
        );
        let peak_db = (onset..end)
            .map(|k| self.level_db(k))
            .fold(f64::MIN, f64::max);
        let deviation_db = |k: usize| {
            self.level_db(k)
                - (self.level_db(k - FLUCTUATION_LAG) + self.level_db(k + FLUCTUATION_LAG)) / 2.0
        };
        let measure_fluctuation = |readings: Range<usize>| {
            let inner =
                readings.start + FLUCTUATION_LAG..readings.end.saturating_sub(FLUCTUATION_LAG);
            let mut deviations: Vec<f64> = inner.map(|k| deviation_db(k).abs()).collect();
            (!deviations.is_empty()).then(|| select_median(&mut deviations))
        };
        let (call_fluctuation_db, tail_fluctuation_db) = (
            measure_fluctuation(onset..decay_start)?,
            measure_fluctuation(tail.clone())?,
        );
        if call_fluctuation_db > (tail_fluctuation_db / 3.0).max(MAX_CALL_FLUCTUATION_DB) {
            return None;
        }
        let pitch_hz = self.contour.frequency_hz[self.point_index((onset + decay_start) / 2)];
        let periods = pitch_hz * self.contour.step_s * call_len * self.stride as f64;
        let is_early = call_len < SHORT_CALL_FRACTION * self.early_readings;
        let is_diffuse = first_half_db < peak_db - MIN_TAIL_DROP_DB
            && second_half_db < first_half_db - MIN_TAIL_DECAY_DB
            && tail_fluctuation_db > MIN_TAIL_FLUCTUATION_DB;
        (periods > MIN_CALL_PERIODS && (is_early || is_diffuse))
            .then(|| self.point_index(end)..self.point_index(candidates.end))
    }
}
