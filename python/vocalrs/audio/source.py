"""Conversion of any audio argument (a path, Call, Audio or array) to validated samples."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks
from .._base.files import PathLike
from .._base.options.configs import AudioConfig
from ..calls import Call
from ..errors import AudioError, OptionError
from .audio import Audio
from .reader import MAX_SAMPLE_RATE_HZ, MIN_SAMPLE_RATE_HZ, read_audio, to_call

Source = PathLike | Call | Audio | ArrayLike


def normalise_source(source: Source, config: AudioConfig) -> Source:
    """Convert a path to a Call with `config` applied. An array or Audio is returned unchanged."""
    if isinstance(source, str | os.PathLike | Call):
        return to_call(source, config)
    if config.channel or config.time_expansion:
        raise OptionError(
            "channel and time_expansion are for files; pass one channel at its real rate"
        )
    return source


def load_source(source: Source, sample_rate: float | None) -> tuple[Audio, Call | Audio]:
    """Return the audio, and a source to reload it from: a Call for a file, or else the audio."""
    if isinstance(source, str | os.PathLike):
        source = Call(Path(source))
    if isinstance(source, Call):
        audio = read_audio(source)
        check_rate_matches(sample_rate, audio.sample_rate)
        if audio.metadata["channels"] > 1:
            return audio, replace(source, channel=audio.metadata["channel"])
        return audio, source
    if isinstance(source, Audio):
        check_rate_matches(sample_rate, source.sample_rate)
        audio = replace(
            source,
            samples=to_float_samples(source.samples),
            sample_rate=check_sample_rate(source.sample_rate),
        )
    else:
        audio = Audio(to_float_samples(source), check_sample_rate(sample_rate))
    return audio, audio


def check_rate_matches(requested_rate: float | None, actual_rate: float) -> None:
    if requested_rate is not None and requested_rate != actual_rate:
        raise OptionError(
            f"the audio's sample rate is {actual_rate:g} Hz, not {requested_rate!r}; leave the rate"
            " out"
        )


def check_sample_rate(sample_rate: float | None) -> float:
    if sample_rate is None:
        raise OptionError("an array needs its sample rate in Hz, as in estimate(samples, 48_000)")
    rate = checks.check_positive("the sample rate", sample_rate)
    if not MIN_SAMPLE_RATE_HZ <= rate <= MAX_SAMPLE_RATE_HZ:
        raise OptionError(f"the sample rate must be from 1 Hz to 100 MHz, not {rate:g} Hz")
    return rate


def to_float_samples(samples: Any) -> NDArray[np.floating]:
    """Return a contiguous 1-D float array. Integers are scaled so that full scale is 1."""
    expected = "audio must be a path, a Call, or an array of real samples followed by its rate"
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise AudioError(expected) from error
    if array.dtype.kind not in "iuf" or array.ndim == 0:
        actual = type(samples).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        raise AudioError(f"{expected}, not {actual}")
    if array.size not in (0, max(array.shape)):
        raise AudioError(
            f"the array has shape {array.shape}; pass one channel, such as samples[:, 0]"
        )
    array = array.reshape(-1)
    if array.dtype.kind == "f":
        return np.require(array, np.float32 if array.itemsize <= 4 else np.float64, ["C", "A"])
    # No recorder writes 64-bit integers. They come from Python lists, so assume 16-bit audio.
    full_scale = 2.0 ** (15 if array.itemsize == 8 else 8 * array.itemsize - 1)
    scaled = array.astype(np.float32) / np.float32(full_scale)
    return scaled - np.float32(1) if array.dtype.kind == "u" else scaled
