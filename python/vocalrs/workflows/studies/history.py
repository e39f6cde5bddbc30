"""Detection histories, as occupancy models take them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path

from ... import batch
from ..._base import checks
from ..._base.files import PathLike
from ...errors import OptionError, TableError
from .detectability import Label
from .tally import MAX_ROW_COUNT, ActivityCounts

MAX_VISIT_NIGHTS = 366


def get_history_effort_path(history_path: PathLike) -> Path:
    return (path := Path(history_path)).with_suffix(f".effort{path.suffix}")


def count_dated(
    counts: ActivityCounts, by: Sequence[str], labels: Sequence[Label] = ()
) -> list[batch.Row]:
    """The rows that have a value for `by[1]`, which is a night, date or hour."""
    if not counts.is_dated:
        raise TableError(
            "no recording has a clock time; name them as in 20240531_221000.wav, or fill in"
            " the timestamps in the survey's summary"
        )
    return [row for row in counts.count_by(by, labels) if row[by[1]] is not None]


def build_history(
    counts: ActivityCounts,
    unit: str,
    label: str | None,
    visit_nights: int,
    summarise: Callable[[list[int]], int],
) -> batch.Table:
    """A row for each label and site, and a column for each visit of `visit_nights` nights or dates.

    `summarise` takes the call count of each night on which the label could have been found. A
    visit with no such night is `None`.
    """
    visit_nights = checks.make_integer_check(1, MAX_VISIT_NIGHTS)("visit_nights", visit_nights)
    labels = [x for x in counts.labels if x or x in counts.counted_labels] or counts.labels
    if label is not None:
        checks.check_known_names([label], [x for x in labels if x], "label")
        labels = [label]
    label_rows = count_dated(counts, ("site", unit, "label"), labels)
    visits, first_day = {}, date.min
    for night in sorted({row[unit] for row in count_dated(counts, ("site", unit)) + label_rows}):
        day = date.fromisoformat(night)
        first_day = day if (day - first_day).days >= visit_nights else first_day
        visits[night] = first_day.isoformat()
    call_counts = defaultdict[tuple[Label, str, str], list[int]](list)
    for row in label_rows:
        call_counts[row["label"], row["site"], visits[row[unit]]].append(row["calls"])
    names, sites = list(dict.fromkeys(visits.values())), counts.segments.site_names
    if (cell_count := len(labels) * len(sites) * len(names)) > 10 * MAX_ROW_COUNT:
        raise OptionError(f"the history would have {cell_count:,} cells; raise visit_nights")
    rows = (
        {"label": name or "no label", "site": site}
        | {x: summarise(y) if (y := call_counts.get((name, site, x))) else None for x in names}
        for name in labels
        for site in sites
    )
    return batch.Table(rows, ("label", "site", *names))
