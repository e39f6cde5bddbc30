"""Thread-safe random access to the samples of any audio source."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.options.configs import AudioConfig
from ..calls import Call
from ..errors import AudioError
from . import reader
from .arrays import ArrayFile
from .recording import Recording
from .source import Source, check_rate_matches, load_source, normalise_source, to_float_samples

# The limit on a sample's magnitude, so that its square does not overflow float32.
MAX_SAMPLE_MAGNITUDE = 1e12
_BLOCK_SAMPLES = 1 << 18


class Stream:
    """`length` samples at `rate` Hz, starting `start` seconds into `call.file`.

    If no channel is specified, the strongest is read, or all of them with `all_channels`.
    """

    def __init__(
        self,
        source: Source,
        sample_rate: float | None,
        config: AudioConfig,
        all_channels: bool = False,
    ) -> None:
        self.recording: Recording | None = None
        self._first_frame = 0
        # Each channel's samples, if they are in memory.
        self._buffers: list[NDArray[Any]] | None = None
        self._is_checked = False
        if isinstance(call := normalise_source(source, config), Call):
            self.recording, self._first_frame, end_index = reader.locate_call(call)
            self.rate = self.recording.get_sample_rate(call.time_expansion)
            self.length = end_index - self._first_frame
            check_rate_matches(sample_rate, self.rate)
            if self.recording.channel_count > 1 and not all_channels:
                call = replace(call, channel=reader.find_strongest_channel(call))
            self.call, self.start = call, self._first_frame / self.rate
            return
        audio, _ = load_source(source, sample_rate)
        if not len(audio.samples):
            raise AudioError("the audio is empty; pass a recording that holds a call")
        self._buffers, self.length = [audio.samples], len(audio.samples)
        self.rate, self.start = audio.sample_rate, audio.start
        metadata = audio.metadata
        time_expansion = metadata.get("time_expansion")
        self.call = Call(
            metadata.get("file") or ArrayFile.from_audio(audio),
            channel=metadata["channel"] if metadata.get("channels", 1) > 1 else None,
            time_expansion=time_expansion if time_expansion != 1 else None,
        )

    @property
    def name(self) -> str:
        return "the audio" if self.recording is None else str(self.call.file)

    @property
    def channels(self) -> list[int | None]:
        """The channels that are read, as values of `Call.channel`."""
        if self.recording and self.recording.channel_count > 1 and self.call.channel is None:
            return list(range(self.recording.channel_count))
        return [self.call.channel]

    def load_range(self, start_index: int, end_index: int) -> Stream:
        """Decode a range into memory, and return it as a new Stream."""
        part, start = copy(self), self.start + start_index / self.rate
        blocks = [self.read_channels(*block) for block in self.split_range(start_index, end_index)]
        part._buffers = [
            x[0] if len(x) == 1 else np.concatenate(x) for x in zip(*blocks, strict=True)
        ]
        part.start, part.length, part._is_checked = start, end_index - start_index, True
        return part

    def read(self, start_index: int, end_index: int) -> NDArray[np.float32]:
        """Read a range of the first of `channels`."""
        return self.read_channels(start_index, end_index)[0]

    def read_channels(self, start_index: int, end_index: int) -> list[NDArray[np.float32]]:
        """Read a range of each of `channels`. Missing frames read as silence, with a warning."""
        if self._buffers is not None:
            rows = [row[start_index:end_index] for row in self._buffers]
            if self._is_checked:
                return rows
        else:
            assert self.recording
            frames = reader.read_frames(
                self.call,
                self.recording,
                self._first_frame + start_index,
                self._first_frame + end_index,
            )
            if len(frames) < end_index - start_index:
                frames = np.pad(frames, ((0, end_index - start_index - len(frames)), (0, 0)))
            rows = [frames[:, channel or 0] for channel in self.channels]
            if not self.recording.is_float:
                return [np.ascontiguousarray(row) for row in rows]
        start = self.start + start_index / self.rate
        return [check_samples(row, self.name, start, self.rate) for row in rows]

    def read_native(
        self, start_index: int, end_index: int
    ) -> list[NDArray[np.float32]] | list[NDArray[np.int16]]:
        """Like `read_channels`, but mono 16-bit PCM stays unconverted, which holds the GIL less."""
        span = self._first_frame + start_index, self._first_frame + end_index
        pcm = self.recording.read_pcm16(*span) if self.recording and not self._buffers else None
        return self.read_channels(start_index, end_index) if pcm is None else [pcm]

    def split_range(
        self, start_index: int, end_index: int, max_samples: int = 1 << 30
    ) -> list[tuple[int, int]]:
        """Split a range into blocks of at most `max_samples`, and smaller with many channels."""
        block_samples = min(
            max_samples, _BLOCK_SAMPLES // (self.recording.channel_count if self.recording else 1)
        )
        return [
            (start, min(start + block_samples, end_index))
            for start in range(start_index, end_index, block_samples)
        ]

    def iter_blocks(self, start_index: int, end_index: int) -> Iterator[NDArray[np.float32]]:
        return (self.read(*block) for block in self.split_range(start_index, end_index))


def check_samples(block: ArrayLike, name: str, start_s: float, rate: float) -> NDArray[np.float32]:
    """Return `block` as float32, or raise for a non-finite or excessive sample.

    `name` and `start_s`, the block's time, are used only in the error.
    """
    samples = to_float_samples(block)
    if (
        len(samples)
        and not -MAX_SAMPLE_MAGNITUDE < samples.min() <= samples.max() < MAX_SAMPLE_MAGNITUDE
    ):
        index = int((np.abs(samples) < MAX_SAMPLE_MAGNITUDE).argmin())
        description = (
            f"sample of {samples[index]:g}"
            if np.isfinite(samples[index])
            else "NaN or infinite sample"
        )
        raise AudioError(
            f"{name} has a {description} at {start_s + index / rate:.6f} s; cut it out, or export"
            " it again"
        )
    return np.require(samples, np.float32)
