"""`Classifier`: from a call's features to the probability of each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._base import checks
from ..._base.store import part
from ...calls import Call
from ...hmm import Array
from .background import BackgroundRejector
from .call_features import CallFeatures, FeatureSet, FrameSequence, get_feature_column
from .novelty import NoveltyDetector
from .scorers import ClassScorer, FrameScorer


class Prediction(NamedTuple):
    """`class_index` is `None` for a sound that is unlike every class."""

    class_index: int | None
    score: float | None

    def get_label(self, labels: Sequence[str]) -> str | None:
        return None if self.class_index is None else labels[self.class_index]

    def apply_to(self, call: Call, labels: Sequence[str]) -> Call:
        """A copy of `call` with this label and score. A rejected call stays rejected."""
        status = call.status if call.status == "rejected" else "predicted"
        label, score = self.get_label(labels), self.score
        return replace(call, label=label, score=score, label_score=score, status=status)


@part(
    "misfit_discount",
    evidence=checks.make_sequence_check(checks.check_string),
    power=checks.check_positive,
)
@dataclass(frozen=True)
class ResidualDiscount:
    """Lowers the weight of some scorers for a call that no class fits well.

    weight = max(residual, 1) ** -power, where the residual is the mean squared Mahalanobis distance
    per dimension under the best model of the first of `scorer_names`.
    """

    scorer_names: tuple[str, ...]
    power: float

    def apply(self, scorers: Mapping[str, ClassScorer], scores: dict[str, Array]) -> None:
        """Scale `scores` in place."""
        reference = scorers[self.scorer_names[0]]
        assert isinstance(reference, FrameScorer)
        best_scores = scores[self.scorer_names[0]].max(axis=1, keepdims=True)
        residuals = 2 * (reference.models.peak - best_scores) / reference.models.dims
        weights = np.maximum(residuals, 1) ** -self.power
        for name in self.scorer_names:
            scores[name] *= weights

    def is_compatible(self, scorers: Mapping[str, ClassScorer]) -> bool:
        reference, *_ = (scorers[name] for name in self.scorer_names)
        return isinstance(reference, FrameScorer) and reference.models.covariance == "shared"


@part(
    "classifier",
    features=checks.make_instance_check(FeatureSet),
    evidence=checks.make_mapping_check(checks.make_instance_check(ClassScorer)),
    sharpness=checks.check_positive,
    band=checks.allow_none(checks.check_band),
    discount=checks.allow_none(checks.make_instance_check(ResidualDiscount)),
    novelty=checks.allow_none(checks.make_instance_check(NoveltyDetector)),
    others=checks.allow_none(checks.make_instance_check(BackgroundRejector)),
)
@dataclass(frozen=True, eq=False)
class Classifier:
    """log odds = `logit_scale` * the weighted sum of the scorers' scores.

    A call gets no label if it lies outside `band`, in Hz, or if `novelty` or `rejector` rejects it.
    """

    features: FeatureSet
    scorers: dict[str, ClassScorer]
    logit_scale: float
    band: tuple[float, float] | None
    discount: ResidualDiscount | None = None
    novelty: NoveltyDetector | None = None
    rejector: BackgroundRejector | None = None

    def is_consistent(self, class_count: int) -> bool:
        """Whether every part matches its feature and `class_count`. A damaged file may not."""
        column_counts, features = self.features.count_columns(), self.features.features
        is_valid = [
            scorer.is_compatible(
                class_count,
                column_counts[scorer.feature],
                isinstance(features[scorer.feature], FrameSequence),
            )
            for scorer in self.scorers.values()
        ]
        if self.discount:
            is_valid.append(self.discount.is_compatible(self.scorers))
        if self.rejector:
            is_valid.append(self.rejector.is_compatible(column_counts[self.rejector.feature]))
        if self.novelty:
            is_valid.append(self.novelty.is_compatible(column_counts))
        return bool(self.scorers) and all(is_valid)

    def compute_log_odds(self, calls: Sequence[CallFeatures], thread_count: int) -> Array:
        """Shape (call_count, class_count), up to an additive constant for each call."""
        scores = {
            name: scorer.compute_scores(get_feature_column(calls, scorer.feature), thread_count)
            for name, scorer in self.scorers.items()
        }
        if self.discount:
            self.discount.apply(self.scorers, scores)
        total = sum(scorer.weight * scores[name] for name, scorer in self.scorers.items())
        return np.maximum(self.logit_scale * total, -1e30)

    def predict(
        self,
        calls: Sequence[CallFeatures],
        thread_count: int,
        prior_log_odds: Array | float = 0.0,
        is_isolated: Sequence[bool] = (False,),
    ) -> list[Prediction]:
        """Each score is P(most probable class) * P(the sound belongs to any class)."""
        if not calls:
            return []
        log_odds = self.compute_log_odds(calls, thread_count) + prior_log_odds
        inlier_scores = (
            self.novelty.compute_inlier_scores(calls) if self.novelty else np.ones(len(calls))
        )
        if self.rejector:
            inlier_scores = np.minimum(
                inlier_scores, self.rejector.compute_call_probabilities(calls, is_isolated)
            )
        if band := self.band:
            inlier_scores *= [x.band[0] <= band[1] and x.band[1] >= band[0] for x in calls]
        scores = inlier_scores * compute_max_softmax(log_odds)
        columns = log_odds.argmax(axis=1).tolist(), scores.tolist(), (inlier_scores >= 0.5).tolist()
        return [
            Prediction(class_index if is_inlier else None, float(f"{score:.4g}"))
            for class_index, score, is_inlier in zip(*columns, strict=True)
        ]


def compute_max_softmax(log_odds: Array) -> Array:
    """For each row, the probability of its most probable class."""
    probabilities: Array = 1 / np.exp(log_odds - log_odds.max(axis=1, keepdims=True)).sum(axis=1)
    return probabilities
