"""The settings for a job that trains on calls."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..._base.options.configs import BatchConfig
from ..._base.options.declaring import ValidatedOptions
from ...audio import get_sample_rate, resolve_offset
from ...calls import Call
from ...detection.search import compute_band_centre
from ...errors import AudioError, NoCallError, warn
from ...settings import Settings
from .options import EstimateRequest
from .recommending import Recommendation, recommend_for_calls

MAX_CALL_SAMPLES = 25_000_000
# A call over this many times the median duration is probably an entire recording, so its limit is
# lower.
_OUTLIER_DURATION_RATIO = 500
_MAX_OUTLIER_SAMPLES = MAX_CALL_SAMPLES // 5


def get_fixed_settings(request: EstimateRequest) -> Settings | None:
    """The settings that `request` fixes, or `None` if it leaves any of them to be estimated."""
    if request.frame_length is None or request.hop is None or request.n_states is None:
        return None
    return Settings(request.frame_length, request.hop, request.n_states, request.band)


def get_settings_from_options(validated: ValidatedOptions) -> Settings | None:
    """`get_fixed_settings` for a caller that holds the options mapping."""
    return get_fixed_settings(EstimateRequest.from_options(validated))


def select_training_settings(calls: Sequence[Call], validated: ValidatedOptions) -> Settings:
    """`select_settings` for a caller that holds the options mapping."""
    request = EstimateRequest.from_options(validated)
    return select_settings(calls, request, BatchConfig.from_options(validated))


def select_settings(
    calls: Sequence[Call], request: EstimateRequest, batch_config: BatchConfig
) -> Settings:
    """The fixed or else the recommended settings, with one band for all the recordings."""
    check_call_durations(calls)
    if settings := get_fixed_settings(request):
        return replace(settings, band=settings.band or (0, get_min_sample_rate(calls) / 2))
    try:
        # A call that is too faint to estimate is still used for training, so it gives no warning.
        recommendation = recommend_for_calls(calls, request, batch_config)
    except NoCallError as error:
        raise NoCallError(
            f"there is nothing to choose settings by, so give them: {error}"
        ) from None
    file_by_rate = _get_file_by_rate(calls)
    min_rate = min(file_by_rate)
    bands = [row.settings.band for row in recommendation.classes if row.settings.band]
    if request.band is None and any(2 * compute_band_centre(band) >= min_rate for band in bands):
        # Limiting the band to the lowest Nyquist frequency would exclude a class, so the band
        # covers every class, and the recordings with a low rate are resampled.
        band = min(low for low, _ in bands), max(high for _, high in bands)
        return Settings(
            recommendation.frame_length, recommendation.hop, recommendation.n_states, band
        )
    settings = limit_band_to_nyquist(recommendation, calls)
    if settings.band and 2 * settings.band[1] >= min_rate < max(file_by_rate):
        warn(f"the band stops at {min_rate / 2:g} Hz, since {file_by_rate[min_rate]} holds no more")
    return settings


def check_call_durations(calls: Sequence[Call]) -> None:
    """Raise `AudioError` for a call too long for training, which holds several copies of it."""
    durations_s = [resolve_offset(call) - call.onset for call in calls]
    median_duration_s, max_rate = statistics.median(durations_s), max(_get_file_by_rate(calls))
    for call, duration_s in zip(calls, durations_s, strict=True):
        is_outlier = duration_s > _OUTLIER_DURATION_RATIO * median_duration_s
        max_sample_count = _MAX_OUTLIER_SAMPLES if is_outlier else MAX_CALL_SAMPLES
        if (
            duration_s * max_rate > max_sample_count
            and duration_s * get_sample_rate(call) > max_sample_count
        ):
            raise AudioError(
                f"the call at {call.onset:g} s in {call.file} is too long to learn from, lasting"
                f" {duration_s:g} s where {median_duration_s:.3g} s is usual; mark the calls in it,"
                " or leave it out"
            )


def limit_band_to_nyquist(recommendation: Recommendation, calls: Sequence[Call]) -> Settings:
    """Limit the band to the lowest Nyquist frequency. Raises if that excludes a class."""
    nyquist_hz = get_min_sample_rate(calls) / 2
    excluded_labels = [
        row.label
        for row in recommendation.classes
        if row.settings.band and row.settings.band[0] >= nyquist_hz
    ]
    if excluded_labels:
        raise AudioError(
            f"{_get_file_by_rate(calls)[2 * nyquist_hz]} holds nothing above {nyquist_hz:g} Hz,"
            f" where {excluded_labels[0]!r} calls are; leave it out, or give settings"
        )
    low_hz, high_hz = recommendation.band or (0.0, nyquist_hz)
    return Settings(
        recommendation.frame_length,
        recommendation.hop,
        recommendation.n_states,
        (low_hz, min(high_hz, nyquist_hz)),
    )


def get_min_sample_rate(calls: Sequence[Call]) -> float:
    return min(_get_file_by_rate(calls))


def _get_file_by_rate(calls: Sequence[Call]) -> dict[float, Path]:
    """One recording for each sample rate among `calls`."""
    call_by_recording = {(call.file, call.time_expansion): call for call in calls}
    return {get_sample_rate(call): call.file for call in call_by_recording.values()}
