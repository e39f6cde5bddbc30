"""Classifying a bat pass by its pitch, sweep, call duration and inter-call interval.

Unlike a call's spectrum, these features generalise to other recorders and sites.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._base import checks
from ..._base.store import part
from ...detection import BoxArray, Detection
from ...errors import OptionError
from ...hmm import Array, check_array

# The indices of a pass's features, which model files store in this order. All but the SNR are
# natural logarithms. A LOG_INTERVAL of 0 means that the interval is not known.
LOG_PITCH, LOG_BELOW_PEAK, LOG_ABOVE_PEAK, LOG_DURATION, SNR_DB, LOG_INTERVAL = range(6)

_MIN_SELECTED_CALLS = 3
# No bat has a search call below this pitch.
_MIN_PITCH_HZ = 8_000
# Below this pitch a bat's calls are narrowband, so a broadband sound is an insect.
_MIN_BROADBAND_PITCH_HZ = 14_000
# A sound is broadband if log(high_hz / low_hz) is greater than this.
_MIN_BROADBAND_LOG_RATIO = 0.5
_MIN_SEARCH_INTERVAL_S = 0.016


def select_loudest_calls(calls: Sequence[Detection]) -> list[Detection]:
    """The louder half of the calls outside feeding buzzes, loudest first.

    A faint call shows only part of its sweep, and a buzz does not identify a species.
    """
    ranked = sorted((x for x in calls if not x.buzz), key=lambda call: -(call.score or 0))
    return ranked[: max((len(ranked) + 1) // 2, _MIN_SELECTED_CALLS)]


def compute_pass_features(calls: Sequence[Detection]) -> Array:
    """The six features of a pass, whose `calls` are in time order."""
    boxes = BoxArray.from_detections(select_loudest_calls(calls))
    log_low, log_high, log_peak = np.log(
        np.maximum([boxes.low_hz, boxes.high_hz, boxes.peak_hz], 1)
    )
    call_features = [
        (log_low + log_peak) / 2,
        np.maximum(log_peak - log_low, 0),
        np.maximum(log_high - log_peak, 0),
        np.log(boxes.duration_s),
        np.nan_to_num(boxes.snr_db),
    ]
    intervals_s, log_interval = np.diff([x.onset for x in calls if not x.buzz]), 0.0
    if len(intervals_s) > 1:
        # Each call takes the interval to its nearer neighbour, which a missed call does not double.
        nearest_s = np.minimum(np.r_[np.inf, intervals_s], np.r_[intervals_s, np.inf])
        log_interval = math.log(max(float(np.median(nearest_s)), 1e-6))
    return np.append(np.median(call_features, axis=1), log_interval)


def is_noise(features: Array) -> bool:
    """Whether a pass is too low for a bat, too fast for search calls, or has no gaps."""
    log_pitch, log_below_peak, log_above_peak, log_duration, _, log_interval = features
    is_broadband = log_below_peak + log_above_peak > _MIN_BROADBAND_LOG_RATIO
    min_pitch_hz = _MIN_BROADBAND_PITCH_HZ if is_broadband else _MIN_PITCH_HZ
    min_log_interval = max(log_duration, math.log(_MIN_SEARCH_INTERVAL_S))
    is_too_fast = log_interval and log_interval < min_log_interval
    return bool(log_pitch < math.log(min_pitch_hz) or is_too_fast)


def is_transient(calls: Sequence[Detection]) -> bool:
    """Whether a pass is a single sound, or one burst that was detected as several boxes."""
    return calls[-1].onset - calls[0].onset < _MIN_SEARCH_INTERVAL_S


@part(
    "known_passes",
    signatures=check_array,
    classes=checks.make_sequence_check(checks.make_integer_check(0, 2**20)),
    spreads=checks.make_sequence_check(checks.check_positive),
    **dict.fromkeys(("widening", "with_length"), checks.make_sequence_check(checks.check_number)),
    **dict.fromkeys(("with_level", "freedom", "limit", "call_weight"), checks.check_positive),
)
@dataclass(frozen=True, eq=False)
class PassClassifier:
    """A nearest-neighbour classifier over the training passes.

    Attributes:
        features, class_indices: A row of features and a class for each training pass.
        scales: The variation within a species of each feature except the SNR.
        scale_slopes: The increase in the first three scales per unit of the sweep's log width.
        duration_slopes: The change in each feature except the SNR per unit of log duration. In
            open space a bat's calls are longer, lower and further apart.
        snr_slope: The increase in LOG_ABOVE_PEAK per dB, as more of a louder sweep is detected.
        degrees_of_freedom: Those of the Student's t distribution of each residual.
        max_distance: A pass further than this from every training pass is of an unknown species.
        call_weight: The weight of the call classifier's mean log odds over a pass's calls.
    """

    features: Array
    class_indices: tuple[int, ...]
    scales: tuple[float, ...] = (0.03, 0.03, 0.1, 0.45, 0.4)
    scale_slopes: tuple[float, ...] = (0.1, 0.25, 0.2)
    duration_slopes: tuple[float, ...] = (-0.1, 0, -0.1, 0, 0.4)
    snr_slope: float = 0.005
    degrees_of_freedom: float = 4
    max_distance: float = 5
    call_weight: float = 0.5

    def __post_init__(self) -> None:
        lengths = len(self.scales), len(self.scale_slopes), len(self.duration_slopes)
        expected_shape = len(self.class_indices), 6
        if self.features.shape != expected_shape or lengths != (5, 3, 5):
            raise OptionError(
                f"inconsistent pass classifier: features has shape {self.features.shape} and must"
                f" have {expected_shape}; its constants have lengths {lengths}, for (5, 3, 5)"
            )

    def compute_distances(self, features: Array) -> Array:
        """The distance to each training pass. It is heavy-tailed, as one feature is often wrong."""
        differences, means = features - self.features, (features + self.features) / 2
        residuals = np.delete(differences, SNR_DB, axis=1)
        residuals -= differences[:, [LOG_DURATION]] * self.duration_slopes
        residuals[:, LOG_ABOVE_PEAK] -= self.snr_slope * differences[:, SNR_DB]
        residuals[:, -1] *= features[LOG_INTERVAL] * self.features[:, LOG_INTERVAL] != 0
        scales = np.tile(np.array(self.scales), (len(differences), 1))
        widths = means[:, [LOG_BELOW_PEAK, LOG_BELOW_PEAK, LOG_ABOVE_PEAK]]
        scales[:, :LOG_DURATION] += np.abs(widths * self.scale_slopes)
        degrees = self.degrees_of_freedom
        costs = (degrees + 1) * np.log1p((residuals / scales) ** 2 / degrees)
        distances: Array = costs.sum(axis=1)
        return distances

    def compute_log_odds(self, features: Array, class_count: int) -> Array:
        """The log odds of each class against an unknown species."""
        log_odds = np.full(class_count, -np.inf)
        pass_log_odds = self.max_distance - self.compute_distances(features)
        np.maximum.at(log_odds, list(self.class_indices), pass_log_odds)
        return log_odds

    def compute_median_pitches(self) -> dict[int, float]:
        """The median pitch in Hz, by class index."""
        class_indices = np.array(self.class_indices)
        pitches_hz = np.exp(self.features[:, LOG_PITCH])
        return {
            index: float(np.median(pitches_hz[class_indices == index]))
            for index in sorted({*self.class_indices})
        }
