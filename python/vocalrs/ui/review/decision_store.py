"""A table with its decisions applied, kept in a log and in the reviewed table."""

import hashlib
import threading
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from ..._base.options.configs import SourceConfig
from ...annotations.decision_matching import (
    BoxIndex,
    RecordingLocator,
    are_labels_equal,
    are_scores_compatible,
    get_first_label,
    match_reviewed_calls,
)
from ...annotations.header_names import FIRST_LABEL, FIRST_LABEL_SCORE
from ...annotations.sources.examples import are_same_sound
from ...audio.checksum import compute_recording_checksum
from ...calls import Call, group_by_file
from ...errors import FileError
from ...workflows.discovery.calibration import get_score
from ..viewer.species_columns import SpeciesColumns
from ..viewer.table import CallTable
from .decision_log import CallState, Decision, DecisionLog, LogContents
from .log_migration import migrate_actions
from .reviewed_table import ReviewedTable

# Two boxes with this fraction of their time in common would count one call twice.
_DUPLICATE_OVERLAP = 0.3


class DecisionStore:
    """The caller holds the reviewed table's file lock, and holds `lock` while it changes states.

    Tables that share a reviewed table, such as hits.csv and hits.selections.txt, share its log.

    Attributes:
        first_calls: The table's rows, then any decided calls that have left the table.
        states, calls: For each of those, its present state, and the call with that state.
    """

    first_calls: list[Call]
    states: list[CallState]
    calls: list[Call]
    # For each decided row, the states that the reviewed table may hold without a person's edit.
    _known_states: dict[int, set[CallState]]

    def __init__(self, table: CallTable, reviewed_table: ReviewedTable) -> None:
        self._table, self._reviewed_table = table, reviewed_table
        self.lock, self._save_lock = threading.RLock(), threading.Lock()
        self._log = self._open_log(f"{reviewed_table.stem}.csv")
        tokens = " ".join(sorted(reviewed_table.tokens))
        self._table_id = hashlib.blake2b(tokens.encode(), digest_size=5).hexdigest()
        self._locator = RecordingLocator(
            reviewed_table.path, table.recordings, SourceConfig.from_options(table.load_options)
        )
        self._get_checksum = cache(compute_recording_checksum)
        self._species_columns = SpeciesColumns(table.calls)
        # A directory's calls are read from its reviewed table, once that exists.
        self._is_output_read = reviewed_table.path in table.source_paths

        self._set_rows(list(table.calls))
        reviewed_calls = reviewed_table.read()
        self._replay(contents := self._read_log())
        if self._import_reviewed_calls(reviewed_calls):
            self._replay(contents := self._log.read())
        if not self._is_output_read:
            self._restore_departed_calls(contents)
        self._displaced_count = self._count_displaced(reviewed_calls)
        self._is_saved = not self._known_states

    def set_states(self, states: Mapping[int, CallState]) -> None:
        """Nothing changes unless the log can be written."""
        self._log.append([self._make_decision(row, state) for row, state in states.items()])
        # Copy on write, so that other threads keep a consistent list.
        self.calls = list(self.calls)
        for row, state in states.items():
            self._apply_state(row, state)
        self._is_saved = False

    def save(self) -> None:
        """Write the reviewed table, after importing any edits that a person has made to it."""
        with self._save_lock:
            with self.lock:
                if self._is_saved:
                    return
                if self._reviewed_table.has_changed():
                    self._import_reviewed_calls(reviewed_calls := self._reviewed_table.read())
                    self._displaced_count = self._count_displaced(reviewed_calls)
                calls = self.calls
            if self._displaced_count:
                self._reviewed_table.move_to_backup(self._displaced_count)
                self._displaced_count = 0
            self._reviewed_table.write(calls)
            with self.lock:
                if self.calls is calls:
                    self._is_saved = True
                    self._known_states = {row: {self.states[row]} for row in self._known_states}
                    # Without the mark, only a later edit back to an earlier state goes unnoticed.
                    with suppress(FileError):
                        self._log.mark_saved()

    def _open_log(self, table_name: str) -> DecisionLog:
        name = f".{table_name}.verdicts.jsonl" if table_name else ".verdicts.jsonl"
        return DecisionLog(
            self._table.root_directory.resolve_path(self._table.get_output_path(name))
        )

    def _read_log(self) -> LogContents:
        """Converts this table's log of version 1, once. Each table had a log of its own then."""
        contents, is_directory = self._log.read(), self._table.path.is_dir()
        name = "." if is_directory else self._table.path.name
        if name in contents.migrated_tables:
            return contents
        old_log = self._open_log("" if is_directory else name)
        actions = (contents if old_log.path == self._log.path else old_log.read()).version_1_actions
        if not actions:
            return contents
        is_known_table = self._reviewed_table.is_current or self._is_output_read
        decisions = migrate_actions(actions, self._keys, self._find_rows, is_known_table)
        newer_rows = set(map(self._find_decided_row, contents.decisions)) - {None}
        decisions = [x for x in decisions if self._find_decided_row(x) not in newer_rows]
        self._log.append(decisions, migrates=name)
        return self._log.read()

    def _set_rows(self, calls: list[Call]) -> None:
        # Each row as the log identifies it.
        self.first_calls = self._keys = calls
        if self._is_output_read:
            self._keys = [replace(call, label=get_first_label(call)) for call in calls]
        self._index = BoxIndex(self._keys)

    def _find_rows(self, box: Call) -> list[int]:
        return self._index.find_rows(self._locator.locate(box.file), box)

    def _find_decided_row(self, decision: Decision) -> int | None:
        call, file = decision.call, self._locator.locate(decision.call.file)
        rows = self._index.find_labelled_rows(file, call)
        if decision.occurrence >= len(rows):
            return None
        row = rows[decision.occurrence]
        # Recorders at different sites give the same names to their files.
        is_other_recording = (
            file != call.file
            and not are_scores_compatible(get_score(call), get_score(self.first_calls[row]))
            and decision.checksum not in (None, self._get_checksum(file))
        )
        return None if is_other_recording else row

    def _make_decision(self, row: int, state: CallState) -> Decision:
        call = self._keys[row]
        occurrence = self._index.find_labelled_rows(call.file, call).index(row)
        return Decision(call, state, self._table_id, occurrence, self._get_checksum(call.file))

    def _replay(self, contents: LogContents) -> None:
        self.calls, self._known_states = list(self.first_calls), {}
        self.states = [CallState(call.label, call.status) for call in self.calls]
        self._unmatched_decisions: list[Decision] = []
        matched_table_ids, rescored_table_ids = set[str](), set[str]()
        for index, decision in enumerate(contents.decisions):
            if (row := self._find_decided_row(decision)) is None:
                self._unmatched_decisions.append(decision)
                continue
            first_call, state = self.first_calls[row], decision.state
            if state.status == "predicted" and not self._is_output_read:
                # An undo does not cancel a status that has since been typed into the table.
                state = state._replace(status=first_call.status)
            self._apply_state(row, state)
            if index < contents.saved_count:
                self._known_states[row] = {state}
            matched_table_ids.add(decision.table_id)
            if not are_scores_compatible(get_score(decision.call), get_score(first_call)):
                rescored_table_ids.add(decision.table_id)
        self._related_table_ids = (matched_table_ids - rescored_table_ids) | {self._table_id}

    def _apply_state(self, row: int, state: CallState) -> None:
        self._known_states.setdefault(row, {self.states[row]}).add(state)
        self.states[row], self.calls[row] = state, self._build_call(self.first_calls[row], state)

    def _build_call(self, first_call: Call, state: CallState) -> Call:
        """A score is that of its label, so a relabelled call keeps it in an extra column."""
        if state.label == first_call.label:
            return replace(first_call, status=state.status)
        extra = self._species_columns.get_extra(first_call, state.label)
        extra[FIRST_LABEL] = get_first_label(first_call) or ""
        if state.is_relabelled and first_call.label_score is not None:
            extra[FIRST_LABEL_SCORE] = str(first_call.label_score)
            first_call = replace(first_call, score=None, label_score=None)
        return replace(first_call, label=state.label, status=state.status, extra=extra)

    def _locate_call(self, call: Call) -> Call:
        return replace(call, file=self._locator.locate(call.file), group=None)

    def _restore_departed_calls(self, contents: LogContents) -> None:
        """Append the decided calls that were removed from a table which is otherwise the same.

        It is the same while a call that was decided in it remains, and all such calls have kept
        their scores. The decisions of any other table stay in the log until their calls return.
        """
        # Drop the scores: the unchecked hits that these represented in a calibration are gone too.
        departed_calls = [
            replace(self._locate_call(decision.call), score=None)
            for decision in self._unmatched_decisions
            if decision.table_id in self._related_table_ids
        ]
        table_calls = self.first_calls
        index, calls_by_file = BoxIndex(departed_calls), group_by_file(table_calls)
        new_calls = [
            call
            for row, call in enumerate(departed_calls)
            if row == min(index.find_labelled_rows(call.file, call))
            and self._table.root_directory.contains_path(call.file)
            and not any(
                other.label == call.label and are_same_sound(other, call, _DUPLICATE_OVERLAP)
                for other in calls_by_file[call.file]
            )
        ]
        if new_calls:
            self._set_rows(table_calls + new_calls)
            self._replay(contents)
            # Drop those that are still "predicted": their decisions were undone, or were merges.
            pairs = zip(new_calls, self.states[len(table_calls) :], strict=True)
            self._set_rows(table_calls + [x for x, state in pairs if state.status != "predicted"])
            self._replay(contents)

    def _import_reviewed_calls(self, reviewed_calls: Sequence[Call]) -> bool:
        """Log the reviewed table's decisions that the log lacks. Returns whether there were any."""
        is_current, unmatched = self._reviewed_table.is_current, self._unmatched_decisions
        unmatched_index = BoxIndex([self._locate_call(decision.call) for decision in unmatched])
        table_id = self._table_id if is_current else uuid.uuid4().hex[:10]
        rows = match_reviewed_calls(reviewed_calls, self.first_calls, self._find_rows, is_current)
        states, decisions, self.calls = {}, [], list(self.calls)
        for call, row in zip(reviewed_calls, rows, strict=True):
            is_relabelled = call.status == "marked" or bool(call.extra.get(FIRST_LABEL_SCORE))
            state = CallState(call.label, call.status, is_relabelled)
            if unmatched and (row is None or not is_current):
                indices = unmatched_index.find_rows(self._locator.locate(call.file), call)
                if any(_are_states_equal(unmatched[index].state, state) for index in indices):
                    continue
            if row is None:
                if call.status != "predicted":
                    key = replace(call, label=get_first_label(call))
                    decisions.append(Decision(key, state, table_id))
                continue
            self._import_extra_cells(row, call)
            if self._is_new_state(row, state):
                is_relabelled &= call.label != self.first_calls[row].label
                states[row] = state._replace(is_relabelled=is_relabelled)
                decision = self._make_decision(row, states[row])
                # The score at the time of the decision shows whether the table is the same search.
                key = replace(decision.call, score=get_score(call), label_score=None)
                decisions.append(decision._replace(call=key, table_id=table_id))
        if decisions:
            self._log.append(decisions)
        for row, state in states.items():
            self._apply_state(row, state)
        return bool(decisions)

    def _is_new_state(self, row: int, state: CallState) -> bool:
        """An unchecked row never cancels a decision, since the file may be an old copy."""
        if state.status == "predicted" and (
            state.label == self.first_calls[row].label or self.states[row].status != "predicted"
        ):
            return False
        return not self._is_known_state(row, state)

    def _is_known_state(self, row: int, state: CallState) -> bool:
        known_states = self._known_states.get(row, [self.states[row]])
        return any(_are_states_equal(state, known_state) for known_state in known_states)

    def _import_extra_cells(self, row: int, reviewed_call: Call) -> None:
        """Keep the cells of any columns that a person added to the reviewed table."""
        first_call = self.first_calls[row]
        table_extra = self._table.calls[row].extra if row < len(self._table.calls) else {}
        if cells := {
            column: cell
            for column, cell in reviewed_call.extra.items()
            if cell and column not in (*table_extra, FIRST_LABEL, FIRST_LABEL_SCORE)
        }:
            self.first_calls[row] = replace(first_call, extra={**first_call.extra, **cells})
            self.calls[row] = self._build_call(self.first_calls[row], self.states[row])

    def _count_displaced(self, reviewed_calls: Sequence[Call]) -> int:
        """How many of the reviewed table's decided calls the next save will leave out."""
        return sum(
            not any(
                self._is_known_state(row, CallState(call.label, call.status))
                for row in self._find_rows(call)
            )
            for call in reviewed_calls
            if call.status != "predicted"
        )


def _are_states_equal(first: CallState, second: CallState) -> bool:
    """Compare only what a table stores: the status and the label."""
    return first.status == second.status and are_labels_equal(first.label, second.label)
