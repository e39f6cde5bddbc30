"""The `Embedder` interface, and the built-in spectral embedder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ... import _core
from ..._base import checks
from ..._base.store import part
from ...audio import check_samples
from ...errors import AudioError
from ...hmm import Array, Frames
from ...settings import Settings
from ..spectral import Clip

# The length and the weight of each consecutive block of an embedding.
Blocks = Sequence[tuple[int, float]]

# The embedder's frames overlap more than a recogniser's, so they can be longer by this factor.
_FRAME_LENGTH_RATIO = 1.4


class Embedder(ABC):
    """Maps each call to a vector of `size` values."""

    @property
    @abstractmethod
    def blocks(self) -> Blocks: ...

    @property
    def size(self) -> int:
        return sum(length for length, _ in self.blocks)

    @abstractmethod
    def embed_samples(self, clips: Sequence[Frames], rate: float) -> Frames:
        """A row for each of `clips`, which hold the samples of one call without context."""

    @abstractmethod
    def embed_boxes(self, samples: Frames, rate: float, boxes: Array) -> Frames:
        """A row for each call, in its context within `samples`.

        A row of `boxes` is (start sample, end sample, low Hz, high Hz).
        """

    def embed_clips(self, clips: Sequence[Clip]) -> Frames:
        """A row for each of `clips`, which must all have one sample rate."""
        return self.embed_samples(extract_checked_samples(clips), clips[0].audio.sample_rate)


def extract_checked_samples(clips: Sequence[Clip]) -> list[Frames]:
    """The samples of each clip. Raises `AudioError` for an invalid sample, such as NaN."""
    samples = [clip.samples for clip in clips]
    if len(clips) > 1:
        # One check of all the clips is faster, but cannot report the position of an invalid sample.
        with suppress(AudioError):
            check_samples(np.concatenate(samples), "", 0, 1)
            return samples
    return [
        check_samples(
            values, str(audio.metadata.get("file", "the audio")), audio.start, audio.sample_rate
        )
        for values, (audio, _, _) in zip(samples, clips, strict=True)
    ]


@part(
    "spectral_embedder",
    band=checks.check_band,
    frame_length=checks.check_positive,
    margin=checks.check_fraction,
)
@dataclass(frozen=True)
class SpectralEmbedder(Embedder):
    """The built-in embedder, which the core computes. `band` is in Hz, `frame_length` in seconds.

    A box is analysed with `margin` times its duration of context on either side. With a `margin` of
    0 it is treated as a clip.
    """

    band: tuple[float, float]
    frame_length: float
    margin: float = 0.0

    @classmethod
    def from_settings(cls, settings: Settings) -> SpectralEmbedder:
        """A recommended band covers the loudest harmonic, so this extends it down to a third."""
        assert settings.band
        return cls(
            (settings.band[0] / 3, settings.band[1]), _FRAME_LENGTH_RATIO * settings.frame_length
        )

    @property
    def blocks(self) -> Blocks:
        return _core.EMBEDDING_BLOCKS

    def embed_samples(self, clips: Sequence[Frames], rate: float) -> Frames:
        return _get_core_embedder(self, rate).embed_clips(list(clips))

    def embed_boxes(self, samples: Frames, rate: float, boxes: Array) -> Frames:
        if self.margin:
            return _get_core_embedder(self, rate).embed_calls(
                samples, np.ascontiguousarray(boxes), self.margin, 1
            )
        spans = boxes[:, :2].astype(int).tolist()
        return self.embed_samples([samples[start:end] for start, end in spans], rate)


@lru_cache(maxsize=32)
def _get_core_embedder(embedder: SpectralEmbedder, rate: float) -> _core.Embedder:
    return _core.Embedder(rate, embedder.band, embedder.frame_length)
