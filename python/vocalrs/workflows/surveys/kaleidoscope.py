"""A survey as Kaleidoscope's id.csv."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import batched
from pathlib import Path

from ... import batch
from ..._base.paths import format_relative_path
from ...audio import build_output_paths
from ...detection.passes import NOISE, UNKNOWN

ID_COLUMNS = (
    "INDIR", "FOLDER", "IN FILE", "CHANNEL", "OFFSET", "DURATION", "DATE", "TIME", "HOUR",
    "DATE-12", "TIME-12", "HOUR-12", "AUTO ID", "PULSES", "MATCHING", "MATCH RATIO", "ALTERNATE 1",
    "ALTERNATE 2", "MANUAL ID",
)  # fmt: skip
_SPECIES_COLUMNS = ("AUTO ID", "ALTERNATE 1", "ALTERNATE 2")
_KALEIDOSCOPE_LABELS = {UNKNOWN: "NoID", NOISE: "Noise"}


def to_kaleidoscope_label(label: str) -> str:
    return _KALEIDOSCOPE_LABELS.get(label, label)


def build_id_rows(
    results: Sequence[tuple[batch.Row, Sequence[str]]],
    start_times: Mapping[str, datetime | None],
    output_directory: Path,
) -> Iterator[batch.Row]:
    """From each recording's summary row and species. A row holds up to three species."""
    files = [Path(os.path.normpath(summary_row["file"])) for summary_row, _ in results]
    relative_paths = build_output_paths(files, Path(), "")
    for file, (summary_row, species) in zip(files, results, strict=True):
        subdirectory = relative_paths[file].parent
        root = file.parents[min(len(subdirectory.parts), len(file.parents) - 1)]
        row = dict.fromkeys(ID_COLUMNS) | {
            "INDIR": Path(format_relative_path(root / "_", output_directory)).parent.as_posix(),
            "FOLDER": subdirectory.as_posix() if subdirectory.parts else "",
            "IN FILE": file.name,
            "CHANNEL": summary_row["channel"] or 0,
            "OFFSET": 0,
            "DURATION": summary_row["duration_s"],
            "PULSES": summary_row["n_calls"],
        }
        if start_time := start_times.get(str(file)):
            for suffix, hours in (("", 0), ("-12", 12)):
                time = start_time - timedelta(hours=hours)
                row[f"DATE{suffix}"], row[f"TIME{suffix}"] = f"{time:%Y-%m-%d}", f"{time:%H:%M:%S}"
                row[f"HOUR{suffix}"] = time.hour
        for labels in batched(species, len(_SPECIES_COLUMNS), strict=False):
            match_count = (summary_row["counts"] or {}).get(labels[0], 0)
            yield row | {
                "MATCHING": match_count,
                "MATCH RATIO": round(match_count / max(summary_row["n_calls"], 1), 3),
                **dict(zip(_SPECIES_COLUMNS, map(to_kaleidoscope_label, labels), strict=False)),
            }
