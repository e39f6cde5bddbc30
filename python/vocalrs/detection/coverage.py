"""Checking that a recording's sample rate and a search's band cover the target calls."""

import math
from collections.abc import Mapping

from .._base.units import format_band
from ..audio import Stream
from ..audio.recording import MAX_EXPANDED_RATE_HZ
from ..errors import AudioError
from .search import ULTRASONIC_RATE_HZ, USABLE_RATE_FRACTION, compute_band_centre

Band = tuple[float, float]

_DEFAULT_TIME_EXPANSION = 10
# A band must extend to this multiple of a species' pitch to contain its sweep.
PITCH_HEADROOM = 1.1
# A model's band may start at 0 Hz, and its calls are taken to lie within this ratio of its centre.
_MAX_EDGE_RATIO = 8
# Each is a tenth of a bat recorder's sample rate, and is not itself a standard rate.
_TIME_EXPANDED_RATES_HZ = (19_200, 25_600, 28_800, 31_250, 38_400)
_TIME_EXPANSION_ADVICE = (
    f"give time_expansion={_DEFAULT_TIME_EXPANSION} (--time-expansion {_DEFAULT_TIME_EXPANSION})"
)


def check_time_expansion(stream: Stream) -> str | None:
    """A warning if the sample rate suggests a time expansion that the file does not declare."""
    if stream.rate not in _TIME_EXPANDED_RATES_HZ or not _may_be_time_expanded(stream):
        return None
    return (
        f"{stream.rate:g} Hz is a tenth of a bat recorder's rate, so this looks slowed without"
        f" saying so. If it is, {_TIME_EXPANSION_ADVICE}; if not, give 1"
    )


def check_species_coverage(
    stream: Stream, band: Band, pitches_hz: Mapping[str, float]
) -> str | None:
    """A warning that names the species whose pitch is too high for the sample rate.

    `band` is the model's. Raises `AudioError` if every species is too high.
    """
    undetectable_labels = [
        label
        for label, pitch_hz in pitches_hz.items()
        if PITCH_HEADROOM * pitch_hz > USABLE_RATE_FRACTION * stream.rate
    ]
    return (
        _report_low_sample_rate(
            stream,
            band,
            ", ".join(undetectable_labels),
            len(undetectable_labels) == len(pitches_hz),
        )
        if undetectable_labels
        else None
    )


def is_pitch_in_band(pitch_hz: float, band: Band) -> bool:
    """Whether a search of `band` shows the sweep of a species that calls at `pitch_hz`."""
    return band[0] <= pitch_hz and PITCH_HEADROOM * pitch_hz <= band[1]


def covers_band(searched_band: Band, model_band: Band, label_count: int) -> bool:
    """Whether a search of `searched_band` can find every label of a model of `model_band`.

    One label needs the middle of its band. Any one of several may call only near an edge.
    """
    low_hz, high_hz = (
        max(model_band[0], compute_band_centre(model_band) / _MAX_EDGE_RATIO),
        model_band[1],
    )
    if label_count == 1:
        low_hz, high_hz = (
            compute_band_centre(model_band),
            math.sqrt(compute_band_centre(model_band) * high_hz),
        )
    return (
        searched_band[0] <= PITCH_HEADROOM * low_hz and high_hz <= PITCH_HEADROOM * searched_band[1]
    )


def check_band_coverage(stream: Stream, band: Band, min_sample_rate_hz: float) -> str | None:
    """A warning if the sample rate excludes part of a model's `band` that contains calls.

    The top of a band contains only harmonics, so it need not be covered. Raises `AudioError` if the
    sample rate is under `min_sample_rate_hz`.
    """
    is_unusable = stream.rate < min_sample_rate_hz
    is_band_truncated = USABLE_RATE_FRACTION * stream.rate < math.sqrt(
        compute_band_centre(band) * band[1]
    )
    description = "the model's higher calls"
    return (
        _report_low_sample_rate(stream, band, description, is_unusable)
        if is_band_truncated or is_unusable
        else None
    )


def _report_low_sample_rate(
    stream: Stream, band: Band, missed_description: str, is_unusable: bool
) -> str:
    """Raise `AudioError` if `is_unusable`, and otherwise return a warning."""
    if is_unusable:
        raise AudioError(
            f"{stream.name} is sampled at {stream.rate:g} Hz, which cannot hold the model's calls"
            f" at {format_band(band)}; {format_sample_rate_advice(stream, band[1])}"
        )
    max_usable_hz = USABLE_RATE_FRACTION * stream.rate
    return (
        f"audio at {stream.rate:g} Hz holds nothing above {max_usable_hz:,.0f} Hz, so it"
        f" cannot show {missed_description}; {format_sample_rate_advice(stream, band[1])}"
    )


def format_sample_rate_advice(stream: Stream, max_frequency_hz: float) -> str:
    """Advice for a recording whose sample rate is too low for `max_frequency_hz`."""
    rate_advice = f"record at {float(f'{2 * max_frequency_hz:.2g}'):,.0f} Hz or more"
    if not _may_be_time_expanded(stream):
        return f"check any time expansion, or {rate_advice}"
    if ULTRASONIC_RATE_HZ <= _DEFAULT_TIME_EXPANSION * stream.rate <= MAX_EXPANDED_RATE_HZ / 2:
        return f"if it was slowed ten times, {_TIME_EXPANSION_ADVICE}; if not, {rate_advice}"
    return f"if it was slowed, give its time_expansion (--time-expansion); if not, {rate_advice}"


def _may_be_time_expanded(stream: Stream) -> bool:
    """Whether neither the user nor the file's metadata states a time expansion."""
    recording = stream.recording
    return not stream.call.time_expansion and not (recording and "TE" in recording.fields)
