"""The batch job that `estimate_many`, `recommend` and `measure` share."""

from pathlib import Path
from typing import Any

from ... import batch
from ..._base.options.common import BatchOptions
from ..._base.options.configs import BatchConfig
from ..._base.options.estimating import EstimateOptions
from ..._base.units import format_count, format_list
from ...annotations.sources import list_read_errors
from ...calls import Call
from ...errors import warn
from ...settings import SettingsOption
from .options import EstimateRequest


class SetEstimateOptions(EstimateOptions, SettingsOption, BatchOptions): ...


class SetJob(batch.Job):
    """A batch over calls and recordings. It warns of unreadable recordings before it starts.

    Attributes:
        recorded_options: The options that the results and the journal state.
        file_problems: A message for each recording that cannot be read.
    """

    def __init__(
        self, items: list[Path | Call], request: EstimateRequest, config: BatchConfig
    ) -> None:
        super().__init__(config)
        self.items, self.request = items, request
        self.recorded_options: dict[str, Any] = request.apply_defaults().to_dict()
        if request.split is None:
            # The default of `split` depends on the item.
            self.recorded_options.pop("split", None)
        # The files of a cluster may not be accessible from this machine.
        calls = (item for item in items if isinstance(item, Call) and config.scheduler is None)
        self.file_problems = problems = list_read_errors(calls)
        if problems and len(items) > 1:
            warn(
                f"{format_count(len(problems), 'problem')} before starting:{format_list(problems)}"
            )
