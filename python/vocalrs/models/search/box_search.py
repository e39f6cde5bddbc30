"""Scoring proposals by their similarity to the examples, and that of their contexts."""

from dataclasses import dataclass

import numpy as np

from ... import _core
from ..._base import checks
from ..._base.store import part
from ...audio import Stream
from ...detection import BoxArray
from ...errors import OptionError
from ...extraction.embedding.embedders import Embedder
from ...extraction.embedding.space import WhitenedProjection
from ...hmm import Array, Frames, check_array
from ..ridge import KernelRidge
from .proposals import ProposalGenerator, embed_boxes


@part(
    "likeness",
    embedder=checks.make_instance_check(Embedder),
    space=checks.make_instance_check(WhitenedProjection),
    **dict.fromkeys(("call", "context"), checks.make_instance_check(KernelRidge)),
    **dict.fromkeys(("call_odds", "context_odds"), checks.check_positive),
)
@dataclass(frozen=True, eq=False)
class SimilarityScorer:
    """Scores each class from one embedder's view of a proposal, and of its context.

    Each ridge predicts about 1 for an example. Its weight converts that to log odds.
    """

    embedder: Embedder
    projection: WhitenedProjection
    call_ridge: KernelRidge
    context_ridge: KernelRidge
    call_weight: float
    context_weight: float

    def is_compatible(self, class_count: int) -> bool:
        input_size, axis_count = self.projection.axes.shape
        ridges = self.call_ridge, self.context_ridge
        return input_size == self.embedder.size and all(
            ridge.has_shape(axis_count, class_count) for ridge in ridges
        )


@part(
    "box_search",
    finder=checks.make_instance_check(ProposalGenerator),
    likenesses=checks.make_mapping_check(checks.make_instance_check(SimilarityScorer)),
    example_counts=checks.make_sequence_check(checks.make_integer_check(1, 1 << 20)),
    priors=check_array,
    plausible=checks.check_positive,
    sure=check_array,
    sure_odds=checks.check_positive,
    copy_odds=check_array,
    copy_likeness=checks.check_fraction,
    length_odds=checks.check_non_negative,
    slopes=checks.make_sequence_check(checks.check_positive),
    lowest_rate=checks.check_positive,
    knows_only_clips=checks.check_boolean,
)
@dataclass(frozen=True, eq=False)
class ProposalScorer:
    """The first of `similarity_scorers` has the examples as its first points, class by class.

    A proposal's call score is that scorer's `call_ridge` prediction.

    Attributes:
        priors: Each class's prior log odds.
        full_context_score: The other terms have full weight only from this call score. Otherwise
            any sound would pass if it were near real calls.
        confident_scores, confident_weight: Add weight * max(call score - the class's score, 0).
        copy_weights, copy_similarity: Add weight * max(similarity to the nearest example -
            copy_similarity, 0). The weight is positive only for a class of stereotyped calls.
        duration_weight: Multiplies the duration penalty, which is subtracted.
        slopes: Negative log odds are multiplied by the first, and others by the last.
        min_sample_rate_hz: A recording with a lower sample rate cannot contain the calls.
        is_trained_on_clips: If so, a recording as short as those clips is taken as one call.
    """

    generator: ProposalGenerator
    similarity_scorers: dict[str, SimilarityScorer]
    example_counts: tuple[int, ...]
    priors: Array
    full_context_score: float
    confident_scores: Array
    confident_weight: float
    copy_weights: Array
    copy_similarity: float
    duration_weight: float
    slopes: tuple[float, ...]
    min_sample_rate_hz: float
    is_trained_on_clips: bool

    def __post_init__(self) -> None:
        scorers = list(self.similarity_scorers.values())
        if not (
            scorers
            and self.priors.shape
            == self.confident_scores.shape
            == self.copy_weights.shape
            == (self.class_count,)
            and all(scorer.is_compatible(self.class_count) for scorer in scorers)
            and sum(self.example_counts) <= len(scorers[0].call_ridge.points)
        ):
            raise OptionError(
                f"inconsistent search: scorers do not match example_counts={self.example_counts}"
            )

    @property
    def class_count(self) -> int:
        return len(self.example_counts)

    def compute_log_odds(self, stream: Stream, proposals: BoxArray) -> Array:
        """Shape (proposal_count, class_count). Contexts need all the proposals of `stream`."""
        log_odds = (
            self.priors
            - self.duration_weight * self.generator.compute_duration_penalties(proposals)[:, None]
        )
        for i, scorer in enumerate(self.similarity_scorers.values()):
            points = scorer.projection.project(embed_boxes(scorer.embedder, stream, proposals))
            call_scores, contexts = (
                scorer.call_ridge.predict(points),
                self.generator.compute_contexts(proposals, points),
            )
            if i == 0:
                gate = (call_scores / self.full_context_score).clip(0, 1)
                max_similarities = compute_max_similarities(
                    points, scorer.call_ridge.points, self.example_counts
                )
                log_odds += self.copy_weights * (max_similarities - self.copy_similarity).clip(0)
                log_odds += self.confident_weight * (call_scores - self.confident_scores).clip(0)
            log_odds += scorer.call_weight * call_scores * (gate if i else 1)
            log_odds += scorer.context_weight * scorer.context_ridge.predict(contexts) * gate
        return (log_odds * np.where(log_odds < 0, self.slopes[0], self.slopes[-1])).clip(-50, 50)


def compute_max_similarities(
    points: Frames, examples: Array | Frames, counts: tuple[int, ...]
) -> Frames:
    """Each point's similarity to each class's nearest example. `counts` are examples per class."""
    similarities = _core.multiply_matrices(points, examples[: sum(counts)].astype(np.float32).T)
    max_similarities: Frames = np.maximum.reduceat(
        similarities, np.cumsum([0, *counts[:-1]]), axis=1
    )
    return max_similarities
