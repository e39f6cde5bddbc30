"""A detector trained on marked calls."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from ... import _core
from ..._base import checks, store
from ..._base.files import PathLike
from ..._base.options.common import get_thread_count
from ..._base.options.configs import AudioConfig
from ..._base.options.declaring import document_options, resolve_options
from ..._base.units import format_band
from ...audio import Source, Stream
from ...calls import Call, do_bands_overlap
from ...detection import CallDetector, Detections
from ...detection.coverage import format_sample_rate_advice
from ...detection.detector import ThresholdOptions, check_threshold
from ...detection.search import PeakSearch
from ...errors import AudioError, OptionError
from ...hmm import Frames, HmmSet
from .scanning import scan_chunks, segment_frames

# The Nyquist frequency must be at least this multiple of the calls' pitch.
_HEADROOM = 1.25


@store.part(
    "criteria",
    threshold=checks.check_positive,
    odds_weight=checks.check_fraction,
    least_evidence=checks.allow_none(checks.check_number),
    drops_clutter=checks.check_boolean,
    most_odds=checks.make_integer_check(0, 1000),
)
@dataclass(frozen=True)
class Criteria:
    """The conditions under which a segment is a call.

    A frame's score in dB is its SNR + log_odds_weight * clip(log_odds, +-max_log_odds).

    Attributes:
        threshold: The minimum score, in dB.
        min_log_odds: The minimum for a call's best frames, or `None` for no minimum.
        rejects_clutter: Whether the untrained rules against transients and insect noise apply.
        max_log_odds: Limits the log odds, so that a call's level still decides its extent.
    """

    threshold: float
    log_odds_weight: float
    min_log_odds: float | None
    rejects_clutter: bool
    max_log_odds: int = 4

    def is_accepted(self, log_odds: float) -> bool:
        return self.min_log_odds is None or log_odds >= self.min_log_odds

    def rescore_track(
        self, track: _core.FrameTrack, log_odds: Frames, is_gmm: bool
    ) -> _core.FrameTrack:
        if not is_gmm:
            return track.with_scores(log_odds, log_odds)
        shift_db = np.float32(self.log_odds_weight) * log_odds.clip(
            -self.max_log_odds, self.max_log_odds
        )
        return track.with_scores(track.get_scores() + shift_db, log_odds)


@store.part(
    "detector",
    search=checks.make_instance_check(PeakSearch),
    models=checks.allow_none(checks.make_instance_check(HmmSet)),
    criteria=checks.make_instance_check(Criteria),
)
@dataclass(frozen=True, eq=False, repr=False)
class Detector(CallDetector):
    """What `train_detector` returns.

    `models` has a Gaussian mixture for calls and one for background. The energy baseline has none.
    """

    search: PeakSearch
    models: HmmSet | None
    criteria: Criteria

    def __post_init__(self) -> None:
        if self.models and self.models.states != [1, 1]:
            raise OptionError(f"a detector needs two mixtures, not states={self.models.states}")

    @property
    def kind(self) -> str:
        return "gmm" if self.models else "energy"

    @property
    def band(self) -> tuple[float, float]:
        """The band that it searches, in Hz."""
        return self.search.band

    def __repr__(self) -> str:
        threshold = f"threshold {self.criteria.threshold:g} dB"
        return f"<Detector: {self.kind}, {format_band(self.band)}, {threshold}>"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "kind": self.kind,
            "band": self.band,
            "pitch": self.search.pitch,
            "threshold": self.criteria.threshold,
            "odds_weight": self.criteria.log_odds_weight,
            "least_evidence": self.criteria.min_log_odds,
            "drops_clutter": self.criteria.rejects_clutter,
            "most_odds": self.criteria.max_log_odds,
        }

    def save(self, path: PathLike) -> None:
        """Write the one file that `load_model` reads, usually named `NAME.vocalrs`."""
        store.write_model_file(path, self)

    @document_options
    def detect(
        self, source: Source, sample_rate: float | None = None, **options: Unpack[ThresholdOptions]
    ) -> list[Call]:
        """Find this detector's calls in a recording of any length, as `vocalrs.detect` does.

        Args:
            source: A path, a Call, an Audio, or an array of samples.
            sample_rate: An array's, in Hz.

        >>> import vocalrs
        >>> detector = vocalrs.train_detector(vocalrs.detect(vocalrs.examples.bat_pass(45_000)))
        >>> len(detector.detect(vocalrs.examples.bat_pass(46_000)))
        10
        """
        validated = resolve_options(ThresholdOptions, options)
        return self.adjusted(validated).detect_in_source(
            source, sample_rate, AudioConfig.from_options(validated), get_thread_count(validated)
        )

    def adjusted(self, given: Mapping[str, Any]) -> Detector:
        """A copy with `given["threshold"]` in dB, if any. The energy baseline has no minimum."""
        if (threshold := given.get("threshold")) is None:
            return self
        if self.models:
            check_threshold(threshold)
        return replace(self, criteria=replace(self.criteria, threshold=threshold))

    def detect_calls(self, stream: Stream, threads: int) -> Detections:
        search, criteria = adapt_search(stream, self.search), self.criteria
        segmenter = _core.Segmenter(search, criteria.threshold, criteria.rejects_clutter)

        def rescore(track: _core.FrameTrack) -> _core.FrameTrack:
            return criteria.rescore_track(
                track, compute_log_odds(self.models, track, search), bool(self.models)
            )

        segments = segment_frames(
            stream, segmenter, scan_chunks(stream, search, -math.inf, rescore, threads)
        )
        calls = [
            call
            for call, log_odds in segments
            if criteria.is_accepted(log_odds)
            and do_bands_overlap((call.low_hz or 0, call.high_hz or 0), stream.call.band)
        ]
        return Detections(calls, search.band)


def adapt_search(stream: Stream, search: PeakSearch) -> PeakSearch:
    """`search` at the stream's sample rate. Raises `AudioError` if that rate is too low."""
    if stream.rate / 2 < min(_HEADROOM * search.pitch, search.band[1]):
        raise AudioError(
            f"{stream.name} is sampled at {stream.rate:g} Hz, which cannot hold the detector's"
            f" calls at {search.pitch:,.0f} Hz; {format_sample_rate_advice(stream, search.band[1])}"
        )
    return search.with_sample_rate(stream.rate)


def compute_log_odds(models: HmmSet | None, track: _core.FrameTrack, search: PeakSearch) -> Frames:
    """Each frame's log odds of being a call, or with no models its energy in dB."""
    if models is None:
        return track.compute_energies_db()
    if not len(features := track.compute_features(search)):
        return np.zeros(0, np.float32)
    scores = models.frame_scores(features, jobs=1)
    return scores[:, 0] - scores[:, 1]
