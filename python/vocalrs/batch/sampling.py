"""Even subsamples of calls."""

from collections import defaultdict
from collections.abc import Sequence

from ..calls import Call


def subsample_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    """Return up to `max_count` evenly spaced items."""
    kept_count = min(len(items), max_count)
    return [items[i * len(items) // kept_count] for i in range(kept_count)]


def subsample_by_label(calls: Sequence[Call], max_count: int, min_per_label: int) -> list[Call]:
    """Subsample each label to an equal part of `max_count`, but to no less than `min_per_label`."""
    calls_by_label = defaultdict(list)
    for call in calls:
        calls_by_label[call.label].append(call)
    count_per_label = max(max_count // max(len(calls_by_label), 1), min_per_label)
    return [
        call
        for label_calls in calls_by_label.values()
        for call in subsample_evenly(label_calls, count_per_label)
    ]


def sort_bit_reversed[Item](items: Sequence[Item]) -> list[Item]:
    """Return `items` in bit-reversed index order, so that every prefix is evenly spread."""
    return [items[i] for i in sorted(range(len(items)), key=lambda i: f"{i:032b}"[::-1])]
