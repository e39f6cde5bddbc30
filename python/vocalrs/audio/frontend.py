"""The feature extraction parameters for one sample rate, in samples."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base import checks
from .._base.units import format_band
from ..errors import OptionError
from ..settings import Settings, compute_fft_size

Warp = Literal["band", "mel", "linear"]
check_warp = checks.make_choice_check(*get_args(Warp))

MIN_WINDOW_SAMPLES = 8
MAX_WINDOW_SAMPLES = 1 << 21
MAX_FEATURE_VALUE_COUNT = 1_000_000_000
DEFAULT_CHANNEL_COUNT = 26
DEFAULT_CEPSTRUM_COUNT = 12
MIN_CHANNEL_COUNT = 4


@dataclass(frozen=True)
class FrontEnd:
    """`window` and `hop` are in samples. See `vocalrs.features` for the other parameters.

    The Rust core reads the fields by name. `least_size` is the minimum FFT size.
    """

    rate: float
    window: int
    hop: int
    band: tuple[float, float] | None
    warp: Warp = "band"
    channels: int = DEFAULT_CHANNEL_COUNT
    cepstra: int = DEFAULT_CEPSTRUM_COUNT
    c0: bool = True
    energy: bool = False
    deltas: int = 2
    subtract_mean: bool = False
    preemphasis: float = 0.0
    remove_offset: bool = True
    power: bool = False
    lifter: float = 22.0
    least_size: int = 16

    @classmethod
    @lru_cache(maxsize=64)
    def from_settings(cls, settings: Settings, rate: float, **options: Any) -> FrontEnd:
        """Build the front end at `rate` Hz. By default, `channels` is reduced until no filter is
        empty.
        """
        window, hop = settings.in_samples(rate)
        if window > MAX_WINDOW_SAMPLES:
            raise OptionError(
                f"a frame of {window:,} samples is over the limit of {MAX_WINDOW_SAMPLES:,};"
                " frame_length is in seconds"
            )
        if window < MIN_WINDOW_SAMPLES:
            raise OptionError(
                f"a frame of {window} samples is too short for a filterbank; lengthen it"
            )
        band = settings.band
        if band and band[1] > rate / 2 * (1 + 1e-9):
            raise OptionError(
                f"audio at {rate:g} Hz cannot hold the band {format_band(band)}; lower the band"
            )
        front_end = cls(rate, window, hop, band, **options)
        if "channels" not in options:
            front_end = front_end._fit_filterbank()
        # Cepstral coefficient number `channels` is always zero, so `cepstra` must be lower.
        if "cepstra" not in options:
            return replace(front_end, cepstra=min(DEFAULT_CEPSTRUM_COUNT, front_end.channels - 1))
        if front_end.cepstra >= front_end.channels:
            raise OptionError(f"cepstra must be fewer than the {front_end.channels} channels")
        return front_end

    @property
    def size(self) -> int:
        """The FFT size."""
        return max(compute_fft_size(self.window), self.least_size)

    @property
    def vector_size(self) -> int:
        spectral = self.cepstra + self.c0 if self.cepstra else self.channels
        return (spectral + self.energy) * (1 + self.deltas)

    def compute_matching_gain(self, other: FrontEnd) -> float:
        """Return the gain that scales this filterbank's output to that of `other`.

        The output is proportional to `window` and to the bins per Hz, `size / rate`.
        """
        return (other.window * other.size / other.rate) / (self.window * self.size / self.rate)

    def count_frames(self, sample_count: int) -> int:
        return max((sample_count - self.window) // self.hop + 1, 0)

    def compute_features(self, samples: NDArray[np.floating], jobs: int = 1) -> NDArray[np.float32]:
        if self.count_frames(len(samples)) * self.vector_size > MAX_FEATURE_VALUE_COUNT:
            raise OptionError(
                f"the features would exceed the limit of {MAX_FEATURE_VALUE_COUNT:,} values; raise"
                " the hop"
            )
        with np.errstate(over="ignore"):
            return _core.compute_features(np.ascontiguousarray(samples, np.float32), self, jobs)

    def _fit_filterbank(self) -> FrontEnd:
        """Return a copy with no empty filter, widening `band` if it has too few bins for that."""
        if _core.find_max_channel_count(self, DEFAULT_CHANNEL_COUNT) == DEFAULT_CHANNEL_COUNT:
            return self
        # There is no FFT bin under this frequency, so a filter there would be empty.
        min_hz, nyquist_hz = 0.45 * self.rate / self.size, self.rate / 2
        low_hz, high_hz = self.band or (min_hz, nyquist_hz)
        band = (max(low_hz, min_hz), max(high_hz, 2 * min_hz))
        while (
            channels := _core.find_max_channel_count(
                replace(self, band=band), DEFAULT_CHANNEL_COUNT
            )
        ) < MIN_CHANNEL_COUNT:
            if band == (min_hz, nyquist_hz):
                raise OptionError(f"{self.window} samples give too few bins; lengthen the frame")
            band = (max(band[0] - min_hz, min_hz), min(band[1] + min_hz, nyquist_hz))
        return replace(self, band=band, channels=channels)
