"""What a survey is to search and write, checked before any work."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

from ... import batch
from ..._base.files import PathLike
from ..._base.options.common import BatchOptions, FilePath
from ..._base.options.configs import BatchConfig, SourceConfig
from ..._base.options.declaring import Option
from ...annotations.saving import TableFormat
from ...audio.checksum import compute_recording_checksum
from ...calls import Call
from ..effort import Deployment, DeploymentsOption, read_deployments
from ..effort.matching import match_paths
from .copying import check_copy_directory


class SurveyOutputOptions(DeploymentsOption, BatchOptions, total=False):
    raven: Annotated[FilePath, Option("A folder, to get a Raven table for each recording")]
    summary: Annotated[
        FilePath,
        Option("A .csv or .jsonl file, to get each recording's time, site, species and counts"),
    ]
    passes: Annotated[FilePath, Option("A .csv or .jsonl file, to get a row for each pass or bout")]
    id_csv: Annotated[
        FilePath, Option("A .csv file, to get each recording as Kaleidoscope's id.csv")
    ]
    copy_to: Annotated[
        FilePath, Option("A folder, to get copies of the recordings by species, with GUANO's tag")
    ]


@dataclass(frozen=True, kw_only=True)
class SurveyConfig(SourceConfig, BatchConfig):
    """What a survey writes, besides how it reads its inputs and runs."""

    format: TableFormat | None = None
    raven: PathLike | None = None
    summary: PathLike | None = None
    passes: PathLike | None = None
    id_csv: PathLike | None = None
    copy_to: PathLike | None = None
    deployments: PathLike | None = None
    min_score: float | None = None


@dataclass(frozen=True)
class SurveyPlan:
    """`named_paths` are the inputs as the user named them, and `spans` what they stand for."""

    spans: list[Call]
    named_paths: list[Path]
    deployments: list[Deployment]
    config: SurveyConfig

    @cached_property
    def source_id(self) -> str:
        """Differs between two cards, even at one path, and not when a directory gains later files.

        A table that a survey with another `source_id` wrote is backed up before it is replaced.
        """
        checksums = [compute_recording_checksum(span.file) for span in self.spans[:1]]
        paths = sorted(map(os.path.abspath, self.named_paths or {x.file for x in self.spans}))
        return hashlib.blake2b(ascii((paths, checksums)).encode(), digest_size=8).hexdigest()


def plan_survey(
    inputs: Sequence[Path | Call], spans: list[Call], config: SurveyConfig
) -> SurveyPlan:
    named_paths = [path for path in inputs if isinstance(path, Path)]
    files = dict.fromkeys(span.file for span in spans)
    batch.check_table_paths(
        config.output,
        summary=config.summary,
        passes=config.passes,
        id_csv=config.id_csv,
    )
    if config.copy_to is not None:
        check_copy_directory(Path(config.copy_to), named_paths, files)
    deployments = read_deployments(config.deployments) if config.deployments is not None else []
    if deployments:
        match_paths([os.path.normpath(file) for file in files], deployments)
    return SurveyPlan(spans, named_paths, deployments, config)
