"""The options of `estimate`, which are also the keys of a settings file."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from ...errors import OptionError
from .. import checks
from .common import (
    AudioOptions,
    BandOption,
    Boolean,
    Fraction,
    FrequencyRange,
    Positive,
    Seconds,
    SecondsOrZero,
    make_integer_type,
)
from .declaring import Option, OptionType

Method = Literal["robust", "thesis"]
Follow = Literal["strongest", "fundamental"]

MAX_WINDOW_SAMPLES = 65_536
MAX_WINDOW_COUNT = 64
# Alternative ways to specify the frame spacing.
SPACING_OPTIONS = ("hop", "frame_overlap", "overlap_fraction")


def _check_windows(name: str, value: Any) -> tuple[int, ...]:
    lengths = checks.check_sequence(name, value, "[16, 32, 64]")
    if len(lengths) > MAX_WINDOW_COUNT:
        raise OptionError(f"{name} has {len(lengths)} lengths; give at most {MAX_WINDOW_COUNT}")
    check_length = checks.make_integer_check(3, MAX_WINDOW_SAMPLES)
    return tuple(
        sorted({check_length(f"each of {name}, in samples,", length) for length in lengths})
    )


def parse_window_lengths(text: str) -> list[int]:
    return [int(length) for length in text.split(",")]


def _make_override_option(quantity: str) -> Option:
    return Option(f"Fix {quantity}", unset="estimated")


def _make_method_option(help_text: str, unset: str = "off", **defaults: object) -> Option:
    return Option(help_text, defaults, unset)


class ContourOptions(AudioOptions, BandOption, total=False):
    method: Annotated[Method | None, Option("Our own method, or the one published", "robust")]
    follow: Annotated[Follow | None, Option("The harmonic to track", "strongest")]
    f0_range: Annotated[
        FrequencyRange,
        Option("The lowest and highest F0 to consider", unset="what the harmonics imply"),
    ]
    step: Annotated[Seconds, Option("The time between points", unset="what suits the call")]
    windows: Annotated[
        Sequence[int] | None,
        OptionType(_check_windows, parse_window_lengths, "samples"),
        Option("The Wigner window lengths to choose from", unset="what suits the call"),
    ]


class SplitOption(ContourOptions, total=False):
    split: Annotated[
        Boolean, Option("Whether to find the separate calls in each input", unset="in recordings")
    ]


class EstimateOptions(SplitOption, total=False):
    frame_length: Annotated[Seconds, _make_override_option("the frame length")]
    hop: Annotated[Seconds, _make_override_option("the time from one frame to the next")]
    frame_overlap: Annotated[SecondsOrZero, _make_override_option("the overlap")]
    overlap_fraction: Annotated[
        Fraction, _make_override_option("the overlap as a fraction of the frame, such as 0.5")
    ]
    n_states: Annotated[
        int | None,
        make_integer_type(1, checks.MAX_STATE_COUNT),
        _make_override_option("the number of states"),
    ]
    frame_threshold: Annotated[
        Positive, _make_method_option("Higher gives longer frames", robust=0.5, thesis=0.5)
    ]
    overlap_threshold: Annotated[
        Positive, _make_method_option("Higher gives less overlap", robust=None, thesis=15.0)
    ]
    state_threshold: Annotated[
        Positive, _make_method_option("Higher gives fewer states", robust=1.0, thesis=30.0)
    ]
    smoothing: Annotated[
        SecondsOrZero, _make_method_option("The moving average's width", "5 samples", thesis=None)
    ]
    min_frame_length: Annotated[
        Seconds, _make_method_option("The shortest frame", "32 samples", thesis=None)
    ]
    min_frames_per_state: Annotated[
        int | None,
        make_integer_type(1, 1_000_000),
        _make_method_option("The fewest frames in a state", thesis=10),
    ]
    differences: Annotated[
        Boolean, _make_method_option("Whether to decide states on first differences", thesis=True)
    ]
