"""A project's record of the source of each file, which maps HTK's output back to recordings."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._base.files import write_text
from .._base.paths import format_relative_path, resolve_relative_path
from .._core import __version__
from ..errors import FileError
from .common import read_bytes
from .labels import Label

FORMAT_VERSION = 1
FILE_NAME = "project.json"
BACKGROUND = "sil"
# The field of `Origin` for each stored key, in the stored order.
_ORIGIN_FIELD_BY_KEY = {
    "file": "file",
    "start": "start_s",
    "onset": "onset_s",
    "offset": "offset_s",
    "window": "window_s",
    "hop": "hop_s",
    "group": "group",
    "channel": "channel",
    "time_expansion": "time_expansion",
}


@dataclass(frozen=True)
class Origin:
    """The position of one HTK file in its recording, in real seconds.

    `start_s` is the time of its first sample. `onset_s` and `offset_s` bound the segment that it
    represents, without any padding.
    """

    file: str
    start_s: float
    onset_s: float
    offset_s: float
    window_s: float
    hop_s: float
    group: str | None
    channel: int | None
    time_expansion: float | None

    def to_dict(self, directory: Path) -> dict[str, Any]:
        """The stored form, with `file` relative to `directory`."""
        stored = {key: getattr(self, name) for key, name in _ORIGIN_FIELD_BY_KEY.items()}
        return stored | {"file": format_relative_path(self.file, directory)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], directory: Path) -> Origin:
        stored = stored | {"file": resolve_relative_path(stored["file"], directory)}
        return cls(**{_ORIGIN_FIELD_BY_KEY[key]: value for key, value in stored.items()})

    def get_frame_index(self, time: float) -> int:
        """The first frame whose centre is at or after `time`."""
        return max(0, math.ceil((time - self.start_s - self.window_s / 2) / self.hop_s - 1e-6))

    def get_frame_start_time(self, frame: int) -> float:
        """The time midway between the centres of `frame` and the frame before it."""
        time = self.start_s + frame * self.hop_s + (self.window_s - self.hop_s) / 2
        return round(min(max(time, self.onset_s), self.offset_s), 9)


@dataclass(frozen=True)
class Manifest:
    """The contents of `project.json`.

    Attributes:
        period_ticks: The frame period that HTK is given, which may differ from the true hop.
        labels: The user's label for each HTK name.
        origins: The origin of each HTK file, by its stem.
        coding: The front end's parameters and the gain applied to the audio, if they were stored.
    """

    continuous: bool
    period_ticks: int
    labels: dict[str, str]
    origins: dict[str, Origin]
    coding: dict[str, Any] | None = None

    def save(self, directory: Path) -> None:
        stored = {
            "version": FORMAT_VERSION,
            "vocalrs": __version__,
            "continuous": self.continuous,
            "period": self.period_ticks,
            "labels": self.labels,
            "origins": {name: origin.to_dict(directory) for name, origin in self.origins.items()},
            "coding": self.coding,
        }
        write_text(directory / FILE_NAME, json.dumps(stored, indent=1) + "\n")

    @classmethod
    def load_for_file(cls, path: Path) -> Manifest:
        """The manifest of the project that holds `path`."""
        manifest_path = find_in_parents(path, FILE_NAME)
        if manifest_path is None:
            raise FileError(
                f"HTK's times and names can be turned back only inside their project, beside its"
                f" {FILE_NAME}; for the bare labels, use vocalrs.htk.read_labels"
            )
        try:
            stored = json.loads(read_bytes(manifest_path))
            if stored["version"] != FORMAT_VERSION:
                raise FileError(f"{manifest_path} has version {stored['version']}; upgrade vocalrs")
            origins = {
                name: Origin.from_dict(origin, manifest_path.parent)
                for name, origin in stored["origins"].items()
            }
            return cls(
                stored["continuous"],
                stored["period"],
                stored["labels"],
                origins,
                stored.get("coding"),
            )
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise FileError(
                f"{manifest_path} is damaged ({error}); write the project again"
            ) from error

    def convert_labels(
        self, origin: Origin, labels: list[Label]
    ) -> Iterator[tuple[float, float, str, float | None]]:
        """Each call's onset, offset, user's label and log likelihood. Raises `ValueError`."""
        for label in _merge_states_into_words(labels):
            if label.name == BACKGROUND:
                continue
            if label.name not in self.labels:
                raise ValueError(f"{label.name!r} is not one of the project's labels")
            onset, offset = origin.onset_s, origin.offset_s
            if self.continuous:
                if label.start is None or label.end is None:
                    raise ValueError("a label has no times; run HVite without -o T")
                onset, offset = (
                    origin.get_frame_start_time(round(t / self.period_ticks))
                    for t in (label.start, label.end)
                )
            yield onset, offset, self.labels[label.name], label.score


def find_in_parents(path: Path, name: str) -> Path | None:
    """Look for a file called `name` in the directory of `path`, and in the two above it."""
    return next(
        (
            directory / name
            for directory in path.absolute().parents[:3]
            if (directory / name).is_file()
        ),
        None,
    )


def _merge_states_into_words(labels: list[Label]) -> list[Label]:
    """Merge the state labels of `HVite -f` into words. The first state has the word's name."""
    words: list[Label] = []
    for label in labels:
        word = next((value for value in label.auxiliary if isinstance(value, str)), None)
        if word or not words or not label.name.endswith("]"):
            words.append(Label(word or label.name, label.start, label.end, label.score))
        else:
            last = words.pop()
            words.append(
                Label(last.name, last.start, label.end, (last.score or 0) + (label.score or 0))
            )
    return words
