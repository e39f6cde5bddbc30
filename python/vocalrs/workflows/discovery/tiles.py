"""The axes on which calls are drawn side by side."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...analysis.settings.recommending import recommend_from_options
from ...audio import get_sample_rate, resolve_offset
from ...batch.sampling import subsample_evenly
from ...calls import Call
from ...errors import VocalrsError

_SAMPLED_CALL_COUNT = 200
_ESTIMATED_CALL_COUNT = 12
# A longer tile would take too long to draw.
_MAX_TILE_SAMPLES = 1 << 20


class TileAxes(NamedTuple):
    """In seconds and Hz."""

    duration_s: float
    band_hz: tuple[float, float]

    @classmethod
    def from_calls(cls, calls: Sequence[Call]) -> TileAxes:
        """Axes that contain 90% of the calls' durations and limits, with a margin."""
        readable, rates = [], []
        for call in subsample_evenly(calls, _SAMPLED_CALL_COUNT):
            with suppress(VocalrsError):
                rates.append(get_sample_rate(call))
                readable.append(call)
        if not readable:
            return cls(1.0, (0.0, 10_000.0))
        durations_s = [resolve_offset(call) - call.onset for call in readable]
        duration_s = min(1.4 * float(np.quantile(durations_s, 0.9)), _MAX_TILE_SAMPLES / max(rates))
        bands = [call.band for call in readable if call.high_hz]
        if not bands:
            with suppress(VocalrsError):
                recommendation = recommend_from_options(
                    subsample_evenly(readable, _ESTIMATED_CALL_COUNT),
                    {"progress": False, "jobs": 1},
                )
                bands = [recommendation.band] if recommendation.band else []
        lows, highs = np.transpose(bands or [(0, max(rates))])
        high = min(1.25 * float(np.quantile(highs, 0.9)), max(rates) / 2)
        return cls(
            max(duration_s, 1e-4), (min(0.6 * float(np.quantile(lows, 0.1)), high / 2), high)
        )
