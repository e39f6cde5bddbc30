"""The `Audio` record, and the WAV writer."""

import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.files import PathLike, atomic_write, check_output_is_not_input
from ..errors import FileError
from .formats import AUDIBLE_TAG

MAX_WAV_SAMPLES = 2**31 - 64


@dataclass(frozen=True, eq=False)
class Audio:
    """One channel of samples, where full scale is 1, at its real sample rate in Hz.

    `start` is the time of the first sample in its recording, in seconds.
    """

    samples: NDArray[np.floating]
    sample_rate: float
    metadata: Mapping[str, Any] = field(default_factory=dict)
    start: float = 0.0

    @property
    def duration(self) -> float:
        return len(self.samples) / self.sample_rate

    def save(self, path: PathLike) -> None:
        """Write a 16-bit WAV file, but not over the recording that it came from."""
        check_output_is_not_input(path, filter(None, map(self.metadata.get, ("file", "source"))))
        write_wav(
            path,
            [self.samples],
            len(self.samples),
            round(self.sample_rate),
            "method" in self.metadata,
        )


def write_wav(
    path: PathLike,
    blocks: Iterable[NDArray[np.floating]],
    sample_count: int,
    sample_rate: int,
    is_playback: bool = False,
) -> None:
    """Write `sample_count` samples as 16-bit mono WAV, one block at a time.

    With `is_playback`, the file is tagged as output of `listen`, so directory scans skip it.
    """
    check_wav_length(path, sample_count, sample_rate)
    chunks = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, sample_rate, 2 * sample_rate, 2, 16)
    if is_playback:
        tag_bytes = len(AUDIBLE_TAG)
        chunks += (
            struct.pack("<4sI8sI", b"LIST", tag_bytes + 12, b"INFOISFT", tag_bytes) + AUDIBLE_TAG
        )
    with atomic_write(path, "listen" * is_playback) as file:
        file.write(
            struct.pack("<4sI4s", b"RIFF", len(chunks) + 12 + 2 * sample_count, b"WAVE") + chunks
        )
        file.write(struct.pack("<4sI", b"data", 2 * sample_count))
        for block in blocks:
            # Scale by 2**15 and round, so that audio read from 16-bit PCM round-trips exactly.
            pcm = np.round(block * 32_768).clip(-32_768, 32_767).astype("<i2")
            file.write(pcm.data)


def check_wav_length(path: PathLike, sample_count: int, sample_rate: int) -> None:
    if sample_count > MAX_WAV_SAMPLES:
        raise FileError(
            f"{path} would last {sample_count / sample_rate / 3600:.1f} hours, and a WAV file at"
            f" {sample_rate} Hz holds {MAX_WAV_SAMPLES / sample_rate / 3600:.1f}; take part of the"
            " recording, or a lower rate"
        )
