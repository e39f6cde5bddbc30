"""Computing the contour of a source."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ... import _core
from ..._base import checks
from ..._base.options.configs import AudioConfig
from ...audio import (
    Audio,
    Source,
    add_context,
    compute_frame_range,
    load_source,
    open_recording,
    to_call,
)
from ...calls import Call
from ...errors import AudioError, NoCallError, OptionError, VocalrsError
from ..settings.options import EstimateConfig
from .contour import Contour

Band = tuple[float, float]

MAX_POINTS = 100_000_000
# A contour and its intermediate arrays take about 16 bytes for each sample.
MAX_SAMPLES = 64_000_000
# A longer recording is searched for calls in chunks of this many samples.
CHUNK_SAMPLES = 1 << 24
# A recording of up to this many samples may be one call, cut out with no background.
MAX_CLIP_SAMPLES = 1 << 20
# With `f0_range`, ridges are sought up to this harmonic of its upper limit.
_MAX_HARMONIC = 16


@contextmanager
def prefix_errors_with_source(source: Source | None) -> Iterator[None]:
    """If `source` is a Call, prefix any `VocalrsError` with its file, time span and band."""
    try:
        yield
    except VocalrsError as error:
        if not isinstance(source, Call):
            raise
        span = "" if source.offset is None else f", {source.onset:g}-{source.offset:g} s"
        span += f", {source.low_hz or 0:g}-{source.high_hz:g} Hz" if source.high_hz else ""
        raise type(error)(f"{source.file}{span}: {error}") from None


class Contours(NamedTuple):
    """The contours from one analysis. `fundamental` is `None` unless the options follow it."""

    strongest: Contour
    fundamental: Contour | None


def track_contour(
    source: Source, sample_rate: float | None, config: EstimateConfig, thread_count: int
) -> Contour:
    """Compute the contour of `source` that `config.follow` names."""
    contours = track_contours(source, sample_rate, config, thread_count)
    return contours.fundamental or contours.strongest


def track_contours(
    source: Source, sample_rate: float | None, config: EstimateConfig, thread_count: int
) -> Contours:
    """Analyse `source`. A Call with no ridge is analysed again with the audio on either side."""
    if (
        not isinstance(source, Call)
        or source.offset is None
        or config.split
        or config.method == "thesis"
    ):
        return _track_source(source, sample_rate, config, thread_count)
    try:
        contours = _track_source(source, sample_rate, config, thread_count)
    except NoCallError:
        if context_contours := _track_in_context(source, config, thread_count):
            return context_contours
        raise
    if contours.strongest._has_ridge():
        return contours
    context_contours = _track_in_context(source, config, thread_count)
    if context_contours and context_contours.strongest._has_ridge():
        return context_contours
    return contours


def _track_in_context(call: Call, config: EstimateConfig, thread_count: int) -> Contours | None:
    """A faint or noisy call may stand out only against the background on either side."""
    with suppress(NoCallError):
        strongest, fundamental = _track_source(add_context(call), None, config, thread_count)
        if (strongest := _crop_contour(strongest, call.onset, call.end)).spans:
            cropped = fundamental and _crop_contour(fundamental, call.onset, call.end)
            return Contours(strongest, cropped)
    return None


def split_into_chunks(call: Call) -> list[Call]:
    """Split `call` into equal chunks of at most `CHUNK_SAMPLES`, counted over all channels."""
    recording = open_recording(call.file)
    start_sample, end_sample = compute_frame_range(call, recording)
    chunk_count = math.ceil((end_sample - start_sample) * recording.channel_count / CHUNK_SAMPLES)
    if chunk_count < 2:
        return [call]
    boundaries_s = np.linspace(
        start_sample, end_sample, chunk_count + 1
    ).round() / recording.get_sample_rate(call.time_expansion)
    return [
        replace(call, onset=onset, offset=offset)
        for onset, offset in pairwise(boundaries_s.tolist())
    ]


def _crop_contour(contour: Contour, onset: float, offset: float) -> Contour:
    points = contour.points(onset, offset)
    spans = ((max(first, onset), min(last, offset)) for first, last in contour.spans)
    return replace(
        contour,
        frequency=contour.frequency[points],
        bandwidth=contour.bandwidth[points],
        power=contour.power[points],
        window=contour.window[points],
        confidence=contour.confidence[points],
        salience=contour.salience[points],
        start=contour.start + points.start * contour.step,
        # A span of under a quarter of the call's duration is the tail of an adjacent call.
        spans=tuple(span for span in spans if span[1] - span[0] > (offset - onset) / 4),
    )


def _track_source(
    source: Source, sample_rate: float | None, config: EstimateConfig, thread_count: int
) -> Contours:
    _check_sample_count(source)
    audio, resolved_source = load_source(source, sample_rate)
    rate = audio.sample_rate
    call_band = resolved_source.band if isinstance(resolved_source, Call) else (0, math.inf)
    band = resolve_band(config, call_band, rate)
    band_config = config if band == config.band else config.replace_fields(band=band)
    with prefix_errors_with_source(resolved_source):
        check_config_for_audio(band_config, rate, len(audio.samples))
        strongest, fundamental = _core.compute_contours(
            audio.samples, rate, band_config, thread_count
        )
    strongest_config = config.replace_fields(follow="strongest") if fundamental else config
    return Contours(
        build_contour(strongest, audio.start, rate, strongest_config, resolved_source),
        fundamental and build_contour(fundamental, audio.start, rate, config, resolved_source),
    )


def build_contour(
    core_result: "_core.ContourParts",
    start_s: float,
    rate: float,
    config: EstimateConfig,
    source: Call | Audio,
) -> Contour:
    """Wrap the core's arrays. `start_s` is the time of the first sample in the recording."""
    columns, step, point_ranges, band, evidence = core_result
    frequency, bandwidth, power, window, confidence, salience = columns
    return checks.construct_unchecked(
        Contour,
        frequency=frequency,
        bandwidth=bandwidth,
        power=power,
        window=window,
        confidence=confidence,
        start=start_s,
        step=step,
        sample_rate=rate,
        band=(config.band[0], min(config.band[1], rate / 2)) if config.band else band,
        spans=tuple(
            [(start_s + first * step, start_s + (end - 1) * step) for first, end in point_ranges]
        ),
        method=config.method,
        follow=config.follow,
        source=source,
        salience=salience,
        evidence=evidence,
    )


def _check_sample_count(source: Source) -> None:
    if not isinstance(source, Call | str | os.PathLike):
        return
    call = to_call(source, AudioConfig())
    start_sample, end_sample = compute_frame_range(call, recording := open_recording(call.file))
    if end_sample - start_sample > MAX_SAMPLES:
        max_duration_s = MAX_SAMPLES / recording.get_sample_rate(call.time_expansion)
        raise AudioError(
            f"{call.file}: a contour covers at most {MAX_SAMPLES:,} samples, which here is"
            f" {max_duration_s:.0f} s; pass a part of it, or its calls as detect finds them"
        )


def resolve_band(config: EstimateConfig, call_band: Band, rate: float) -> Band | None:
    """The band to search: that of `config` within `call_band` and the harmonics of `f0_range`."""
    band = _intersect_band(config.band, call_band, rate)
    if config.f0_range is None:
        return band
    return _intersect_band(band, (config.f0_range[0], _MAX_HARMONIC * config.f0_range[1]), rate)


def _intersect_band(band: Band | None, limits: Band, rate: float) -> Band | None:
    """The intersection of `band` and `limits`, such as a call's own band; `band` if it is empty."""
    if limits == (0, math.inf):
        return band
    low, high = band or (0.0, rate / 2)
    intersection = max(low, limits[0]), min(high, limits[1])
    return intersection if intersection[0] < intersection[1] else band


def check_config_for_audio(config: EstimateConfig, rate: float, sample_count: int) -> None:
    """Raise if an option is valid in general, but not for audio of this rate and length."""
    if config.band and config.band[0] >= rate / 2:
        raise OptionError(
            f"the band starts at {config.band[0]:g} Hz, but audio at {rate:g} Hz holds nothing"
            f" above {rate / 2:g} Hz; lower the band, or check the sample rate"
        )
    if sample_count == 0:
        return
    if config.f0_range and config.f0_range[0] >= rate / 2:
        raise OptionError(
            f"f0_range starts at {config.f0_range[0]:g} Hz, but audio at {rate:g} Hz holds nothing"
            f" above {rate / 2:g} Hz; lower f0_range, or check the sample rate"
        )
    if config.step and not 0.999 <= config.step * rate <= sample_count:
        raise OptionError(
            f"step is in seconds, from one sample ({1 / rate:.3g}) to the audio's length"
            f" ({sample_count / rate:.3g}), not {config.step:g}"
        )
    if config.windows and config.windows[0] > sample_count:
        raise OptionError(
            f"every window is longer than the audio's {sample_count} samples; shorten them"
        )
    step_samples = (
        config.step * rate if config.step else 1 if config.method == "thesis" else math.inf
    )
    if sample_count / step_samples > MAX_POINTS:
        raise AudioError(
            f"the contour would have {sample_count / step_samples:,.0f} points, and the limit is"
            f" {MAX_POINTS:,}; pass a shorter segment or a larger step"
        )
