"""The effort file, which a survey writes beside its table of calls. See docs/reference.md."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, get_args

from ..._base import checks
from ..._base.files import PathLike, atomic_write, describe_os_error
from ..._base.paths import format_relative_path, resolve_relative_path
from ...annotations.loading import EFFORT_SUFFIX
from ...annotations.plain_table import check_table_size
from ...errors import OptionError, TableError
from .deployments import Deployment, parse_deployment
from .records import Effort, RecordingEffort, SearchRecord, SiteSource

FORMAT_VERSION = 1


class StoredEffort(NamedTuple):
    """`summary` is the one that the same survey wrote, in which the user may correct values."""

    effort: Effort
    summary: Path | None


def get_effort_path(output: PathLike) -> Path:
    """For a table of calls, or a directory of tables."""
    return Path(os.path.abspath(output) + EFFORT_SUFFIX)  # noqa: PTH100


def write_effort(path: Path, effort: Effort, summary: PathLike | None, source_id: str) -> None:
    directory = path.parent
    searches = [search for recording in effort.recordings for search in recording.searches]
    label_sets = dict.fromkeys(
        labels
        for x in searches
        for labels in (x.model_labels, x.detectable_labels)
        if labels is not None
    )
    indices: dict[object, int] = {labels: index for index, labels in enumerate(label_sets)}
    header = {
        "version": FORMAT_VERSION,
        "summary": summary and format_relative_path(summary, directory),
        "label_sets": list(label_sets),
        "deployments": [
            row.to_cells() | {"directory": format_relative_path(row.directory, directory)}
            for row in effort.deployments
        ],
    }
    rows = (
        {
            "file": format_relative_path(recording.file, directory),
            "timestamp": recording.timestamp and recording.timestamp.isoformat(),
            "duration_s": recording.duration_s,
            "site": recording.site,
            "site_source": recording.site_source,
            "is_audiomoth": recording.is_audiomoth,
            "best_scores": recording.best_scores or {},
            "summary_site": recording.summary_site,
            "checksum": recording.checksum,
            "searches": [
                {
                    "span_s": search.span_s,
                    "band_hz": search.band_hz,
                    "model_labels": indices[search.model_labels],
                    "detectable_labels": indices.get(search.detectable_labels),
                }
                for search in recording.searches
            ],
        }
        for recording in effort.recordings
    )
    with atomic_write(path, f"effort {source_id}") as file:
        file.writelines(f"{json.dumps(row)}\n".encode() for row in (header, *rows))


def read_effort(path: Path) -> StoredEffort:
    try:
        check_table_size(path)
        with path.open("rb") as file:
            return _parse_effort((json.loads(x) for x in file if x.strip()), str(path.parent))
    except OSError as error:
        raise TableError(f"{path}: {describe_os_error(error)}") from error
    except TableError as error:
        raise TableError(f"{path}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, OptionError) as error:
        raise TableError(f"{path} is damaged ({error!r}); run the survey again") from None


def _parse_effort(rows: Iterator[Any], directory: str) -> StoredEffort:
    header: dict[str, Any] = next(rows, {})
    if header["version"] != FORMAT_VERSION:
        raise TableError(f"its version is {header['version']}; upgrade vocalrs to read it")
    label_sets = [tuple(map(str, labels)) for labels in header["label_sets"]]

    def parse_search(values: Mapping[str, Any]) -> SearchRecord:
        span, band, detectable = (values[x] for x in ("span_s", "band_hz", "detectable_labels"))
        return SearchRecord(
            span and (float(span[0]), float(span[1])),
            band and (float(band[0]), float(band[1])),
            label_sets[values["model_labels"]],
            None if detectable is None else label_sets[detectable],
        )

    check_source = checks.make_choice_check(*get_args(SiteSource))
    recordings = [
        RecordingEffort(
            resolve_relative_path(row["file"], directory),
            row["timestamp"] and datetime.fromisoformat(row["timestamp"]),
            row["duration_s"] and checks.check_positive("duration_s", row["duration_s"]),
            tuple(map(parse_search, row["searches"])),
            str(row["site"]),
            check_source("site_source", row["site_source"]),  # type: ignore[arg-type]
            bool(row["is_audiomoth"]),
            {label: float(score) for label, score in row["best_scores"].items()},
            row["summary_site"],
            row["checksum"],
        )
        for row in rows
    ]
    deployments = [
        parse_deployment(cells, resolve_relative_path(cells["directory"], directory))
        for cells in header["deployments"]
    ]
    summary = header["summary"] and Path(resolve_relative_path(header["summary"], directory))
    return StoredEffort(Effort(recordings, deployments), summary)


def merge_efforts(efforts: list[Effort]) -> Effort:
    """A recording that several surveys searched has all their searches."""
    copies = defaultdict[str, list[RecordingEffort]](list)
    for effort in efforts:
        for recording in effort.recordings:
            copies[recording.file].append(recording)
    for file, same in copies.items():
        if len({recording.checksum for recording in same} - {None}) > 1:
            raise TableError(
                f"{file} held different audio in two of the surveys, as when two cards are read at"
                " one path; count those tables separately, or copy each card to its own directory"
                " and survey it there"
            )
    recordings = [
        same[0]
        if len(same) == 1
        else replace(
            max(same, key=lambda x: bool(x.searches)),
            searches=tuple(search for recording in same for search in recording.searches),
            best_scores={
                x: y for recording in same for x, y in (recording.best_scores or {}).items()
            },
        )
        for same in copies.values()
    ]
    deployments: dict[object, Deployment] = {
        (row.directory, *row.to_cells().items()): row for x in efforts for row in x.deployments
    }
    return Effort(recordings, list(deployments.values()))
