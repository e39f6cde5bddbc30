"""Choosing the calls that a report shows."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median

import numpy as np
from numpy.typing import NDArray

from ...analysis.settings.estimator import estimate
from ...analysis.settings.result import Estimate
from ...audio import get_recording_duration, get_sample_rate
from ...calls import Call
from ...errors import VocalrsError
from ...settings import SPEECH_SETTINGS, Settings
from .report_data import ReportData

_MIN_CANDIDATE_COUNT = 12
_MARGIN_FRACTION = 0.3
_MIN_CLASS_CALL_COUNT = 3
# A longer call, such as a whole file with one label, is truncated to these limits.
_MAX_EXAMPLE_DURATION_S = 20.0
_MAX_EXAMPLE_SAMPLES = 1 << 21


@dataclass(frozen=True)
class Example:
    """A call to show, with its estimate at the recommended settings, or `None` if that failed."""

    call: Call
    estimate: Estimate | None

    @property
    def span(self) -> tuple[float, float]:
        """The onset and offset to show, in seconds: the call with a margin on each side."""
        recording_end_s = get_recording_duration(self.call)
        onset, offset = self.call.onset, self.call.offset or recording_end_s
        max_duration_s = min(
            _MAX_EXAMPLE_DURATION_S, _MAX_EXAMPLE_SAMPLES / get_sample_rate(self.call)
        )
        if self.estimate:
            # A clip may be mostly background.
            estimated_onset, estimated_offset = self.estimate.state_boundaries[[0, -1]].tolist()
            if (
                0 < estimated_offset - estimated_onset < (offset - onset) / 2
                or offset - onset > max_duration_s
            ):
                onset, offset = estimated_onset, estimated_offset
        offset = min(onset + max_duration_s, offset)
        margin_s = _MARGIN_FRACTION * (offset - onset)
        return max(onset - margin_s, 0), min(offset + margin_s, recording_end_s)

    @property
    def excerpt(self) -> Call:
        return replace(self.call, onset=self.span[0], offset=self.span[1])

    @property
    def speech_state_boundaries(self) -> NDArray[np.float64] | None:
        """The state boundaries at the `SPEECH` settings, or `None` if the call is too short."""
        if (
            self.estimate is None
            or np.ptp(self.estimate.state_boundaries)
            < SPEECH_SETTINGS.n_states * SPEECH_SETTINGS.hop
        ):
            return None
        try:
            return estimate(
                self.estimate.contour, settings=SPEECH_SETTINGS, split=False
            ).state_boundaries
        except VocalrsError:
            return None


def group_by_label(calls: Sequence[Call]) -> dict[str | None, list[Call]]:
    """Group calls in label order, with classes under `_MIN_CLASS_CALL_COUNT` next to last, and
    unlabelled calls last.
    """
    classes = defaultdict(list)
    for call in calls:
        classes[call.label].append(call)
    order = sorted(
        classes, key=lambda x: (x is None, len(classes[x]) < _MIN_CLASS_CALL_COUNT, x or "")
    )
    return {label: classes[label] for label in order}


def build_example(call: Call, report: ReportData) -> Example:
    recommended = report.settings
    contour_options = {
        name: value
        for name, value in recommended.options.items()
        if name in ("method", "follow", "band")
    }
    fixed_settings = Settings(
        recommended.frame_length,
        min(recommended.hop, recommended.frame_length),
        recommended.n_states,
    )
    with suppress(VocalrsError):
        return Example(call, estimate(call, settings=fixed_settings, **contour_options))
    # The call may be shorter than the recommended frame, so estimate its own frame length.
    with suppress(VocalrsError):
        return Example(call, estimate(call, n_states=recommended.n_states, **contour_options))
    return Example(call, None)


def select_typical_examples(
    calls: Sequence[Call], report: ReportData, max_count: int
) -> list[Example]:
    """Select, from evenly spaced `calls`, those nearest the median duration and pitch.

    The cost is the Euclidean distance in log duration and log pitch, plus half the log roughness.
    """
    indices = np.unique(
        np.linspace(0, len(calls) - 1, max(_MIN_CANDIDATE_COUNT, 2 * max_count)).round()
    )
    candidates = [build_example(calls[int(i)], report) for i in indices]
    ranked = [
        (candidate, _compute_example_features(candidate.estimate))
        for candidate in candidates
        if candidate.estimate
    ]
    if not ranked:
        return candidates[:max_count]
    medians = [median(column) for column in zip(*(features for _, features in ranked), strict=True)]
    ranked.sort(key=lambda pair: math.dist(pair[1][:2], medians[:2]) + pair[1][2] / 2)
    return [candidate for candidate, _ in ranked[:max_count]]


def _compute_example_features(estimate: Estimate) -> tuple[float, float, float]:
    """Return (log duration, median log pitch, log roughness).

    Roughness is 1 plus the total variation of the log pitch, which noise increases.
    """
    log_pitch = np.log(estimate.contour.frequency[estimate.contour.frequency >= 0] + 1e-9)
    log_pitch = log_pitch if len(log_pitch) else np.zeros(1)
    duration_s = float(np.ptp(estimate.state_boundaries))
    return (
        math.log(duration_s + 1e-9),
        float(np.median(log_pitch)),
        math.log1p(np.abs(np.diff(log_pitch)).sum()),
    )
