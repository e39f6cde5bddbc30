"""`instantaneous_frequency` and `estimate`: a call's contour, and the settings that suit it."""

import math
import os
from dataclasses import replace
from typing import Any, NamedTuple, TypeGuard, Unpack

import numpy as np

from ... import _core
from ..._base import checks
from ..._base.options.common import JobsOption, get_thread_count
from ..._base.options.configs import AudioConfig
from ..._base.options.declaring import document_options, get_declared_options, resolve_options
from ..._base.options.estimating import ContourOptions, EstimateOptions
from ...audio import Source, Stream, get_sample_rate, normalise_source, resolve_offset, to_call
from ...calls import Call
from ...errors import NoCallError, OptionError, warn
from ...settings import Settings, SettingsOption
from ..contour.contour import Contour, is_contour_file, load_contour
from ..contour.tracking import prefix_errors_with_source, split_into_chunks, track_contour
from .options import EstimateConfig, EstimateRequest
from .result import Estimate

# The state count and contour length of an estimate that comes from a call's duration alone.
_FALLBACK_STATE_COUNT = 8
_FALLBACK_POINT_COUNT = 256


class _ChunkSummary(NamedTuple):
    frame_length_s: float
    evidence: float
    spans: tuple[tuple[float, float], ...]
    chunk: Call


class SingleContourOptions(ContourOptions, SettingsOption, JobsOption): ...


class SingleEstimateOptions(EstimateOptions, SettingsOption, JobsOption): ...


@document_options
def instantaneous_frequency(
    source: Source, sample_rate: float | None = None, **options: Unpack[SingleContourOptions]
) -> Contour:
    """Track a call's frequency, bandwidth and power with an adaptive Wigner window.

    Args:
        source: A path, a Call, an Audio, or an array of samples.
        sample_rate: An array's, in Hz.

    >>> import vocalrs
    >>> contour = vocalrs.instantaneous_frequency(vocalrs.examples.bat_sweep(), step=0.001)
    >>> (contour.frequency / 1000).round()
    array([nan, nan, 63., 50., 47., 45., 45., nan])
    """
    validated = resolve_options(SingleContourOptions, options)
    request = EstimateRequest.from_options(validated)
    return track_contour(
        normalise_source(source, request),
        sample_rate,
        request.apply_defaults(),
        get_thread_count(validated),
    )


@document_options
def estimate(
    source: Source | Contour,
    sample_rate: float | None = None,
    **options: Unpack[SingleEstimateOptions],
) -> Estimate:
    """Estimate a frame length, an overlap and a number of HMM states from an example call.

    A recording or an array is split into its calls, and the result is for a typical one. A Call is
    treated as one call. If a person marked it and it is too faint to track, the settings are
    derived from its duration.

    Args:
        source: A path, a Call, an Audio, an array of samples, or a Contour or its file.
        sample_rate: An array's, in Hz.

    Raises:
        NoCallError: The audio is silent, too short, or only noise.
        VocalrsError: Any other problem with the audio or the options.

    >>> import vocalrs
    >>> result = vocalrs.estimate(vocalrs.examples.elephant_rumble())
    >>> 0.5 < result.frame_length < 1, result.n_calls
    (True, 1)
    """
    validated = resolve_options(SingleEstimateOptions, options)
    if isinstance(source := _load_if_contour_file(source), Contour):
        _check_contour_keywords(source, {**options, "sample_rate": sample_rate})
    request = EstimateRequest.from_options(validated)
    return estimate_with_fallback(request, source, get_thread_count(validated), sample_rate)


def estimate_with_fallback(
    request: EstimateRequest,
    source: Source | Contour,
    thread_count: int,
    sample_rate: float | None = None,
) -> Estimate:
    """As `estimate_source`, but a marked call that cannot be tracked falls back on its duration."""
    try:
        return estimate_source(request, source, thread_count, sample_rate)
    except NoCallError as error:
        if not can_estimate_from_duration(source, request):
            raise
        result = estimate_from_duration(to_call(source, request), request)
        warn(f"{str(error).split(';')[0]}, so its settings come from its length alone")
        return result


def estimate_source(
    request: EstimateRequest,
    source: Source | Contour,
    thread_count: int,
    sample_rate: float | None = None,
) -> Estimate:
    """Estimate any type of source. Unless `request.split` is set, a Call is not split."""
    if isinstance(source := _load_if_contour_file(source), Contour):
        config = request.apply_defaults(method=source.method, follow=source.follow)
        return _estimate_contour(source, config, thread_count)
    is_single_call = isinstance(source, Call) and request.split is None
    config = request.apply_defaults(split=False if is_single_call else request.split)
    source = normalise_source(source, request)
    if config.split and isinstance(source, Call):
        return _estimate_recording(source, sample_rate, config, thread_count)
    contour = track_contour(source, sample_rate, config, thread_count)
    return _estimate_contour(contour, config, thread_count)


def _estimate_recording(
    recording: Call, sample_rate: float | None, config: EstimateConfig, thread_count: int
) -> Estimate:
    """Estimate a recording of any length, on any channel, in constant memory.

    Each chunk uses its channel with the most evidence. The result is that of the chunk with the
    median frame length, weighted by evidence, with the spans of all.
    """

    def estimate_chunk(chunk: Call) -> Estimate:
        contour = track_contour(chunk, sample_rate, config, thread_count)
        return _estimate_contour(contour, config, thread_count)

    channels = Stream(recording, sample_rate, AudioConfig(), all_channels=True).channels
    chunks = split_into_chunks(recording)
    if len(chunks) == len(channels) == 1:
        return estimate_chunk(recording)
    summaries, errors = [], []
    for chunk in chunks:
        candidates = []
        for channel in channels:
            try:
                result = estimate_chunk(call := replace(chunk, channel=channel))
            except NoCallError as error:
                errors.append(str(error))
            else:
                evidence = result.contour.evidence
                candidates.append(_ChunkSummary(result.frame_length, evidence, result.spans, call))
        if candidates:
            summaries.append(max(candidates, key=lambda summary: summary.evidence))
    if not summaries:
        raise NoCallError(errors[0])
    spans = tuple(span for summary in summaries for span in summary.spans)
    summaries.sort(key=lambda summary: summary.frame_length_s)
    cumulative_evidence = np.cumsum([summary.evidence for summary in summaries])
    median_index = np.searchsorted(cumulative_evidence, cumulative_evidence[-1] / 2)
    return replace(estimate_chunk(summaries[median_index].chunk), spans=spans)


def estimate_from_duration(call: Call, request: EstimateRequest) -> Estimate:
    """For a call that cannot be tracked: the estimate of a steady tone of the same duration."""
    state_count = request.n_states or _FALLBACK_STATE_COUNT
    config = request.apply_defaults(n_states=state_count, split=False, method="robust")
    rate, step_s = (
        get_sample_rate(call),
        (resolve_offset(call) - call.onset) / _FALLBACK_POINT_COUNT,
    )
    low_hz, high_hz = config.band or call.band
    band = low_hz, min(high_hz, rate / 2)
    frequency_hz = np.full(_FALLBACK_POINT_COUNT, sum(band) / 2)
    zeros = np.zeros(_FALLBACK_POINT_COUNT)
    span = call.onset, resolve_offset(call)
    flat_contour = Contour(
        frequency_hz, zeros, zeros, zeros, zeros + 1, call.onset, step_s, rate, band, (span,),
        "robust", config.follow, call, evidence=0.0,
    )  # fmt: skip
    result = _estimate_contour(flat_contour, config, 1)
    return replace(result, contour=replace(flat_contour, frequency=frequency_hz * np.nan))


def can_estimate_from_duration(source: object, request: EstimateRequest) -> TypeGuard[Call]:
    """Whether `estimate_from_duration` may replace the estimate of `source`."""
    if request.split or request.method != "robust":
        return False
    return isinstance(source, Call) and source.is_truth and source.offset is not None


def _load_if_contour_file(source: Source | Contour) -> Source | Contour:
    if isinstance(source, str | os.PathLike) and is_contour_file(source):
        return load_contour(source)
    return source


def _check_contour_keywords(contour: Contour, keywords: dict[str, Any]) -> None:
    """Raise if an explicit keyword differs from the value that `contour` was computed with."""
    for name in (*get_declared_options(ContourOptions), "sample_rate"):
        value = keywords.get(name)
        if value is not None and not np.array_equal(value, getattr(contour, name, ())):
            raise OptionError(
                f"{name}={value!r} cannot change a contour that is already computed;"
                " give it when computing the contour, or pass the recording"
            )


def _estimate_contour(contour: Contour, config: EstimateConfig, thread_count: int) -> Estimate:
    with prefix_errors_with_source(contour.source):
        _check_can_estimate(contour, config)
        if config.method == "thesis":
            return build_estimate(_core.estimate_thesis(contour, config), contour, config)
        spans = contour.spans if config.split else [(contour.spans[0][0], contour.spans[-1][1])]
        slices = [contour.points(*span) for span in spans]
        point_ranges = [(points.start, points.stop) for points in slices]
        core_result = _core.estimate_robust(contour, point_ranges, config, thread_count)
        return build_estimate(core_result, contour, config)


def _check_can_estimate(contour: Contour, config: EstimateConfig) -> None:
    is_thesis = config.method == "thesis"
    if not contour.spans:
        advice = "check any band given" if is_thesis else "use a smaller step"
        raise NoCallError(
            "no call found: nothing stands out from the background noise; select a call, or"
            f" {advice}"
        )
    for name, value_s in (("frame_length", config.frame_length), ("hop", config.hop)):
        if (value_s or math.inf) * contour.sample_rate < 0.999:
            raise OptionError(
                f"{name} is under one sample, {1 / contour.sample_rate:.3g} s; raise it"
            )
    if is_thesis and not math.isclose(contour.step * contour.sample_rate, 1, rel_tol=1e-3):
        raise OptionError("the thesis method needs a contour at every sample; leave step out")


def build_estimate(
    core_result: "_core.EstimateTuple", contour: Contour, config: EstimateConfig
) -> Estimate:
    """Wrap the core's result, whose times are relative to the start of `contour`."""
    frame_length, hop, boundaries, spans, frame_length_interval, n_states_interval = core_result
    band = config.band and contour.band if config.method == "thesis" else contour.band
    start_s, state_count = contour.start, len(boundaries) - 1
    if state_count > checks.MAX_STATE_COUNT:
        raise OptionError(
            f"these options give {state_count} states, and the limit is"
            f" {checks.MAX_STATE_COUNT}; raise state_threshold, or pass one call"
        )
    return Estimate(
        settings=checks.construct_unchecked(
            Settings, frame_length=frame_length, hop=hop, n_states=state_count, band=band
        ),
        state_boundaries=np.array([start_s + time for time in boundaries]),
        spans=tuple([(start_s + onset, start_s + offset) for onset, offset in spans]),
        contour=contour,
        options=config,
        frame_length_interval=frame_length_interval,
        n_states_interval=n_states_interval,
    )
