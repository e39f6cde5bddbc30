"""Frozen groups of validated options, which public functions pass to the layers below them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from ...errors import VocalrsError
from ..files import PathLike
from .declaring import ValidatedOptions

_OUTPUT_OPTIONS = (
    "output", "summary", "plot", "save_model", "passes", "id_csv", "history", "clock_times",
    "transitions",
)  # fmt: skip
_INPUT_OPTIONS = ("settings", "model", "detector", "embedder", "deployments")


@dataclass(frozen=True, kw_only=True)
class Config:
    """Each field is named after an option, and its default applies when the option is omitted."""

    @classmethod
    def from_options(cls, options: ValidatedOptions) -> Self:
        return cls(**{name: options[name] for name in options.keys() & cls.__dataclass_fields__})


@dataclass(frozen=True, kw_only=True)
class AudioConfig(Config):
    """How to read a recording."""

    channel: int | None = None
    time_expansion: float | None = None


@dataclass(frozen=True, kw_only=True)
class SourceConfig(AudioConfig):
    """How to read tables, directories and recordings.

    Attributes:
        prefers_predictions: Whether a directory yields predictions in preference to annotations.
        output_paths: The job's outputs, none of which may be one of its inputs.
        input_paths: The files that the job's options name, such as a model.
    """

    audio: PathLike | None = None
    columns: Mapping[str, Any] | None = None
    label_column: str | None = None
    group_column: str | None = None
    sheet: str | None = None
    tier: str | int | None = None
    within: PathLike | None = None
    prefers_predictions: bool = False
    output_paths: tuple[PathLike, ...] = ()
    input_paths: tuple[PathLike, ...] = ()

    @classmethod
    def from_options(cls, options: ValidatedOptions) -> Self:
        inputs = map(options.get, _INPUT_OPTIONS)
        paths = {
            "output_paths": tuple(filter(None, map(options.get, _OUTPUT_OPTIONS))),
            "input_paths": tuple(path for path in inputs if isinstance(path, str | os.PathLike)),
        }
        return super().from_options({**options, **paths})

    def drop_table_layout(self) -> Self:
        """Return the config for a second table: columns, sheet and tier apply to the first only."""
        return replace(
            self, columns=None, label_column=None, group_column=None, sheet=None, tier=None
        )


@dataclass(frozen=True, kw_only=True)
class BatchConfig(Config):
    """How to run a batch. `output` is the file beside which it keeps its journal."""

    jobs: int | None = None
    scheduler: Any = None
    progress: bool | None = None
    on_error: Callable[[VocalrsError], object] | None = None
    output: PathLike | None = None


@dataclass(frozen=True, kw_only=True)
class DetectionConfig(Config):
    """Limits on the untrained detector: `band` in Hz, and `threshold` in dB."""

    band: tuple[float, float] | None = None
    threshold: float | None = None
    min_detection_score: float | None = None
