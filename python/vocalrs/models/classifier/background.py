"""Distinguishing a model's calls from the background sounds that it was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._base import checks
from ..._base.store import part
from ...calls import Call
from ...extraction.embedding.embedders import Blocks
from ...extraction.embedding.space import WhitenedProjection
from ...hmm import Array, Frames
from ..ridge import KernelRidge
from .call_features import CallFeatures, get_feature_column

MAX_NEGATIVES = 300
_AXIS_COUNT = 64
_WHITENING_RIDGE = 1
_KERNEL_GAMMA = 3

# A negative whose similarity to a training call reaches its limit may be a call, and is dropped.
# A person confirmed that it is not a call. No similarity is over 1, so it is always kept.
VERIFIED_LIMIT = 2.0
# A person annotated the calls around it, but not this sound.
UNANNOTATED_LIMIT = 0.75
# Nobody has reviewed its recording.
UNREVIEWED_LIMIT = 0.5

# Ridge penalties. A greater one gives a sample less weight.
_DEFAULT_PENALTY = 0.2
_VERIFIED_PENALTY = 0.07
_UNREVIEWED_PENALTY = 0.65

_SLOPE = 7.0
_BIAS = 1.0
_ISOLATED_LOG_ODDS = -4.0


class Negative(NamedTuple):
    """A sound that is not a call, unless its similarity to one reaches `similarity_limit`."""

    call: Call
    similarity_limit: float


@part(
    "other_sounds",
    feature=checks.check_string,
    space=checks.make_instance_check(WhitenedProjection),
    ridge=checks.make_instance_check(KernelRidge),
    slope=checks.check_positive,
    bias=checks.check_number,
    lone_odds=checks.check_number,
)
@dataclass(frozen=True, eq=False)
class BackgroundRejector:
    """log odds of a call = slope * ridge score + bias + isolated_log_odds * is_isolated.

    `ridge` predicts about 1 for a call, -1 for a negative, and 0 for a sound unlike either. A sound
    is isolated if it lies outside a song, for a species whose calls come in songs.
    """

    feature: str
    projection: WhitenedProjection
    ridge: KernelRidge
    slope: float
    bias: float
    isolated_log_odds: float = _ISOLATED_LOG_ODDS

    @classmethod
    def fit(
        cls,
        feature: str,
        blocks: Blocks,
        call_vectors: Frames,
        negative_vectors: Frames,
        similarity_limits: Array,
    ) -> BackgroundRejector | None:
        """Returns `None` if every negative is similar enough to be a call."""
        projection = WhitenedProjection.fit(
            np.vstack([call_vectors, negative_vectors]), blocks, _AXIS_COUNT, _WHITENING_RIDGE
        )
        call_points, negative_points = (
            projection.project(call_vectors),
            projection.project(negative_vectors),
        )
        if not (is_kept := (negative_points @ call_points.T).max(axis=1) < similarity_limits).any():
            return None
        # The unreviewed negatives together must not outweigh a few calls.
        similarity_limits = similarity_limits[is_kept]
        unreviewed_penalty = max(
            _UNREVIEWED_PENALTY
            * np.count_nonzero(similarity_limits == UNREVIEWED_LIMIT)
            / len(call_points),
            1,
        )
        negative_penalties = np.interp(
            similarity_limits,
            (UNREVIEWED_LIMIT, UNANNOTATED_LIMIT, VERIFIED_LIMIT),
            (unreviewed_penalty, _DEFAULT_PENALTY, _VERIFIED_PENALTY),
        )
        penalties = np.r_[np.full(len(call_points), _DEFAULT_PENALTY), negative_penalties]
        targets = np.where(np.arange(len(penalties)) < len(call_points), 1.0, -1.0)[:, None]
        ridge = KernelRidge.fit(
            np.vstack([call_points, negative_points[is_kept]]), targets, penalties, _KERNEL_GAMMA
        )
        return cls(feature, projection, ridge, _SLOPE, _BIAS)

    def is_compatible(self, column_count: int) -> bool:
        input_size, axis_count = self.projection.axes.shape
        return input_size == column_count and self.ridge.has_shape(axis_count, 1)

    def compute_call_probabilities(
        self, calls: Sequence[CallFeatures], is_isolated: Sequence[bool]
    ) -> Array:
        scores = self.ridge.predict(
            self.projection.project(get_feature_column(calls, self.feature))
        )[:, 0]
        return compute_sigmoid(
            self.slope * scores + self.bias + self.isolated_log_odds * np.array(is_isolated)
        )


def compute_sigmoid(log_odds: Array) -> Array:
    probabilities: Array = 1 / (1 + np.exp(-log_odds.clip(-50, 50)))
    return probabilities
