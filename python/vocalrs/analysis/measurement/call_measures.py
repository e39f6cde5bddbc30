"""The measures of one call."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ...audio import add_context, read_audio
from ...batch import Row
from ...calls import Call
from ...errors import NoCallError
from ..contour.contour import Contour
from ..contour.tracking import prefix_errors_with_source, track_contours
from ..settings.options import EstimateConfig

# A detector's box ends where the call fades, which can be far below the top of a bat's sweep. Its
# band is therefore widened by these factors.
_BAT_BAND_EXPANSION = 1.5
_BAND_EXPANSION = 1.15
# Context on either side of a detector's box, as a fraction of its duration.
_BOX_CONTEXT_FRACTION = 0.05
_MIN_BAT_FREQUENCY_HZ = 9000
_BAT_MEASURES = (
    "characteristic_s", "characteristic_hz", "characteristic_slope_hz_per_s", "knee_s", "knee_hz",
)  # fmt: skip
_TIME_COLUMNS = ("onset_s", "offset_s", "characteristic_s", "knee_s")
# A call with a lower SNR or mean confidence is flagged as "faint".
_MIN_SNR_DB = 6
_MIN_CONFIDENCE = 0.4
# A call is "partly traced" if under this fraction of the points within `_LOUD_RANGE_DB` of its peak
# have a frequency.
_MIN_TRACED_FRACTION = 0.85
_LOUD_RANGE_DB = 12
# So is one whose spectral peak is beyond its contour's range by this ratio.
_MAX_PEAK_RATIO = 1.5
# A sound extends this far below its peak power, but not below this fraction of its peak salience.
_SOUND_RANGE_DB = 20
_MIN_RELATIVE_SALIENCE = 0.003
# A lesser fraction of points without a frequency is only the smear of the call's ends.
_MIN_UNTRACED_FRACTION = 0.1
# It is "several sounds" if it has a silence of over this fraction of its duration.
_MAX_GAP_FRACTION = 0.05
# A lower harmonicity means that sounds outside the call's band mask its periodicity.
_MIN_HARMONICITY_DB = -10
# The number of evenly spaced voiced points at which the core tests the pitch period.
_PERIOD_SAMPLE_COUNT = 9
# The median frequency is on a formant if over `_LOW_POINT_FRACTION` of the voiced points are below
# median / `_FORMANT_RATIO`.
_FORMANT_RATIO = 2.5
_LOW_POINT_FRACTION = 0.2


class Measurement(NamedTuple):
    """A call's contour and measures.

    `values` also has `onset_s`, `offset_s` and the times of the bat landmarks, all in seconds from
    the start of the recording.
    """

    contour: Contour
    values: Row


def measure_call(call: Call, config: EstimateConfig, thread_count: int) -> Measurement:
    """Measure one call. The `doubt` column lists the reasons to distrust the result."""
    if call.status != "marked" and call.high_hz:
        expansion = _BAT_BAND_EXPANSION if call.high_hz > _MIN_BAT_FREQUENCY_HZ else _BAND_EXPANSION
        low_hz = None if config.follow == "fundamental" else call.band[0] / _BAND_EXPANSION
        call = replace(call, low_hz=low_hz, high_hz=expansion * call.high_hz)
        call = add_context(call, _BOX_CONTEXT_FRACTION)
    f0_config = config.replace_fields(follow="fundamental")
    strongest, f0_contour = track_contours(call, None, f0_config, thread_count)
    # An unvoiced call is measured on its strongest component, so that it still has a duration.
    contour = strongest
    if config.follow == "fundamental" and f0_contour and f0_contour._has_ridge():
        contour = f0_contour
    with prefix_errors_with_source(call):
        sound_indices = _find_sound_points(strongest)
    contour_measures, is_rough, has_leap = _core.measure_contour(contour) or ({}, False, False)
    values: Row = dict.fromkeys((*_TIME_COLUMNS, "min_hz", "max_hz", "characteristic_hz"))
    values |= contour_measures
    values |= {
        name: contour.start + values[name] for name in _TIME_COLUMNS if values[name] is not None
    }
    if (values["characteristic_hz"] or 0) < _MIN_BAT_FREQUENCY_HZ:
        values |= dict.fromkeys(_BAT_MEASURES)
    # A call's noisy parts have no frequency, but count towards its duration.
    times_s = [values["onset_s"], values["offset_s"]] if contour_measures else []
    untraced_indices = sound_indices[~(contour.frequency[sound_indices] > 0)]
    if not times_s or len(untraced_indices) > _MIN_UNTRACED_FRACTION * len(sound_indices):
        indices = untraced_indices if times_s else sound_indices
        times_s += (contour.start + indices[[0, -1]] * contour.step).tolist()
    values |= {"onset_s": min(times_s), "offset_s": max(times_s)}
    min_frequency_hz = max(call.band[0], config.band[0] if config.band else 0)
    values |= _measure_waveform(
        call, contour, f0_contour, (values["onset_s"], values["offset_s"]), min_frequency_hz
    )
    if (values["harmonicity_db"] or 0) < _MIN_HARMONICITY_DB:
        values["harmonicity_db"] = None
    if contour_measures:
        values |= _reconcile_frequencies(values, config.f0_range)
    elif values["peak_frequency"]:
        values["peak_hz"] = values["peak_frequency"] * contour.sample_rate
    if config.follow != contour.follow:
        values |= {name: None for name in values if "hz" in name and name != "am_rate_hz"}
    quality_flags = {
        "no contour": not contour_measures,
        "partly traced": contour_measures
        and (_has_untraced_part(strongest, sound_indices) or _misses_peak(contour, values)),
        "several sounds": _has_gap(strongest, values["onset_s"], values["offset_s"]),
        "rough": is_rough,
        "leaps": (has_leap or _is_tracking_formant(contour, values)) and not is_rough,
        "faint": (values["snr_db"] is not None and values["snr_db"] < _MIN_SNR_DB)
        or (contour_measures and _compute_mean_confidence(contour, values) < _MIN_CONFIDENCE),
        "unvoiced": config.follow == "fundamental" and values["voiced_share"] < 0.5,
        "at the band's edge": any(
            edge_hz and abs((values[name] or 0) / edge_hz - 1) < 0.005
            for name, edge_hz in zip(("min_hz", "max_hz"), config.band or call.band, strict=True)
        ),
    }
    values["doubt"] = "; ".join(name for name, is_set in quality_flags.items() if is_set) or None
    return Measurement(contour, values | {"channel": contour.channel})


def _is_tracking_formant(contour: Contour, values: Row) -> bool:
    """Whether the loud part of the contour tracks a formant, while the quiet parts track F0."""
    if contour.follow != "fundamental" or not values.get("median_hz"):
        return False
    voiced_hz = contour.frequency[contour.frequency > 0]
    return bool(np.mean(voiced_hz < values["median_hz"] / _FORMANT_RATIO) > _LOW_POINT_FRACTION)


def _find_sound_points(contour: Contour) -> NDArray[np.intp]:
    """The indices of the strongest sound's points that are near its peak, with a ridge or not."""
    sounds = [contour.points(*span) for span in contour.spans]
    points = max(sounds, key=lambda points: contour.salience[points].sum(), default=slice(0))
    salience, power_db = contour.salience[points], contour.power[points]
    if not len(salience):
        raise NoCallError("no call found at any point of the contour; use a smaller step")
    is_salient = salience >= _MIN_RELATIVE_SALIENCE * salience.max()
    is_near_peak = power_db >= power_db[is_salient].max() - _SOUND_RANGE_DB
    return np.flatnonzero(is_salient & is_near_peak) + int(points.start)


def _reconcile_frequencies(values: Row, f0_range: tuple[float, float] | None) -> Row:
    """The frequencies, with `min_hz` and `max_hz` as bounds of all the others.

    The core takes no limit from a doubtful point, and extrapolates `start_hz` and `end_hz`.
    """
    low_hz, high_hz = f0_range or (0, math.inf)
    min_hz = max(min(values["min_hz"], values["q25_hz"], values["mean_hz"]), low_hz)
    max_hz = min(max(values["max_hz"], values["q75_hz"], values["mean_hz"]), high_hz)
    ends = {name: min(max(values[name], min_hz), max_hz) for name in ("start_hz", "end_hz")}
    return ends | {"min_hz": min_hz, "max_hz": max_hz, "bandwidth_hz": max_hz - min_hz}


def _has_untraced_part(contour: Contour, sound_indices: NDArray[np.intp]) -> bool:
    power_db = contour.power[sound_indices]
    loud_indices = sound_indices[power_db > power_db.max() - _LOUD_RANGE_DB]
    return bool(np.mean(contour.frequency[loud_indices] > 0) < _MIN_TRACED_FRACTION)


def _misses_peak(contour: Contour, values: Row) -> bool:
    """Whether the peak of the call's spectrum is far from the strongest component's range."""
    if contour.follow != "strongest" or not values["peak_frequency"] or not values["max_hz"]:
        return False
    peak_hz = values["peak_frequency"] * contour.sample_rate
    return not values["min_hz"] / _MAX_PEAK_RATIO < peak_hz < _MAX_PEAK_RATIO * values["max_hz"]


def _compute_mean_confidence(contour: Contour, values: Row) -> float:
    """The mean over the call's points that have a frequency."""
    points = contour.points(values["onset_s"], values["offset_s"])
    confidence = contour.confidence[points][contour.frequency[points] > 0]
    return float(confidence.sum() / max(len(confidence), 1))


def _has_gap(contour: Contour, onset_s: float, offset_s: float) -> bool:
    """Whether separate sounds lie between the two times, with a long silence between them."""
    spans = [span for span in contour.spans if span[1] > onset_s and span[0] < offset_s]
    max_gap_s = _MAX_GAP_FRACTION * (offset_s - onset_s)
    return any(after[0] - before[1] > max_gap_s for before, after in pairwise(spans))


def _measure_waveform(
    call: Call,
    contour: Contour,
    f0_contour: Contour | None,
    loud_span: tuple[float, float],
    min_frequency_hz: float,
) -> Row:
    """The measures that need the samples and their context: duration, SNR, entropy and voicing.

    `loud_span` is the onset and offset according to the contour, in seconds.
    """
    context_audio = read_audio(add_context(replace(call, channel=contour.channel)))
    rate, pitch_periods = context_audio.sample_rate, []

    def to_sample_range(onset_s: float, offset_s: float) -> tuple[int, int]:
        indices = [
            max(round((time - context_audio.start) * rate), 0) for time in (onset_s, offset_s)
        ]
        return indices[0], max(indices[1], indices[0] + 1)

    if f0_contour and len(voiced_indices := np.flatnonzero(f0_contour.frequency > 0)):
        odd_numbers = 2 * np.arange(_PERIOD_SAMPLE_COUNT) + 1
        indices = voiced_indices[odd_numbers * len(voiced_indices) // (2 * _PERIOD_SAMPLE_COUNT)]
        # Each position and its pitch period, both in samples.
        positions = (f0_contour.start + indices * f0_contour.step - context_audio.start) * rate
        periods = rate / f0_contour.frequency[indices]
        pitch_periods = list(zip(positions.tolist(), periods.tolist(), strict=True))
    selection = to_sample_range(contour.start, contour.start + len(contour) * contour.step)
    band = contour.band[0] / rate, contour.band[1] / rate
    span, measures = _core.measure_waveform(
        context_audio.samples,
        selection,
        to_sample_range(*loud_span),
        band,
        min_frequency_hz / rate,
        pitch_periods,
    )
    onset, offset = (context_audio.start + sample / rate for sample in span)
    call_f0_hz = (
        f0_contour.frequency[f0_contour.points(onset, offset)] if f0_contour else np.zeros(0)
    )
    voiced_fraction = np.count_nonzero(call_f0_hz > 0) / max(len(call_f0_hz), 1)
    times = {"onset_s": onset, "offset_s": offset, "duration_s": offset - onset}
    return measures | times | {"voiced_share": float(voiced_fraction)}
