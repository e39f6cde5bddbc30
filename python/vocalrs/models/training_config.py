"""The options of training, and their frozen config."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self, TypedDict

from .._base.options.common import Boolean, get_thread_count, make_unchecked_type
from .._base.options.configs import Config, SourceConfig
from .._base.options.declaring import Option, ValidatedOptions
from ..annotations.sources import Sources
from ..annotations.sources.examples import ExampleOptions
from .classifier.builder import ClassifierConfig, ClassifierOptions


class LearningOptions(ExampleOptions, ClassifierOptions, total=False):
    song: Annotated[
        Boolean,
        Option(
            "Whether calls are found one after another, as syllables, and not as boxes",
            unset="if the examples follow each other closely",
        ),
    ]


class UnlabelledOption(TypedDict, total=False):
    unlabelled: Annotated[
        Sources | None,
        make_unchecked_type([Path]),
        Option("Recordings or folders to learn other sounds from, which may hold the calls too"),
    ]


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(Config):
    """How to train or cross-validate a model.

    Attributes:
        source: How to read the calls, `background`, `annotated` and `unlabelled`.
        estimate_options: What `Settings` are taken or estimated from.
    """

    classifier: ClassifierConfig
    source: SourceConfig
    estimate_options: ValidatedOptions
    thread_count: int
    background: Sources | None = None
    annotated: Sources | None = None
    unlabelled: Sources | None = None
    song: bool | None = None
    progress: bool | None = None

    @classmethod
    def from_options(cls, options: ValidatedOptions) -> Self:
        derived_fields = {
            "classifier": ClassifierConfig.from_options(options),
            "source": SourceConfig.from_options(options),
            "estimate_options": options,
            "thread_count": get_thread_count(options),
        }
        return super().from_options({**options, **derived_fields})

    def disable_progress(self) -> Self:
        options = {**self.estimate_options, "progress": False}
        return replace(self, progress=False, estimate_options=options)
