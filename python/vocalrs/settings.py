"""`Settings`, the parameters with which calls are analysed, and their TOML file."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypedDict

import numpy as np

from ._base import checks, markup
from ._base.files import PathLike, read_bytes, write_text
from ._base.options.declaring import (
    Option,
    OptionType,
    ValidatedOptions,
    get_declared_options,
    validate_options,
)
from ._base.options.estimating import SPACING_OPTIONS, EstimateOptions
from ._base.store.schema import part
from ._base.units import format_band, format_count, format_time
from .errors import FileError, OptionError

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1_000_000
REQUIRED_FIELDS = ("frame_length", "hop", "n_states")


@dataclass(frozen=True, eq=False)
class Settings:
    """Frame length and hop in seconds, HMM states, and the band in Hz (`None` is all of it).

    >>> print(Settings(frame_length=0.025, hop=0.010, n_states=3))
    25 ms frames, 10 ms hop, 3 states, whole band
    """

    frame_length: float
    hop: float
    n_states: int
    band: tuple[float, float] | None = None
    _may_be_partial = False

    def __post_init__(self) -> None:
        vars(self).update(validate_options(EstimateOptions, self.values()))
        if not self._may_be_partial:
            self._check_complete()

    def _check_complete(self) -> None:
        if missing := [name for name in REQUIRED_FIELDS if getattr(self, name) is None]:
            raise OptionError(f"these settings have no {missing[0]}; estimate it, or give it")

    def __eq__(self, other: object) -> bool:
        """A recommendation equals the plain settings that it holds."""
        return isinstance(other, Settings) and self.values() == other.values()

    def __hash__(self) -> int:
        return hash(tuple(self.values().values()))

    def values(self) -> dict[str, Any]:
        """The four settings by name."""
        return {name: getattr(self, name) for name in (*REQUIRED_FIELDS, "band")}

    def to_options(self) -> dict[str, Any]:
        """The values that a settings file would store, by option name."""
        return {name: value for name, value in self.values().items() if value is not None}

    def under(self, given: ValidatedOptions, options: Mapping[str, Option]) -> dict[str, Any]:
        """Merge these settings with the validated options `given`, which take precedence.

        A setting is skipped if `options` declares its name with another meaning.
        """
        estimate_options, overridden = (
            get_declared_options(EstimateOptions),
            SPACING_OPTIONS * bool(given.keys() & SPACING_OPTIONS),
        )
        return {
            name: value
            for name, value in self.to_options().items()
            if options.get(name, estimate_options[name]).help == estimate_options[name].help
            and name not in overridden
        } | dict(given)

    def save(self, path: PathLike) -> None:
        """Write the TOML file that `Settings.load` and `--settings` read."""
        values = {"version": FORMAT_VERSION, **self.to_options()}
        lines = [f"{name} = {json.dumps(value)}\n" for name, value in values.items()]
        write_text(path, "".join(["# vocalrs settings, in seconds and Hz\n", *lines]))

    @staticmethod
    def load(path: PathLike) -> Settings:
        """Read a settings file. What it leaves out is `None`, and is estimated when needed."""
        try:
            stored = validate_options(EstimateOptions, _read_values(path))
        except OptionError as error:
            raise OptionError(f"{path}: {error}") from error
        values = [stored.pop(name, None) for name in (*REQUIRED_FIELDS, "band")]
        if stored or None in values[: len(REQUIRED_FIELDS)]:
            return StoredSettings(*values, extra_options=stored)  # type: ignore[misc]
        return Settings(*values)

    def __str__(self) -> str:
        band = format_band(self.band) if self.band else "whole band"
        frames = f"{format_time(self.frame_length)} frames, {format_time(self.hop)} hop"
        return f"{frames}, {format_count(self.n_states, 'state')}, {band}"

    def _repr_html_(self) -> str:
        return markup.render_table(
            [
                ("frame length", format_time(self.frame_length)),
                ("hop", format_time(self.hop)),
                ("HMM states", self.n_states),
                ("band", format_band(self.band) if self.band else "whole spectrum"),
            ]
        )

    @property
    def frame_overlap(self) -> float:
        return self.frame_length - self.hop

    def in_samples(self, sample_rate: float) -> tuple[int, int]:
        """The frame length and hop in whole samples."""
        self._check_complete()
        rate = checks.check_positive("sample_rate", sample_rate)
        return max(2, round(self.frame_length * rate)), max(1, round(self.hop * rate))

    def to_librosa(self, sample_rate: float) -> dict[str, int]:
        """The arguments for `librosa.stft(samples, **arguments)` at this rate.

        >>> Settings(0.025, 0.010, 3).to_librosa(16_000)
        {'n_fft': 512, 'win_length': 400, 'hop_length': 160}
        """
        frame, hop = self.in_samples(sample_rate)
        return {"n_fft": compute_fft_size(frame), "win_length": frame, "hop_length": hop}

    def to_scipy(self, sample_rate: float) -> dict[str, Any]:
        """The arguments for `scipy.signal.ShortTimeFFT(**arguments)`, with a Hann window."""
        frame, hop = self.in_samples(sample_rate)
        window = np.hanning(frame + 1)[:-1]
        return {"win": window, "hop": hop, "fs": sample_rate, "mfft": compute_fft_size(frame)}


# The defaults of speech toolkits.
SPEECH_SETTINGS = Settings(frame_length=0.025, hop=0.010, n_states=3)


@dataclass(frozen=True, eq=False)
class StoredSettings(Settings):
    """Loaded settings that are incomplete, or that include `extra_options` of `estimate`."""

    extra_options: ValidatedOptions = field(default_factory=dict)
    _may_be_partial = True

    def to_options(self) -> dict[str, Any]:
        return super().to_options() | dict(self.extra_options)

    def __str__(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.to_options().items())

    def _repr_html_(self) -> str:
        return markup.render_table(self.to_options().items())


def _check_settings(name: str, value: Any) -> Settings:
    return value if isinstance(value, Settings) else Settings.load(checks.check_path(name, value))


class SettingsOption(TypedDict, total=False):
    settings: Annotated[
        Settings | PathLike | None,
        OptionType(_check_settings, Path),
        Option("Settings or their file, which other options override", unset="from the calls"),
    ]


def compute_fft_size(frame_samples: int) -> int:
    """The smallest power of two that is at least `frame_samples`."""
    return 1 << (frame_samples - 1).bit_length()


def _read_values(path: PathLike) -> dict[str, Any]:
    """The values in a settings file, without `version`, which is checked."""
    try:
        values = tomllib.loads(read_bytes(path, MAX_FILE_BYTES).decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not a TOML file in UTF-8: {error}") from error
    version = values.pop("version", None)
    if version is None:
        raise FileError(f"{path} has no version; add the line: version = {FORMAT_VERSION}")
    if version != FORMAT_VERSION or version is True:
        raise FileError(
            f"{path} has version = {version!r}, but this vocalrs reads version = {FORMAT_VERSION};"
            " correct it, or upgrade vocalrs"
        )
    return values


part(
    "settings",
    frame_length=checks.check_number,
    hop=checks.check_number,
    n_states=checks.check_number,
    band=checks.allow_none(checks.check_band),
)(Settings)
