"""Rescoring a table's calls from the review decisions on some of them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ... import batch
from ...analysis.settings.training_settings import select_training_settings
from ...annotations.sources.examples import fill_offsets, list_read_errors
from ...audio import open_recording
from ...batch.sampling import sort_bit_reversed, subsample_by_label, subsample_evenly
from ...calls import Call, group_by_file
from ...detection import BoxArray
from ...errors import AudioError, VocalrsError
from ...extraction.embedding.embedders import Embedder
from ...extraction.embedding.space import WhitenedProjection
from ...hmm import Array, Frames
from ...models.classifier.background import compute_sigmoid
from ...models.ridge import KernelRidge
from ...models.search.box_design import SearchConfig
from ...models.search.matching import Segment, group_into_segments
from ...models.search.proposals import embed_boxes
from .calibration import get_score

# The number of high-scoring calls from which the band and time scale are estimated.
_REFERENCE_CALL_COUNT = 40
# A table has no SNRs, so every call has this one as a neighbour in a context.
_NOMINAL_SNR_DB = 20.0
_MAX_PROJECTION_POINTS = 2500
_AXIS_COUNT = 128
_WHITENING_RIDGE = 0.6
_RESIDUAL_WEIGHT = 0.5
# The most confirmed calls that are trained on, and the most rejected ones.
_MAX_REVIEWED_CALLS = 700
_MAX_UNREVIEWED_CALLS = 400
# The ridge penalties of a confirmed, a rejected and an unreviewed call.
_CALL_PENALTIES = np.array([0.2, 0.2, 8.0])
_CONTEXT_PENALTIES = np.array([0.2, 1.0, 8.0])
_CALL_GAMMA = 1
_CONTEXT_GAMMA = 1.8
# log odds = _CALL_WEIGHT * call score + _CONTEXT_WEIGHT * context score * gate - _LOG_ODDS_OFFSET,
# where gate = clip(call score / _FULL_CONTEXT_SCORE, 0, 1).
_CALL_WEIGHT = 3.0
_CONTEXT_WEIGHT = 6.0
_FULL_CONTEXT_SCORE = 0.2
_LOG_ODDS_OFFSET = 3.5
# The weight of the log odds of the table's original scores.
_ORIGINAL_SCORE_WEIGHT = 0.3
_BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Ranker:
    """The projected embedding of each call, and of its context. Both are 0 if it is unreadable."""

    points: Frames
    contexts: Frames

    @classmethod
    def from_calls(
        cls,
        calls: Sequence[Call],
        thread_count: int,
        report_progress: Callable[[float], object] = float,
    ) -> Ranker:
        """Embed every call. `report_progress` receives the fraction that is complete."""
        row_indices: dict[int, int] = {}
        readable_calls: list[Call] = []
        can_open = {
            file: _can_open(file_calls[0]) for file, file_calls in group_by_file(calls).items()
        }
        for row_index, call in enumerate(calls):
            if can_open[call.file] and (call.offset or not list_read_errors([call])):
                readable_calls.append(call if call.offset else fill_offsets([call])[0])
                row_indices[id(readable_calls[-1])] = row_index
        config = _estimate_search_config(readable_calls, thread_count)
        embedder, generator = config.embedders["spectral"], config.generator
        segments = list(group_into_segments(readable_calls, generator.context_decay_s))
        projection = _fit_projection(embedder, segments)

        def project_segment(segment: Segment, _: int) -> tuple[Frames, Frames]:
            boxes = _build_boxes(segment.calls)
            points = projection.project(embed_boxes(embedder, segment.load_stream(), boxes))
            return points, generator.compute_contexts(boxes, points)

        points, contexts = np.zeros((2, len(calls), len(projection.gains)), np.float32)
        for index, result in enumerate(batch.run_batch(project_segment, segments, thread_count)):
            if not isinstance(result, VocalrsError):
                rows = [row_indices[id(call)] for call in segments[index].calls]
                points[rows], contexts[rows] = result
            report_progress((index + 1) / len(segments))
        return cls(points, contexts)

    def rescore(
        self,
        scores: Array,
        classes: NDArray[np.int_],
        is_confirmed: NDArray[np.bool_],
        is_rejected: NDArray[np.bool_],
    ) -> Array:
        """New scores from 0 to 1. A class with no confirmed call keeps its original `scores`."""
        original_log_odds = np.log((scores + 1e-4) / (1 + 1e-4 - scores))
        log_odds = self._compute_log_odds(classes, is_confirmed, is_rejected)
        log_odds += _ORIGINAL_SCORE_WEIGHT * original_log_odds
        return np.where(np.isnan(log_odds), scores, compute_sigmoid(log_odds))

    def _compute_log_odds(
        self,
        classes: NDArray[np.int_],
        is_confirmed: NDArray[np.bool_],
        is_rejected: NDArray[np.bool_],
    ) -> Array:
        """The log odds that each call's class is correct. NaN if it has no confirmed call."""
        known_classes = np.unique(classes[is_confirmed])
        confirmed = [
            index
            for class_index in known_classes
            for index in subsample_evenly(
                np.flatnonzero(is_confirmed & (classes == class_index)).tolist(),
                max(_MAX_REVIEWED_CALLS // len(known_classes), 3),
            )
        ]
        rejected = subsample_evenly(np.flatnonzero(is_rejected).tolist(), _MAX_REVIEWED_CALLS)
        # Most unreviewed hits of a search are wrong, so they serve as weak negatives. With several
        # classes, the other classes provide enough negatives.
        unreviewed = np.flatnonzero(~(is_confirmed | is_rejected)).tolist()
        unreviewed = (
            subsample_evenly(unreviewed, _MAX_UNREVIEWED_CALLS) if len(known_classes) == 1 else []
        )
        training_rows = np.array(confirmed + rejected + unreviewed, int)
        states = np.repeat(range(3), (len(confirmed), len(rejected), len(unreviewed)))
        is_positive = (classes[training_rows, None] == known_classes) & (states == 0)[:, None]
        targets = is_positive.astype(np.float32)
        call_ridge = KernelRidge.fit(
            self.points[training_rows], targets, _CALL_PENALTIES[states], _CALL_GAMMA
        )
        context_ridge = KernelRidge.fit(
            self.contexts[training_rows], targets, _CONTEXT_PENALTIES[states], _CONTEXT_GAMMA
        )

        log_odds = np.full(len(classes), np.nan)
        scored_rows = np.flatnonzero(np.isin(classes, known_classes))
        for rows in np.array_split(scored_rows, len(scored_rows) // _BLOCK_ROWS + 1):
            entries = np.arange(len(rows)), np.searchsorted(known_classes, classes[rows])
            call_scores = call_ridge.predict(self.points[rows])[entries]
            context_scores = context_ridge.predict(self.contexts[rows])[entries]
            gate = (call_scores / _FULL_CONTEXT_SCORE).clip(0, 1)
            log_odds[rows] = (
                _CALL_WEIGHT * call_scores
                + _CONTEXT_WEIGHT * context_scores * gate
                - _LOG_ODDS_OFFSET
            )
        return log_odds


def _estimate_search_config(calls: Sequence[Call], thread_count: int) -> SearchConfig:
    """Estimate the band and time scale from the highest-scoring tenth of `calls`."""
    ranked = sorted(calls, key=lambda call: -(get_score(call) or 0))[: 25 * _REFERENCE_CALL_COUNT]
    top_calls = ranked[: max(len(ranked) // 10, _REFERENCE_CALL_COUNT)]
    subset = subsample_by_label(top_calls, _REFERENCE_CALL_COUNT, 2)
    if not (subset := [call for call in subset if not list_read_errors([call])]):
        raise AudioError("none of the table's recordings can be read, so nothing can be learnt")
    settings = select_training_settings(subset, {"jobs": thread_count, "progress": False})
    return SearchConfig.from_examples(subset, (), settings, thread_count)


def _fit_projection(embedder: Embedder, segments: Sequence[Segment]) -> WhitenedProjection:
    """Fit a whitening projection to an even sample of the segments' calls."""
    max_per_segment, vectors = max(_MAX_PROJECTION_POINTS // len(segments), 50), list[Frames]()
    for segment in sort_bit_reversed(segments):
        if sum(map(len, vectors)) < _MAX_PROJECTION_POINTS:
            with suppress(VocalrsError):
                boxes = _build_boxes(subsample_evenly(segment.calls, max_per_segment))
                vectors.append(embed_boxes(embedder, segment.load_stream(), boxes))
    if not vectors:
        raise AudioError("none of the table's calls can be read, so nothing can be learnt")
    return WhitenedProjection.fit(
        np.vstack(vectors), embedder.blocks, _AXIS_COUNT, _WHITENING_RIDGE, _RESIDUAL_WEIGHT
    )


def _build_boxes(calls: Sequence[Call]) -> BoxArray:
    """The calls as detected boxes, since windows do not contribute to a context."""
    return replace(
        BoxArray.from_calls(calls),
        snr_db=np.full(len(calls), _NOMINAL_SNR_DB),
        is_window=np.zeros(len(calls), bool),
    )


def _can_open(call: Call) -> bool:
    with suppress(VocalrsError):
        return bool(open_recording(call.file))
    return False
