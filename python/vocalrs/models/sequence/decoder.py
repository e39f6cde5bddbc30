"""Locating calls by Viterbi decoding over a loop of call HMMs and a background model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._base import checks
from ..._base.store import part
from ...audio import Audio, Stream
from ...errors import OptionError
from ...extraction.spectral import Extractor
from ...hmm import Array, Decoder, Frames, HmmSet, Segment, check_array
from ..clips import AudioReader

# A frame's deltas depend on this many frames on each side.
_DELTA_RADIUS_FRAMES = 4
_MIN_CALLS_PER_SONG = 4
_MAX_BLOCK_FRAMES = 1 << 15
_MAX_BLOCK_SAMPLES = 1 << 22


class DecodedSpan(NamedTuple):
    """A decoded call, in samples of the stream. `is_isolated` means that it is not in a song."""

    class_index: int | None
    start_index: int
    end_index: int
    is_isolated: bool = False


@part(
    "hmm_loop",
    extractor=checks.make_instance_check(Extractor),
    models=checks.make_instance_check(HmmSet),
    follows=check_array,
    block_frames=checks.make_integer_check(1024, 1 << 20),
    block_samples=checks.make_integer_check(1024, 1 << 26),
    quiet_weight=checks.check_fraction,
    **dict.fromkeys(("cut", "label_odds", "clip_ratio"), checks.check_number),
    pause=checks.check_non_negative,
)
@dataclass(frozen=True, eq=False)
class SequenceDecoder:
    """`models` has an HMM for each class, followed by the background's.

    Attributes:
        bigram_scores: Entry [i, j] scores class j after class i. The last row is for the first.
        block_frames, block_samples: Limits on a block. Levels are relative to its noise floor.
        noise_floor_weight: The background mixture's weight for the current block's noise floor.
        truncation_log_probability: That of a call that the recording's start or end cuts short.
        label_log_odds: The classifier's prior for the decoder's label, which used the context.
        clip_ratio: A recording may be one call if within this ratio of the examples' durations.
        min_song_gap_s: A longer gap ends a song. It is 0 if calls also occur singly.
    """

    extractor: Extractor
    models: HmmSet
    bigram_scores: Array
    block_frames: int = _MAX_BLOCK_FRAMES
    block_samples: int = _MAX_BLOCK_SAMPLES
    noise_floor_weight: float = 0.5
    truncation_log_probability: float = -10.0
    label_log_odds: float = 1.0
    clip_ratio: float = 2.0
    min_song_gap_s: float = 0.0

    def __post_init__(self) -> None:
        class_count = len(self.models.states) - 1
        if (
            self.bigram_scores.shape != (class_count + 1, class_count)
            or self.models.dims != self.extractor.column_count
        ):
            raise OptionError(
                f"inconsistent decoder: {class_count} classes of dimension {self.models.dims} do"
                f" not match bigram scores of shape {self.bigram_scores.shape} and features of"
                f" dimension {self.extractor.column_count}"
            )

    @property
    def class_count(self) -> int:
        return int(self.bigram_scores.shape[1])

    def build_decoder(self) -> Decoder:
        """The background has a node for each class, so that the bigram applies across a gap."""
        class_count = self.class_count
        links = np.full((2 * class_count + 1,) * 2, -np.inf)
        links[:class_count, :class_count], links[class_count:, :class_count] = (
            self.bigram_scores[:-1],
            self.bigram_scores,
        )
        links[range(class_count), range(class_count, 2 * class_count)] = 0
        # A recording may start at any point in a song.
        starts = np.r_[
            np.full(class_count, self.bigram_scores.max()), np.full(class_count, -np.inf), 0
        ]
        nodes = [*range(class_count), *[class_count] * (class_count + 1)]
        return Decoder(self.models, links, starts, nodes=nodes, cut=self.truncation_log_probability)

    def get_call_segments(self, decoder: Decoder) -> list[Segment]:
        """The decoder's segments other than background."""
        return [segment for segment in decoder.segments() if segment.node < self.class_count]

    def decode(self, stream: Stream, read: AudioReader, thread_count: int) -> list[DecodedSpan]:
        decoder, hop = self.build_decoder(), self.extractor.get_framing(stream.rate)[1]
        for rows, noise_floor in self._extract_blocks(stream, read, thread_count):
            decoder.push(
                rows,
                None if noise_floor is None else self._adapt_background(noise_floor),
                jobs=thread_count,
            )

        def to_sample_index(frame: int) -> int:
            is_last = frame * hop >= stream.length
            return stream.length if is_last else max(frame * hop - hop // 2, 0)

        calls = self.get_call_segments(decoder)
        isolation_flags = find_isolated_spans(
            [(x.start, x.end) for x in calls], self.min_song_gap_s / hop * stream.rate
        )
        pairs = zip(calls, isolation_flags, strict=True)
        return [
            DecodedSpan(x.node, to_sample_index(x.start), to_sample_index(x.end), is_isolated)
            for x, is_isolated in pairs
        ]

    def _extract_blocks(
        self, stream: Stream, read: AudioReader, thread_count: int
    ) -> Iterator[tuple[Frames, list[float] | None]]:
        """Yield each block's feature frames, and the features of its noise floor."""
        window, hop = self.extractor.get_framing(stream.rate)
        frame_count, margin_frames = (
            -(-stream.length // hop),
            window // hop + 1 + _DELTA_RADIUS_FRAMES,
        )
        block_count = math.ceil(
            frame_count
            * hop
            / compute_block_length(window, hop, self.block_frames, self.block_samples)
        )
        for start_frame, end_frame in pairwise(
            frame_count * i // block_count for i in range(block_count + 1)
        ):
            lead_frames = min(margin_frames, start_frame)
            audio = read(
                (start_frame - lead_frames) * hop,
                min((end_frame + margin_frames) * hop, stream.length),
            )
            (rows,), noise_floor = self.extractor.extract_segment(audio, False, thread_count)
            yield rows[lead_frames : lead_frames + end_frame - start_frame], noise_floor

    def _adapt_background(self, noise_floor: list[float]) -> HmmSet:
        """Add a Gaussian at `noise_floor` to the background, to absorb a new site's noise."""
        models, mixture_count = self.models, self.models.sizes[-1]
        weights = np.append(models.weights, self.noise_floor_weight)
        weights[-mixture_count - 1 : -1] *= 1 - self.noise_floor_weight
        means = np.vstack([models.means, noise_floor])
        return replace(
            models, sizes=(*models.sizes[:-1], mixture_count + 1), weights=weights, means=means
        )


def find_isolated_spans(spans: Sequence[tuple[float, float]], min_song_gap: float) -> list[bool]:
    """Whether each of the sorted `spans` is in a run too short to be a song.

    A gap over `min_song_gap`, in the unit of `spans`, ends a run. If it is 0, none is isolated.
    """
    if not (spans and min_song_gap):
        return [False] * len(spans)
    starts, ends = np.transpose(spans)
    song_indices = np.r_[0, np.cumsum(starts[1:] - ends[:-1] > min_song_gap)]
    return list((np.bincount(song_indices)[song_indices] < _MIN_CALLS_PER_SONG).tolist())


def compute_block_length(
    window: int,
    hop: int,
    max_frames: int = _MAX_BLOCK_FRAMES,
    max_samples: int = _MAX_BLOCK_SAMPLES,
) -> int:
    """The length in samples of a block that shares one noise floor, for this window and hop."""
    return max(min(max_frames * hop, max_samples), 32 * window, 32 * hop)


def create_reader(stream: Stream) -> AudioReader:
    """A reader for `stream`. It keeps a short recording in memory, to decode it only once."""
    all_samples = stream.read(0, stream.length) if stream.length <= _MAX_BLOCK_SAMPLES else None

    def read(start_index: int, end_index: int) -> Audio:
        samples = (
            np.concatenate(list(stream.iter_blocks(start_index, end_index)))
            if all_samples is None
            else all_samples[start_index:end_index]
        )
        return Audio(
            samples, stream.rate, {"file": stream.name}, stream.start + start_index / stream.rate
        )

    return read
