"""Resolving the recording names in a table, whose files may have moved since it was written."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from .._base.files import PathLike, find_files, is_inside_directory
from .._base.paths import resolve_relative_path
from ..audio import AUDIO_SUFFIXES
from .migration_0_1 import CORRECTION_NAME

_TABLE_ENDING = re.compile(
    r"(\.birdnet\..*?|\.vocalrs(?:-\d+)?|\.table\.\d+)?"
    r"([._ -](selections|audacity|raven|labels?|annotations?|detections|scores))?\.\w+$",
    re.IGNORECASE,
)
_GENERIC_NAMES = ("labels", "label track", "annotations", "selections", "calls")


def _normalise_file_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises on a name that is too long


class LiteralPaths(NamedTuple):
    """The literal paths of a table's recordings. A search never reassigns one to another name.

    Attributes:
        paths: The absolute path for each name in the table.
        path_set: The values of `paths`.
        basename_counts: How many of the paths have each file name.
    """

    paths: dict[str, str]
    path_set: set[str]
    basename_counts: Counter[str]


class Locator:
    """Finds recordings beside their table, then anywhere under `root`. `audio` overrides both."""

    def __init__(self, root: Path, audio: Path | None, within: PathLike | None) -> None:
        self.audio, self._within = audio, within and os.path.realpath(within)
        self.root = root if audio is None else audio
        # If true, recordings are opened only where a table's times depend on them.
        self.is_shallow = False

    def may_open(self, path: Path) -> bool:
        return not self._within or is_inside_directory(path, self._within)

    def resolve_literal_paths(self, table: Path, names: Iterable[str]) -> LiteralPaths:
        base_directory = os.fspath(self.audio or table.parent)
        paths = {name: resolve_relative_path(name, base_directory) for name in names}
        path_set = set(paths.values())
        return LiteralPaths(paths, path_set, Counter(map(os.path.basename, path_set)))

    def find_recording(
        self, table: Path, written_path: str | None, literal_paths: LiteralPaths
    ) -> Path:
        """Return the recording's path, or its expected path if it is missing.

        `written_path` is `None` if the table names no recording. Raises `ValueError` if several
        recordings match equally well.
        """
        if self.audio and not self.audio.is_dir():
            is_other = written_path and _normalise_file_name(
                _parse_path(written_path).stem
            ) != _normalise_file_name(self.audio.stem)
            return (
                self.audio.with_name(_parse_path(written_path).name)
                if written_path and is_other
                else self.audio
            )
        if written_path is None:
            return self._find_by_table_name(table, self.audio or table.parent)
        literal_path = Path(literal_paths.paths[written_path])
        if not (self.audio or table.name.startswith(f"{literal_path.stem}.")) and _is_file(
            literal_path
        ):
            return literal_path
        base_directory, path = self.audio or table.parent, _parse_path(written_path)
        is_absolute = path.is_absolute() or path.parts[0].endswith(":")
        # A table that was copied with its recording still contains the original's path.
        sibling_path = base_directory / path.name
        is_table_named_for_it = (
            is_absolute
            and table.name.startswith(f"{path.stem}.")
            and str(sibling_path) not in literal_paths.path_set
        )
        if is_table_named_for_it and _is_file(sibling_path):
            return sibling_path
        if _is_file(literal_path) and not (self.audio and (is_absolute or path.parts[0] == "..")):
            return literal_path
        match = self._search_index(path, base_directory)
        match = None if str(match) in literal_paths.path_set and match != literal_path else match
        # Missing files with equal names must stay distinct, and counts need each directory as a
        # site.
        keeps_directory = (
            self.is_shallow
            or literal_paths.basename_counts[literal_path.name] > 1
            or _is_file(literal_path)
        )
        return match or (sibling_path if is_absolute and not keeps_directory else literal_path)

    def _find_by_table_name(self, table: Path, base_directory: Path) -> Path:
        """Infer the recording from the name of a table that has no file column."""
        stem = _TABLE_ENDING.sub("", CORRECTION_NAME.sub(r"\1.", table.name))
        for name in dict.fromkeys((table.stem, stem)):
            sibling_paths = [
                base_directory / (name + case(suffix))
                for suffix in ("", ".wav")
                for case in (str.lower, str.upper)
            ]
            match = next(
                (p for p in sibling_paths if p.suffix.lower() in AUDIO_SUFFIXES and _is_file(p)),
                None,
            )
            match = match or self._search_index(
                PurePosixPath(*table.parent.parts[-3:], name), base_directory
            )
            # A recording in another directory that has its own table of this name is not a match.
            if match and (
                match.parent == base_directory or not _is_file(match.with_name(table.name))
            ):
                return match
        if stem.casefold() in _GENERIC_NAMES:
            recordings = {
                path
                for paths in self._index.values()
                for path in paths
                if path.parent == base_directory
            }
            if len(recordings) == 1:
                return recordings.pop()
        return base_directory / (
            stem if Path(stem).suffix.lower() in AUDIO_SUFFIXES else f"{stem}.wav"
        )

    def _search_index(self, path: PurePosixPath, base_directory: Path) -> Path | None:
        """Search by file name, or else by stem. Prefer the most matching parent directories."""
        candidates = self._index.get(_normalise_file_name(path.name))
        if not candidates and path.suffix.lower() in AUDIO_SUFFIXES:
            candidates = self._index.get(_normalise_file_name(path.stem))
        if not candidates:
            return None

        def score_candidate(candidate: Path) -> tuple[int, bool]:
            pairs = zip(reversed(candidate.parent.parts), reversed(path.parent.parts), strict=False)
            are_equal = [
                _normalise_file_name(actual) == _normalise_file_name(written)
                for actual, written in pairs
            ]
            return [*are_equal, False].index(False), candidate.parent == base_directory

        best_score = max(map(score_candidate, candidates))
        best = [
            path_option for path_option in candidates if score_candidate(path_option) == best_score
        ]
        if len(best) > 1 and self.is_shallow:
            return None
        if len(best) > 1:
            raise ValueError(
                f"{path.name} is not where the table says, and could be {best[0]} or {best[1]};"
                " give its directory in the table, or as audio (--audio)"
            )
        return best[0]

    @cached_property
    def _index(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in find_files(self.root, AUDIO_SUFFIXES):
            index[_normalise_file_name(path.name)].append(path)
            index[_normalise_file_name(path.stem)].append(path)
        return dict(index)


def _parse_path(written_path: str) -> PurePosixPath:
    path = PurePosixPath(written_path.replace("\\", "/"))
    if not path.name or "\0" in written_path:
        raise ValueError(f"{written_path!r} is not the name of a recording")
    return path
