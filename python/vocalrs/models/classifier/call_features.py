"""The features that a classifier extracts from each call. A feature may use earlier ones."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._base import checks
from ..._base.store import part
from ...analysis.settings.training_settings import MAX_CALL_SAMPLES
from ...audio import (
    add_context,
    compute_frame_range,
    open_recording,
    read_audio,
    read_each_call,
    resolve_call_channel,
)
from ...calls import Call
from ...errors import AudioError, OptionError
from ...extraction.embedding.embedders import Embedder
from ...extraction.spectral import Clip, Extractor, group_clips

FeatureValues = Mapping[str, Any]
# For each feature name, a value for each clip.
FeatureColumns = Mapping[str, Sequence[Any]]


class Feature(ABC):
    @abstractmethod
    def extract(
        self, clips: Sequence[Clip], previous: FeatureColumns, with_echo: bool, thread_count: int
    ) -> list[Any]:
        """A value for each of `clips`, which share a sample rate.

        `previous` has the features before this one. `with_echo` requests a reverberant copy too.
        """

    @abstractmethod
    def count_columns(self, previous: Mapping[str, int]) -> int:
        """Its width, given those of the `FrameSequence`s before it. 0 means a mismatch."""


@part(
    "frames",
    extractor=checks.make_instance_check(Extractor),
    least_frames=checks.make_integer_check(1, 10_000),
)
@dataclass(frozen=True)
class FrameSequence(Feature):
    """A list of frame matrices: the call's, then that of any reverberant copy."""

    extractor: Extractor
    min_frames: int = 1

    def extract(
        self, clips: Sequence[Clip], previous: FeatureColumns, with_echo: bool, thread_count: int
    ) -> list[Any]:
        return self.extractor.extract_calls(clips, self.min_frames, with_echo, thread_count)

    def count_columns(self, previous: Mapping[str, int]) -> int:
        return self.extractor.column_count


@part("log_duration")
@dataclass(frozen=True)
class LogDuration(Feature):
    def extract(
        self, clips: Sequence[Clip], previous: FeatureColumns, with_echo: bool, thread_count: int
    ) -> list[Any]:
        return [[math.log(clip.duration)] for clip in clips]

    def count_columns(self, previous: Mapping[str, int]) -> int:
        return 1


@part(
    "template",
    source=checks.check_string,
    statics=checks.make_integer_check(1, 1000),
    parts=checks.make_integer_check(1, 100),
    mean_share=checks.check_fraction,
)
@dataclass(frozen=True)
class Template(Feature):
    """The mean spectrum of each of `segment_count` equal segments of the call.

    It uses the first `coefficient_count` cepstral coefficients of the feature named `source`.
    """

    source: str
    coefficient_count: int
    segment_count: int
    mean_fraction: float

    def extract(
        self, clips: Sequence[Clip], previous: FeatureColumns, with_echo: bool, thread_count: int
    ) -> list[Any]:
        shape = self.coefficient_count, self.segment_count, self.mean_fraction
        return [_core.compute_template(copies[0], *shape) for copies in previous[self.source]]

    def count_columns(self, previous: Mapping[str, int]) -> int:
        return (
            self.coefficient_count
            * self.segment_count
            * (previous[self.source] >= self.coefficient_count)
        )


@part(
    "pitch",
    source=checks.check_string,
    quantiles=checks.make_sequence_check(checks.check_probability),
)
@dataclass(frozen=True)
class Pitch(Feature):
    """Quantiles of the pitch in semitones, which ignore jumps to a harmonic or to noise."""

    source: str
    quantiles: tuple[float, ...]

    def extract(
        self, clips: Sequence[Clip], previous: FeatureColumns, with_echo: bool, thread_count: int
    ) -> list[Any]:
        sorted_tracks = (sorted(copies[0][:, 0].tolist()) for copies in previous[self.source])
        return [
            [track[round(quantile * (len(track) - 1))] for quantile in self.quantiles]
            for track in sorted_tracks
        ]

    def count_columns(self, previous: Mapping[str, int]) -> int:
        return len(self.quantiles) * bool(previous[self.source])


@part("embedding", embedder=checks.make_instance_check(Embedder))
@dataclass(frozen=True)
class Embedding(Feature):
    embedder: Embedder

    def extract(
        self, clips: Sequence[Clip], previous: FeatureColumns, with_echo: bool, thread_count: int
    ) -> list[Any]:
        return list(self.embedder.embed_clips(clips))

    def count_columns(self, previous: Mapping[str, int]) -> int:
        return self.embedder.size


class CallFeatures(NamedTuple):
    """One call's value of each feature, and its annotated frequency limits in Hz."""

    values: FeatureValues
    band: tuple[float, float] = (0.0, math.inf)


@part(
    "feature_set",
    features=checks.make_mapping_check(checks.make_instance_check(Feature)),
    context=checks.make_integer_check(0, 99),
    rates=checks.allow_none(checks.check_band),
)
@dataclass(frozen=True)
class FeatureSet:
    """Named features, which are extracted in order.

    Attributes:
        context_ratio: How many times a call's duration is read on each side of it.
        upsampled_rates_hz: Audio with a sample rate in this range is upsampled to at least its
            upper end, as some of the training calls were.
    """

    features: dict[str, Feature]
    context_ratio: int
    upsampled_rates_hz: tuple[float, float] | None = None

    def count_columns(self) -> dict[str, int]:
        column_counts, sequence_widths = {}, dict[str, int]()
        for name, feature in self.features.items():
            if not (column_count := feature.count_columns(sequence_widths)):
                raise OptionError(
                    f"inconsistent model: the feature {name} is wider than its source"
                )
            column_counts[name] = column_count
            sequence_widths |= {name: column_count} if isinstance(feature, FrameSequence) else {}
        return column_counts

    def extract_from_calls(
        self, calls: Sequence[Call], thread_count: int, with_echo: bool = False
    ) -> list[CallFeatures]:
        clips = (
            map(self._read_with_context, calls)
            if self.context_ratio
            else map(Clip.from_audio, read_each_call(calls))
        )
        pairs = zip(self.extract_from_clips(clips, thread_count, with_echo), calls, strict=True)
        return [CallFeatures(features.values, call.band) for features, call in pairs]

    def extract_from_clips(
        self, clips: Iterable[Clip], thread_count: int, with_echo: bool = False
    ) -> list[CallFeatures]:
        """Clips are processed in groups, so that threads seldom contend for the GIL."""
        results = []
        for group in group_clips(map(self._prepare_clip, clips)):
            columns: dict[str, list[Any]] = {}
            for name, feature in self.features.items():
                columns[name] = feature.extract(group, columns, with_echo, thread_count)
            rows = zip(*columns.values(), strict=True)
            results += [CallFeatures(dict(zip(columns, row, strict=True))) for row in rows]
        return results

    def _read_with_context(self, call: Call) -> Clip:
        compute_frame_range(call, open_recording(call.file))
        audio = read_audio(
            add_context(replace(call, channel=resolve_call_channel(call)), self.context_ratio)
        )
        times_s = call.onset, min(call.end, audio.start + audio.duration)
        start_index, end_index = (
            round((time_s - audio.start) * audio.sample_rate) for time_s in times_s
        )
        return Clip(audio, max(start_index, 0), end_index)

    def _prepare_clip(self, clip: Clip) -> Clip:
        """Reject an empty clip, and upsample one whose rate is in `upsampled_rates_hz`."""
        if clip.last <= clip.first:
            raise AudioError(
                f"{clip.audio.metadata.get('file', 'the audio')} has no samples in the call at"
                f" {clip.audio.start:g} s; check its times"
            )
        if (
            self.upsampled_rates_hz
            and self.upsampled_rates_hz[0] <= clip.audio.sample_rate < self.upsampled_rates_hz[1]
        ):
            return _upsample_clip(
                clip, min(math.ceil(self.upsampled_rates_hz[1] / clip.audio.sample_rate), 1000)
            )
        return clip


def _upsample_clip(clip: Clip, factor: int) -> Clip:
    audio = clip.audio
    if factor * len(audio.samples) > MAX_CALL_SAMPLES:
        raise AudioError(
            f"the call at {audio.start:g} s in {audio.metadata.get('file', 'the audio')} is too"
            " long to raise to the other recordings' rate; train a model for each kind of animal"
        )
    samples = _core.resample(np.asarray(audio.samples, np.float32), factor)
    audio = replace(audio, samples=samples, sample_rate=factor * audio.sample_rate)
    return Clip(audio, factor * clip.first, factor * clip.last)


def get_feature_column(calls: Sequence[CallFeatures], name: str) -> list[Any]:
    return [call.values[name] for call in calls]
