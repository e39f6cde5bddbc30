"""The options of `write_report`, and the frozen config that is built from them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from ..._base.files import PathLike
from ..._base.options.common import Text, make_unchecked_type
from ..._base.options.configs import AudioConfig, SourceConfig
from ..._base.options.declaring import (
    Option,
    ValidatedOptions,
    get_declared_options,
    select_options,
)
from ...analysis.settings.batch_job import SetEstimateOptions
from ...models.model import Model
from ...workflows.studies.activity import CountingOptions
from ...workflows.studies.config import ActivityConfig


class ReportOptions(CountingOptions, SetEstimateOptions, total=False):
    model: Annotated[
        Model | PathLike | None,
        make_unchecked_type(Path),
        Option("A recogniser, to name the calls in recordings, or to score it on labelled ones"),
    ]
    title: Annotated[Text, Option("The page's heading", unset="from the recordings")]


@dataclass(frozen=True, kw_only=True)
class ReportConfig:
    """The validated `ReportOptions`, except `model`.

    Attributes:
        has_survey_option: Whether an option was given that applies only to a survey.
        estimate_options: The keywords for `recommend`.
        activity: The options for `load_survey_input` and `count_activity`.
    """

    source: SourceConfig
    audio: AudioConfig
    band: tuple[float, float] | None
    min_score: float | None
    deployments: PathLike | None
    title: str | None
    jobs: int | None
    progress: bool | None
    has_survey_option: bool
    estimate_options: dict[str, Any]
    activity: ActivityConfig

    @classmethod
    def from_options(cls, validated: ValidatedOptions) -> ReportConfig:
        survey_only_names = get_declared_options(CountingOptions).keys() - {"min_score"}
        return cls(
            source=SourceConfig.from_options(validated),
            audio=AudioConfig.from_options(validated),
            band=validated.get("band"),
            min_score=validated.get("min_score"),
            deployments=validated.get("deployments"),
            title=validated.get("title"),
            jobs=validated.get("jobs"),
            progress=validated.get("progress"),
            has_survey_option=bool(validated.keys() & survey_only_names),
            estimate_options=select_options(SetEstimateOptions, validated),
            activity=ActivityConfig.from_options(validated),
        )
