"""`ExampleSearch`: scoring proposals by their similarity to the training examples."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ... import batch
from ...audio import Stream
from ...detection import BoxArray, Detection, Detections
from ...detection.box_array import FloatArray
from ...extraction.embedding.embedders import Embedder
from ..classifier.background import compute_sigmoid
from ..classifier.classifier import compute_max_softmax
from ..clips import create_channel_reader, read_clip
from ..recogniser import Recogniser
from .box_search import ProposalScorer
from .proposals import compute_sample_ranges, group_into_phrases

# A proposal with a lower score is not classified, to save time.
_MIN_CLASSIFIED_SCORE = 0.05
# Proposals with at least this score can be joined into a phrase.
_MIN_PHRASE_SCORE = 0.5
# The longest gap within a phrase, as a fraction of the window's duration.
_MAX_PHRASE_GAP_FRACTION = 0.15
# A recording is one call if its duration is within this ratio of the training clips'.
_MAX_CLIP_DURATION_RATIO = 2


@dataclass(frozen=True, eq=False)
class ExampleSearch(Recogniser):
    """For calls in field recordings, among other sounds that may overlap them."""

    scorer: ProposalScorer

    @property
    def can_detect(self) -> bool:
        return True

    @property
    def searches_all_channels(self) -> bool:
        return True

    @property
    def embedders(self) -> list[Embedder]:
        return [scorer.embedder for scorer in self.scorer.similarity_scorers.values()]

    @property
    def min_sample_rate_hz(self) -> float:
        return self.scorer.min_sample_rate_hz

    def detect_calls(self, stream: Stream, thread_count: int, min_score: float) -> Detections:
        generator = self.scorer.generator
        if self.scorer.is_trained_on_clips and (
            calls := self._detect_as_single_call(stream, _MAX_CLIP_DURATION_RATIO)
        ):
            return Detections(calls, generator.band)
        search_chunk = partial(self._search_chunk, stream, min_score)
        results = batch.map_parallel(
            search_chunk, generator.split_into_chunks(stream), thread_count
        )
        calls = [call for chunk_calls in results for call in chunk_calls]
        return Detections(sorted(calls, key=lambda call: call.onset), generator.band)

    def _search_chunk(
        self, stream: Stream, min_score: float, chunk: tuple[int, int]
    ) -> list[Detection]:
        """The calls whose midpoints lie in `chunk`, a start and an end in samples."""
        generator = self.scorer.generator
        padded_chunk = generator.load_chunk(stream, *chunk)
        if not len(proposals := generator.propose_boxes(padded_chunk)):
            return []
        log_odds = self.scorer.compute_log_odds(padded_chunk, proposals)
        scores = compute_sigmoid(log_odds.max(axis=1))
        midpoints = (proposals.midpoint_s - stream.start) * stream.rate
        is_kept = scores >= min(min_score, _MIN_PHRASE_SCORE)
        is_kept[is_kept] = proposals[is_kept].suppress_non_maxima(scores[is_kept])
        is_kept &= (chunk[0] <= midpoints) & (midpoints < chunk[1])
        proposals, log_odds, scores = proposals[is_kept], log_odds[is_kept], scores[is_kept]
        if len(self.labels) > 1 and (is_likely := scores >= _MIN_CLASSIFIED_SCORE).any():
            log_odds[is_likely] += self._classify_proposals(padded_chunk, proposals[is_likely])
        scores *= compute_max_softmax(log_odds)
        class_indices = log_odds.argmax(axis=1)
        phrases = [[index] for index in range(len(proposals))]
        if generator.window_s:
            phrases = group_into_phrases(
                proposals,
                np.where(scores >= _MIN_PHRASE_SCORE, class_indices, -1),
                _MAX_PHRASE_GAP_FRACTION * generator.window_s,
                generator.max_duration_s,
            )
        detections = proposals.to_detections(stream.channels)
        return [
            _merge_phrase(
                [detections[index] for index in indices],
                self.labels[class_indices[indices[0]]],
                max(scores[indices]),
            )
            for indices in phrases
        ]

    def _classify_proposals(self, stream: Stream, proposals: BoxArray) -> FloatArray:
        """The classifier's log odds, with shape (proposal_count, class_count)."""
        feature_set = self.classifier.features
        readers = [create_channel_reader(stream, x) for x in stream.read_channels(0, stream.length)]
        sample_ranges = compute_sample_ranges(stream, proposals).astype(int).tolist()
        clips = (
            read_clip(readers[channel], stream.length, start, end, feature_set.context_ratio)
            for (start, end), channel in zip(sample_ranges, proposals.channel_index, strict=True)
        )
        return self.classifier.compute_log_odds(feature_set.extract_from_clips(clips, 1), 1)


def _merge_phrase(parts: list[Detection], label: str, score: float) -> Detection:
    """The bounding box of `parts`, on the first one's channel. A single part keeps its peak."""
    score = float(f"{score:.4g}")
    return Detection(
        round(min(part.onset for part in parts), 9),
        round(max(part.offset for part in parts), 9),
        round(min(part.low_hz or 0.0 for part in parts), 9),
        round(max(part.high_hz or 0.0 for part in parts), 9),
        parts[0].peak_hz if len(parts) == 1 else None,
        score=score,
        label=label,
        label_score=score,
        channel=parts[0].channel,
    )
