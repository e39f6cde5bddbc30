//! The standard measurements of one call, from its contour.

use std::f64::consts::PI;
use std::ops::Range;

use super::sweep::SweepLandmarks;
use super::{ContourView, modulation};
use crate::dsp::band::Band;
use crate::dsp::series::{find_runs, trim_range};
use crate::stats::{LinearRegression, select_median};

/// The frequency is measured where the power is within this of its peak, and down to
/// [`EXTENDED_RANGE_DB`] for as long as the contour is continuous.
const LOUD_RANGE_DB: f64 = 20.0;
const EXTENDED_RANGE_DB: f64 = 30.0;
/// A frame centred on an abrupt onset has half the amplitude.
const EDGE_DB: f64 = 6.0;
/// From that point, the onset's smear would reach zero within this fraction of a frame if it fell
/// linearly.
const SMEAR_FRACTION: f64 = 0.36;
/// In a call of fewer periods, a fade is indistinguishable from the frame's smear.
const MIN_FADE_PERIODS: f64 = 100.0;
/// The fraction of the call at each end that is searched for a fade.
const MAX_FADE_FRACTION: f64 = 0.15;
/// The bandwidth of a pure tone, in bins of the frame in which it was measured.
const TONE_BANDWIDTH_BINS: f64 = 0.577;
/// A change of frequency by this ratio within half a frame is a jump to another sound or harmonic.
const JUMP_RATIO: f64 = 1.2;
/// A run between jumps is a tracking error if it is shorter than this fraction of the longest run.
const MIN_RUN_FRACTION: f64 = 0.2;
/// A click is shorter than this fraction of the call, and more than [`MIN_CLICK_GAP_FRACTION`] of
/// the call away from it.
const MAX_CLICK_FRACTION: f64 = 0.05;
const MIN_CLICK_GAP_FRACTION: f64 = 0.1;
/// A point sets a frequency limit only if the confidence is at least this fraction of the call's
/// median, for two frames on each side.
const MIN_RELATIVE_CONFIDENCE: f64 = 0.5;
/// The contour is rough if jumps and tracking errors make up more than this fraction of it.
const MAX_DISCARDED_FRACTION: f64 = 0.5;

pub struct Measurement {
    /// The span of the part that is loud enough to measure.
    pub span_s: Range<f64>,
    pub start_hz: f64,
    pub end_hz: f64,
    pub range_hz: Band,
    pub peak_hz: f64,
    pub slope_hz_per_s: f64,
    pub mean_hz: f64,
    pub quartiles_hz: [f64; 3],
    pub is_rough: bool,
    /// The contour jumps, or a loud part of it lies well outside `range_hz`.
    pub has_jump: bool,
    /// The rates of frequency and amplitude modulation.
    pub fm_rate_hz: Option<f64>,
    pub am_rate_hz: Option<f64>,
    pub landmarks: Option<SweepLandmarks>,
}

/// Returns `None` if the contour has no voiced point.
pub fn measure_contour(contour: ContourView) -> Option<Measurement> {
    let ContourView {
        step_s,
        frequency_hz,
        power_db,
        ..
    } = contour;
    let voiced_points =
        || (0..power_db.len()).filter(|&i| frequency_hz[i] > 0.0 && power_db[i].is_finite());
    let peak_db = voiced_points().map(|i| power_db[i]).reduce(f64::max)?;
    let is_loud = |i: usize| power_db[i] > peak_db - LOUD_RANGE_DB;
    let loud_points: Vec<usize> = voiced_points().filter(|&i| is_loud(i)).collect();

    // The frame smears the call's ends, in level and in frequency.
    let mut bandwidths: Vec<f64> = loud_points
        .iter()
        .map(|&i| contour.bandwidth_hz[i])
        .collect();
    let frame_points = ((TONE_BANDWIDTH_BINS / (select_median(&mut bandwidths) * step_s)) as usize)
        .clamp(1, loud_points.len().div_ceil(2));
    let trim_smear = |points: &[usize]| {
        let frame_points = frame_points.min(points.len().div_ceil(2));
        let is_past_smear = |neighbours: &[usize], edge_index| {
            neighbours
                .iter()
                .all(|&i| power_db[i] < power_db[edge_index] + EDGE_DB)
        };
        let first = points
            .windows(frame_points)
            .position(|neighbours| is_past_smear(neighbours, neighbours[0]))?;
        let last = points
            .windows(frame_points)
            .rposition(|neighbours| is_past_smear(neighbours, neighbours[frame_points - 1]))?
            + frame_points
            - 1;
        Some(first.min(last)..last + 1)
    };
    let call_points = trim_isolated_clicks(&loud_points);
    let call_points = &call_points[trim_smear(call_points)?];
    let extended_points: Vec<usize> = voiced_points()
        .filter(|&i| power_db[i] > peak_db - EXTENDED_RANGE_DB)
        .collect();
    let continuous_points =
        remove_tracking_errors(&extended_points, frequency_hz, frame_points, is_loud);
    let tracked_count = continuous_points.iter().filter(|&&i| is_loud(i)).count();
    let is_rough =
        (tracked_count as f64) < (1.0 - MAX_DISCARDED_FRACTION) * loud_points.len() as f64;
    let selected_points = if is_rough {
        &loud_points
    } else {
        &continuous_points
    };
    let tracked_points = &selected_points[trim_smear(selected_points)?];
    // Next to a frequency step the contour repeats its last valid value, which shows no sweep or
    // fade.
    let is_repeated =
        |k: usize| k > 0 && power_db[tracked_points[k]] == power_db[tracked_points[k - 1]];
    let unrepeated_end = trim_range(0..tracked_points.len(), |k| !is_repeated(k)).end;
    let tracked_points = &tracked_points[..if 4 * unrepeated_end > 3 * tracked_points.len() {
        unrepeated_end
    } else {
        tracked_points.len()
    }];

    let edge_points = (frame_points / 3).min((tracked_points.len() - 1) / 4);
    let interior_points = &tracked_points[edge_points..tracked_points.len() - edge_points];
    let fit_line = |points: &[usize]| {
        let mut line = LinearRegression::default();
        points
            .iter()
            .for_each(|&i| line.add((i - tracked_points[0]) as f64, frequency_hz[i], 1.0));
        line
    };
    // A call that fades slowly extends beyond its half-amplitude point by more than the frame's
    // smear.
    let count_periods = |edge: usize| {
        frequency_hz[edge].max(frequency_hz[tracked_points[0]])
            * step_s
            * tracked_points.len() as f64
    };
    let max_fade_points = (MAX_FADE_FRACTION * tracked_points.len() as f64) as usize + 1;
    let estimate_fade_points = |inward: &mut dyn Iterator<Item = &usize>| {
        let points: Vec<usize> = inward.take(max_fade_points).copied().collect();
        let smear = SMEAR_FRACTION * frame_points as f64;
        let squared_fade = (extrapolate_fade(&points, power_db).powi(2) - smear * smear).max(0.0);
        match count_periods(points[0]) > MIN_FADE_PERIODS {
            true => squared_fade.sqrt().min(0.1 * tracked_points.len() as f64),
            false => 0.0,
        }
    };
    let (first, last) = (tracked_points[0], tracked_points[tracked_points.len() - 1]);
    let (inner_first, inner_last) = (
        interior_points[0],
        interior_points[interior_points.len() - 1],
    );
    // A jump near an end would distort the regression, so the result is clamped to within 10%.
    let extrapolate = |points: &[usize], nearest: usize, target_position: f64| {
        (fit_line(points).predict(target_position))
            .clamp(0.9 * frequency_hz[nearest], 1.1 * frequency_hz[nearest])
    };
    let fit_points = (3 * edge_points)
        .max(max_fade_points / 2)
        .min(interior_points.len() - 1);
    let start_hz = extrapolate(
        &interior_points[..=fit_points],
        inner_first,
        -estimate_fade_points(&mut tracked_points.iter()),
    );
    let target_position =
        (last - first) as f64 + estimate_fade_points(&mut tracked_points.iter().rev());
    let end_hz = extrapolate(
        &interior_points[interior_points.len() - 1 - fit_points..],
        inner_last,
        target_position,
    );
    // Where a call is weak or overlaps its echoes, the contour is unreliable and must not set a
    // limit.
    let mut confidences: Vec<f64> = tracked_points
        .iter()
        .map(|&i| contour.confidence[i])
        .collect();
    let min_confidence = MIN_RELATIVE_CONFIDENCE * select_median(&mut confidences);
    let is_confident = |i: usize| {
        let neighbours = i.saturating_sub(2 * frame_points).max(inner_first)
            ..=(i + 2 * frame_points).min(inner_last);
        contour.confidence[neighbours]
            .iter()
            .step_by(frame_points / 4 + 1)
            .all(|&confidence| confidence >= min_confidence)
    };
    let peak_index = tracked_points
        .iter()
        .max_by(|&&a, &&b| power_db[a].total_cmp(&power_db[b]));
    let peak_hz = frequency_hz[*peak_index?];
    let points = interior_points.iter().map(|&i| (i, frequency_hz[i]));
    let limits = [(inner_first, start_hz), (inner_last, end_hz)]
        .into_iter()
        .chain(points);
    let range_hz = limits.fold(Band::new(peak_hz, peak_hz), |range_hz, (i, point_hz)| {
        let extends_range = point_hz < range_hz.low || point_hz > range_hz.high;
        if extends_range && (is_rough || is_confident(i)) {
            range_hz.extended_to(point_hz)
        } else {
            range_hz
        }
    });

    let is_excluded = |&&i: &&usize| {
        is_jump(
            frequency_hz[i],
            frequency_hz[i].clamp(range_hz.low, range_hz.high),
        )
    };
    let excluded_count = call_points.iter().filter(is_excluded).count();
    let has_jump = excluded_count as f64 > MAX_CLICK_FRACTION * call_points.len() as f64
        || (tracked_points.windows(2))
            .any(|pair| is_jump(frequency_hz[pair[0]], frequency_hz[pair[1]]));
    let mut sorted: Vec<f64> = tracked_points.iter().map(|&i| frequency_hz[i]).collect();
    sorted.sort_by(f64::total_cmp);
    Some(Measurement {
        span_s: call_points[0] as f64 * step_s
            ..(call_points[call_points.len() - 1] + 1) as f64 * step_s,
        start_hz,
        end_hz,
        range_hz,
        peak_hz,
        slope_hz_per_s: fit_line(interior_points).slope() / step_s,
        mean_hz: sorted.iter().sum::<f64>() / sorted.len() as f64,
        quartiles_hz: [1, 2, 3].map(|quarter| sorted[quarter * sorted.len() / 4]),
        is_rough,
        has_jump,
        fm_rate_hz: modulation::estimate_fm_rate(frequency_hz, tracked_points)
            .filter(|_| !is_rough)
            .map(|cycles_per_point| cycles_per_point / step_s),
        am_rate_hz: modulation::estimate_am_rate(
            &power_db[call_points[0]..=call_points[call_points.len() - 1]],
        )
        .map(|cycles_per_point| cycles_per_point / step_s),
        landmarks: SweepLandmarks::measure(contour, tracked_points)
            .filter(|_| !is_rough && !has_jump),
    })
}

/// Removes short sounds at either end that are well separated from the other points.
fn trim_isolated_clicks(points: &[usize]) -> &[usize] {
    let max_gap = (MIN_CLICK_GAP_FRACTION * points.len() as f64) as usize + 1;
    let is_click =
        |group: &&[usize]| (group.len() as f64) < MAX_CLICK_FRACTION * points.len() as f64;
    let groups = || points.chunk_by(|a, b| b - a <= max_gap);
    let count_points =
        |groups: &mut dyn Iterator<Item = &[usize]>| groups.map(<[_]>::len).sum::<usize>();
    let leading_count = count_points(&mut groups().take_while(is_click));
    let trailing_count = count_points(&mut groups().rev().take_while(is_click));
    // A call may be all clicks.
    match 4 * (leading_count + trailing_count) < points.len() {
        true => &points[leading_count..points.len() - trailing_count],
        false => points,
    }
}

/// The number of points beyond `inward_points[0]` at which a raised-cosine fade would reach
/// silence.
fn extrapolate_fade(inward_points: &[usize], power_db: &[f64]) -> f64 {
    let max_db = inward_points
        .iter()
        .map(|&i| power_db[i])
        .fold(f64::MIN, f64::max);
    let phase = |i: usize| (1.0 - 2.0 * 10f64.powf((power_db[i] - max_db) / 20.0)).acos() / PI;
    let edge = inward_points[0];
    // A level that rises throughout is the call's envelope, not a fade.
    match inward_points[..3 * inward_points.len() / 4]
        .iter()
        .find(|&&i| phase(i) > 0.85)
    {
        Some(&i) if phase(edge) < 0.75 => {
            edge.abs_diff(i) as f64 * phase(edge) / (phase(i) - phase(edge))
        }
        _ => 0.0,
    }
}

fn is_jump(from_hz: f64, to_hz: f64) -> bool {
    from_hz.max(to_hz) >= JUMP_RATIO * from_hz.min(to_hz)
}

/// The points that are not in a jump, nor in a short or quiet run between jumps.
fn remove_tracking_errors(
    points: &[usize],
    frequency_hz: &[f64],
    frame_points: usize,
    is_loud: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let radius = (frame_points / 4).max(1);
    let is_continuous = |k: usize| {
        let (before, after) = (
            points[k.saturating_sub(radius)],
            points[(k + radius).min(points.len() - 1)],
        );
        !is_jump(frequency_hz[before], frequency_hz[after])
    };
    let continuous_runs = find_runs((0..points.len()).map(is_continuous));
    let min_run_len =
        MIN_RUN_FRACTION * continuous_runs.iter().map(Range::len).max().unwrap_or(0) as f64;
    let is_kept = |run: &Range<usize>| {
        run.len() as f64 >= min_run_len.max(frame_points as f64)
            && run.clone().any(|k| is_loud(points[k]))
    };
    continuous_runs
        .into_iter()
        .filter(is_kept)
        .flatten()
        .map(|k| points[k])
        .collect()
}
