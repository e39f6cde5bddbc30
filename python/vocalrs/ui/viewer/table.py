"""The calls that are open in the viewer, with their edit history."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import vocalrs

from ..._base.options.configs import AudioConfig, SourceConfig
from ...annotations import find_tables, is_table, read_calls_and_tables, require_recordings
from ...annotations.decision_matching import get_first_label
from ...annotations.header_names import FIRST_LABEL, FIRST_LABEL_SCORE
from ...annotations.merging import get_table_stem
from ...annotations.migration_0_1 import DIRECTORY_CORRECTION_STEM
from ...annotations.saving import save_correction
from ...annotations.tables import compute_table_digest, compute_table_token
from ...audio import to_call
from ...workflows.discovery.calibration import get_score
from .root_directory import RootDirectory
from .species_columns import SpeciesColumns

_RAVEN_SUFFIX = ".selections.txt"
_MAX_UNDO_COUNT = 200


class CallTable:
    """The editable calls of a table, directory or recording.

    `load_options` holds the options of `load_calls`, and `channel`. Each edit replaces the list
    `calls`, so comparing identities detects a change.
    """

    def __init__(
        self, root_directory: RootDirectory, name: str | Path, load_options: Mapping[str, Any]
    ) -> None:
        self.root_directory, self.path = root_directory, root_directory.resolve_path(name)
        if not self.path.exists():
            raise vocalrs.FileError(f"{self.path} does not exist; check the name")
        self.load_options, is_directory = load_options, self.path.is_dir()
        for table in find_tables(self.path) if is_directory else ():
            root_directory.resolve_path(table)
        has_labels, source_options = (
            is_directory or is_table(self.path),
            {**load_options, "within": root_directory.root},
        )
        calls, tables = (
            read_calls_and_tables(self.path, SourceConfig.from_options(source_options))
            if has_labels
            else (None, [])
        )
        self.source_paths = [table.path for table in tables]
        # The source tables that a saved table will supersede.
        self._source_digests = {table.path: compute_table_digest(table.path) for table in tables}
        self._inherited_tokens = {
            source_token for table in tables for source_token in table.contents.corrected_tokens
        }
        self.calls = [self.apply_audio_options(call) for call in calls or ()]
        files = [
            root_directory.resolve_path(file) for file in dict.fromkeys(x.file for x in self.calls)
        ]
        files += [self.path] * (calls is None and not is_directory)
        if is_directory:
            # The directory may contain no recording, if its tables refer to recordings elsewhere.
            with suppress(vocalrs.TableError):
                files += filter(root_directory.contains_path, require_recordings(self.path))
        self.recordings = list(dict.fromkeys(files))
        if not self.recordings:
            raise vocalrs.FileError(f"{self.path} holds no call; open a recording or its directory")
        self._saved_calls, self._written_file_states = self.calls, set[tuple[Path, int, int]]()
        self._undo_stack: list[list[vocalrs.Call]] = []

    def reset_calls(self, calls: list[vocalrs.Call]) -> None:
        """Replace the calls with their reviewed versions, which does not count as an edit."""
        self.calls = self._saved_calls = calls
        self.recordings = list(dict.fromkeys([*self.recordings, *(call.file for call in calls)]))

    def apply_audio_options(self, source: Path | vocalrs.Call) -> vocalrs.Call:
        """Return `source` as a Call, with the channel and time expansion of `load_options`."""
        return to_call(source, AudioConfig.from_options(self.load_options))

    @property
    def is_changed(self) -> bool:
        return self.calls is not self._saved_calls

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    def get_call_indices(self, file: Path) -> list[int]:
        return [i for i, call in enumerate(self.calls) if call.file == file]

    def relabel(self, index: int, label: str) -> None:
        """Set a manual label, and move a predicted label and its score to extra columns.

        If `label` is the call's current label, the call is confirmed instead.
        """
        call = self.calls[index]
        if (label or None) == call.label:
            self.confirm([index])
        else:
            score = None if call.score == call.label_score else call.score
            extra = SpeciesColumns(self.calls).get_extra(call, label or None)
            if call.label_score is not None:
                extra[FIRST_LABEL] = get_first_label(call) or ""
                extra[FIRST_LABEL_SCORE] = str(call.label_score)
            relabelled = replace(
                call,
                label=label or None,
                score=score,
                label_score=None,
                status="marked",
                extra=extra,
            )
            self._splice_calls(index, index + 1, [relabelled])

    def confirm(self, indices: Iterable[int]) -> None:
        if predicted_indices := {i for i in indices if self.calls[i].status == "predicted"}:
            calls = [
                replace(call, status="confirmed") if i in predicted_indices else call
                for i, call in enumerate(self.calls)
            ]
            self._splice_calls(0, len(calls), calls)

    def resize_call(self, index: int, box: vocalrs.Call) -> None:
        """Copy the time and frequency limits of `box`. This does not confirm a prediction."""
        limits = {name: getattr(box, name) for name in ("onset", "offset", "low_hz", "high_hz")}
        self._splice_calls(index, index + 1, [replace(self.calls[index], **limits)])

    def sort_indices(self, order: str) -> list[int]:
        """Return the calls' indices in `order`. In score orders, unscored calls come last."""

        def get_score_key(call: vocalrs.Call, sign: int) -> float:
            return math.inf if (score := get_score(call)) is None else sign * score

        keys: dict[str, Callable[[vocalrs.Call], Any]] = {
            "table": lambda _: 0,
            "best": lambda call: get_score_key(call, -1),
            "worst": lambda call: get_score_key(call, 1),
            "label": lambda call: call.label or "",
        }
        return sorted(range(len(self.calls)), key=lambda i: keys[order](self.calls[i]))

    def delete(self, index: int) -> None:
        self._splice_calls(index, index + 1, [])

    def add(self, call: vocalrs.Call) -> int:
        """Insert `call` in onset order among its recording's calls, and return its index."""
        indices = self.get_call_indices(call.file)
        later_indices = (i for i in indices if self.calls[i].onset > call.onset)
        index = next(later_indices, indices[-1] + 1 if indices else len(self.calls))
        self._splice_calls(index, index, [self._inherit_group(call, indices)])
        return index

    def replace_recording_calls(self, file: Path, calls: Iterable[vocalrs.Call]) -> None:
        indices = self.get_call_indices(file)
        other_calls = [call for call in self.calls if call.file != file]
        start = indices[0] if indices else len(other_calls)
        new_calls = [self._inherit_group(call, indices) for call in calls]
        self._splice_calls(
            0, len(self.calls), [*other_calls[:start], *new_calls, *other_calls[start:]]
        )

    def undo(self) -> int:
        """Revert the last edit, and return the index of the first call that it changed."""
        undone_calls, self.calls = self.calls, self._undo_stack.pop()
        pairs = enumerate(zip(undone_calls, self.calls, strict=False))
        return next(
            (i for i, (undone, restored) in pairs if undone is not restored), len(self.calls) - 1
        )

    def _inherit_group(self, call: vocalrs.Call, neighbour_indices: Sequence[int]) -> vocalrs.Call:
        """Give `call` its neighbours' group, if they all have the same one.

        In a separate group it would leak its recording between training and test folds.
        """
        groups = {self.calls[i].group for i in neighbour_indices}
        return replace(call, group=groups.pop()) if len(groups) == 1 else call

    def _splice_calls(self, start: int, stop: int, calls: list[vocalrs.Call]) -> None:
        self._undo_stack = [*self._undo_stack[-_MAX_UNDO_COUNT:], self.calls]
        self.calls = [*self.calls[:start], *calls, *self.calls[stop:]]

    def get_output_path(self, name: str) -> Path:
        """Return the path of `name` in the opened directory, or beside the opened file."""
        return (self.path if self.path.is_dir() else self.path.parent) / name

    def suggest_output_name(self) -> str:
        is_raven = self.path.name.lower().endswith(_RAVEN_SUFFIX)
        stem = DIRECTORY_CORRECTION_STEM if self.path.is_dir() else get_table_stem(self.path)
        path = self.root_directory.find_unused_path(
            self.get_output_path(f"{stem}.edited"), _RAVEN_SUFFIX if is_raven else ".csv"
        )
        return self.root_directory.format_relative_path(path)

    def get_superseded_tokens(self, path: Path) -> set[str]:
        """Return a token for each table that a table saved at `path` supersedes."""
        tokens = {
            compute_table_token(source, checksum, path.parent)
            for source, checksum in self._source_digests.items()
            if source != path
        }
        return tokens | self._inherited_tokens

    def save(self, name: str) -> Path:
        """Overwrites a file only if this object wrote it, and it has not changed since."""
        path = self.root_directory.resolve_path(name)
        if os.path.lexists(path) and _get_file_state(path) not in self._written_file_states:
            raise vocalrs.FileError(f"{name!r} exists, and is never replaced; choose another name")
        save_correction(self.calls, path, self.get_superseded_tokens(path))
        self._source_digests[path] = compute_table_digest(path)
        self._written_file_states.add(_get_file_state(path))
        self._saved_calls = self.calls
        return path


def _get_file_state(path: Path) -> tuple[Path, int, int]:
    status = path.lstat()
    return path, status.st_size, status.st_mtime_ns
