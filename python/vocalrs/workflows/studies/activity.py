"""`activity`: how much calling there was, by hour, night, site and label."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import numpy as np

from ... import batch
from ..._base import checks, markup
from ..._base.files import PathLike
from ..._base.options.common import Boolean, FilePath, TableOptions, make_unchecked_type
from ..._base.options.configs import BatchConfig
from ..._base.options.declaring import Option, OptionType, document_options, resolve_options
from ..._base.units import format_number
from ...annotations.call_columns import PEAK
from ...annotations.sources import CountInputs, check_outputs_are_not_inputs, list_count_inputs
from ...audio.timestamps import parse_time_zone
from ...detection.search import is_ultrasonic
from ...errors import OptionError, warn
from ..effort import DeploymentsOption
from ..effort.clocks import add_seconds
from .config import ActivityConfig
from .history import MAX_VISIT_NIGHTS, build_history, count_dated, get_history_effort_path
from .segments import get_night_index
from .survey_input import load_survey_input
from .tally import COUNTS, KEYS, MEASURES, ActivityCounts, count_activity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_SHOWN_ROWS = 60
# An hour with under this fraction of the upper-quartile effort is not plotted.
_MIN_EFFORT_FRACTION = 0.05


def _check_keys(name: str, value: Any) -> tuple[str, ...]:
    keys = (
        re.findall(r"\w+", value)
        if isinstance(value, str)
        else checks.check_sequence(name, value, "['site', 'hour']")
    )
    checks.check_known_names(map(str, keys), KEYS, "column")
    return tuple(dict.fromkeys(keys))


def _check_time_zone(name: str, value: Any) -> tzinfo:
    try:
        return value if isinstance(value, tzinfo) else parse_time_zone(value)
    except ValueError, AttributeError:
        raise OptionError(
            f"{name} must be a zone such as Europe/London or +02:00, not {value!r}"
        ) from None


class CountingOptions(DeploymentsOption, total=False):
    recordings: Annotated[
        CountInputs | None,
        make_unchecked_type([Path]),
        Option(
            "What was searched: folders, recordings or a survey's summary",
            unset="what the survey recorded, or else the directories that have calls",
        ),
    ]
    timezone: Annotated[
        str | tzinfo | None,
        OptionType(_check_time_zone, str),
        Option("The sites' zone, such as Europe/London or +02:00", unset="each recorder's clock"),
    ]
    triggered: Annotated[
        Boolean,
        Option(
            "Whether the recorder stored only what triggered it",
            unset="yes for short, irregular files",
        ),
    ]
    min_score: Annotated[
        float | None,
        OptionType(checks.check_probability, float),
        Option(
            "Leave out unchecked calls whose label_score is lower",
            unset="0.5, for calls with a label",
        ),
    ]


class ActivityOptions(CountingOptions, TableOptions, total=False):
    by: Annotated[
        str | Sequence[str] | None,
        OptionType(_check_keys, str),
        Option(
            "What gets a row: any of site, night, date, hour and label", ("site", "night", "label")
        ),
    ]
    output: Annotated[FilePath, Option("A .csv or .jsonl file, to get the rows")]
    history: Annotated[
        FilePath,
        Option("A .csv file, to get a detection history; NAME.effort.csv gets its effort"),
    ]
    visit_nights: Annotated[
        int | None,
        OptionType(checks.make_integer_check(1, MAX_VISIT_NIGHTS), int),
        Option("The nights in each visit", 1),
    ]
    clock_times: Annotated[FilePath, Option("A .csv or .jsonl file, to get each call's clock time")]


class Activity(markup.TableReprMixin, batch.Table):
    """What `activity` returns: a table, with a row for each combination of the keys in `by`.

    A row is there only if its label could have been found then, so a zero means that none was.
    `notes` says what was assumed or left out.
    """

    def __init__(self, counts: ActivityCounts, by: Sequence[str]) -> None:
        super().__init__(counts.count_by(by), (*by, *MEASURES))
        self._counts, self.by, self.notes = counts, tuple(by), tuple(counts.notes)

    def regrouped(self, by: str | Sequence[str]) -> Activity:
        """The same calls, counted by other keys."""
        return Activity(self._counts, _check_keys("by", by))

    @property
    def undated(self) -> list[Path]:
        """The recordings that have no clock time."""
        return [Path(x.file) for x in self._counts.recordings if not x.start_time]

    @cached_property
    def calls(self) -> batch.Table:
        """A row for each call that was counted, with its site, night and clock time."""
        counts, rows = self._counts, []
        status_codes, statuses = counts.columns.encode_by(lambda call: call.status)
        night_indices = np.nan_to_num(get_night_index(counts.segments.local_time_s))
        values = (
            counts.recording,
            *counts.columns.numbers[counts.rows, :2].T,
            counts.label,
            status_codes[counts.rows],
            night_indices.astype("M8[D]").astype(str)[counts.segment],
        )
        order = values[0].argsort(kind="stable")
        for index, onset_s, offset_s, label, status, night in zip(
            *(x[order].tolist() for x in values), strict=True
        ):
            recording = counts.recordings[index]
            start_time = recording.start_time
            rows.append({
                "file": recording.file,
                "onset_s": onset_s,
                "offset_s": offset_s if offset_s > 0 else None,
                "label": counts.labels[label],
                "status": statuses[status],
                "site": recording.site,
                "night": start_time and night,
                "clock_time": start_time and add_seconds(start_time, onset_s).isoformat(),
            })  # fmt: skip
        columns = batch.build_table_header(("site", "night", "clock_time"))
        return batch.Table(
            batch.stream_rows(batch.Job(BatchConfig()), [(Path(), rows)], columns, {}), columns
        )

    def history(self, label: str | None = None, *, visit_nights: int = 1) -> batch.Table:
        """A row for each label and site, and a column for each visit, as occupancy models take it.

        A cell is 1 if the label was found, 0 if it was not, and `None` if it could not have been.

        Args:
            label: The one label to include. The default is all.
            visit_nights: The nights in each visit. They are dates if activity was counted by date.
        """
        return build_history(self._counts, self._unit, label, visit_nights, lambda x: int(any(x)))

    def history_effort(self, label: str | None = None, *, visit_nights: int = 1) -> batch.Table:
        """As `history`, but a cell is the number of nights on which the label could be found.

        Args:
            label: The one label to include. The default is all.
            visit_nights: The nights in each visit. They are dates if activity was counted by date.
        """
        return build_history(self._counts, self._unit, label, visit_nights, len)

    @property
    def _unit(self) -> str:
        return "date" if "date" in self.by else "night"

    @property
    def usual_count(self) -> str:
        """The count that is plotted by default: "passes" for ultrasound, and otherwise "calls"."""
        peaks = self._counts.columns.numbers[self._counts.rows, PEAK]
        peaks = peaks[~np.isnan(peaks)]
        return "passes" if len(peaks) and is_ultrasonic(float(np.median(peaks))) else "calls"

    def plot(
        self, path: PathLike | None = None, *, count: str | None = None, shown: bool = True
    ) -> "Figure":
        """Draw a night's profile, and date against hour, and save them if there is a `path`.

        Args:
            path: A .png, .pdf or .svg file.
            count: "calls", "passes", "buzzes" or "minutes". The default is passes for ultrasound,
                and otherwise calls.
            shown: Whether pyplot is to show it, if there is no `path`.
        """
        from ... import plotting
        from ...plotting import activity as activity_plots

        count = checks.make_choice_check(*COUNTS)("count", count or self.usual_count)
        _, (profile_axes, calendar_axes) = plotting.create_stacked_axes(
            [2.8, 3.6], shown and path is None
        )
        by_hour = count_dated(self._counts, ("label", "hour"))
        is_rate = all(row["calls_per_h"] is not None for row in by_hour)
        # Diurnal activity is drawn from midnight, so that its peak is not split.
        unit, first_hour = (
            ("date", 0) if self._counts.is_diurnal or "date" in self.by else ("night", 12)
        )

        def build_grid(rows: list[batch.Row], key: str) -> dict[Any, list[float]]:
            grid = defaultdict[Any, list[float]](lambda: [np.nan] * 24)
            min_hours = _MIN_EFFORT_FRACTION * np.quantile(
                [row["recorded_h"] or 0 for row in rows], 0.75
            )
            for row in (x for x in rows if not is_rate or x["recorded_h"] > min_hours):
                hours = row["recorded_h"] if is_rate else 1
                grid[row[key]][(row["hour"] - first_hour) % 24] = row[count] / hours
            return grid

        name = count.capitalize() + " for each hour recorded" * is_rate
        activity_plots.plot_hourly_profile(
            profile_axes, build_grid(by_hour, "label"), first_hour, name
        )
        activity_plots.plot_date_hour_heatmap(
            calendar_axes,
            build_grid(count_dated(self._counts, (unit, "hour")), unit),
            first_hour,
            name,
        )
        return plotting.finish_figure(profile_axes, path)

    def _tables(self) -> markup.ReprTables:
        def format_cell(value: Any) -> str:
            return value or "" if isinstance(value, str | None) else format_number(value)

        rows = [[format_cell(row[x]) for x in self.columns] for row in self[:_MAX_SHOWN_ROWS]]
        notes = [f"these are the first {_MAX_SHOWN_ROWS} of {len(self):,} rows"] * (
            len(self) > len(rows)
        )
        return (), [list(self.columns), *rows], notes


@document_options
def activity(calls: CountInputs, **options: Unpack[ActivityOptions]) -> Activity:
    """Count calls, passes, buzzes and minutes with a call, and divide by the time recorded.

    A night runs from noon to noon, and is named by its first date. A call, pass or buzz counts
    where it starts. Noise, rejected calls and doubtful predictions are left out. A table's
    review is used in its place.

    Args:
        calls: What `survey` returns, the path of a table of calls, or Calls.

    >>> import vocalrs
    >>> vocalrs.examples.bat_pass().save("example-pond/20240601_013000.wav")
    >>> (row,) = vocalrs.activity(vocalrs.survey("example-pond"), by=["site", "night", "hour"])
    >>> row["site"], row["night"], row["hour"], row["calls"], row["passes"]
    ('example-pond', '2024-05-31', 1, 10, 1)
    """
    validated = resolve_options(ActivityOptions, options)
    batch.check_table_paths(
        validated.get("output"),
        history=validated.get("history"),
        clock_times=validated.get("clock_times"),
    )
    if "output" in validated:
        batch.check_table_path(validated["output"])
    config = ActivityConfig.from_options(validated)
    survey = load_survey_input(calls, list_count_inputs(calls), config)
    if "history" in validated:
        history_effort_path = get_history_effort_path(validated["history"])
        check_outputs_are_not_inputs(
            replace(config, output_paths=(history_effort_path,)), list(survey.tables)
        )
    counts = count_activity(survey, config)
    if not counts.segments.site_names:
        raise OptionError(
            "there are no calls, so give recordings (--recordings) to say what was searched"
            if not counts.notes
            else f"no recording is left to count: {counts.notes[-1]}"
        )
    result = Activity(counts, validated["by"])
    for note in result.notes:
        warn(note)
    if not options.get("by") and counts.is_diurnal:
        warn(
            "most calls came by day, and a night runs from noon to noon; for dates, count by"
            " site,date,label"
        )
    if "output" in validated:
        result.save(validated["output"])
    if "history" in validated:
        visit_nights = validated["visit_nights"]
        result.history(visit_nights=visit_nights).save(validated["history"], missing="NA")
        result.history_effort(visit_nights=visit_nights).save(history_effort_path, missing="NA")
    if "clock_times" in validated:
        result.calls.save(validated["clock_times"])
    return result
