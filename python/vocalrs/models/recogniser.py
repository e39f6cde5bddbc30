"""`Recogniser`: how a model detects and labels the calls in a recording."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..audio import Stream
from ..batch.sampling import subsample_evenly
from ..calls import Call
from ..detection import Detection, Detections
from ..detection.coverage import Band, check_band_coverage, covers_band
from ..detection.search import is_ultrasonic_band
from ..errors import OptionError
from ..extraction.embedding.embedders import Embedder
from ..extraction.spectral import Clip
from .classifier.classifier import Classifier, Prediction
from .clips import create_channel_reader
from .passes.pass_labels import clear_rejected_labels, label_passes_by_vote
from .weak_labels import detect_dominant_calls

_MAX_VOTING_CALLS = 200
_CLASSIFY_BATCH_SIZE = 2000


@dataclass(frozen=True, eq=False)
class Recogniser:
    """Applies `classifier` to recordings. `band` is that of the model's settings, in Hz.

    This base class labels calls that another detector found. Each subclass adds a way to detect.
    """

    classifier: Classifier
    labels: tuple[str, ...]
    band: Band | None

    @property
    def can_detect(self) -> bool:
        return False

    @property
    def searches_all_channels(self) -> bool:
        return False

    @property
    def embedders(self) -> list[Embedder]:
        """Those that detection needs, besides the classifier's."""
        return []

    @property
    def min_sample_rate_hz(self) -> float:
        """A recording with a lower sample rate contains none of the calls."""
        return 2 * self.band[0] if self.band else 0.0

    def detect_calls(self, stream: Stream, thread_count: int, min_score: float) -> Detections:
        """Labelled calls in order of onset. Those that score under `min_score` may be omitted."""
        raise OptionError(
            "these HTK models have no background model named sil, so they can only classify"
        )

    def check_recording(self, stream: Stream) -> str | None:
        """A warning if the sample rate excludes some calls. Raises `AudioError` if it is all."""
        rates_hz = self.classifier.features.upsampled_rates_hz
        if rates_hz is not None and stream.rate >= max(rates_hz[0], self.min_sample_rate_hz):
            # The training calls included recordings with a rate this low.
            return None
        return check_band_coverage(stream, self.band or (0.0, 1.0), self.min_sample_rate_hz)

    def find_detectable_labels(self, stream: Stream, band: Band) -> tuple[str, ...] | None:
        """The labels that a search of `band` can detect, or `None` if that is not known."""
        is_covered = covers_band(band, self.band or band, len(self.labels))
        return self.labels if is_covered and not self.check_recording(stream) else None

    def label_detections(
        self,
        stream: Stream,
        detections: Sequence[Detection],
        thread_count: int,
        classify: Callable[[list[Call]], list[Call]],
    ) -> list[Detection]:
        """Label each of a detector's calls with `classify`, then each pass by a majority vote."""
        calls, is_ultrasonic = list(detections), is_ultrasonic_band(self.band)
        for start in range(0, len(calls), _CLASSIFY_BATCH_SIZE):
            chunk = [x.to_call(stream.call) for x in calls[start : start + _CLASSIFY_BATCH_SIZE]]
            for index, call in enumerate(classify(chunk), start):
                calls[index] = calls[index]._replace(label=call.label, label_score=call.label_score)
        calls = label_passes_by_vote(calls, is_ultrasonic)
        # Several audible species often share a bout, so its label does not override a call's.
        return clear_rejected_labels(calls) if is_ultrasonic else calls

    def classify_recording(self, span: Call, thread_count: int) -> Prediction:
        """One label for a span of many calls. Each call votes with its score."""
        calls = subsample_evenly(detect_dominant_calls(span), _MAX_VOTING_CALLS)
        features = self.classifier.features.extract_from_calls(calls, thread_count)
        votes = np.zeros(len(self.labels))
        for class_index, score in self.classifier.predict(features, thread_count):
            if class_index is not None and score:
                votes[class_index] += score / len(features)
        return Prediction(int(votes.argmax()) if votes.any() else None, float(f"{votes.max():.4g}"))

    def _detect_as_single_call(self, stream: Stream, max_duration_ratio: float) -> list[Detection]:
        """Classify the whole stream as one call, if it is about as long as the training calls.

        A call that fills its clip leaves no background against which to detect it.
        """
        novelty, duration_s = self.classifier.novelty, stream.length / stream.rate
        if not (
            novelty
            and novelty.min_duration_s < max_duration_ratio * duration_s
            and duration_s < max_duration_ratio * novelty.max_duration_s
        ):
            return []
        channels = stream.read_channels(0, stream.length)
        loudest_index = int(np.argmax([samples.std() for samples in channels]))
        clip = Clip.from_audio(
            create_channel_reader(stream, channels[loudest_index])(0, stream.length)
        )
        features = self.classifier.features.extract_from_clips([clip], 1)
        (prediction,) = self.classifier.predict(features, 1)
        detection = Detection(
            stream.start,
            round(stream.start + duration_s, 9),
            score=prediction.score,
            label=prediction.get_label(self.labels),
            label_score=prediction.score,
            channel=stream.channels[loudest_index],
        )
        return [detection] if detection.label else []
