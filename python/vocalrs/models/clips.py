"""Cutting the clips that a classifier labels out of a stream."""

from collections.abc import Callable

from ..audio import Audio, Stream
from ..extraction.spectral import Clip
from ..hmm import Frames

# Reads the samples from a start index up to an end index.
AudioReader = Callable[[int, int], Audio]


def create_channel_reader(stream: Stream, samples: Frames) -> AudioReader:
    """A reader for `samples`, one whole channel of `stream` that is already in memory."""

    def read(start_index: int, end_index: int) -> Audio:
        start_s = stream.start + start_index / stream.rate
        return Audio(samples[start_index:end_index], stream.rate, {"file": stream.name}, start_s)

    return read


def read_clip(
    read: AudioReader, sample_count: int, start_index: int, end_index: int, context_ratio: int
) -> Clip:
    """A call with `context_ratio` times its length on each side, within `sample_count` samples."""
    padding = context_ratio * (end_index - start_index)
    clip_start = max(start_index - padding, 0)
    audio = read(clip_start, min(end_index + padding, sample_count))
    return Clip(audio, start_index - clip_start, end_index - clip_start)
