"""Choosing the channel and band to play, from a sample of a recording's calls."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from ..._base.options.configs import DetectionConfig
from ...analysis.contour.tracking import MAX_CLIP_SAMPLES, track_contour
from ...analysis.settings.options import EstimateConfig
from ...audio import Audio, Stream
from ...batch.sampling import sort_bit_reversed
from ...detection.box_array import BoxArray
from ...detection.boxes import find_boxes, find_dominant_boxes, resolve_search_band
from ...detection.search import ULTRASONIC_BAND_HZ, ULTRASONIC_RATE_HZ, PeakSearch, is_ultrasonic
from ...errors import NoCallError

# A long recording is represented by this many evenly spaced excerpts that contain calls.
_MAX_EXCERPT_COUNT = 8
_EXCERPT_SAMPLES = 1 << 21
# At ULTRASONIC_RATE or above, the ultrasonic band is chosen if ultrasonic calls number at least
# _MIN_ULTRASONIC_RATIO times the calls that score over _MIN_CLEAR_SCORE_DB.
_MIN_CLEAR_SCORE_DB = 20
_MIN_ULTRASONIC_RATIO = 0.1


def sample_calls(stream: Stream, config: DetectionConfig, thread_count: int) -> BoxArray:
    excerpts = islice(_detect_in_excerpts(stream, config, thread_count), _MAX_EXCERPT_COUNT)
    return BoxArray.concatenate([BoxArray.from_columns(), *excerpts])


def choose_channel(calls: BoxArray, channels: Sequence[int | None]) -> int | None:
    """Return the channel of the dominant call type, or `None` if there are no `calls`."""
    if not calls:
        return None
    return channels[int(calls.channel_index[find_dominant_boxes(calls)[0]])]


def choose_search(
    stream: Stream, config: DetectionConfig, get_calls: Callable[[], BoxArray]
) -> PeakSearch:
    """Use the requested band if it has an upper limit, or else derive one from `get_calls()`."""
    sample_rate, band = stream.rate, resolve_search_band(stream, config)
    if band[1] < math.inf:
        return PeakSearch.from_band(sample_rate, band)
    calls, ultrasonic_band = (
        get_calls(),
        (max(band[0], ULTRASONIC_BAND_HZ[0]), ULTRASONIC_BAND_HZ[1]),
    )
    if sample_rate >= ULTRASONIC_RATE_HZ:
        ultrasonic_count = np.count_nonzero(calls.peak_hz > ULTRASONIC_BAND_HZ[0])
        calls = calls[calls.snr_db > _MIN_CLEAR_SCORE_DB]
        if ultrasonic_count >= _MIN_ULTRASONIC_RATIO * len(calls):
            return PeakSearch.from_band(sample_rate, ultrasonic_band)
    if not calls:
        return _estimate_clip_search(stream) or PeakSearch.from_band(
            sample_rate, (band[0], sample_rate / 2)
        )
    reference, is_dominant = find_dominant_boxes(calls)
    if is_ultrasonic(pitch_hz := float(calls.peak_hz[reference])):
        return PeakSearch.from_band(sample_rate, ultrasonic_band, pitch_hz)
    low_hz = max(0.8 * float(calls.low_hz[is_dominant].min()), pitch_hz / 4, band[0])
    high_hz = min(1.25 * float(calls.high_hz[is_dominant].max()), 16 * pitch_hz)
    return PeakSearch.from_band(sample_rate, (low_hz, high_hz), pitch_hz)


def _estimate_clip_search(stream: Stream) -> PeakSearch | None:
    """Use the contour of a clip that one call fills, where the detector has no background level."""
    if stream.length > MAX_CLIP_SAMPLES:
        return None
    clip = stream.call if stream.recording else Audio(stream.read(0, stream.length), stream.rate)
    with suppress(NoCallError):
        contour = track_contour(clip, None, EstimateConfig.from_options({}), 1)
        if contour._has_ridge():
            pitch_hz = float(np.nanmedian(contour.frequency))
            return PeakSearch.from_band(stream.rate, contour.band, pitch_hz)
    return None


def _detect_in_excerpts(
    stream: Stream, config: DetectionConfig, thread_count: int
) -> Iterator[BoxArray]:
    """Yield the calls of each excerpt that has any, in an order that covers the stream evenly."""
    excerpt_count = math.ceil(stream.length / _EXCERPT_SAMPLES)
    for index in sort_bit_reversed(range(excerpt_count)):
        span = index * stream.length // excerpt_count, (index + 1) * stream.length // excerpt_count
        if calls := find_boxes(stream, config, thread_count, span).boxes:
            yield calls
