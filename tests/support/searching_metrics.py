"""Search scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

import vocalrs
from support.datasets import DATA
from vocalrs import Call
from vocalrs.calls import group_by_file


@dataclass(frozen=True)
class SearchTask:
    """A hit is right if it shares `min_iou` of its time with a true call that has no better hit."""

    examples: list[Call]
    truth: list[Call]
    recordings: list
    min_iou: float = 0.3

    @classmethod
    def from_examples(cls, name: str, examples: list[Call], min_iou: float = 0.3) -> SearchTask:
        used = {call.file for call in examples}
        files = [x for x in vocalrs.find_sources(DATA / name) if x not in used]
        return cls(examples, [x for x in load_labels(name) if x.file not in used], files, min_iou)

    @property
    def targets(self) -> list[Call]:
        return [call for call in self.truth if call.label == self.examples[0].label]

    def match_hits(self, hits: Sequence[Call]) -> np.ndarray:
        """A row for each hit that counts, best first: its score, and whether it is right."""
        unmatched = group_by_file(self.targets)
        unknown, rows = group_by_file(x for x in self.truth if x.label == "Unknown"), []
        for hit in hits:
            best = max(unmatched[hit.file], key=lambda call: compute_iou(hit, call), default=None)
            if is_right := best is not None and compute_iou(hit, best) >= self.min_iou:
                unmatched[hit.file].remove(best)
            if is_right or all(compute_iou(hit, x) < self.min_iou for x in unknown[hit.file]):
                rows.append((hit.score, is_right))
        return np.reshape(rows, (-1, 2))

    def compute_scores(self, rows: np.ndarray) -> tuple[float, float]:
        """Average precision, and F1 from a score of one half."""
        right, count, is_kept = rows[:, 1], len(self.targets), rows[:, 0] >= 0.5
        precisions = np.cumsum(right) / np.arange(1, len(right) + 1)
        return precisions @ right / count, 2 * right[is_kept].sum() / (is_kept.sum() + count)

    def run_search(self, **options: object) -> np.ndarray:
        return self.match_hits(
            vocalrs.search(self.examples, self.recordings, min_score=0, **options)
        )


def compute_iou(a: Call, b: Call) -> float:
    return (min(a.end, b.end) - max(a.onset, b.onset)) / (max(a.end, b.end) - min(a.onset, b.onset))


@cache
def load_labels(name: str) -> list[Call]:
    return vocalrs.load_calls(DATA / name / "labels.csv")


def load_bird_tasks() -> list[SearchTask]:
    examples = vocalrs.load_calls(DATA / "nips4b-birds" / "five-shot.csv")
    labels = sorted({call.label for call in examples})
    return [
        SearchTask.from_examples("nips4b-birds", [x for x in examples if x.label == label])
        for label in labels
    ]
