"""The interface that `detect`, a trained detector and a model share, and its results."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

from .._base.options.configs import AudioConfig
from ..audio import Source, Stream
from ..calls import Call
from ..errors import OptionError, warn


class Detection(NamedTuple):
    """A predicted call, in a form compact enough to keep a whole night of them in memory.

    Times are in seconds. The fields and their order are stored in journals and name table columns.
    """

    onset: float
    offset: float
    low_hz: float | None = None
    high_hz: float | None = None
    peak_hz: float | None = None
    score: float | None = None
    label: str | None = None
    label_score: float | None = None
    channel: int | None = None
    pass_number: int | None = None
    pass_label: str | None = None
    buzz: int | None = None
    detection_score: float | None = None

    @property
    def snr_db(self) -> float | None:
        """`score`, unless a recogniser set that to the probability in `label_score`."""
        return None if self.score == self.label_score else self.score

    def to_call(self, span: Call) -> Call:
        """A `Call` in `span`, which was searched. With no channel, it takes the span's."""
        return Call(
            span.file,
            self.onset,
            self.offset,
            self.label,
            low_hz=self.low_hz,
            high_hz=self.high_hz,
            peak_hz=self.peak_hz,
            score=self.score,
            label_score=self.label_score,
            detection_score=self.detection_score,
            status="predicted",
            group=span.group,
            channel=span.channel if self.channel is None else self.channel,
            time_expansion=span.time_expansion,
            extra=dict(span.extra),
        )


class Detections(NamedTuple):
    """The calls in order of onset, and the band in Hz that was searched."""

    calls: list[Detection]
    band: tuple[float, float] | None


class CallDetector(ABC):
    """Detects the calls in a recording."""

    @property
    def searches_all_channels(self) -> bool:
        """Whether it searches every channel, and not only the strongest."""
        return False

    @property
    def target_labels(self) -> tuple[str, ...]:
        """The labels that it can assign, if they are known in advance."""
        return ()

    def check_recording(self, stream: Stream) -> str | None:
        """A warning if some calls cannot be detected. Raises `AudioError` if none can."""
        return None

    def _find_detectable_labels(
        self, stream: Stream, band: tuple[float, float]
    ) -> tuple[str, ...] | None:
        """The target labels that a search of `band` can detect, or `None` if that is not known."""
        return self.target_labels

    @abstractmethod
    def detect_calls(self, stream: Stream, thread_count: int) -> Detections:
        """Detect the calls in `stream`."""

    def detect_in_source(
        self, source: Source, sample_rate: float | None, config: AudioConfig, thread_count: int
    ) -> list[Call]:
        """Open `source`, which must be one recording, and detect its calls."""
        if isinstance(source, str | Path) and Path(source).is_dir():
            raise OptionError(f"{source} is a directory; use survey or annotate_many for many")
        return self.detect_in_stream(
            Stream(source, sample_rate, config, self.searches_all_channels), thread_count
        )

    def detect_in_stream(self, stream: Stream, thread_count: int) -> list[Call]:
        """Detect the calls in `stream`, after warning of any that cannot be detected."""
        if note := self.check_recording(stream):
            warn(f"{stream.name}: {note}")
        return [
            detection.to_call(stream.call)
            for detection in self.detect_calls(stream, thread_count).calls
        ]
