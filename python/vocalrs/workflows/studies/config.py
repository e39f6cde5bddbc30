"""The options of `activity` and of a survey's report."""

from dataclasses import dataclass
from datetime import tzinfo

from ..._base.files import PathLike
from ..._base.options.configs import SourceConfig
from ...annotations.sources import CountInputs


@dataclass(frozen=True, kw_only=True)
class ActivityConfig(SourceConfig):
    recordings: CountInputs | None = None
    deployments: PathLike | None = None
    timezone: tzinfo | None = None
    triggered: bool | None = None
    min_score: float | None = None
