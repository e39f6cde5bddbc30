"""The log of a review, to which each decision is appended as it is made."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..._base.files import describe_os_error, read_bytes
from ...calls import STATUSES, Call, Status
from ...errors import FileError, OptionError
from ...workflows.discovery.calibration import get_score

FORMAT_VERSION = 2
_MAX_LOG_BYTES = 1 << 30
_BOX_FIELDS = ("onset", "offset", "low_hz", "high_hz", "channel", "time_expansion")


class CallState(NamedTuple):
    """`is_relabelled` if a person replaced this call's label, as opposed to renaming its type."""

    label: str | None
    status: Status
    is_relabelled: bool = False


class Decision(NamedTuple):
    """The state that a person gave to a call with a particular label.

    Attributes:
        call: The recording, box, label and score, as they were in the table.
        table_id: Identifies the content of that table.
        occurrence: Which of the table's rows it was, from 0, if several have that box and label.
        checksum: Of the recording, from `compute_recording_checksum`.
    """

    call: Call
    state: CallState
    table_id: str
    occurrence: int = 0
    checksum: str | None = None


class LogContents(NamedTuple):
    """`saved_count` of the `decisions` were made before the reviewed table was last written.

    `version_1_actions` has the calls of each line of version 1, with their new label and status.
    `migrated_tables` names the tables whose lines of version 1 have been converted.
    """

    decisions: list[Decision]
    saved_count: int
    version_1_actions: list[list[Call]]
    migrated_tables: set[str]


class DecisionLog:
    """Lines of JSON, as docs/reference.md describes. Paths are relative to the log."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._resolve_name = cache(lambda name: Path(os.path.normpath(path.parent / name)))

    def read(self) -> LogContents:
        """A line that a kill or a full disk truncated is skipped."""
        decisions, saved_count, actions, migrated_tables = list[Decision](), 0, [], set()
        content = read_bytes(self.path, _MAX_LOG_BYTES) if self.path.exists() else b""
        for line in content.splitlines():
            try:
                record = json.loads(line)
            except ValueError:
                continue
            with self._translate_format_errors():
                if record["version"] == 1:
                    actions.append(list(map(self._decode_version_1_call, record["calls"])))
                elif record["version"] != FORMAT_VERSION:
                    raise FileError(f"{self.path} is from a newer vocalrs; upgrade this one")
                elif record.get("saved"):
                    saved_count = len(decisions)
                else:
                    decisions += map(self._decode_decision, record["decisions"])
                    migrated_tables.add(record.get("migrates"))
        return LogContents(decisions, saved_count, actions, migrated_tables - {None})

    def append(self, decisions: Sequence[Decision], migrates: str | None = None) -> None:
        """`migrates` names the table whose lines of version 1 these decisions replace."""
        names = {
            file: Path(os.path.relpath(file, self.path.parent)).as_posix()
            for file in {decision.call.file for decision in decisions}
        }
        rows = [
            [
                [names[call.file], *(getattr(call, field) for field in _BOX_FIELDS)],
                call.label,
                get_score(call),
                *other_fields,
            ]
            for call, *other_fields in decisions
        ]
        self._append_record({"decisions": rows} | ({"migrates": migrates} if migrates else {}))

    def mark_saved(self) -> None:
        """Record that the reviewed table holds every decision so far."""
        self._append_record({"saved": True})

    def _append_record(self, record: dict[str, Any]) -> None:
        try:
            with self.path.open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps({"version": FORMAT_VERSION, **record}))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise FileError(f"cannot write {self.path}: {describe_os_error(error)}") from error

    def _decode_call(self, location: list[Any], **fields: Any) -> Call:
        name, *box = location
        file = self._resolve_name(name)
        return Call(file, **dict(zip(_BOX_FIELDS, box, strict=True)), **fields)

    def _decode_version_1_call(self, row: list[Any]) -> Call:
        *location, label, status = row
        return self._decode_call(location, label=label, status=status)

    def _decode_decision(self, row: list[Any]) -> Decision:
        location, label, score, state_fields, table_id, occurrence, checksum = row
        if (state := CallState(*state_fields)).status not in STATUSES:
            raise ValueError(f"unknown status {state.status!r}")
        call = self._decode_call(location, label=label, score=score, status="predicted")
        return Decision(call, state, table_id, int(occurrence), checksum)

    @contextmanager
    def _translate_format_errors(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, OptionError) as error:
            raise FileError(f"{self.path} is damaged ({error}); move it away") from error
