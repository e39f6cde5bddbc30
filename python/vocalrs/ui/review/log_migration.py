"""Converting a review log of version 1, which lacks the label that each decision was about."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from ...annotations.decision_matching import are_labels_equal
from ...calls import Call
from .decision_log import CallState, Decision

# For each call of one line of the log: the call as logged, and the table's rows with its box.
Action = list[tuple[Call, list[int]]]
_MIN_MATCHED_FRACTION = 0.5
_TABLE_ID = "version 1"


def migrate_actions(
    logged_actions: Sequence[Sequence[Call]],
    calls: Sequence[Call],
    find_rows: Callable[[Call], list[int]],
    is_known_table: bool,
) -> list[Decision]:
    """Give each logged call the label that it had in the table.

    That label is read from `calls` if the log was made on this table: if `is_known_table`, or if
    the review page could have produced the log from it. Otherwise it is the first label logged.
    """
    actions = [[(call, find_rows(call)) for call in action] for action in logged_actions]
    is_same_table = is_known_table or _is_consistent(actions, calls)
    first_labels, decisions = dict[Call, str | None](), []
    for action in actions:
        for logged, rows in action:
            box = replace(logged, label=None, status="marked")
            first_label = first_labels.setdefault(box, logged.label)
            # Rows may share a box, as BirdNET's do. The label then tells them apart.
            labelled_rows = [row for row in rows if are_labels_equal(calls[row].label, first_label)]
            first_calls = [calls[row] for row in labelled_rows or rows[:1] if is_same_table]
            # In another table's log, each label may be from a different search.
            table_id = _TABLE_ID if is_same_table else f"{_TABLE_ID}: {first_label}"
            for occurrence, call in enumerate(first_calls or [replace(logged, label=first_label)]):
                is_relabelled = logged.status == "marked" and logged.label != call.label
                state = CallState(logged.label, logged.status, is_relabelled)
                decisions.append(Decision(call, state, table_id, occurrence))
    return decisions


def _is_consistent(actions: Sequence[Action], calls: Sequence[Call]) -> bool:
    """Whether most logged boxes are in `calls`, and each new label is one that the page can give.

    Except by relabelling, which marks a call, a call gets a new label only when its type is split
    or renamed. A rename covers the whole type, and neither one rejects a call.
    """
    is_matched = [bool(rows) for action in actions for _, rows in action]
    if sum(is_matched) < _MIN_MATCHED_FRACTION * len(is_matched):
        return False
    states, earlier_labels = list(calls), set[tuple[int, str | None]]()
    type_sizes = Counter(call.label for call in calls)
    for action in actions:
        renamed_counts, original_sizes = Counter[str | None](), type_sizes.copy()
        for logged, rows in action:
            if not rows:
                continue
            row = next((row for row in rows if states[row].label == logged.label), rows[0])
            previous, states[row] = states[row], logged
            earlier_labels.add((row, previous.label))
            type_sizes[previous.label] -= 1
            type_sizes[logged.label] += 1
            if (row, logged.label) in earlier_labels:
                continue
            if logged.status == "rejected" and previous.status != "rejected":
                return False
            is_split = str(logged.label).startswith(f"{previous.label or 'type'}.")
            if logged.status != "marked" and not is_split:
                renamed_counts[previous.label] += 1
            else:
                original_sizes[previous.label] -= 1
        if any(0 < count < original_sizes[label] for label, count in renamed_counts.items()):
            return False
    return True
