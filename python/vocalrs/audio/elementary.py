"""Elementary streams, MP3 and ADTS AAC: frames with no timestamps, so a time is a frame count."""

import mmap
import re
from array import array
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .tags import get_id3_size

Integers = NDArray[np.int64]

_FRAME_SYNC = re.compile(rb"\xff[\xe0-\xff]")
# After damage, this many consecutive headers of one format mark the next frame.
_RESYNC_FRAME_COUNT = 3
# A shorter run of frames in another format is damage, and not another recording.
_MIN_PART_FRAME_COUNT = 8
_MPEG1_RATES = (44_100, 48_000, 32_000)
# By (is MPEG-1, layer), for the bit rate indices 1 to 14.
_MPEG_KILOBITS = {
    (True, 1): tuple(range(32, 449, 32)),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
_ADTS_RATES = (
    96_000, 88_200, 64_000, 48_000, 44_100, 32_000, 24_000, 22_050, 16_000, 12_000, 11_025, 8000,
    7350,
)  # fmt: skip
# An encoder's first frame may hold no audio but the frame count, after the side information.
_LENGTH_TAG = re.compile(
    rb".{13,38}?(?:(?:Xing|Info)\0\0\0[\1\3\5\7\t\v\r\x0f]|VBRI.{10})(.{4})", re.DOTALL
)


class AudioFormat(NamedTuple):
    sample_rate: int
    channel_count: int


class _Header(NamedTuple):
    frame_bytes: int
    audio_format: AudioFormat


class FrameIndex(NamedTuple):
    """The frames that hold audio.

    Attributes:
        lost_counts: For each frame, how many damaged frames precede it, judged by their bytes.
        declared_counts: The frame count in each length tag, or none if the file starts without one.
        format_change: The index of the first frame in another format, with both formats.
    """

    positions: Integers
    sizes: Integers
    lost_counts: Integers
    declared_counts: list[int]
    format_change: tuple[int, AudioFormat, AudioFormat] | None


@lru_cache(maxsize=1024)
def _parse_mpeg_header(header: bytes) -> _Header | None:
    if len(header) < 4 or not _FRAME_SYNC.match(header):
        return None
    version, layer = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3)
    bit_rate_index, rate_index, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
    if version == 1 or layer == 4 or rate_index == 3 or bit_rate_index in (0, 15):
        return None
    is_mpeg1 = version == 3
    sample_rate = _MPEG1_RATES[rate_index] // {3: 1, 2: 2, 0: 4}[version]
    bit_rate = 1000 * _MPEG_KILOBITS[is_mpeg1, layer][bit_rate_index - 1]
    if layer == 1:
        frame_bytes = 4 * (12 * bit_rate // sample_rate + padding)
    else:
        frame_bytes = (144 if is_mpeg1 or layer == 2 else 72) * bit_rate // sample_rate + padding
    return _Header(frame_bytes, AudioFormat(sample_rate, 1 if header[3] >> 6 == 3 else 2))


@lru_cache(maxsize=4096)
def _parse_adts_header(header: bytes) -> _Header | None:
    bits = int.from_bytes(header)
    rate_index, channel_count, frame_bytes = bits >> 26 & 15, bits >> 22 & 7, bits >> 5 & 0x1FFF
    if bits >> 32 & 0xFFF6 != 0xFFF0 or rate_index >= len(_ADTS_RATES) or frame_bytes < 7:
        return None
    return _Header(frame_bytes, AudioFormat(_ADTS_RATES[rate_index], channel_count))


# By FFmpeg's name for the format: the parser, and the bytes that it takes.
HEADER_PARSERS: dict[str, tuple[Callable[[bytes], _Header | None], int]] = {
    "mp3": (_parse_mpeg_header, 4),
    "aac": (_parse_adts_header, 6),
}


def index_frames(data: mmap.mmap, format_name: str) -> FrameIndex:
    """Tags between joined files are skipped. Raises `IndexError` if `data` has no frame."""
    parse_header, header_bytes = HEADER_PARSERS[format_name]

    def count_frames(position: int, audio_format: AudioFormat, max_count: int) -> int:
        """The consecutive frames of `audio_format` from `position`, up to `max_count`."""
        for frame_count in range(max_count):
            header = parse_header(data[position : position + header_bytes])
            if not header or header.audio_format != audio_format:
                return frame_count
            position += header.frame_bytes
        return max_count

    def find_frame(start: int) -> int:
        while sync := _FRAME_SYNC.search(data, start):
            start = sync.start()
            if header := parse_header(data[start : start + header_bytes]):
                frame_count = count_frames(start, header.audio_format, _RESYNC_FRAME_COUNT)
                if frame_count == _RESYNC_FRAME_COUNT:
                    return start
            start += 1
        return len(data)

    table, resumed_indices, format_change = array("q"), set[int](), None
    position, data_size = _skip_tags(data, 0), len(data)
    # A file of one or two frames has no run to find.
    position = first_frame if (first_frame := find_frame(position)) < data_size else position
    stream_format, search_start = None, position
    while position < data_size:
        header = parse_header(data[position : position + header_bytes])
        if header and header.audio_format != stream_format:
            run_length = count_frames(position, header.audio_format, _MIN_PART_FRAME_COUNT)
            if stream_format and run_length == _MIN_PART_FRAME_COUNT:
                format_change = (len(table) // 2, stream_format, header.audio_format)
                break
            stream_format = stream_format or header.audio_format
        if header and header.audio_format == stream_format:
            table.extend((position, header.frame_bytes))
            search_start = position + 1
            position += header.frame_bytes
        elif (tags_end := _skip_tags(data, position)) > position:
            search_start = position = tags_end
        else:
            # If bytes are missing, the next frame starts before the last one's stated end.
            position = find_frame(search_start)
            search_start = position + 1
            resumed_indices.add(len(table) // 2)
    positions, sizes = np.array(table, np.int64).reshape(-1, 2).T
    declared_counts = _read_declared_counts(data, positions)
    is_kept = positions + sizes <= data_size
    is_kept[0] &= not declared_counts
    # The frame before damage runs into it, so it counts as lost too.
    resumed = np.array(sorted(resumed_indices - {0, len(positions)}), np.int64)
    is_kept[resumed - 1] = False
    gap_frames = (positions[resumed] - positions[resumed - 1]) / sizes.mean()
    lost_counts = np.zeros(is_kept.sum() + 1, np.int64)
    np.add.at(lost_counts, np.cumsum(is_kept)[resumed - 1], gap_frames.round().clip(1).astype(int))
    return FrameIndex(
        positions[is_kept], sizes[is_kept], lost_counts[:-1], declared_counts, format_change
    )


def _read_declared_counts(data: mmap.mmap, positions: Integers) -> list[int]:
    """The frame count of each joined file, if the first states one. Later tag frames count too."""
    if not (first_tag := _LENGTH_TAG.match(data, int(positions[0]))):
        return []
    counts = [int.from_bytes(first_tag[1])]
    # Only a file with further frames can have further tags.
    if len(positions) > counts[0] + 1:
        matches = (_LENGTH_TAG.match(data, position) for position in positions[1:].tolist())
        counts += (int.from_bytes(match[1]) + 1 for match in matches if match)
    return counts


def _skip_tags(data: mmap.mmap, position: int) -> int:
    """The position after any ID3v2, ID3v1 and APE tags that start at `position`."""
    while len(header := data[position : position + 32]) == 32:
        if id3_size := get_id3_size(header):
            position += id3_size
        elif header.startswith(b"APETAGEX"):
            position += 32 + int.from_bytes(header[12:16], "little")
        elif header.startswith(b"TAG"):
            position += 128
        else:
            break
    return position
