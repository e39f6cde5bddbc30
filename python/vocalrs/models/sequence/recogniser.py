"""`SequenceRecogniser`: decoding a song into syllables, and classifying each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ... import batch
from ...audio import Stream
from ...detection import Detection, Detections
from ..classifier.classifier import Prediction
from ..clips import AudioReader, read_clip
from ..recogniser import Recogniser
from .decoder import DecodedSpan, SequenceDecoder, create_reader

_SPANS_PER_TASK = 64
# The score of a truncated call that keeps the decoder's label against the classifier's.
_TRUNCATED_CALL_SCORE = 0.5


@dataclass(frozen=True, eq=False)
class SequenceRecogniser(Recogniser):
    """For calls that follow one another without overlap, such as one bird's syllables."""

    decoder: SequenceDecoder

    @property
    def can_detect(self) -> bool:
        return True

    def detect_calls(self, stream: Stream, thread_count: int, min_score: float) -> Detections:
        read = create_reader(stream)
        if not (spans := self.decoder.decode(stream, read, thread_count)):
            calls = self._detect_as_single_call(stream, self.decoder.clip_ratio)
            return Detections(calls, self.band)
        tasks = [spans[i : i + _SPANS_PER_TASK] for i in range(0, len(spans), _SPANS_PER_TASK)]
        results = batch.map_parallel(
            partial(self._classify_spans, stream, read), tasks, thread_count
        )
        return Detections([call for calls in results for call in calls], self.band)

    def _classify_spans(
        self, stream: Stream, read: AudioReader, spans: Sequence[DecodedSpan]
    ) -> list[Detection]:
        """The decoder's label is the classifier's prior."""
        feature_set = self.classifier.features
        clips = (
            read_clip(read, stream.length, x.start_index, x.end_index, feature_set.context_ratio)
            for x in spans
        )
        prior_log_odds = self.decoder.label_log_odds * np.array(
            [[span.class_index == i for i in range(len(self.labels))] for span in spans]
        )
        predictions = self.classifier.predict(
            feature_set.extract_from_clips(clips, 1),
            1,
            prior_log_odds,
            [span.is_isolated for span in spans],
        )
        detections = []
        for span, prediction in zip(spans, predictions, strict=True):
            # The classifier was trained on complete calls, so the decoder labels a truncated one.
            is_truncated = (span.start_index == 0) != (span.end_index == stream.length)
            if is_truncated and not span.is_isolated and prediction.class_index != span.class_index:
                prediction = Prediction(span.class_index, _TRUNCATED_CALL_SCORE)
            detections.append(
                Detection(
                    round(stream.start + span.start_index / stream.rate, 9),
                    round(stream.start + span.end_index / stream.rate, 9),
                    score=prediction.score,
                    label=prediction.get_label(self.labels),
                    label_score=prediction.score,
                )
            )
        return detections
