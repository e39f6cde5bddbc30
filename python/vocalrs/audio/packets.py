"""Decoding MP3, AAC, WavPack, FLAC in Ogg, and damaged FLAC or Ogg, through FFmpeg.

Their headers cannot be trusted, so `demuxing` lists a file's packets once. Any range is then
decoded from the packets just before it, in time that does not depend on its position.
"""

import mmap
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import warn
from .elementary import Integers
from .regions import Region

_CHUNK_SAMPLES = 1 << 18
# Decoding starts this much early: an MP3 frame uses up to 511 bytes of earlier frames (the bit
# reservoir), and overlaps the previous two.
_PREROLL_BYTES = 2048
_PREROLL_PACKETS = 4


@dataclass(frozen=True, eq=False)
class Packets:
    """A packet index: each packet's byte position, its size, and its first sample (`starts`)."""

    region: Region
    codec: str
    extradata: bytes | None
    layout: str
    sample_rate: int
    channel_count: int
    frame_count: int
    notes: tuple[str, ...]
    positions: Integers
    sizes: Integers
    starts: Integers
    # Ogg breaks packets across its pages, so there the positions are of this temporary copy.
    packet_copy: mmap.mmap | None
    has_timestamps: bool
    # The tags, as the chunks of a WAV file.
    chunks: dict[bytes, bytes]

    def read(self, start_index: int, end_index: int, frame_offset: int) -> NDArray[np.float32]:
        """Decode a range of frames. Damage reads as silence, with a warning.

        `frame_offset` is added to the times in the warning.
        """
        parts = [np.zeros((0, self.channel_count), np.float32)]
        for start in range(start_index - start_index % _CHUNK_SAMPLES, end_index, _CHUNK_SAMPLES):
            frames, gaps = _decode_chunk(self, start)
            parts.append(frames[max(start_index - start, 0) : end_index - start])
            for gap_start, gap_end in gaps:
                if gap_start < end_index and gap_end > start_index:
                    start_s, end_s = (
                        (frame_offset + x) / self.sample_rate for x in (gap_start, gap_end)
                    )
                    note = describe_damage(start_s, end_s, self.has_timestamps)
                    warn(f"{self.region.path}: {note}")
        return np.concatenate(parts)


def describe_damage(start_s: float, end_s: float, keeps_later_times: bool) -> str:
    note = f"it is damaged from {start_s:.3f} to {end_s:.3f} s, which reads as silence"
    if keeps_later_times:
        return note
    return f"{note}; its format has no timestamps, so later times may be early if bytes are missing"


@lru_cache(maxsize=16)
def _decode_chunk(
    packets: Packets, start: int
) -> tuple[NDArray[np.float32], list[tuple[int, int]]]:
    """Return the frames of the chunk at `start`, and the frame ranges that failed to decode.

    Chunk boundaries are fixed, so the samples do not depend on the range that was requested.
    """
    end = min(start + _CHUNK_SAMPLES, packets.frame_count)
    frames = np.zeros((max(end - start, 0), packets.channel_count), np.float32)
    first_packet = max(int(np.searchsorted(packets.starts, start, "right")) - 1, 0)
    preroll_packet = int(
        np.searchsorted(packets.positions, packets.positions[first_packet] - _PREROLL_BYTES)
    )
    packet_slice = slice(
        max(min(preroll_packet, first_packet) - _PREROLL_PACKETS, 0),
        np.searchsorted(packets.starts, end),
    )
    gaps, decoded_end = [], max(start, int(packets.starts[0]))
    for run_start, run in _decode_runs(packets, packet_slice):
        if run_start + run.samples > start and run_start < end:
            samples = _convert_frame(run.read())[
                max(start - run_start, 0) : end - run_start, : packets.channel_count
            ]
            frames[max(run_start - start, 0) :][: len(samples), : samples.shape[1]] = samples
            gaps.append((decoded_end, run_start))
            decoded_end = max(run_start, start) + len(samples)
    gaps = [gap for gap in (*gaps, (decoded_end, end)) if gap[0] < gap[1]]
    if packets.codec.startswith(("mp", "aac")):
        # A gap that contains no packet was already reported when the packets were listed.
        gaps = [gap for gap in gaps if np.ptp(np.searchsorted(packets.starts, gap))]
    return frames, gaps


def _decode_runs(packets: Packets, packet_slice: slice) -> list[tuple[int, Any]]:
    """Return (first sample, `av.AudioFifo`) for each contiguous run of decoded audio."""
    import av

    decoder: Any = av.CodecContext.create(packets.codec, "r")
    decoder.extradata, decoder.sample_rate = packets.extradata, packets.sample_rate
    decoder.layout, decoder.thread_count = packets.layout, 1
    error_detection = "crccheck+explode" if packets.codec in ("flac", "wavpack") else "0"
    decoder.options = {"err_detect": error_detection, "flags2": "skip_manual"}
    runs, decoded_end = list[tuple[int, Any]](), None
    columns = (x[packet_slice].tolist() for x in (packets.positions, packets.sizes, packets.starts))
    with packets.region.open() as file:
        for position, size, sample_index in zip(*columns, strict=True):
            if packets.packet_copy:
                content = packets.packet_copy[position : position + size]
            else:
                file.seek(position)
                content = file.read(size)
            try:
                for frame in decoder.decode(av.Packet(content)):
                    if sample_index != decoded_end and frame.sample_rate == packets.sample_rate:
                        runs.append((sample_index, av.AudioFifo()))
                    runs[-1][1].write(frame)
                    decoded_end = sample_index = sample_index + frame.samples
            # `AudioFifo` raises if a frame's rate or channel count differs from that of its first.
            except av.FFmpegError, ValueError, IndexError:
                decoded_end = None
    return runs


def _convert_frame(frame: Any) -> NDArray[np.float32]:
    """Return an array of shape (frame_count, channel_count), with full scale at 1."""
    raw = frame.to_ndarray()
    samples: NDArray[np.float32] = (
        raw.T if frame.format.is_planar else raw.reshape(frame.samples, -1)
    )
    if raw.dtype.kind == "f":
        return samples
    scaled = samples / np.float32(2 ** (8 * raw.itemsize - 1)) - (raw.dtype.kind == "u")
    return np.asarray(scaled, np.float32)
