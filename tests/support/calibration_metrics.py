"""Simulated reviews, with the true precision."""

from collections.abc import Iterator
from itertools import cycle, islice, product
from typing import NamedTuple

import numpy as np

from vocalrs.workflows.discovery.precision_curve import Curve, compute_stratified_order

TARGET_PRECISION = 0.9
# The probability that a hit is right, from its score and a random midpoint.
RELATIONS = {
    "logistic": lambda scores, midpoint: 1 / (1 + np.exp(-12 * (scores - midpoint))),
    "linear": lambda scores, midpoint: scores,
    "step": lambda scores, midpoint: np.where(scores > midpoint, 0.99, 0.02),
    "plateau": lambda scores, midpoint: 0.85 * np.minimum(scores / midpoint, 1),
    "dip": lambda scores, midpoint: np.where(abs(scores - midpoint) < 0.1, 0.2, scores**0.2),
}
ORDERS = ("sample", "random", "best first", "best first, with strays", "both ends")


class Outcome(NamedTuple):
    """The precision at the threshold: as stated, among these hits, and expected among new ones."""

    order: str
    low: float
    high: float
    table_precision: float
    expected_precision: float

    def contains(self, precision: float) -> bool:
        return self.low <= precision <= self.high


def choose_checked_hits(scores, order: str, checked_count: int, rng) -> np.ndarray:
    best_first, half_count = np.argsort(-scores), checked_count // 2
    return {
        "sample": compute_stratified_order(scores)[:checked_count],
        "random": rng.permutation(len(scores))[:checked_count],
        "best first": best_first[:checked_count],
        "best first, with strays": np.r_[best_first[:checked_count], rng.choice(len(scores), 4)],
        "both ends": np.r_[best_first[:half_count], best_first[-half_count:]],
    }[order]


def simulate_reviews(review_count: int, seed: int) -> Iterator[Outcome]:
    """Yield an outcome for each review that gives a threshold."""
    rng = np.random.default_rng(seed)
    for relation, order in islice(cycle(product(RELATIONS.values(), ORDERS)), review_count):
        scores = rng.beta(*rng.uniform(0.2, 1.5, 2), size=rng.integers(200, 3000))
        probabilities = relation(scores, rng.uniform(0.3, 0.8))
        is_right = rng.random(len(scores)) < probabilities
        checked = choose_checked_hits(scores, order, int(rng.integers(12, 200)), rng)
        decisions = np.full(len(scores), np.nan)
        decisions[checked] = is_right[checked]
        curve = Curve.fit(scores, decisions)
        if (index := curve.find_threshold_index(TARGET_PRECISION)) is not None:
            is_kept = scores >= curve.scores[index]
            precisions = is_right[is_kept].mean(), probabilities[is_kept].mean()
            yield Outcome(order, curve.low[index], curve.high[index], *precisions)
