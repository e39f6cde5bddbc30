"""Option types, and the option groups that many public functions share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypedDict

from ...errors import OptionError, VocalrsError
from .. import checks
from ..files import PathLike
from .declaring import Option, OptionType

Positive = Annotated[float | None, OptionType(checks.check_positive, float)]
Fraction = Annotated[float | None, OptionType(checks.check_fraction, float)]
Seconds = Annotated[float | None, OptionType(checks.check_positive, float, "seconds")]
SecondsOrZero = Annotated[float | None, OptionType(checks.check_non_negative, float, "seconds")]
Boolean = Annotated[bool | None, OptionType(checks.check_boolean, bool)]
Text = Annotated[str | None, OptionType(checks.check_string, str)]
FilePath = Annotated[PathLike | None, OptionType(checks.check_path, Path)]
Seed = Annotated[int | None, OptionType(checks.make_integer_check(0, 2**32), int)]


def make_integer_type(minimum: int, maximum: int) -> OptionType:
    return OptionType(checks.make_integer_check(minimum, maximum), int)


def make_unchecked_type(parse: Any) -> OptionType:
    """Return the type of an option that is validated where it is used."""
    return OptionType(lambda _, value: value, parse)


# The keys of the option `columns`. A key's unit applies if the column's own name states none.
_COLUMN_ROLES = (
    "file", "label", "group", "score", "label_score", "status", "channel", "time_expansion",
    "peak_hz",
    *(time + unit for time in ("onset", "offset", "duration") for unit in ("", "_s", "_ms")),
    *(limit + unit for limit in ("low", "high") for unit in ("_hz", "_khz")),
)  # fmt: skip


def _check_columns(name: str, mapping: Any) -> dict[str, str]:
    """Return the column name for each role, or `""` for none. A duration may be a constant."""
    if not isinstance(mapping, Mapping):
        raise OptionError(f"{name} must be a dict such as {{'onset': 'x1'}}, not {mapping!r}")
    checks.check_known_names(map(str, mapping), _COLUMN_ROLES, f"role in {name}")
    column_names = {}
    for role, value in mapping.items():
        if value is None or isinstance(value, str):
            column_names[role] = value or ""
        elif role.startswith("duration"):
            column_names[role] = f"{checks.check_positive(f'{name}[{role!r}]', value):.9f}"
        else:
            raise OptionError(f"{name}[{role!r}] must be a column's name or None, not {value!r}")
    return column_names


class ExpansionOption(TypedDict, total=False):
    time_expansion: Annotated[
        Positive, Option("The files' time expansion factor", unset="from their metadata")
    ]


class AudioOptions(ExpansionOption, total=False):
    channel: Annotated[
        int | None,
        make_integer_type(0, 65_535),
        Option("The files' channel, from 0", unset="the strongest"),
    ]


class TableOptions(ExpansionOption, total=False):
    audio: Annotated[FilePath, Option("Where a table's recordings are", unset="beside the table")]
    columns: Annotated[
        Mapping[str, str | float | None] | None,
        OptionType(_check_columns, dict),
        Option("The table's column for each role, such as onset or score", unset="found by name"),
    ]
    label_column: Annotated[Text, Option("The table's column of labels", unset="found by name")]
    group_column: Annotated[Text, Option("The table's column of groups", unset="the one so named")]
    sheet: Annotated[Text, Option("A workbook's sheet, by name", unset="the first with calls")]
    tier: Annotated[
        str | int | None,
        make_unchecked_type(str),
        Option("A TextGrid's tier, by name or by number from 1", unset="the first with calls"),
    ]


FrequencyRange = Annotated[
    tuple[float, float] | None, OptionType(checks.check_band, [float, float], "Hz")
]


class BandOption(TypedDict, total=False):
    band: Annotated[
        FrequencyRange,
        Option("Use only the frequencies from low to high", unset="those of the calls"),
    ]


class JobsOption(TypedDict, total=False):
    jobs: Annotated[
        int | None,
        OptionType(lambda _, jobs: checks.resolve_thread_count(jobs), int),
        Option("The number of threads, which never changes a result", unset="all cores"),
    ]


class CallSetOptions(AudioOptions, TableOptions, JobsOption, total=False):
    progress: Annotated[
        bool | None, Option("Whether to show progress and time left", unset="only on a terminal")
    ]


class BatchOptions(CallSetOptions, total=False):
    scheduler: Annotated[
        Any,
        make_unchecked_type(str),
        Option("A Dask scheduler's address or Client, to run on its cluster"),
    ]
    on_error: Annotated[
        Callable[[VocalrsError], object] | None,
        OptionType(checks.make_instance_check(Callable, "function")),
        Option("A function to call with each distinct error, as it occurs"),
    ]


class RowsOutput(TypedDict, total=False):
    output: Annotated[FilePath, Option("A .csv or .jsonl file, to get the rows as they are done")]


class SettingsOutput(TypedDict, total=False):
    output: Annotated[FilePath, Option("A .toml file to save the settings in")]


class ModelOutput(TypedDict, total=False):
    output: Annotated[FilePath, Option("A file to save the model in, usually NAME.vocalrs")]


def get_thread_count(validated: Any) -> int:
    """Return the thread count for the validated option `jobs`, which defaults to all cores."""
    return int(validated.get("jobs") or checks.resolve_thread_count(None))
