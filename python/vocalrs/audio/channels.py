"""Selection of the strongest channel of a recording, discounting mains hum."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..errors import AudioError
from .recording import Recording

# Hum is measured on evenly spaced excerpts of the recording.
_MAX_EXCERPT_COUNT = 16
_EXCERPT_S = 0.25
_MAX_EXCERPT_SAMPLES = 1 << 17
# A channel is hum if all three conditions hold.
# 1. It is stationary: max_power < _MAX_HUM_POWER_RATIO * min_power over the excerpts.
_MAX_HUM_POWER_RATIO = 1.2
# 2. It is low in frequency: power(x[t + lag] - x[t]) < _MAX_HUM_DIFFERENCE_RATIO * min_power.
_DIFFERENCE_LAG_S = 0.00025
_MAX_HUM_DIFFERENCE_RATIO = 0.4
# 3. Another channel is active: its max_power exceeds both _MIN_ACTIVE_POWER_RATIO times its own
# min_power, and _MIN_ACTIVE_POWER_FRACTION times the min_power of the hum.
_MIN_ACTIVE_POWER_RATIO = 4.0
_MIN_ACTIVE_POWER_FRACTION = 1e-4
# Hum is over-subtracted by this factor, because its power varies over spans shorter than a cycle.
_HUM_SUBTRACTION_FACTOR = 1.5


def select_channel(recording: Recording, blocks: Iterable[NDArray[np.float32]]) -> int:
    """Return the index of the channel with the most energy in `blocks`, after subtracting hum."""
    sizes, powers = zip(*((len(block), _compute_powers(block)) for block in blocks), strict=True)
    energies = np.dot(sizes, powers)
    energies_above_hum = energies - _HUM_SUBTRACTION_FACTOR * sum(sizes) * _measure_hum_powers(
        recording
    )
    return int((energies_above_hum if energies_above_hum.max() > 0 else energies).argmax())


def _compute_powers(frames: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return each channel's variance, which ignores the DC offset of a disconnected channel."""
    if not len(frames):
        return np.zeros(frames.shape[1])
    with np.errstate(invalid="ignore", over="ignore"):
        return np.array([float(column.var()) for column in frames.T])


@lru_cache(maxsize=256)
def _measure_hum_powers(recording: Recording) -> NDArray[np.float64]:
    """Return the power of each channel that is hum throughout, and 0 for the others."""
    excerpt_frames = min(
        round(_EXCERPT_S * recording.header_rate) + 1,
        _MAX_EXCERPT_SAMPLES // recording.channel_count,
    )
    if (excerpt_count := min(recording.frame_count // excerpt_frames, _MAX_EXCERPT_COUNT)) > 3:
        with suppress(AudioError):
            starts = (
                np.linspace(0, recording.frame_count - excerpt_frames, excerpt_count)
                .astype(int)
                .tolist()
            )
            excerpts = [recording.read(start, start + excerpt_frames) for start in starts]
            powers = np.array(list(map(_compute_powers, excerpts)))
            if np.isfinite(powers).all():
                min_power, max_power = powers.min(axis=0), powers.max(axis=0)
                lag = round(_DIFFERENCE_LAG_S * recording.header_rate) or 1
                is_low_frequency = (
                    _compute_powers(excerpts[0][lag:] - excerpts[0][:-lag])
                    < _MAX_HUM_DIFFERENCE_RATIO * min_power
                )
                has_active_channel = (
                    max_power[max_power > _MIN_ACTIVE_POWER_RATIO * min_power].max(initial=0)
                    > _MIN_ACTIVE_POWER_FRACTION * min_power
                )
                return np.where(
                    (max_power < _MAX_HUM_POWER_RATIO * min_power)
                    & is_low_frequency
                    & has_active_channel,
                    min_power,
                    0.0,
                )
    return np.zeros(recording.channel_count)
