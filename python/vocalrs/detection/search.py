"""The single band and time scale in which a trained detector or `listen` tracks the peak."""

import math
from dataclasses import dataclass, field, replace

from .. import _core
from .._base import checks
from .._base.store import part
from ..errors import OptionError

# A recorder with at least this sample rate was configured for bats or rodents.
ULTRASONIC_RATE_HZ = 192_000
ULTRASONIC_BAND_HZ = (15_000.0, 220_000.0)
_MIN_ULTRASONIC_PITCH_HZ = 20_000
_ULTRASONIC_FRAME_S = 0.001
# Above this fraction of the sample rate, a recorder's anti-aliasing filter leaves only aliases.
USABLE_RATE_FRACTION = 0.48
# The length of a frame for audible calls, in periods of their pitch.
_PERIODS_PER_FRAME = 16
# A band's lower edge counts as at least its upper edge divided by this, since it may be 0 Hz.
_MAX_BAND_RATIO = 64


def is_ultrasonic(pitch_hz: float) -> bool:
    """Whether calls at `pitch_hz` are treated as those of bats or rodents."""
    return pitch_hz >= _MIN_ULTRASONIC_PITCH_HZ


def compute_band_centre(band: tuple[float, float]) -> float:
    """The geometric mean of the edges of `band`, in Hz."""
    return math.sqrt(max(band[0], band[1] / _MAX_BAND_RATIO) * band[1])


def is_ultrasonic_band(band: tuple[float, float] | None) -> bool:
    return band is not None and is_ultrasonic(math.sqrt(math.prod(band)))


@part(
    "peak_search",
    band=checks.check_band,
    pitch=checks.check_positive,
    frame_length=checks.check_positive,
    hop=checks.check_positive,
    is_ultrasonic=checks.check_boolean,
    constants=checks.make_mapping_check(checks.check_number),
)
@dataclass(frozen=True)
class PeakSearch:
    """In Hz and seconds. `is_ultrasonic` enables the rules for bats and rodents.

    The Rust core reads these fields by name.
    """

    band: tuple[float, float]
    pitch: float
    frame_length: float
    hop: float
    is_ultrasonic: bool
    constants: dict[str, float] = field(default_factory=dict(_core.DETECTOR_CONSTANTS).copy)
    rate: float = math.inf

    @classmethod
    def from_band(
        cls, rate: float, band: tuple[float, float], pitch: float | None = None
    ) -> PeakSearch:
        """For calls in `band`. `pitch` defaults to the centre of its usable part."""
        pitch = pitch or compute_band_centre((band[0], min(band[1], USABLE_RATE_FRACTION * rate)))
        frame_length_s = _ULTRASONIC_FRAME_S if is_ultrasonic(pitch) else _PERIODS_PER_FRAME / pitch
        return cls(
            band, pitch, frame_length_s, frame_length_s / 2, is_ultrasonic(pitch)
        ).with_sample_rate(rate)

    def with_sample_rate(self, rate: float) -> PeakSearch:
        """A copy for audio at `rate`, with the band limited to the usable frequencies."""
        low_hz, high_hz = self.band
        check_band_within_rate(low_hz, rate)
        return replace(self, band=(low_hz, min(high_hz, USABLE_RATE_FRACTION * rate)), rate=rate)


def check_band_within_rate(low_hz: float, sample_rate_hz: float) -> None:
    if low_hz >= (max_usable_hz := USABLE_RATE_FRACTION * sample_rate_hz):
        raise OptionError(
            f"the band starts at {low_hz:g} Hz, but audio at {sample_rate_hz:g} Hz holds nothing"
            f" above {max_usable_hz:g} Hz; lower the band, or check the time expansion"
        )
