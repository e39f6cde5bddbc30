"""Discovery and review scores."""

from sklearn.metrics import adjusted_rand_score

import vocalrs
from support import datasets

FINCHES = (*datasets.FINCHES, "bengalese-bl26")


def load_half(name: str, half: slice) -> list[vocalrs.Call]:
    calls = datasets.load_calls(name)
    files = set(sorted({call.file for call in calls})[half])
    return [call for call in calls if call.file in files]


def score_clusters(calls: list[vocalrs.Call], groups: list) -> list:
    """The adjusted Rand index, and the number of types."""
    types = set(groups) - {-1, "misfits"}
    return [adjusted_rand_score([call.label for call in calls], groups), len(types)]
