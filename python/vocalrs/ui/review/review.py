"""A table under review: the actions on its calls, their order, and retraining."""

import math
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._base import checks
from ..._base.locking import lock_output
from ...calls import Call, Status
from ...errors import FileError, OptionError, VocalrsError
from ...workflows.discovery.calibration import fit_label_curve, get_score, group_by_predicted_label
from ...workflows.discovery.clustering import bisect_cluster
from ...workflows.discovery.precision_curve import Curve, compute_stratified_order
from ...workflows.discovery.ranking import Ranker
from ..viewer.root_directory import RootDirectory
from ..viewer.table import CallTable
from .decision_log import CallState
from .decision_store import DecisionStore
from .reviewed_table import ReviewedTable

ORDERS = ("best", "doubtful", "worst", "sample", "time")
# The reviewed table is rewritten this long after the last decision, or later for a large table.
_SAVE_DELAY_S = 0.5

Label = str | None


class Tab(NamedTuple):
    """The browser tab that asks for an action, and the revision of the calls that it shows."""

    id: str = ""
    revision: float = math.inf


_DEFAULT_TAB = Tab()


class Review:
    """A review holds the reviewed table's lock until `close`. Every method is thread-safe.

    An action skips each call that another tab has changed since the acting tab's `revision`, and
    returns how many it skipped.

    Attributes:
        prepared_fraction: The fraction of the calls whose features `prepare` has computed.
        failure: Why the reviewed table could not be written, if it could not.
        revision: The number of actions so far.
    """

    def __init__(
        self, root_directory: RootDirectory, path: Path, load_options: Mapping[str, Any]
    ) -> None:
        table = CallTable(root_directory, path, load_options)
        if not table.calls:
            raise FileError(f"{path} holds no call to review; make a table by discover or search")
        reviewed_table = ReviewedTable(table)
        self.output = reviewed_table.path
        with ExitStack() as stack:
            stack.enter_context(lock_output(self.output))
            self._store = DecisionStore(table, reviewed_table)
            self._output_lock = stack.pop_all()
        self._original_calls, self._lock = self._store.first_calls, self._store.lock
        # For each row, the tab and revision of its last change, and of its last change of label.
        self._last_changes, self._last_label_changes = dict[int, Tab](), dict[int, Tab]()
        # For each tab and action, the changed rows' states before and after.
        self._undo_stacks = defaultdict[str, list[dict[int, tuple[CallState, CallState]]]](list)
        self._timer: threading.Timer | None = None
        self._ranker: Future[Ranker] = Future()
        self.prepared_fraction, self.revision, self.failure, self._log_failure = 0.0, 0, "", ""
        self.save()

        scores = np.array([get_score(call) for call in self._original_calls], float)
        self._has_probabilities = any(call.label_score is not None for call in self._original_calls)
        if not self._has_probabilities:
            # Levels in dB and similarities are not probabilities, so use their normalised ranks.
            scores = (np.nan_to_num(scores).argsort(kind="stable").argsort() + 0.5) / len(scores)
        self._original_scores = self._scores = np.nan_to_num(scores, nan=0.5)
        self.is_retrained = False

    @property
    def calls(self) -> list[Call]:
        return self._store.calls

    @property
    def default_order(self) -> str:
        """A model's hits need a threshold, which needs decisions at every score."""
        return "sample" if self._has_probabilities else "best"

    def prepare(self, jobs: int) -> None:
        """Compute the calls' features. `retrain` and `split` block until this has finished."""
        try:
            ranker = Ranker.from_calls(
                self._original_calls,
                jobs,
                lambda fraction: setattr(self, "prepared_fraction", fraction),
            )
            self._ranker.set_result(ranker)
        except Exception as error:
            self._ranker.set_exception(error)
        self.prepared_fraction = 1.0

    def count_by_label(self) -> list[tuple[Label, int, int, int]]:
        """Return (label, call count, unchecked count, rejected count), largest label first."""
        counts = defaultdict[Label, list[int]](lambda: [0, 0, 0])
        for call in self.calls:
            label_counts = counts[call.label]
            label_counts[0] += 1
            if call.status == "predicted":
                label_counts[1] += 1
            elif call.status == "rejected":
                label_counts[2] += 1
        labels = sorted(counts, key=lambda label: (-counts[label][0], label or ""))
        return [(label, *counts[label]) for label in labels]  # type: ignore[misc]

    def get_rows(self, label: Label) -> list[int]:
        return [i for i, call in enumerate(self.calls) if call.label == label]

    def get_score(self, index: int) -> float | None:
        return (
            float(self._scores[index])
            if self.is_retrained
            else get_score(self._original_calls[index])
        )

    def get_sorted_rows(self, label: Label, order: str, hides_checked: bool) -> list[int]:
        """Return the rows of `label` in `order`, which is one of `ORDERS`."""
        calls, rows = self.calls, self.get_rows(label)
        if checks.make_choice_check(*ORDERS)("order", order) == "time":
            rows.sort(key=lambda i: (calls[i].file, calls[i].onset))
        elif order == "sample":
            # Sample by the original scores, because the threshold will be applied to those.
            rows = [rows[i] for i in compute_stratified_order(self._original_scores[rows]).tolist()]
        else:
            scores = self._scores[rows]
            certainties = (
                np.abs(scores - 0.5) if self._has_probabilities or self.is_retrained else scores
            )
            keys = {"best": -scores, "worst": scores, "doubtful": certainties}[order]
            rows = [rows[i] for i in np.argsort(keys, kind="stable").tolist()]
        return [i for i in rows if calls[i].status == "predicted"] if hides_checked else rows

    def judge(self, rows: Sequence[int], status: Status, tab: Tab = _DEFAULT_TAB) -> int:
        """Set the status of `rows`. Confirming a manually labelled call leaves it "marked"."""

        def get_new_state(row: int) -> CallState:
            state = self._store.states[row]
            is_marked = state.is_relabelled or "marked" in (
                state.status,
                self._original_calls[row].status,
            )
            return state._replace(
                status="marked" if is_marked and status == "confirmed" else status
            )

        with self._lock:
            return self._apply({row: get_new_state(row) for row in rows}, tab, self._last_changes)

    def accept_unchecked(self, rows: Sequence[int], tab: Tab = _DEFAULT_TAB) -> int:
        """Confirm those of `rows` that have no decision yet."""
        with self._lock:
            unchecked_rows = [row for row in rows if self.calls[row].status == "predicted"]
            return len(rows) - len(unchecked_rows) + self.judge(unchecked_rows, "confirmed", tab)

    def reject_type(self, label: Label, tab: Tab = _DEFAULT_TAB) -> int:
        with self._lock:
            return self.judge(self.get_rows(label), "rejected", tab)

    def relabel(self, rows: Sequence[int], label: str, tab: Tab = _DEFAULT_TAB) -> int:
        """Giving a prediction its own label confirms it."""

        def get_new_state(row: int) -> CallState:
            state = self._store.states[row]
            if state.label != label:
                return CallState(label, "marked", label != self._original_calls[row].label)
            is_marked = state.is_relabelled or state.status == "marked"
            return state._replace(status="marked" if is_marked else "confirmed")

        with self._lock:
            return self._apply({row: get_new_state(row) for row in rows}, tab, self._last_changes)

    def rename(self, label: Label, name: str, confirms: bool, tab: Tab = _DEFAULT_TAB) -> int:
        """A `name` that is in use merges the two types. Calls keep their decisions."""

        def get_new_state(row: int) -> CallState:
            state = self._store.states[row]._replace(label=name)
            is_confirmed = confirms and state.status == "predicted"
            return state._replace(status="confirmed") if is_confirmed else state

        with self._lock:
            states = {row: get_new_state(row) for row in self.get_rows(label)}
            return self._apply(states, tab, self._last_label_changes)

    def split(self, label: Label, tab: Tab = _DEFAULT_TAB) -> str:
        """Split the calls of `label` into two clusters, and return the new cluster's label."""
        points = self._ranker.result().points
        with self._lock:
            rows = np.array(self.get_rows(label), int)
            if len(rows) < 2 or not (is_moved := bisect_cluster(points[rows]) == 1).any():
                raise OptionError("these calls are too few or too similar to split")
            used_labels = {call.label for call in self.calls}
            names = (f"{label or 'type'}.{number}" for number in count(2))
            name = next(name for name in names if name not in used_labels)
            states = {
                row: self._store.states[row]._replace(label=name) for row in rows[is_moved].tolist()
            }
            if self._apply(states, tab, self._last_label_changes) == len(states):
                raise OptionError("another tab has relabelled these calls; reload the page")
        return name

    def undo(self, tab: Tab = _DEFAULT_TAB) -> list[int]:
        """Revert this tab's last action, except where a call has been changed elsewhere since.

        Returns the rows that it reverted.
        """
        with self._lock:
            if not (undo_stack := self._undo_stacks[tab.id]):
                raise OptionError("there is nothing to undo")
            states = {
                row: before
                for row, (before, after) in undo_stack[-1].items()
                if self._store.states[row] == after and self._last_changes[row].id == tab.id
            }
            self._write(states, tab)
            undo_stack.pop()
        if not states:
            raise OptionError("another tab has changed those calls since, so they were not undone")
        return list(states)

    def retrain(self) -> None:
        """Rescore all calls from the decisions so far."""
        ranker, calls = self._ranker.result(), self.calls
        if not (is_accepted := np.array([call.is_truth for call in calls])).any():
            raise OptionError("accept at least one call first, so that there is something to learn")
        class_indices = defaultdict[Label, int](count().__next__)
        classes = np.array([class_indices[call.label] for call in calls])
        is_rejected = np.array([call.status == "rejected" for call in calls])
        self._scores = ranker.rescore(self._original_scores, classes, is_accepted, is_rejected)
        self.is_retrained = True

    def fit_precision_curve(self, label: Label) -> Curve | None:
        return fit_label_curve(label, group_by_predicted_label(self.calls).get(label, []))

    def _apply(self, states: dict[int, CallState], tab: Tab, last_changes: dict[int, Tab]) -> int:
        """Set `states`, except for rows with an entry in `last_changes` that `tab` has not seen."""
        changes, skipped_count = {}, 0
        for row, state in states.items():
            last_change = last_changes.get(row, tab)
            is_unseen = last_change.id != tab.id and last_change.revision > tab.revision
            if state == self._store.states[row]:
                # Both tabs have now made this decision, so the other one may not undo it.
                self._last_changes[row] = Tab(
                    tab.id, self._last_changes.get(row, Tab("", 0)).revision
                )
            elif is_unseen:
                skipped_count += 1
            else:
                changes[row] = (self._store.states[row], state)
        if changes:
            self._write({row: after for row, (_, after) in changes.items()}, tab)
            self._undo_stacks[tab.id].append(changes)
        return skipped_count

    def _write(self, states: dict[int, CallState], tab: Tab) -> None:
        if not states:
            return
        relabelled_rows = [row for row in states if states[row].label != self.calls[row].label]
        try:
            self._store.set_states(states)
        except FileError as error:
            self._log_failure = str(error)
            raise
        self._log_failure, self.revision = "", self.revision + 1
        self._last_changes |= dict.fromkeys(states, change := Tab(tab.id, self.revision))
        self._last_label_changes |= dict.fromkeys(relabelled_rows, change)
        self._cancel_timer()
        self._timer = threading.Timer(_SAVE_DELAY_S * (1 + len(self.calls) / 5000), self.save)
        self._timer.start()

    def _cancel_timer(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()

    def save(self) -> None:
        """Bring the reviewed table up to date with the log, or set `failure`."""
        self._cancel_timer()
        try:
            self._store.save()
            self.failure = ""
        except VocalrsError as error:
            self.failure = str(error)

    def close(self) -> None:
        """Save, and release the lock. Raises `FileError` if anything could not be written."""
        with self._output_lock:
            self.save()
        if self._log_failure:
            raise FileError(
                f"{self._log_failure}. Your last decision was not saved, and is not in"
                f" {self.output}; correct that, and run vocalrs review again"
            )
        if self.failure:
            raise FileError(
                f"{self.failure}\n{self.output.name} was not written. Your decisions are in the"
                " log; correct that, and run vocalrs review again to write it"
            )
