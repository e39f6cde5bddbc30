"""Dividing labelled calls into training and test sets."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, TypedDict

from ..._base.options.common import make_integer_type
from ..._base.options.declaring import Option
from ..._base.units import format_count
from ...calls import Call


class FoldsOption(TypedDict, total=False):
    folds: Annotated[
        int | None, make_integer_type(2, 100_000), Option("The maximum number of folds", 5)
    ]


@dataclass(frozen=True)
class Split:
    """`is_test` has a flag for each call.

    Attributes:
        by_call: Classes with one group. Their test calls are not independent of their training.
        untested: Classes with no test call, because they have one call or no group to spare.
    """

    is_test: tuple[bool, ...]
    by_call: tuple[str, ...]
    untested: tuple[str, ...]

    def list_notes(self, unlabelled_count: int) -> list[str]:
        """Warnings about how far the score can be trusted."""
        notes = (
            self.by_call
            and "the score is optimistic: these have one group each, so they are split by call:"
            f" {_format_labels(self.by_call)}",
            self.untested
            and "these only train, having one call or no group to spare:"
            f" {_format_labels(self.untested)}",
            unlabelled_count and f"{format_count(unlabelled_count, 'unlabelled call')} left out",
        )
        return [note for note in notes if isinstance(note, str)]


def _format_labels(labels: Sequence[str]) -> str:
    rest = f" and {len(labels) - 10} more" if len(labels) > 10 else ""
    return ", ".join(map(repr, labels[:10])) + rest


def _index_calls(
    calls: Sequence[Call],
) -> tuple[dict[str, list[int]], dict[str, Counter[str]], Counter[str]]:
    """Each label's call indices, each group's label counts, and each label's group count."""
    members: dict[str, list[int]] = defaultdict(list)
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for i, call in enumerate(calls):
        members[str(call.label)].append(i)
        groups[str(call.group)][str(call.label)] += 1
    return members, groups, Counter(label for counts in groups.values() for label in counts)


def split_by_group(
    calls: Sequence[Call], test_fraction: float, seed: int, in_order: bool = False
) -> Split:
    """Whole groups go to the test set, as long as every class keeps one to train on.

    A class with one group is split at random, or with `in_order` into its first and last calls.
    """
    members, groups, group_counts = _index_calls(calls)
    target_counts = {
        label: max(round(test_fraction * len(indices)), 1) for label, indices in members.items()
    }

    names, test_counts, test_groups = sorted(groups), Counter[str](), set()
    (rng := random.Random(seed)).shuffle(names)
    for name in names:
        label_counts = {label: n for label, n in groups[name].items() if group_counts[label] > 1}
        leaves_training_calls = all(
            test_counts[label] + n < len(members[label]) for label, n in label_counts.items()
        )
        deficit = sum(
            target_counts[label] - test_counts[label] - n / 2 for label, n in label_counts.items()
        )
        if leaves_training_calls and (
            deficit > 0 or not all(test_counts[label] for label in label_counts)
        ):
            test_counts.update(label_counts)
            test_groups.add(name)

    is_test = [call.group in test_groups and group_counts[str(call.label)] > 1 for call in calls]
    by_call = sorted(
        label for label, indices in members.items() if group_counts[label] == 1 and len(indices) > 1
    )
    for label in by_call:
        indices = sorted(members[label], key=lambda i: (calls[i].file, calls[i].onset))
        if not in_order:
            rng.shuffle(indices)
        test_counts[label] = min(target_counts[label], len(indices) - 1)
        for i in indices[-test_counts[label] :]:
            is_test[i] = True
    return Split(
        tuple(is_test), tuple(by_call), tuple(sorted(x for x in members if not test_counts[x]))
    )


def assign_folds(calls: Sequence[Call], folds: int, seed: int) -> list[Split]:
    """Assigns whole groups to folds, so that each class is divided as evenly as possible.

    A class with one group is assigned call by call. No call is tested twice, and no fold is empty.
    """
    members, groups, group_counts = _index_calls(calls)
    folds = min(folds, max(len(calls), 2))
    fold_counts = [Counter[str]() for _ in range(folds)]
    names, group_folds = sorted(groups), {}
    (rng := random.Random(seed)).shuffle(names)
    # Groups whose classes have the fewest groups go first, so that they get different folds.
    for name in sorted(
        names, key=lambda name: min(folds, *(group_counts[x] for x in groups[name]))
    ):
        label_counts = {label: n for label, n in groups[name].items() if group_counts[label] > 1}
        loads = [
            (sum(n * fold[x] / len(members[x]) ** 2 for x, n in label_counts.items()), fold.total())
            for fold in fold_counts
        ]
        group_folds[name] = loads.index(min(loads))
        fold_counts[group_folds[name]].update(label_counts)

    call_folds: list[int | None] = [group_folds[str(call.group)] for call in calls]
    by_call, untested = [], []
    for label, indices in sorted(members.items()):
        if group_counts[label] == 1 and len(indices) > 1:
            by_call.append(label)
            for position, i in enumerate(rng.sample(indices, len(indices))):
                call_folds[i] = position % folds
        elif len({call_folds[i] for i in indices}) == 1:
            untested.append(label)
            for i in indices:
                call_folds[i] = None
    return [
        Split(tuple(index == fold for index in call_folds), tuple(by_call), tuple(untested))
        for fold in range(folds)
        if fold in call_folds
    ]
