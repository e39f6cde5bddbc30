"""Converting estimates and calls to the columns of Bokeh data sources."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vocalrs

from ..._base.units import to_printable

Columns = dict[str, Any]
Vector = NDArray[np.float64]

_MAX_POINT_COUNT = 12_000
_MAX_FRAME_COUNT = 1500
_MAX_BOX_COUNT = 300
_MAX_LABEL_COUNT = 80
_POWER_RANGE_DB = 55
# The contour line is broken at a frequency step larger than this fraction of the band.
_MIN_JUMP_FRACTION = 0.06


def build_feature_columns(contour: vocalrs.Contour | None) -> Columns:
    if contour is None:
        return {"time": [], "frequency": [], "bandwidth": [], "power": []}
    decimation = slice(None, None, math.ceil(len(contour) / _MAX_POINT_COUNT))
    power = np.maximum(contour.power[decimation], np.nanmax(contour.power) - _POWER_RANGE_DB)
    return {
        "time": contour.time[decimation],
        "frequency": contour.frequency[decimation],
        "bandwidth": contour.bandwidth[decimation],
        "power": power,
    }


def build_contour_columns(estimate: vocalrs.Estimate | None) -> Columns:
    points = build_feature_columns(estimate.contour if estimate else None)
    time, frequency = points["time"], points["frequency"]
    if estimate:
        time, frequency = _break_line_at_jumps(time, frequency, estimate.shown_band)
    return {"time": time, "frequency": frequency}


def build_boundary_columns(estimate: vocalrs.Estimate | None, view_duration_s: float) -> Columns:
    """Omit the state boundaries when the view is so wide that they would hide the call."""
    is_zoomed_in = estimate and np.ptp(estimate.state_boundaries) > view_duration_s / 30
    return {"x": estimate.state_boundaries if estimate and is_zoomed_in else []}


def build_state_columns(estimate: vocalrs.Estimate | None, view_duration_s: float) -> Columns:
    times = estimate.state_boundaries if estimate else np.zeros(0)
    centres, is_wide = (times[:-1] + times[1:]) / 2, np.diff(times) > view_duration_s / 65
    return {
        "left": times[:-1],
        "right": times[1:],
        "middle": centres,
        "number": [str(i) if has_space else "" for i, has_space in enumerate(is_wide, 1)],
        "shade": 0.16 + 0.16 * (np.arange(len(centres)) % 2),
    }


def build_frame_columns(estimate: vocalrs.Estimate | None) -> Columns:
    """Draw each frame as a bar to scale, in enough rows that overlapping frames do not touch."""
    if estimate is None:
        return {"left": [], "right": [], "top": [], "bottom": []}
    onset, offset = estimate.state_boundaries[[0, -1]]
    frame_count = max(math.floor((offset - onset - estimate.frame_length) / estimate.hop), 0) + 1
    frame_indices = np.arange(min(frame_count, _MAX_FRAME_COUNT))
    row_count = max(min(math.ceil(estimate.frame_length / estimate.hop) + 1, frame_count), 3)
    left, top = onset + estimate.hop * frame_indices, 1 - (frame_indices % row_count) / row_count
    return {
        "left": left,
        "right": left + estimate.frame_length,
        "top": top,
        "bottom": top - 0.7 / row_count,
    }


def build_box_columns(
    calls: Sequence[vocalrs.Call],
    span: tuple[float, float],
    band: tuple[float, float],
    recording_duration_s: float,
) -> Columns:
    """Give a box for each call in `span`. A call with no band fills the plot's height."""
    visible_calls = [
        x for x in calls if x.onset < span[1] and (x.offset or recording_duration_s) > span[0]
    ]
    # More boxes would hide the spectrogram. The overview still marks every call.
    visible_calls = visible_calls if len(visible_calls) <= _MAX_BOX_COUNT else []
    return {
        "left": [call.onset for call in visible_calls],
        "right": [call.offset or recording_duration_s for call in visible_calls],
        "bottom": [call.low_hz or 0 for call in visible_calls],
        "top": [call.high_hz or 2 * band[1] for call in visible_calls],
        "label_x": [max(call.onset, span[0]) for call in visible_calls],
        "label_y": [band[1]] * len(visible_calls),
        "label": [
            to_printable(x.label or "") if len(visible_calls) <= _MAX_LABEL_COUNT else ""
            for x in visible_calls
        ],
    }


def _break_line_at_jumps(
    time: Vector, frequency: Vector, band: tuple[float, float]
) -> tuple[Vector, Vector]:
    """Insert NaN at each jump, since a line across it would show frequencies that are absent."""
    jumps = (
        np.flatnonzero(np.abs(np.diff(frequency)) > _MIN_JUMP_FRACTION * (band[1] - band[0])) + 1
    )
    return np.insert(time, jumps, np.nan), np.insert(frequency, jumps, np.nan)
