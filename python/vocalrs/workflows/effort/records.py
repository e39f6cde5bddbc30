"""The records of a survey's effort."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from ..._base.label_checksums import normalise_text
from ..._base.units import format_list
from ...audio import get_start_time
from ...calls import Call
from .deployments import Deployment

# From the lowest precedence to the highest.
SiteSource = Literal["directory", "metadata", "user"]
Span = tuple[float, float]

# The key of `best_scores` for calls with no label.
NO_LABEL = ""
_MAX_LISTED_FILES = 10


@dataclass(frozen=True, slots=True)
class SearchRecord:
    """One survey's search of one span of a recording.

    Attributes:
        span_s: The onset and offset that were searched. `None` is the whole recording.
        band_hz: The band that was searched, or `None` if it is not known.
        model_labels: The model's labels, or none if there was no model.
        detectable_labels: Those of `model_labels` that could be found in `band_hz`. `None` if the
            model does not store each label's frequencies, and `band_hz` may exclude some.
    """

    span_s: Span | None = None
    band_hz: Span | None = None
    model_labels: tuple[str, ...] = ()
    detectable_labels: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class RecordingEffort:
    """One recording. It has no `searches` if its search failed.

    Attributes:
        file: An absolute, normalised path.
        timestamp: When it began, as the recorder wrote it.
        duration_s: Its whole length, or `None` if it cannot be read.
        is_audiomoth: An AudioMoth keeps UTC by default, so its time needs a stated zone.
        best_scores: For each label that the survey found in it, the highest `label_score`.
        summary_site: The site in the survey's summary, if deployments or prefixes changed `site`.
        checksum: From `compute_recording_checksum`, if a survey read it.
        start_time: When it began in the site's time zone. `assign_sites_and_times` sets it.
        deployment: Its row of the deployments table. `assign_sites_and_times` sets it.
    """

    file: str
    timestamp: datetime | None = None
    duration_s: float | None = None
    searches: tuple[SearchRecord, ...] = ()
    site: str = ""
    site_source: SiteSource = "directory"
    is_audiomoth: bool = False
    best_scores: Mapping[str, float] | None = None
    summary_site: str | None = None
    checksum: str | None = None
    start_time: datetime | None = None
    deployment: Deployment | None = None


@dataclass(frozen=True)
class Effort:
    """`deployments` are those that the survey was given."""

    recordings: Sequence[RecordingEffort]
    deployments: Sequence[Deployment] = ()


class CallList(list[Call]):
    """A survey's calls, with the effort that `activity` needs for the recordings with none."""

    def __init__(self, calls: Iterable[Call] = (), effort: Effort | None = None) -> None:
        super().__init__(calls)
        self._effort = effort


def describe_recording(path: Path, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The `timestamp`, `site` and `is_audiomoth` that a recording's metadata and name state."""
    start_time = get_start_time(fields, path.stem)
    # Namespaces such as NABat's repeat GUANO's own field.
    site_keys = sorted((key for key in fields if key.split("|")[-1] == "Site Name"), key=len)
    site = next(filter(None, (str(fields[key] or "").strip() for key in site_keys)), "")
    return {
        "timestamp": start_time and start_time.isoformat(),
        "site": normalise_text(site),
        "is_audiomoth": "AudioMoth" in str(fields.get("Model")),
    }


def format_file_list(files: Sequence[str]) -> str:
    """For the end of a note. A report shows only the file names of the lines after the first."""
    return format_list(files, _MAX_LISTED_FILES)
