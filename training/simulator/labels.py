"""The network's targets: where each call is, and where it starts."""

from typing import NamedTuple

import numpy as np
import scipy.ndimage
from numpy.typing import NDArray

from ..frontend import AUDIBLE, BAND_CENTRES, BAND_COUNT, BAND_WIDTHS, LOW, Array, Scale

BANDS_PER_ROW = 2
ROW_COUNT = BAND_COUNT // BANDS_PER_ROW
# A call whose matched-filter statistic is in this range is neither a positive nor a negative.
_MARGINAL_STRENGTHS = (6, 13)
# A call's times cover the frames within the first ratio of its loudest. In each frame, its rows
# cover the bands within the second ratio of that frame's loudest.
_TIME_RANGE, _BAND_RANGE = 10**-2.8, 10**-1.2
# A briefer call is widened, since the network could not be sure which frames it is in.
_MIN_FRAME_COUNT = 4


class Labels(NamedTuple):
    """Each is frames by rows. `weights` scales the loss."""

    mask: NDArray[np.bool_]
    onsets: NDArray[np.bool_]
    weights: NDArray[np.float16]


def create_labels(frame_count: int) -> Labels:
    shape = frame_count, ROW_COUNT
    return Labels(np.zeros(shape, bool), np.zeros(shape, bool), np.ones(shape, np.float16))


def compute_ownership(scale: Scale, peak_hz: float, duration_s: float) -> float:
    """Positive if `scale` should report the call, negative if not, and 0 near the border."""
    # A call is the low scale's if it is both low and long, in octaves from the border.
    lowness = min(np.log2(520 / peak_hz), np.log2(duration_s / 0.45))
    highness = np.log2(peak_hz / 15e3)
    if scale == LOW:
        return float(np.sign(lowness) * (abs(lowness + 0.2) > 0.2))
    if scale == AUDIBLE:
        return float(-np.sign(lowness - 0.5) * (abs(lowness - 0.7) > 0.2))
    return float(np.sign(highness) * (abs(highness + 0.1) > 0.1))


def _build_mask(powers: Array) -> NDArray[np.bool_]:
    """The rows near each frame's peak, with bridges that connect each frame to the next.

    Harmonics that lie far apart stay apart. Otherwise the network would join two callers too.
    """
    core = powers >= _BAND_RANGE * powers.max(axis=1, keepdims=True)
    core = scipy.ndimage.maximum_filter(core, 3)
    mask: NDArray[np.bool_] = core.reshape(len(core), ROW_COUNT, BANDS_PER_ROW).any(axis=2)
    mask[:, 1:-1] |= mask[:, :-2] & mask[:, 2:]
    peak_rows = powers.argmax(axis=1) // BANDS_PER_ROW
    for frame in range(1, len(mask)):
        before, after = max(frame - 3, 0), min(frame + 2, len(mask) - 1)
        old_row, new_row = peak_rows[frame - 1 : frame + 1]
        if abs(new_row - old_row) > 1 and not (mask[before, new_row] or mask[after, old_row]):
            mask[before + 1 : after, min(old_row, new_row) : max(old_row, new_row)] = True
    return mask


def add_call_label(
    labels: Labels, scale: Scale, powers: Array, masker: Array, span_frames: tuple[float, float]
) -> None:
    """Mark one call. `powers` is its caller's direct sound, and `masker` is the background."""
    centre = round(sum(span_frames) / 2 + 0.5)
    start = max(min(round(span_frames[0] + 0.3), centre - _MIN_FRAME_COUNT // 2), 0)
    end = min(max(round(span_frames[1] + 0.7), centre + _MIN_FRAME_COUNT // 2), len(powers))
    if span_frames[1] < 0 or start >= end:
        return
    powers = powers[start:end]
    ratios = scipy.ndimage.uniform_filter1d(powers / masker[start:end], 3, axis=0, mode="nearest")
    # Only each frame's clearest band counts, since faint broad noise cannot be told from the rest.
    peak_ratios = (ratios * np.sqrt(BAND_WIDTHS)).max(axis=1)
    strength = np.linalg.norm((peak_ratios - 1).clip(0, 30))
    if strength < _MARGINAL_STRENGTHS[0]:
        return
    energies = powers @ BAND_WIDTHS
    is_audible = (energies > _TIME_RANGE * energies.max()) & (peak_ratios > 1.5)
    frames = np.flatnonzero(is_audible)
    if not len(frames):
        return
    peak_hz = BAND_CENTRES[(powers.sum(axis=0)).argmax()] / scale.frame_s
    duration_s = (span_frames[1] - span_frames[0]) * scale.frame_s / 2
    if (ownership := compute_ownership(scale, peak_hz, duration_s)) < 0:
        return
    span = np.arange(frames[0], frames[-1] + 1)
    if len(span) < _MIN_FRAME_COUNT:
        span = np.arange(max(int(span[0]) - 1, 0), min(int(span[-1]) + 2, end - start))
    # A pause within the call takes the spectrum of the frame before it.
    sources = frames[(np.searchsorted(frames, span, "right") - 1).clip(0)]
    mask = _build_mask(scipy.ndimage.uniform_filter1d(powers[sources], 3, axis=0))
    rows = np.flatnonzero(mask.any(axis=0))
    first, last = start + span[0], start + span[-1]
    surroundings = np.s_[max(first - 3, 0) : last + 4, rows[0] : rows[-1] + 1]
    if ownership == 0 or strength < _MARGINAL_STRENGTHS[1]:
        labels.weights[surroundings] *= labels.mask[surroundings]
        return
    # A small call counts for more in each cell, and so do the gaps beside it.
    labels.weights[surroundings] = np.clip(np.sqrt(160 / mask.sum()), 0.8, 3)
    labels.mask[first : last + 1] |= mask
    if span_frames[0] > 0:
        labels.onsets[max(first - 1, 0) : first + 2] |= mask[0]
