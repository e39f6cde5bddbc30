"""The class scorers whose scores a classifier sums, and how each is trained."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._base import checks
from ..._base.store import part
from ...batch.sampling import subsample_evenly
from ...extraction.embedding.embedders import Blocks
from ...extraction.embedding.space import WhitenedProjection
from ...hmm import Array, Covariance, Frames, HmmSet, Rules
from ..ridge import KernelRidge

MAX_ITERATIONS = 20
CONVERGENCE_TOLERANCE = 0.1
TRANSITION_PRIOR = 0.5
# These apply to `EmbeddingScorer`.
_MAX_TRAINING_POINTS = 1200
_AXIS_COUNT = 128
_WHITENING_RIDGE = 0.2
_SAMPLE_PENALTY = 0.12
_KERNEL_GAMMA = 0.5

_HMM_SCORER_KEYS = {
    "feature": checks.check_string,
    "weight": checks.check_positive,
    "models": checks.make_instance_check(HmmSet),
}


@dataclass(frozen=True, eq=False)
class ClassScorer(ABC):
    """Scores each class from the feature named `feature`. Its scores are multiplied by `weight`."""

    feature: str
    weight: float

    @abstractmethod
    def compute_scores(self, values: Sequence[Any], thread_count: int) -> Array:
        """Shape (call_count, class_count), from each call's value. Higher is more probable."""

    @abstractmethod
    def is_compatible(self, class_count: int, column_count: int, is_sequence: bool) -> bool:
        """Whether it matches the class count and its feature. A damaged file may not."""


# Takes each class's values of a feature and a thread count. Returns a scorer and its convergence.
ScorerTrainer = Callable[[Sequence[Sequence[Any]], int], tuple[ClassScorer, bool]]


@part("frame_models", **_HMM_SCORER_KEYS)
@dataclass(frozen=True, eq=False)
class FrameScorer(ClassScorer):
    """An HMM or a GMM for each class. The score is the mean log likelihood per frame."""

    models: HmmSet

    def compute_scores(self, values: Sequence[list[Frames]], thread_count: int) -> Array:
        frames = [copies[0] for copies in values]
        return self.models.scores(frames, jobs=thread_count) / [[len(rows)] for rows in frames]

    def is_compatible(self, class_count: int, column_count: int, is_sequence: bool) -> bool:
        return is_sequence and (len(self.models.states), self.models.dims) == (
            class_count,
            column_count,
        )

    @classmethod
    def create_trainer(
        cls,
        feature: str,
        weight: float,
        shape: tuple[int, int],
        covariance: Covariance,
        floor_fraction: float,
        shrinkage: float = 0.3,
    ) -> ScorerTrainer:
        """`shape` is (state_count, mixture_count).

        Each column's variance floor is `floor_fraction` of its variance over all frames.
        """

        def fit(
            values_by_class: Sequence[Sequence[list[Frames]]], thread_count: int
        ) -> tuple[ClassScorer, bool]:
            examples = [
                [rows for copies in class_values for rows in copies]
                for class_values in values_by_class
            ]
            models, variances = HmmSet.start(
                examples, [shape] * len(values_by_class), covariance, jobs=thread_count
            )
            variance_floors = (floor_fraction * variances).tolist()
            # Flooring only the diagonal would leave a full covariance matrix nearly singular.
            floors, ridge = ((), variance_floors) if covariance == "full" else (variance_floors, ())
            rules = Rules(
                floors, ridge, shrinkage, TRANSITION_PRIOR, MAX_ITERATIONS, CONVERGENCE_TOLERANCE
            )
            models, _, converged = models.trained(examples, rules, jobs=thread_count)
            if shape[0] == 1:
                # A GMM does not model a call's duration.
                models = replace(
                    models,
                    transitions=(build_single_state_transitions(0.5),) * len(values_by_class),
                )
            return cls(feature, weight, models), converged

        return fit


@part("student_t", **_HMM_SCORER_KEYS)
@dataclass(frozen=True, eq=False)
class StudentTScorer(ClassScorer):
    """Scores one short vector per call. Its heavy tails keep an outlier from excluding a class."""

    models: HmmSet

    def compute_scores(self, values: Sequence[Any], thread_count: int) -> Array:
        squared_distances = 2 * (
            self.models.peak - self.models.frame_scores(values, jobs=1).astype(float)
        )
        scores: Array = -np.log1p(np.maximum(squared_distances, 0) / self.models.dims)
        return scores

    def is_compatible(self, class_count: int, column_count: int, is_sequence: bool) -> bool:
        model_shape = self.models.states, self.models.dims, self.models.covariance
        return not is_sequence and model_shape == ([1] * class_count, column_count, "shared")

    @classmethod
    def create_trainer(
        cls,
        feature: str,
        weight: float,
        shrinkage: float,
        adjust_covariance: Callable[[Array], Array],
    ) -> ScorerTrainer:
        """`adjust_covariance` maps the pooled within-class covariance to the one that is used."""

        def fit(
            values_by_class: Sequence[Sequence[Any]], thread_count: int
        ) -> tuple[ClassScorer, bool]:
            call_count, examples = (
                sum(map(len, values_by_class)),
                [[class_values] for class_values in values_by_class],
            )
            degrees_of_freedom = call_count - len(values_by_class)
            models, variances = HmmSet.start(
                examples, [(1, 1)] * len(values_by_class), "shared", jobs=1
            )
            # With one call per class there is no within-class variance, so the total sets a floor.
            rules = Rules(
                (variances / (4 + 16 * degrees_of_freedom)).tolist(), (), shrinkage, most_passes=1
            )
            models = models.trained(examples, rules, jobs=1).models
            unbiased = models.covariances * (
                call_count / degrees_of_freedom if degrees_of_freedom else 1
            )
            return cls(
                feature, weight, replace(models, covariances=adjust_covariance(unbiased))
            ), True

        return fit


@part(
    "kernel_evidence",
    feature=checks.check_string,
    weight=checks.check_positive,
    space=checks.make_instance_check(WhitenedProjection),
    ridge=checks.make_instance_check(KernelRidge),
)
@dataclass(frozen=True, eq=False)
class EmbeddingScorer(ClassScorer):
    """Kernel ridge regression of one-hot class targets on a whitened embedding."""

    projection: WhitenedProjection
    ridge: KernelRidge

    def compute_scores(self, values: Sequence[Any], thread_count: int) -> Array:
        return self.ridge.predict(self.projection.project(values))

    def is_compatible(self, class_count: int, column_count: int, is_sequence: bool) -> bool:
        input_size, axis_count = self.projection.axes.shape
        return (
            not is_sequence
            and input_size == column_count
            and self.ridge.has_shape(axis_count, class_count)
        )

    @classmethod
    def create_trainer(cls, feature: str, weight: float, blocks: Blocks) -> ScorerTrainer:
        def fit(
            values_by_class: Sequence[Sequence[Any]], thread_count: int
        ) -> tuple[ClassScorer, bool]:
            subsets = [
                subsample_evenly(class_values, max(_MAX_TRAINING_POINTS // len(values_by_class), 3))
                for class_values in values_by_class
            ]
            vectors = np.array([vector for class_values in subsets for vector in class_values])
            labels = np.repeat(range(len(subsets)), list(map(len, subsets)))
            projection = WhitenedProjection.fit(
                vectors, blocks, _AXIS_COUNT, _WHITENING_RIDGE, classes=labels
            )
            targets = (labels[:, None] == range(len(subsets))).astype(float)
            penalties = np.full(len(labels), _SAMPLE_PENALTY)
            ridge = KernelRidge.fit(
                projection.project(vectors), targets - targets.mean(0), penalties, _KERNEL_GAMMA
            )
            return cls(feature, weight, projection, ridge), True

        return fit


def build_single_state_transitions(self_loop_probability: float) -> Array:
    """The transition matrix of an HMM with one emitting state."""
    return np.array([[0, 1, 0], [0, self_loop_probability, 1 - self_loop_probability], [0, 0, 0]])
