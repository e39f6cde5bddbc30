"""The parameters of a shift into the audible range, and their defaults."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from ..._base import checks
from ..._base.options.common import BandOption
from ..._base.options.configs import Config
from ..._base.options.declaring import Option, OptionType
from ...detection.search import PeakSearch
from ...errors import OptionError

Method = Literal["synthesis", "division", "heterodyne", "expansion"]

_MIN_BAND_TOP_HZ = 1
_MIN_FACTOR = 0.001
_MAX_FACTOR = 1000.0
# The default factors for ultrasound: that of the synthesis method's paper, and that of
# time-expansion bat detectors.
_DIVISION_FACTOR = 20.0
_EXPANSION_FACTOR = 10.0
# Small loudspeakers reproduce this band well. A pitch below or above it is shifted to near
# _LOW_TARGET_HZ or _HIGH_TARGET_HZ respectively.
_LOUDSPEAKER_BAND_HZ = (200.0, 10_000.0)
_LOW_TARGET_HZ = 400.0
_HIGH_TARGET_HZ = 2500.0
# Limits the output samples for one input sample, which are all in memory at once.
_MAX_LENGTH_RATIO = 1e6


def _check_factor(name: str, value: Any) -> float:
    if not _MIN_FACTOR <= (factor := checks.check_positive(name, value)) <= _MAX_FACTOR:
        raise OptionError(f"{name} must be from {_MIN_FACTOR} to {_MAX_FACTOR:g}, not {value!r}")
    return factor


class ShiftOptions(BandOption, total=False):
    method: Annotated[
        Method | None,
        Option(
            "A sine on each frame's peak, a square wave, a mixer, or slow playback", "synthesis"
        ),
    ]
    factor: Annotated[
        float | None,
        OptionType(_check_factor, float),
        Option(
            "Divides the frequencies, so 0.05 raises them 20 times",
            unset="for ultrasound 20, or 10 for expansion; else by the calls' pitch",
        ),
    ]
    carrier: Annotated[
        float | None,
        OptionType(checks.check_positive, float, "Hz"),
        Option("For heterodyne", unset="tuned"),
    ]
    output_rate: Annotated[
        int | None,
        OptionType(checks.make_integer_check(8000, 384_000), int, "Hz"),
        Option("The sound's rate", 48_000),
    ]


@dataclass(frozen=True, kw_only=True)
class ShiftConfig(Config):
    """The validated `ShiftOptions`. `band` and `carrier` are in Hz."""

    method: Method
    output_rate: int
    factor: float | None = None
    carrier: float | None = None
    band: tuple[float, float] | None = None

    def check_conflicts(self) -> None:
        is_heterodyne = self.method == "heterodyne"
        if is_heterodyne and self.factor is not None:
            raise OptionError(
                "heterodyne shifts frequencies and has no factor; give a carrier in Hz"
            )
        if self.carrier is not None and not is_heterodyne:
            raise OptionError(
                f"carrier is for method='heterodyne', not {self.method!r}; change method, or omit"
                " carrier"
            )


@dataclass(frozen=True)
class Shift:
    """A shift with its defaults resolved. The Rust core reads these fields by name.

    Attributes:
        factor: Divides the frequencies. Heterodyne ignores it.
        carrier: The heterodyne frequency in Hz, or `None` to tune it to the calls.
        is_filtered: Whether the user gave a band, to which the input is then limited.
        search: The input's sample rate, and the band and pitch of its calls.
    """

    method: Method
    factor: float
    carrier: float | None
    is_filtered: bool
    output_rate: int
    search: PeakSearch

    @classmethod
    def from_config(
        cls, config: ShiftConfig, sample_rate: float, get_search: Callable[[], PeakSearch]
    ) -> Shift:
        """`get_search` may be slow, so it is called only if the calls' band affects the shift."""
        config.check_conflicts()
        method, carrier, band = config.method, config.carrier, config.band
        is_speed_change_only = method == "expansion" and config.factor is not None and band is None
        nyquist_hz = sample_rate / 2
        search = (
            PeakSearch.from_band(sample_rate, (0, nyquist_hz))
            if is_speed_change_only
            else get_search()
        )
        if carrier and carrier >= max(sample_rate, config.output_rate) / 2:
            raise OptionError(
                f"carrier={carrier:g} Hz must be below {nyquist_hz:g} Hz at"
                f" sample_rate={sample_rate:g}; lower carrier, or check time_expansion"
            )
        if band and band[1] < _MIN_BAND_TOP_HZ:
            raise OptionError(f"band is in Hz, and must reach {_MIN_BAND_TOP_HZ}, not {band}")
        factor = config.factor or _choose_factor(method, search)
        shift = cls(method, factor, carrier, band is not None, config.output_rate, search)
        if shift.length_ratio > _MAX_LENGTH_RATIO:
            raise OptionError(
                f"factor={factor:g} at sample_rate={sample_rate:g} gives over"
                f" {_MAX_LENGTH_RATIO:,.0f} output samples for each input sample; lower factor"
            )
        return shift

    @property
    def length_ratio(self) -> float:
        """The number of output samples for each input sample."""
        rate_ratio = self.output_rate / self.search.rate
        return rate_ratio * self.factor if self.method == "expansion" else rate_ratio

    def to_dict(self) -> dict[str, Any]:
        is_heterodyne = self.method == "heterodyne"
        is_full_band = self.method == "expansion" and not self.is_filtered
        return {
            "method": self.method,
            "factor": None if is_heterodyne else self.factor,
            "carrier": self.carrier,
            "band": None if is_full_band else self.search.band,
        }


def _choose_factor(method: Method, search: PeakSearch) -> float:
    """Choose a round factor that brings the calls' pitch into `_LOUDSPEAKER_BAND_HZ`."""
    if search.is_ultrasonic:
        return _EXPANSION_FACTOR if method == "expansion" else _DIVISION_FACTOR
    if _LOUDSPEAKER_BAND_HZ[0] <= search.pitch <= _LOUDSPEAKER_BAND_HZ[1]:
        return 1.0
    target_factor = search.pitch / _HIGH_TARGET_HZ
    if search.pitch < _LOUDSPEAKER_BAND_HZ[0]:
        # The harmonics below the strongest one, as in an elephant's rumble, must be audible too.
        lowest_hz = max(search.band[0], search.pitch / 4)
        target_factor = min(search.pitch / _LOW_TARGET_HZ, lowest_hz / _LOUDSPEAKER_BAND_HZ[0])
    round_factors = (digit / 10.0**power for digit in (1, 2, 5) for power in range(4))
    return min(round_factors, key=lambda factor: abs(math.log(factor / target_factor)))
