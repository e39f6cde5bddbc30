"""Loading calls as arrays, for jobs that count many calls without reading their audio."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ... import batch
from ..._base.options.configs import SourceConfig
from ...calls import Call
from ...errors import OptionError
from .. import CallColumns, is_table, read_call_columns, read_calls_and_tables
from ..call_columns import NUMERIC_FIELDS, PASS_EXTRAS, encode_values
from .resolving import Sources, check_outputs_are_not_inputs, list_sources, resolve_sources

# Calls and paths, or the rows that `survey` gives.
CountInputs = Sources | Iterable[Mapping[str, Any]]

_TABLE_ADVICE = "name the table of calls that detect or annotate writes with -o"
_TIME_COLUMNS = ("onset_s", "offset_s")
_PATTERN_COLUMNS = ("file", "label", "status", "channel", "time_expansion")


def list_count_inputs(calls: CountInputs) -> list[Any]:
    """Return `calls` as a list of survey rows, or of Calls and paths."""
    is_iterable = isinstance(calls, Iterable) and not isinstance(calls, str)
    items: list[Any] = list(calls) if is_iterable else [calls]  # type: ignore[arg-type]
    return items if items and isinstance(items[0], Mapping) else list_sources(items)


def _are_tables(items: list[Any]) -> bool:
    """Whether every item is a survey row or the path of a table."""
    return all(isinstance(x, Mapping) or (isinstance(x, Path) and is_table(x)) for x in items)


def load_call_columns(items: list[Any], config: SourceConfig) -> CallColumns:
    """Load the calls of `items`, which is a result of `list_count_inputs`."""
    if items and isinstance(items[0], Mapping):
        columns = _convert_survey_rows([row for row in items if not row.get("error")])
    elif items and _are_tables(items):
        columns = CallColumns.concatenate(
            [read_call_columns(table, config) for table in dict.fromkeys(items)]
        )
    else:
        resolved = resolve_sources(
            [x for item in items for x in _expand_directory(item, config)], config, labelled=True
        )
        if non_table := next((x for x in resolved if isinstance(x, Path)), None):
            cause = "is a recording" if non_table.exists() else "does not exist"
            raise OptionError(f"{non_table} {cause}; {_TABLE_ADVICE}")
        return CallColumns.from_calls([x for x in resolved if isinstance(x, Call)])
    check_outputs_are_not_inputs(
        config, [*(x for x in items if isinstance(x, Path)), *columns.patterns]
    )
    return columns


def _expand_directory(item: Path | Call, config: SourceConfig) -> list[Path | Call]:
    """Expand a directory to the calls in its tables.

    Without tables it raises, since each recording would count as a call and each site as a label.
    """
    if not (isinstance(item, Path) and item.is_dir()):
        return [item]
    calls, tables = read_calls_and_tables(item, config)
    if not tables:
        raise OptionError(f"{item} holds no table of labelled calls; {_TABLE_ADVICE}")
    check_outputs_are_not_inputs(config, [table.path for table in tables])
    return list(calls or ())


def _convert_survey_rows(rows: list[batch.Row]) -> CallColumns:
    if any(row.get(name) is None for row in rows for name in ("file", "onset_s")):
        raise OptionError("each row needs a file and an onset_s; pass the table that survey gives")
    pattern_indices, pattern_cells = encode_values(
        tuple(map(row.get, _PATTERN_COLUMNS)) for row in rows
    )
    patterns = [
        Call(
            file,
            label=label,
            status=status or "marked",
            channel=channel,
            time_expansion=time_expansion,
        )
        for file, label, status, channel, time_expansion in pattern_cells
    ]
    numbers = np.array(
        [[row.get(x) for row in rows] for x in (*_TIME_COLUMNS, *NUMERIC_FIELDS[2:])], float
    )
    extra = {name: encode_values(str(row.get(name) or "") for row in rows) for name in PASS_EXTRAS}
    return CallColumns(patterns, pattern_indices, numbers.T, extra)
