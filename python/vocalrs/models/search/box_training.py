"""Training a `ProposalScorer` to separate the examples from the recordings' other sounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...batch.sampling import subsample_evenly
from ...calls import Call
from ...extraction.embedding.space import WhitenedProjection
from ...hmm import Array, Frames
from ..classifier.background import MAX_NEGATIVES, UNREVIEWED_LIMIT, VERIFIED_LIMIT, Negative
from ..ridge import KernelRidge
from .box_design import SearchConfig
from .box_search import ProposalScorer, SimilarityScorer, compute_max_similarities
from .sampling import Role, Sample
from .synthetic_negatives import embed_synthetic_calls

_SYNTHETIC_COUNT = 100
# A pretrained network is slow, so it embeds fewer.
_NETWORK_SYNTHETIC_COUNT = 10
_MAX_PROJECTION_POINTS = 2500
_MAX_RIDGE_NEGATIVES = 900
_AXIS_COUNT = 128
_WHITENING_RIDGE = 0.6
_RESIDUAL_WEIGHT = 0.5

# Each role's sample weight in the call ridge and in the context ridge. Those of EXAMPLE and
# REJECTED apply as they are. The others are scaled to _TOTAL_WEIGHT, by at most _MAX_WEIGHT_SCALE.
_WEIGHTS = {
    Role.EXAMPLE: (5, 5),
    Role.REJECTED: (2.5, 1),
    Role.BACKGROUND: (3, 1),
    Role.UNLABELLED: (1, 1),
    Role.NEAR_EXAMPLE: (0.5, 0),
    Role.WINDOW: (1, 1),
    Role.DISTRACTOR: (1, 0),
    Role.SYNTHETIC: (0.3, 0.3),
    Role.ANNOTATED: (0, 0),
    Role.FRAGMENT: (1, 0),
}
_TOTAL_WEIGHT = 35
_MAX_WEIGHT_SCALE = 0.1
# The weights were tuned for five examples, most of which have two views.
_REFERENCE_VIEW_COUNT = 10
# For the call ridge and the context ridge.
_KERNEL_GAMMAS = (1, 1.8)
# An unlabelled sound's weight falls from 1 to 0 over this range of similarity to an example.
_AMBIGUOUS_SIMILARITY_RANGE = (0.5, 0.75)

# The remaining constants are calibrated so that a score equals the precision of such hits.
# docs/search.md names the data. These are each embedder's call weight and context weight.
_SCORE_WEIGHTS = {"spectral": (2.7, 4.8)}
_SCORE_WEIGHTS_WITH_NETWORK = {"spectral": (2, 2.2), "pretrained": (4, 2)}
_FULL_CONTEXT_SCORE = 0.2
_CONFIDENT_WEIGHT = 10
# separation = (sounds that score over this range) / (sounds that score within it + 3)
_SEPARATION_SCORES = (0.25, 0.55)
# A class's confident score is interpolated from its separation, between these pairs of values.
_SEPARATION_RANGE = (0.4, 1.2)
_CONFIDENT_SCORE_RANGE = (0.8, 0.25)
_PRIOR = -4.1
_PRIOR_WITH_NETWORK = -4.3
_DURATION_WEIGHT = 2.5
_SLOPES = (2.5, 0.4)
# Up to this self-similarity, examples that resemble each other also resemble more wrong sounds.
# Above it the call is stereotyped, and a sound over _COPY_SIMILARITY is a repeat of it.
_STEREOTYPED_SIMILARITY = 0.62
_SELF_SIMILARITY_WEIGHT = -1.35
_COPY_SIMILARITY = 0.58
_COPY_WEIGHT = 80
# A class's prevalence is the fraction of sounds with over this similarity to one of its examples.
_PREVALENCE_SIMILARITY = 0.4
# The prior rises with the prevalence, between these limits.
_MIN_PREVALENCE = 0.2
_MAX_PREVALENCE = 0.65
_PREVALENCE_WEIGHT = 8.7
# With fewer other sounds than about this, the prior is lower: few confusable sounds were seen.
_PSEUDO_COUNT = 30
_PSEUDO_COUNT_WEIGHT = -1.4
# From this many examples per class, the annotation is taken to be systematic.
_MANY_EXAMPLES = 15


class _Points(NamedTuple):
    """Every proposal and its context, as projected from one embedder."""

    projection: WhitenedProjection
    calls: Frames
    contexts: Frames


class LabelledProposals(NamedTuple):
    """A row for each sampled proposal, followed by the synthetic negatives.

    Attributes:
        calls: The annotated call of which each is a view, or `None`.
        classes: The class index of each example, and -1 for the rest.
        example_indices: The rows of the examples, sorted by class.
        max_similarities: Each row's similarity to the nearest example of each class.
        confidences: From 0 to 1, how certain each row's role is.
    """

    calls: list[Call | None]
    roles: NDArray[np.int_]
    classes: NDArray[np.int_]
    example_indices: NDArray[np.intp]
    example_counts: tuple[int, ...]
    has_many_examples: bool
    points: dict[str, _Points]
    max_similarities: Frames
    confidences: NDArray[np.floating]

    @property
    def is_negative(self) -> NDArray[np.bool_]:
        """Whether each is a real sound that is probably not a call."""
        return (self.roles >= Role.REJECTED) & (self.roles <= Role.UNLABELLED)


def label_proposals(
    config: SearchConfig, labels: Sequence[str], samples: Sequence[Sample], thread_count: int
) -> LabelledProposals:
    """Project the samples, and lower the confidence of unlabelled sounds that resemble examples."""
    synthetic_roles = [Role.SYNTHETIC] * 2 * _SYNTHETIC_COUNT
    calls = [call for sample in samples for call in sample.calls] + [None] * len(synthetic_roles)
    roles = np.concatenate([*(sample.roles for sample in samples), synthetic_roles])
    class_indices = {label: i for i, label in enumerate(labels)}
    classes = np.array([class_indices.get(str(call.label), -1) if call else -1 for call in calls])
    classes[roles != Role.EXAMPLE] = -1
    examples = np.argsort(classes, kind="stable")[np.count_nonzero(classes < 0) :]
    counts = tuple(np.bincount(classes[examples]).tolist())

    points = {x: _project_samples(config, x, samples, thread_count) for x in config.embedders}
    spectral = points["spectral"].calls
    # Comparing a fixed number of examples keeps the similarities independent of their count.
    examples_by_class = np.split(examples, np.cumsum(counts)[:-1])
    subsets = [
        subsample_evenly(indices.tolist(), _REFERENCE_VIEW_COUNT) for indices in examples_by_class
    ]
    similarities = compute_max_similarities(
        spectral, spectral[np.concatenate(subsets)], tuple(map(len, subsets))
    )
    if has_many := len({calls[i] for i in examples}) >= _MANY_EXAMPLES * len(labels):
        # With systematic annotation, a sound near an example is no more likely to be a call.
        roles[roles == Role.NEAR_EXAMPLE] = Role.UNLABELLED
    low, high = _AMBIGUOUS_SIMILARITY_RANGE
    dissimilarities = (high - similarities.max(axis=1)) / (high - low)
    confidences = np.where(roles > Role.BACKGROUND, dissimilarities.clip(1e-3, 1), 1)
    return LabelledProposals(
        calls, roles, classes, examples, counts, has_many, points, similarities, confidences
    )


def train_scorer(config: SearchConfig, proposals: LabelledProposals) -> ProposalScorer:
    """Fit a call ridge and a context ridge for each embedder, and set each class's prior."""
    roles, examples, has_network = (
        proposals.roles,
        proposals.example_indices,
        len(proposals.points) > 1,
    )
    weights, scorers = _SCORE_WEIGHTS_WITH_NETWORK if has_network else _SCORE_WEIGHTS, {}
    for name, (projection, *views) in proposals.points.items():
        call_ridge, context_ridge = (
            _fit_ridge(points, view, roles, proposals.confidences, proposals.classes, examples)
            for view, points in enumerate(views)
        )
        scorers[name] = SimilarityScorer(
            config.embedders[name], projection, call_ridge, context_ridge, *weights[name]
        )

    spectral = proposals.points["spectral"].calls
    self_similarities = _compute_self_similarities(
        spectral[examples], [proposals.calls[i] for i in examples], proposals.example_counts
    )
    is_counted = proposals.is_negative | (proposals.has_many_examples & (roles == Role.ANNOTATED))
    total = np.count_nonzero(is_counted) + _PSEUDO_COUNT
    is_similar = proposals.max_similarities[is_counted] > _PREVALENCE_SIMILARITY
    prevalences = (is_similar & (roles[is_counted, None] > Role.BACKGROUND)).sum(axis=0) / total
    priors = (
        (_PRIOR_WITH_NETWORK if has_network else _PRIOR)
        + _SELF_SIMILARITY_WEIGHT * self_similarities.clip(max=_STEREOTYPED_SIMILARITY)
        + _PREVALENCE_WEIGHT
        * (prevalences.clip(_MIN_PREVALENCE, _MAX_PREVALENCE) - _MIN_PREVALENCE)
        + _PSEUDO_COUNT_WEIGHT * _PSEUDO_COUNT / total
    )
    call_scores = scorers["spectral"].call_ridge.predict(spectral[is_counted])
    return ProposalScorer(
        config.generator,
        scorers,
        example_counts=proposals.example_counts,
        priors=priors,
        full_context_score=_FULL_CONTEXT_SCORE,
        confident_scores=_compute_confident_scores(call_scores),
        confident_weight=_CONFIDENT_WEIGHT,
        copy_weights=_COPY_WEIGHT * (self_similarities - _STEREOTYPED_SIMILARITY).clip(0),
        copy_similarity=_COPY_SIMILARITY,
        duration_weight=_DURATION_WEIGHT,
        slopes=_SLOPES,
        min_sample_rate_hz=config.min_sample_rate_hz,
        is_trained_on_clips=config.is_trained_on_clips,
    )


def _project_samples(
    config: SearchConfig, name: str, samples: Sequence[Sample], thread_count: int
) -> _Points:
    embedder, generator = config.embedders[name], config.generator
    count = _SYNTHETIC_COUNT if name == "spectral" else _NETWORK_SYNTHETIC_COUNT
    synthetic = embed_synthetic_calls(
        embedder, generator.band, config.median_duration_s, count, thread_count
    )
    step = sum(len(sample.proposals) for sample in samples) // _MAX_PROJECTION_POINTS + 1
    vectors = np.concatenate(
        [sample.vectors[name][::-step] for sample in samples], dtype=np.float32
    )
    projection = WhitenedProjection.fit(
        vectors, embedder.blocks, _AXIS_COUNT, _WHITENING_RIDGE, _RESIDUAL_WEIGHT, pairs=synthetic
    )
    calls = [projection.project(sample.vectors[name]) for sample in samples]
    contexts = [
        generator.compute_contexts(sample.proposals, points)
        for sample, points in zip(samples, calls, strict=True)
    ]
    synthetic_points = np.tile(projection.project(synthetic), (_SYNTHETIC_COUNT // count, 1))
    return _Points(
        projection, np.vstack([*calls, synthetic_points]), np.vstack([*contexts, synthetic_points])
    )


def _fit_ridge(
    points: Frames,
    view: int,
    roles: NDArray[np.int_],
    confidences: NDArray[np.floating],
    classes: NDArray[np.int_],
    examples: NDArray[np.intp],
) -> KernelRidge:
    """`view` is 0 for the call ridge, and 1 for the context ridge."""
    weights = np.array([_WEIGHTS[role][view] for role in Role], float)[roles]
    negatives = subsample_evenly(
        np.flatnonzero((weights > 0) & (roles > Role.REJECTED)).tolist(), _MAX_RIDGE_NEGATIVES
    )
    # More examples would otherwise outweigh the other sounds, and raise every score.
    example_ratio = max(len(examples) / (classes.max() + 1) / _REFERENCE_VIEW_COUNT, 1)
    scale = example_ratio * min(_TOTAL_WEIGHT / weights[negatives].sum(), _MAX_WEIGHT_SCALE)
    weights[negatives] *= min(scale, _WEIGHTS[Role.REJECTED][0]) * confidences[negatives]
    indices = np.r_[examples, np.flatnonzero(roles == Role.REJECTED), negatives]
    targets = (classes[indices, None] == range(classes.max() + 1)).astype(np.float32)
    return KernelRidge.fit(points[indices], targets, 1 / weights[indices], _KERNEL_GAMMAS[view])


def _compute_confident_scores(scores: Array) -> Array:
    """For each class, from the scores of a sample of sounds."""
    low_count, high_count = ((scores > min_score).sum(axis=0) for min_score in _SEPARATION_SCORES)
    confident_scores: Array = np.interp(
        high_count / (low_count - high_count + 3), _SEPARATION_RANGE, _CONFIDENT_SCORE_RANGE
    )
    return confident_scores


def _compute_self_similarities(
    points: Frames, calls: Sequence[Call | None], counts: tuple[int, ...]
) -> Array:
    """For each class, an example's mean similarity to the nearest of four others."""
    similarities = np.full(len(counts), _STEREOTYPED_SIMILARITY)
    for i, (end, count) in enumerate(zip(np.cumsum(counts).tolist(), counts, strict=True)):
        views = calls[end - count : end]
        if len(distinct := list(dict.fromkeys(views))) > 1:
            # Comparing a fixed number keeps the result independent of the example count.
            order = np.array([distinct.index(call) for call in views])
            steps = (order[:, None] - order) % len(distinct)
            is_compared = np.isin(steps, subsample_evenly(range(len(distinct)), 5)[1:])
            class_points = points[end - count : end]
            similarities[i] = (
                np.where(is_compared, class_points @ class_points.T, -1).max(axis=1).mean()
            )
    return similarities


def collect_negatives(samples: Sequence[Sample], proposals: LabelledProposals) -> list[Negative]:
    """A subset of the sounds that are unlike every example, other than the rejected calls."""
    is_confident = proposals.is_negative & (proposals.confidences == 1)
    indices = np.flatnonzero(is_confident & (proposals.roles != Role.REJECTED)).tolist()
    is_selected = np.zeros(len(proposals.roles), bool)
    is_selected[subsample_evenly(indices, MAX_NEGATIVES)] = True
    negatives, start_index = list[Negative](), 0
    for sample in samples:
        mask = is_selected[start_index : start_index + len(sample.proposals)]
        start_index += len(sample.proposals)
        if mask.any():
            is_verified = sample.roles[mask] == Role.BACKGROUND
            limits = np.where(is_verified, VERIFIED_LIMIT, UNREVIEWED_LIMIT)
            negatives += map(Negative, sample.to_spans(mask), limits.tolist(), strict=True)
    return negatives
