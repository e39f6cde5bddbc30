"""The precision of one label's hits at each checked score, with no model of the scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.units import format_count
from ...batch.sampling import sort_bit_reversed
from ...hmm import Array

MIN_CHECKED_COUNT = 10
# A threshold needs this effective sample size among the hits that it keeps.
_MIN_EFFECTIVE_COUNT = 5
# No run of consecutive unchecked hits may be a larger fraction of the hits that a threshold keeps.
_MAX_GAP_FRACTION = 0.25
# The standard normal quantile of a two-sided 95% interval.
_Z = 1.96
# So that 36 / 40 reaches a precision of 0.9, however it was rounded.
_PRECISION_TOLERANCE = 1e-9
_STRATUM_COUNT = 10


class Curve(NamedTuple):
    """Each array has a value for each distinct checked score, taken as the threshold.

    Attributes:
        scores: The thresholds, in ascending order.
        precision, low, high: The fraction of the kept hits that are correct, and its 95% interval.
        hits: How many hits the threshold keeps.
        lost: How many confirmed calls score less than the threshold.
        is_supported: Whether the checked hits cover the kept hits well enough for a threshold.
        unchecked_range: The lowest and highest score of an unchecked hit, if there is one.
        total: How many hits there are at all scores.
        checked, right: How many hits have a decision, and how many of those are correct.
    """

    scores: Array
    precision: Array
    low: Array
    high: Array
    hits: NDArray[np.intp]
    lost: NDArray[np.intp]
    is_supported: NDArray[np.bool_]
    unchecked_range: tuple[float, float] | None
    total: int
    checked: int
    right: int

    @classmethod
    def fit(cls, scores: Array, decisions: Array) -> Curve:
        """`decisions` has 1 for a true positive, 0 for a false positive and NaN if unchecked.

        The unchecked hits between two checked scores are represented half by each, so the density
        of checking may vary with the score. Hits below the lowest checked score are not estimated.
        """
        is_checked = ~np.isnan(decisions)
        thresholds, indices, checked = np.unique(
            scores[is_checked], return_inverse=True, return_counts=True
        )
        right = np.bincount(indices, decisions[is_checked])
        unchecked_scores = np.sort(scores[~is_checked])
        starts = np.searchsorted(unchecked_scores, thresholds, "left")
        ends = np.searchsorted(unchecked_scores, thresholds, "right")
        gap_above = np.r_[starts[1:], len(unchecked_scores)] - ends
        half_gap_below = np.r_[0, gap_above[:-1]] / 2
        # How many unchecked hits a score represents when it is the threshold.
        represented = ends - starts + np.r_[gap_above[:-1] / 2, gap_above[-1]]

        def sum_kept(at_threshold: Array, above_threshold: Array) -> Array:
            sums_above: Array = np.r_[np.cumsum(above_threshold[:0:-1])[::-1], 0]
            return at_threshold + sums_above

        weight, full_weight = checked + represented, checked + represented + half_gap_below
        hits, rate = sum_kept(weight, full_weight), right / checked
        weighted_right = sum_kept(weight * rate, full_weight * rate)
        # Kish's effective sample size: the squared sum of the weights over their sum of squares.
        effective_count = hits**2 / sum_kept(weight**2 / checked, full_weight**2 / checked)
        low, high = _compute_wilson_interval(weighted_right / hits, effective_count)

        # The checked hits are known. The estimate for the rest is shrunk by Jeffreys' prior.
        kept_right, kept_unchecked = sum_kept(right, right), len(unchecked_scores) - starts
        unchecked_rate = (weighted_right - kept_right) / np.maximum(kept_unchecked, 1)
        unchecked_rate = (unchecked_rate * effective_count + 0.5) / (effective_count + 1)
        precision = (kept_right + kept_unchecked * unchecked_rate) / hits
        largest_gap = np.maximum.accumulate(gap_above[::-1])[::-1]
        return cls(
            scores=thresholds,
            precision=precision,
            # Every hit in the largest gap may be wrong.
            low=np.minimum(low, precision - largest_gap / hits).clip(0),
            high=np.maximum(high, precision),
            hits=hits.round().astype(np.intp),
            lost=(right.sum() - kept_right).astype(np.intp),
            is_supported=(effective_count >= _MIN_EFFECTIVE_COUNT)
            & (largest_gap <= _MAX_GAP_FRACTION * hits)
            & (checked.sum() >= MIN_CHECKED_COUNT),
            unchecked_range=(
                (float(unchecked_scores[0]), float(unchecked_scores[-1]))
                if len(unchecked_scores)
                else None
            ),
            total=len(scores),
            checked=int(checked.sum()),
            right=int(right.sum()),
        )

    def find_threshold_index(self, precision: float, uses_lower_bound: bool = False) -> int | None:
        """The index of the lowest supported threshold that reaches `precision`."""
        is_valid = self._find_candidates(precision, uses_lower_bound) & self.is_supported
        return int(is_valid.argmax()) if is_valid.any() else None

    def _find_candidates(
        self, precision: float, uses_lower_bound: bool = False
    ) -> NDArray[np.bool_]:
        """The scores of confirmed hits from which the estimate reaches `precision`."""
        has_confirmed_hit = np.diff(self.lost, append=self.right) > 0
        estimates = self.low if uses_lower_bound else self.precision
        return has_confirmed_hit & (estimates >= precision - _PRECISION_TOLERANCE)

    def get_scores_to_check(self, precision: float) -> tuple[float, float] | None:
        """The range of scores in which more decisions could change the threshold."""
        if self.unchecked_range is None or self.checked < MIN_CHECKED_COUNT:
            return self.unchecked_range
        min_score, max_score = self.unchecked_range
        # From the checked score under the lowest threshold that the interval does not rule out.
        index = int((self._find_candidates(0) & (self.high >= precision)).argmax())
        if index:
            min_score = max(min_score, float(self.scores[index - 1]))
        return (min_score, max_score) if min_score <= max_score else None

    def explain_missing_threshold(self, precision: float) -> str:
        if self.checked < MIN_CHECKED_COUNT or self._find_candidates(precision).any():
            return "too few checked"
        return "none reaches it"

    def format_threshold(self, index: int) -> list[str]:
        """The score, the number of hits kept, their precision, and the confirmed calls lost."""
        return [
            f"{self.scores[index]:.6g}",
            f"{self.hits[index]:,}",
            f"{self.precision[index]:.0%} ({self.low[index]:.0%} to {self.high[index]:.0%})",
            f"{self.lost[index] / self.right:.0%} ({self.lost[index]:,} of {self.right:,})",
        ]

    def format_advice(self, precision: float) -> str:
        """Which hits are not estimated, and which scores to check next. It may be empty."""
        sentences = []
        if below_count := self.total - int(self.hits[0]):
            sentences.append(
                f"Nothing is known of {format_count(below_count, 'hit')} below"
                f" {self.scores[0]:.6g}, the"
                " lowest score checked."
            )
        if score_range := self.get_scores_to_check(precision):
            sentences.append("Check scores from {:.4g} to {:.4g} next.".format(*score_range))
        return " ".join(sentences)


def _compute_wilson_interval(fraction: Array, sample_size: Array) -> tuple[Array, Array]:
    """Wilson's 95% score interval for a binomial `fraction`, with a continuity correction."""

    def compute_limit(sign: int) -> Array:
        corrected = (fraction + sign * 0.5 / sample_size).clip(0, 1)
        radius = _Z * np.sqrt(sample_size * corrected * (1 - corrected) + _Z**2 / 4)
        limit: Array = (sample_size * corrected + _Z**2 / 2 + sign * radius) / (sample_size + _Z**2)
        return limit.clip(0, 1)

    return compute_limit(-1), compute_limit(1)


def compute_stratified_order(scores: Array) -> NDArray[np.intp]:
    """Order hits so that any leading part samples the whole range of `scores`.

    It takes a random hit from each of `_STRATUM_COUNT` equal steps of score in turn.
    """
    edges = np.linspace(scores.min(initial=1), scores.max(initial=0), _STRATUM_COUNT + 1)[1:-1]
    strata, rng = np.digitize(scores, edges), np.random.default_rng(0)
    ranks = np.zeros(len(scores))
    for position, stratum in enumerate(sort_bit_reversed(range(_STRATUM_COUNT))):
        is_member = strata == stratum
        ranks[is_member] = rng.permutation(np.count_nonzero(is_member)) + position / _STRATUM_COUNT
    return ranks.argsort()
