"""Listing the packets of a compressed recording, with the first sample of each."""

import mmap
import tempfile
from array import array
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .._base.units import format_count
from ..errors import AudioError
from . import wavpack
from .elementary import HEADER_PARSERS, AudioFormat, Integers, index_frames
from .packets import Packets, describe_damage
from .regions import Region
from .tags import convert_tags_to_chunks

MAX_NOTE_COUNT = 10
# Other formats that FFmpeg knows, such as playlists, could lead it to other files.
_FFMPEG_OPTIONS = {"format_whitelist": "mp3,aac,flac,mov,wv,ogg", "protocol_whitelist": "file"}
# The packet duration of an elementary stream is the median of this many packets.
_SAMPLED_PACKET_COUNT = 9
# The padding at the end of a lossy stream lasts up to this many packets.
_MAX_PADDING_PACKETS = 3


class _PacketTable(NamedTuple):
    """`starts`, `lengths` and `declared_length` are in samples. The last is 0 if it is unknown."""

    positions: Integers
    sizes: Integers
    starts: Integers
    lengths: Integers
    declared_length: int
    notes: list[str]
    packet_copy: mmap.mmap | None = None


def build_format_change_error(
    path: Path, time_s: float, before: AudioFormat, after: AudioFormat
) -> AudioError:
    first, second = (
        f"{format_count(x.channel_count, 'channel')} at {x.sample_rate} Hz" for x in (before, after)
    )
    return AudioError(
        f"{path} joins recordings of different rates or channel counts: {first} until"
        f" {time_s:.3f} s, and then {second}; use the separate files"
    )


@lru_cache(maxsize=16)
def list_packets(region: Region, file_state: object) -> Packets:
    """Index the packets of `region`. `file_state` is a cache key that changes with the file."""
    import av

    try:
        with region.open() as file:
            source = file if region.is_partial else f"file:{region.path}"
            with av.open(source, "r", options=_FFMPEG_OPTIONS) as container:
                return _build_packets(region, container, file)
    except (av.FFmpegError, IndexError) as error:
        raise AudioError(
            f"{region.path} is damaged, or is not audio in a format that is read; if it plays,"
            " convert it to WAV or FLAC"
        ) from error


def _build_packets(region: Region, container: Any, file: BinaryIO) -> Packets:
    stream, format_name = container.streams.audio[0], container.format.name
    if not ((context := stream.codec_context) and (rate := context.sample_rate)):
        raise IndexError("the stream has no sample rate")
    has_timestamps = format_name not in HEADER_PARSERS
    if not has_timestamps:
        if region.is_partial:
            raise IndexError("a part of a file in another format was probed as MP3 or AAC")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            table = _list_elementary_frames(region.path, container, data)
    elif format_name == "wv":
        blocks = np.array(list(wavpack.list_blocks(file)), np.int64).reshape(-1, 4)
        positions, sizes, starts, lengths = blocks.T
        starts = np.maximum.accumulate(starts - _count_samples(stream, stream.start_time))
        table = _PacketTable(
            positions, sizes, starts, lengths, _count_samples(stream, stream.duration), []
        )
    else:
        table = _demux_packets(container)

    frame_count, declared, notes = (
        int(table.starts[-1] + table.lengths[-1]),
        table.declared_length,
        table.notes,
    )
    max_padding = _MAX_PADDING_PACKETS * table.lengths.max()
    if context.name != "flac" and declared and 0 <= frame_count - declared <= max_padding:
        frame_count = declared
    elif frame_count < declared - rate // 100:
        notes.append(
            f"it was cut short at {frame_count / rate:.3f} s, where its header claims"
            f" {declared / rate:.3f} s"
            + "; if bytes are missing from its middle instead, later times may be early"
            * (not has_timestamps)
        )
    elif 0 < declared < frame_count:
        notes.append(
            f"its header claims {declared / rate:.3f} s, but all {frame_count / rate:.3f} s were"
            " read"
        )
    tags = (
        (key.encode(errors="replace"), value.encode(errors="replace"))
        for key, value in (*container.metadata.items(), *stream.metadata.items())
    )
    return Packets(
        region, context.name, context.extradata, context.layout.name, rate,
        context.layout.nb_channels, max(frame_count, 0), tuple(notes), table.positions, table.sizes,
        table.starts, table.packet_copy, has_timestamps, convert_tags_to_chunks(tags),
    )  # fmt: skip


def _count_samples(stream: Any, timestamp: int | None) -> int:
    return round((timestamp or 0) * float(stream.time_base * stream.codec_context.sample_rate))


def _demux_packets(container: Any) -> _PacketTable:
    import av

    stream, rows, notes = container.streams.audio[0], array("q"), list[str]()
    packet_copy = None
    with tempfile.SpooledTemporaryFile() as copy_file:
        try:
            for packet in container.demux(stream):
                if (size := packet.size) and (position := packet.pos) is not None:
                    if container.format.name == "ogg":
                        copy_file.rollover()
                        position = copy_file.tell()
                        copy_file.write(packet)
                    rows.extend((position, size, packet.pts or 0, packet.duration or 0))
        except av.FFmpegError:
            notes.append("its end could not be read")
        if copy_file.tell():
            copy_file.flush()
            packet_copy = mmap.mmap(copy_file.fileno(), 0, access=mmap.ACCESS_READ)
    positions, sizes, timestamps, durations = np.array(rows, np.int64).reshape(-1, 4).T
    scale = float(stream.time_base * stream.codec_context.sample_rate)
    starts, lengths = (np.round(x * scale).astype(np.int64) for x in (timestamps, durations))
    starts = np.maximum.accumulate(starts)
    if container.format.name != "flac":
        starts -= _count_samples(stream, stream.start_time)
    declared_length = _count_samples(stream, stream.duration)
    return _PacketTable(positions, sizes, starts, lengths, declared_length, notes, packet_copy)


def _list_elementary_frames(path: Path, container: Any, data: mmap.mmap) -> _PacketTable:
    stream = container.streams.audio[0]
    rate, delay = stream.codec_context.sample_rate, _count_samples(stream, stream.start_time)
    packets = islice(container.demux(stream), _SAMPLED_PACKET_COUNT)
    durations = sorted(packet.duration for packet in packets if packet.duration)
    length = _count_samples(stream, durations[len(durations) // 2])
    index = index_frames(data, container.format.name)
    if index.format_change:
        frame_index, before, after = index.format_change
        raise build_format_change_error(path, frame_index * length / rate, before, after)

    lost_counts, declared_count = index.lost_counts, sum(index.declared_counts)
    missing_count = declared_count - len(index.sizes)
    if 0 < missing_count < 2 * lost_counts.sum():
        # Where the bit rate varies, the declared count is more accurate than the damaged bytes.
        cumulative_counts = np.cumsum(lost_counts) * missing_count // lost_counts.sum()
        lost_counts = np.diff(cumulative_counts, prepend=0)
    starts = length * (np.cumsum(lost_counts + 1) - 1) - delay
    total_count = len(starts) + int(lost_counts.sum())
    notes = [
        describe_damage(
            max(starts[i] - lost_counts[i] * length, 0) / rate,
            starts[i] / rate,
            total_count == declared_count,
        )
        for i in np.flatnonzero(lost_counts)[:MAX_NOTE_COUNT]
    ]
    # FFmpeg subtracts the encoder's padding, but for joined files it guesses from the bit rate.
    declared_length = max(declared_count * length - delay, 0)
    unpadded_length = _count_samples(stream, stream.duration)
    is_single_file = len(index.declared_counts) == 1
    if is_single_file and 0 <= declared_length - unpadded_length <= _MAX_PADDING_PACKETS * length:
        declared_length = unpadded_length
    lengths = np.full(len(starts), length)
    return _PacketTable(index.positions, index.sizes, starts, lengths, declared_length, notes)
