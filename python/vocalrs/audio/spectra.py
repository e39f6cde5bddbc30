"""The spectrogram that all plots, thumbnails and viewers display."""

import math
import os
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base import checks
from .._base.options.configs import AudioConfig
from ..calls import Call
from ..errors import OptionError
from . import (
    Audio,
    Source,
    check_samples,
    compute_frame_range,
    get_recording_duration,
    get_sample_rate,
    load_source,
    open_recording,
    to_call,
)

MAX_SPAN_SAMPLES = 1 << 25
MAX_FRAME_SAMPLES = 1 << 21
_COLUMN_COUNT = 900
_ROW_COUNT = 320
# The limits of an automatically chosen frame length.
_MIN_AUTO_FRAME_SAMPLES = 32
_MAX_AUTO_FRAME_SAMPLES = 1 << 16
_FFT_BATCH_SAMPLES = 1 << 21
_DYNAMIC_RANGE_DB = 60

Levels = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Spectrogram:
    """`level` is dB re full scale, with a row for each frequency, from the lowest up.

    Its cells divide `span`, in seconds, and `band`, in Hz, evenly. `frame_length` is seconds.
    """

    level: Levels
    span: tuple[float, float]
    band: tuple[float, float]
    frame_length: float

    @property
    def limits(self) -> tuple[float, float]:
        """The range in dB for a colour map, which leaves the background dark."""
        peak, background = float(self.level.max()), float(np.median(self.level[::4]))
        low = max(peak - _DYNAMIC_RANGE_DB, background - 6)
        return low, max(peak + 3, low + _DYNAMIC_RANGE_DB / 2)


def spectrogram(
    source: Source,
    sample_rate: float | None = None,
    *,
    span: tuple[float, float] | None = None,
    band: tuple[float, float] | None = None,
    frame_length: float | None = None,
    hop: float | None = None,
) -> Spectrogram:
    """A spectrogram of screen size. Only the span is read, so a file may be of any length.

    A cell that covers many frames or bins holds the loudest, so no brief call is lost.

    Args:
        source: A path, a Call, an Audio, or an array of samples.
        sample_rate: An array's, in Hz.
        span: (onset, offset) in the recording's seconds. The default is the whole source.
        band: (low, high) in Hz. The default is the whole spectrum.
        frame_length: Seconds. By default the picture is as sharp in time as in frequency.
        hop: Seconds. With it, each column is one frame, as a recogniser would see it.

    >>> import vocalrs
    >>> vocalrs.spectrogram(vocalrs.examples.bat_sweep(), band=(20_000, 100_000)).level.shape
    (320, 900)
    """
    if isinstance(source, str | os.PathLike | Call):
        source = to_call(source, AudioConfig())
        recording = open_recording(source.file)
        rate, end_s = (
            recording.get_sample_rate(source.time_expansion),
            recording.get_duration(source.time_expansion),
        )
        start_s, source_span = 0.0, (source.onset, source.offset or end_s)
    else:
        source, _ = load_source(source, sample_rate)
        rate, start_s, end_s = source.sample_rate, source.start, source.start + source.duration
        source_span = start_s, end_s
    onset, offset = source_span if span is None else _check_span(span)
    if not max(onset, start_s) < min(offset, end_s):
        raise OptionError(
            f"the audio runs {start_s:g}-{end_s:g} s, so {onset:g}-{offset:g} s is empty"
        )
    if (offset - onset) * rate > MAX_SPAN_SAMPLES:
        raise OptionError(
            f"a spectrogram at this rate shows at most {MAX_SPAN_SAMPLES / rate:.4g} s; shorten the"
            " span"
        )
    low_hz, high_hz = (0.0, rate / 2) if band is None else checks.check_band("band", band)
    if low_hz >= rate / 2:
        raise OptionError(f"the audio holds nothing above {rate / 2:g} Hz; lower the band")
    band = low_hz, min(high_hz, rate / 2)
    frame_samples = _choose_frame_samples(frame_length, offset - onset, band[1] - low_hz, rate)
    if hop is not None:
        hop = checks.check_positive("hop", hop)
    centres, frames_per_column, span = _compute_frame_centres(
        onset, offset, frame_samples / rate, hop
    )
    if isinstance(source, Call):
        padding_s = frame_samples / rate
        padded_call = replace(
            source, onset=max(onset - padding_s, 0), offset=min(offset + padding_s, end_s)
        )
        source, _ = load_source(padded_call, sample_rate)
    level = _compute_levels(source, centres, frame_samples, band, frames_per_column)
    return Spectrogram(
        level if hop else _resize_rows(level.T, _COLUMN_COUNT).T, span, band, frame_samples / rate
    )


def render_thumbnail(
    call: Call, duration_s: float, band: tuple[float, float], shape: tuple[int, int]
) -> NDArray[np.uint8]:
    """Return a greyscale spectrogram of `duration_s` centred on the call, highest frequency first.

    `shape` is (row_count, column_count). Rows above the Nyquist frequency are 0.
    """
    (row_count, column_count), rate, end_s = (
        shape,
        get_sample_rate(call),
        get_recording_duration(call),
    )
    centre_s, pixels = (call.onset + (call.offset or end_s)) / 2, np.zeros(shape, np.uint8)
    valid_row_count = int(row_count * min((rate / 2 - band[0]) / (band[1] - band[0]), 1))
    # Called only to raise if the call is outside its recording.
    compute_frame_range(call, open_recording(call.file))
    if valid_row_count < 2:
        return pixels
    frame_samples = int(
        np.clip(
            2 * math.sqrt(duration_s / (band[1] - band[0])) * rate,
            _MIN_AUTO_FRAME_SAMPLES,
            _MAX_AUTO_FRAME_SAMPLES,
        )
    )
    frames_per_column, padding_s = (
        math.ceil(2 * duration_s * rate / frame_samples / column_count),
        (duration_s + frame_samples / rate) / 2,
    )
    times = centre_s + duration_s * (
        (np.arange(frames_per_column * column_count) + 0.5) / (frames_per_column * column_count)
        - 0.5
    )
    padded_call = replace(
        call, onset=max(centre_s - padding_s, 0), offset=min(centre_s + padding_s, end_s)
    )
    high_hz = band[0] + (band[1] - band[0]) * valid_row_count / row_count
    level = _compute_levels(
        load_source(padded_call, None)[0],
        times,
        frame_samples,
        (band[0], high_hz),
        frames_per_column,
        valid_row_count,
    )
    is_inside = (times[::frames_per_column] > 0) & (times[::frames_per_column] < end_s)
    low, high = Spectrogram(level[:, is_inside], (0, 0), band, 0).limits
    pixels[:valid_row_count] = (255 * (level - low) / (high - low)).clip(0, 255)
    return pixels[::-1]


def _check_span(span: object) -> tuple[float, float]:
    try:
        return checks.check_band("span", span)
    except OptionError:
        raise OptionError(f"span must be (onset, offset) in seconds, not {span!r}") from None


def _choose_frame_samples(
    frame_length: float | None, duration_s: float, bandwidth_hz: float, rate: float
) -> int:
    """Return the frame length in samples. The default balances time and frequency resolution."""
    if frame_length is None:
        balanced_s = min(
            1.6 * math.sqrt(duration_s / bandwidth_hz), 1.5 * _ROW_COUNT / bandwidth_hz
        )
        return int(
            np.clip(
                2.0 ** round(math.log2(balanced_s * rate)),
                _MIN_AUTO_FRAME_SAMPLES,
                _MAX_AUTO_FRAME_SAMPLES,
            )
        )
    frame_samples = max(round(checks.check_positive("frame_length", frame_length) * rate), 4)
    if frame_samples > MAX_FRAME_SAMPLES:
        raise OptionError(
            f"frame_length is in seconds, and at most {MAX_FRAME_SAMPLES / rate:.3g} here"
        )
    return frame_samples


def _compute_frame_centres(
    onset: float, offset: float, frame_length_s: float, hop: float | None
) -> tuple[NDArray[np.float64], int, tuple[float, float]]:
    """Return the frames' centre times, the frames per column, and the span of the columns."""
    duration_s = offset - onset
    # Frames overlap by at least a half. A step under 1/16 of a frame adds no visible detail.
    min_step_s = min(max(duration_s / _COLUMN_COUNT, frame_length_s / 16), frame_length_s / 2)
    step_s = max(hop, min_step_s) if hop else min_step_s
    frames_per_column = math.ceil(duration_s / step_s / _COLUMN_COUNT)
    frame_count = frames_per_column * (
        _COLUMN_COUNT
        if frames_per_column > 1 and not hop
        else math.ceil(duration_s / step_s / frames_per_column)
    )
    width_s = frame_count * step_s if hop else duration_s
    start = onset - (width_s - duration_s) / 2
    return (
        start + width_s * (np.arange(frame_count) + 0.5) / frame_count,
        frames_per_column,
        (start, start + width_s),
    )


def _compute_levels(
    audio: Audio,
    times: NDArray[np.float64],
    frame_samples: int,
    band: tuple[float, float],
    frames_per_column: int,
    row_count: int = _ROW_COUNT,
) -> Levels:
    """Return levels in dB, of shape (row_count, len(times) / frames_per_column), max-pooled."""
    rate = audio.sample_rate
    fft_size = max(1 << (frame_samples - 1).bit_length(), 16)
    # Zero-padding interpolates a band with few bins, as long as the FFTs fit in one batch.
    while (band[1] - band[0]) * fft_size / rate < row_count / 2 and fft_size * len(
        times
    ) < _FFT_BATCH_SAMPLES:
        fft_size *= 2
    centres = np.round((times - audio.start) * rate).astype(np.int64)
    start_index, end_index = int(centres[0]) - fft_size // 2, int(centres[-1]) + fft_size // 2
    available = audio.samples[max(start_index, 0) : max(end_index, 0)]
    available = check_samples(
        available, "the audio", audio.start + max(start_index, 0) / rate, rate
    )
    samples = np.zeros(end_index - start_index, np.float32)
    # Remove the DC offset, which would leak into infrasound and cause a step at each end.
    mean = available.mean() if len(available) else 0
    np.subtract(available, mean, out=samples[max(-start_index, 0) :][: len(available)])

    bin_edges = np.linspace(*band, row_count + 1) * fft_size / rate
    low_bin, high_bin = (
        min(int(bin_edges[0]), fft_size // 2 - 1),
        min(math.ceil(bin_edges[-1]) + 1, fft_size // 2),
    )
    batch_frames = frames_per_column * max(_FFT_BATCH_SAMPLES // (fft_size * frames_per_column), 1)
    parts = (
        _core.compute_spectrogram(
            samples, frame_samples, fft_size, (centres[i : i + batch_frames] - start_index).tolist()
        )[low_bin:high_bin]
        for i in range(0, len(centres), batch_frames)
    )
    power = np.hstack(
        [part.reshape(high_bin - low_bin, -1, frames_per_column).max(axis=2) for part in parts]
    )
    if bin_edges[1] - bin_edges[0] > 1:
        power = np.maximum.reduceat(power, bin_edges[:-1].astype(int) - low_bin)
    else:
        power = _interpolate_rows(power, (bin_edges[:-1] + bin_edges[1:]) / 2 - low_bin)
    return np.asarray(10 * np.log10(power + 1e-30), np.float32)


def _interpolate_rows(rows: Levels, positions: NDArray[np.float64]) -> Levels:
    """Interpolate `rows` linearly at the fractional indices `positions`."""
    positions = positions.clip(0, len(rows) - 1)
    lower_indices = positions.astype(int)
    weight = (positions - lower_indices).astype(np.float32)[:, None]
    interpolated: Levels = (
        rows[lower_indices] * (1 - weight)
        + rows[np.minimum(lower_indices + 1, len(rows) - 1)] * weight
    )
    return interpolated


def _resize_rows(rows: Levels, row_count: int) -> Levels:
    return _interpolate_rows(rows, (np.arange(row_count) + 0.5) * len(rows) / row_count - 0.5)
