"""The recognisers' frame features, which do not depend on the sample rate."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

import numpy as np

from .. import _core
from .._base import checks
from .._base.store import part
from .._base.units import format_band, format_time
from ..audio import MAX_RUN_SAMPLES, Audio
from ..audio.frontend import MAX_WINDOW_SAMPLES, MIN_WINDOW_SAMPLES, FrontEnd
from ..errors import AudioError, OptionError
from ..hmm import Frames
from ..settings import Settings, compute_fft_size

Features = Literal["cepstra", "peaks", "measures"]

MAX_FRAMES = 1_000_000
_MIN_CHANNELS = 6
_MAX_CHANNELS = 128
# A band may exceed the Nyquist frequency by this factor, so that 44,100 and 44,000 Hz are
# compatible.
_NYQUIST_TOLERANCE = 1.005


class Clip(NamedTuple):
    """The call is `audio.samples[first:last]`. The other samples are its context."""

    audio: Audio
    first: int
    last: int

    @classmethod
    def from_audio(cls, audio: Audio) -> Clip:
        return cls(audio, 0, len(audio.samples))

    @property
    def samples(self) -> Frames:
        return np.asarray(self.audio.samples[self.first : self.last], np.float32)

    @property
    def duration(self) -> float:
        return (self.last - self.first) / self.audio.sample_rate


def group_clips(clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    """Group consecutive clips of one sample rate, up to `MAX_RUN_SAMPLES`, for one core call."""
    group, sample_count = list[Clip](), 0
    for clip in clips:
        sample_count += (clip_sample_count := len(clip.audio.samples))
        if group and (
            sample_count > MAX_RUN_SAMPLES or clip.audio.sample_rate != group[0].audio.sample_rate
        ):
            yield group
            group, sample_count = [], clip_sample_count
        group.append(clip)
    yield from [group] * bool(group)


class Extractor(ABC):
    """Converts a clip, or a segment of a recording, to a row of features for each frame."""

    @property
    @abstractmethod
    def column_count(self) -> int: ...

    @abstractmethod
    def get_framing(self, rate: float) -> tuple[int, int]:
        """The frame and the hop, in samples."""

    @abstractmethod
    def extract_calls(
        self, clips: Sequence[Clip], min_frame_count: int, add_reverberation: bool, jobs: int
    ) -> list[list[Frames]]:
        """For each clip: its features, then those of a reverberated copy if requested and
        supported.

        Each array has at least `min_frame_count` rows. The clips must have one sample rate.
        """

    @abstractmethod
    def extract_segment(
        self, audio: Audio, add_noise: bool, jobs: int
    ) -> tuple[list[Frames], list[float] | None]:
        """The features of a segment, with a row for every hop from its first sample.

        Returns the features, followed by those of a copy with added noise if requested and
        supported, and the feature vector of the background noise if there is one.
        """


@part(
    "spectral",
    features=checks.make_choice_check(*get_args(Features)),
    frame_length=checks.check_positive,
    hop=checks.check_positive,
    band=checks.check_band,
    channels=checks.make_integer_check(_MIN_CHANNELS, _MAX_CHANNELS),
    cepstra=checks.make_integer_check(1, _MAX_CHANNELS),
    deltas=checks.make_integer_check(0, 2),
    constants=checks.make_mapping_check(checks.check_number),
)
@dataclass(frozen=True)
class SpectralExtractor(Extractor):
    """Times are in seconds and `band` in Hz. `cepstra` excludes c0; `deltas` is the delta order."""

    features: Features
    frame_length: float
    hop: float
    band: tuple[float, float]
    channels: int
    cepstra: int
    deltas: int
    constants: dict[str, float] = field(
        default_factory=dict(_core.FEATURE_CONSTANTS).copy, hash=False
    )

    @classmethod
    def from_settings(
        cls,
        settings: Settings,
        features: Features,
        channels: int = _MAX_CHANNELS,
        cepstra: int = 1,
        deltas: int = 2,
    ) -> SpectralExtractor:
        """Limit `channels` to what the frame length resolves. `settings` needs a band."""
        assert settings.band
        frame_length_s = settings.frame_length
        extractor = cls(
            features, frame_length_s, settings.hop, settings.band, channels, cepstra, deltas
        )
        fft_size = compute_fft_size(
            round(min(2 * settings.band[1] * frame_length_s, MAX_WINDOW_SAMPLES)) + 16
        )
        unpadded = FrontEnd(fft_size / frame_length_s, fft_size, 1, settings.band, extractor._warp)
        channels = max(_core.find_max_channel_count(unpadded, channels), _MIN_CHANNELS)
        return replace(extractor, channels=channels, cepstra=min(cepstra, channels - 1))

    @property
    def _warp(self) -> Literal["band", "linear"]:
        return "band" if self.features == "cepstra" else "linear"

    @property
    def column_count(self) -> int:
        return {"peaks": 6, "measures": 4}.get(
            self.features, (self.cepstra + 1) * (self.deltas + 1)
        )

    def get_framing(self, rate: float) -> tuple[int, int]:
        return max(round(self.frame_length * rate), MIN_WINDOW_SAMPLES), max(
            round(self.hop * rate), 1
        )

    def extract_calls(
        self, clips: Sequence[Clip], min_frame_count: int, add_reverberation: bool, jobs: int
    ) -> list[list[Frames]]:
        core = self._prepare_core_extractor(
            max((clip.audio for clip in clips), key=lambda x: len(x.samples))
        )
        if self.features == "cepstra":
            return core.extract_call_features(
                [clip.samples for clip in clips], min_frame_count, add_reverberation, jobs
            )
        return [[self._extract_peak_features(core, clip, min_frame_count, jobs)] for clip in clips]

    def _extract_peak_features(
        self, core: _core.FeatureExtractor, clip: Clip, min_frame_count: int, jobs: int
    ) -> Frames:
        samples = np.asarray(clip.audio.samples, np.float32)
        rows = core.extract_peak_features(samples, (clip.first, clip.last), min_frame_count, jobs)
        if self.features == "peaks":
            return rows
        pitch, level = rows[:, :2].T
        measures = pitch.min(), pitch.max(), pitch[level.argmax()], np.log(clip.duration)
        return np.array([measures], np.float32)

    def extract_segment(
        self, audio: Audio, add_noise: bool, jobs: int
    ) -> tuple[list[Frames], list[float] | None]:
        samples = np.asarray(audio.samples, np.float32)
        return self._prepare_core_extractor(audio).extract_segment_features(
            samples, add_noise, jobs
        )

    def _prepare_core_extractor(self, audio: Audio) -> _core.FeatureExtractor:
        check_sample_rate(audio, self.band)
        if len(audio.samples) > MAX_FRAMES * self.get_framing(audio.sample_rate)[1]:
            raise AudioError(
                f"{_get_audio_name(audio)} is too long to be one call at a hop of"
                f" {format_time(self.hop)}; use annotate to find the calls in it"
            )
        return _get_core_extractor(self, audio.sample_rate)


def _get_audio_name(audio: Audio) -> str:
    return str(audio.metadata.get("file", "the audio"))


def check_sample_rate(audio: Audio, band: tuple[float, float]) -> None:
    """Raise `AudioError` if `band` exceeds the Nyquist frequency of `audio`."""
    if band[1] > audio.sample_rate / 2 * _NYQUIST_TOLERANCE:
        raise AudioError(
            f"{_get_audio_name(audio)} is sampled at {audio.sample_rate:g} Hz, which cannot hold"
            f" the model's band of {format_band(band)}; check any time expansion, or train with a"
            " lower band"
        )


@lru_cache(maxsize=32)
def _get_core_extractor(extractor: SpectralExtractor, rate: float) -> _core.FeatureExtractor:
    front_end = FrontEnd(
        rate,
        *extractor.get_framing(rate),
        extractor.band,
        extractor._warp,
        extractor.channels,
        extractor.cepstra,
        deltas=extractor.deltas,
    )
    # Padding the transform puts a bin in every filter of a narrow band.
    while front_end.size <= MAX_WINDOW_SAMPLES:
        if _core.find_max_channel_count(front_end, extractor.channels) == extractor.channels:
            return _core.FeatureExtractor(front_end, extractor.constants)
        front_end = replace(front_end, least_size=2 * front_end.size)
    raise OptionError(
        f"{format_time(extractor.frame_length)} frames in {format_band(extractor.band)} need"
        f" over {MAX_WINDOW_SAMPLES:,} samples each; frame_length is in seconds, and the band in Hz"
    )
