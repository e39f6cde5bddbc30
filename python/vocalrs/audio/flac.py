"""The structure of a FLAC file (RFC 9639): metadata blocks, frame headers and joined streams."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import BinaryIO, NamedTuple

from .tags import MAX_TAG_BYTES, convert_tags_to_chunks, parse_vorbis_comments

# The marker and the header of the 34-byte STREAMINFO block, which may be the last block.
STREAM_START = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_FRAME_SYNC = re.compile(rb"\xff[\xf8\xf9]")
_MAX_FRAME_HEADER_BYTES = 16
_DEFAULT_MAX_FRAME_BYTES = 1 << 16
_APPLICATION_BLOCK = 2
_VORBIS_COMMENT_BLOCK = 4
_MAX_BLOCK_COUNT = 1000
# Up to this size, searching every byte for a second stream is as fast as probing.
_MAX_SEARCHED_BYTES = 1 << 16
# A first part with a header but no audio ends within this size.
_SEARCHED_HEAD_BYTES = 1 << 14
# Fractions of the audio bytes. They are irregular, so that no count of equal parts aligns to them.
_PROBE_FRACTIONS = (0.06, 0.29, 0.47, 0.71, 0.94)
_CRC8_TABLE = [
    reduce(lambda crc, _: (crc << 1 ^ 7 * (crc >> 7)) & 0xFF, range(8), byte) for byte in range(256)
]


class StreamInfo(NamedTuple):
    """The STREAMINFO block. A frame size or `sample_count` of 0 means that it is unknown."""

    block_samples: int
    min_frame_bytes: int
    max_frame_bytes: int
    sample_rate: int
    channel_count: int
    sample_count: int

    @classmethod
    def from_head(cls, head: bytes) -> StreamInfo:
        packed = int.from_bytes(head[18:26])
        sizes = (int.from_bytes(head[start:end]) for start, end in ((10, 12), (12, 15), (15, 18)))
        return cls._make((*sizes, packed >> 44, (packed >> 41 & 7) + 1, packed & (1 << 36) - 1))


class _Frame(NamedTuple):
    position: int
    first_sample: int
    sample_count: int


def read_metadata(file: BinaryIO) -> tuple[dict[bytes, bytes], int]:
    """The tags and any chunks kept by `flac --keep-foreign-metadata`, and where audio starts.

    `file` is positioned after the `fLaC` marker.
    """
    chunks, foreign_chunks, position = dict[bytes, bytes](), dict[bytes, bytes](), file.tell()
    for _ in range(_MAX_BLOCK_COUNT):
        file.seek(position)
        if len(header := file.read(4)) < 4:
            break
        block_type, length = header[0] & 0x7F, int.from_bytes(header[1:])
        if block_type in (_APPLICATION_BLOCK, _VORBIS_COMMENT_BLOCK):
            block = file.read(min(length, MAX_TAG_BYTES))
            if block_type == _VORBIS_COMMENT_BLOCK:
                chunks = convert_tags_to_chunks(parse_vorbis_comments(block))
            elif block.startswith(b"riff"):
                foreign_chunks.setdefault(block[4:8], block[12:])
        position += 4 + length
        if header[0] & 0x80:
            break
    comments = foreign_chunks.get(b"LIST", b"") + b"\0" + chunks.get(b"LIST", b"")
    return chunks | foreign_chunks | {b"LIST": comments}, position


def is_single_complete_stream(
    file: BinaryIO, info: StreamInfo, audio_start: int, size: int
) -> bool:
    """Whether the frames run once from sample 0 to `info.sample_count`. It reads few of them.

    Joined recordings of equal duration end on the stated sample too. In those, the sample numbers
    fall between two probes, or rise too little for the bytes between them.
    """
    max_frame_bytes = info.max_frame_bytes or _DEFAULT_MAX_FRAME_BYTES
    tail = list(_read_frames(file, info, max(size - max_frame_bytes, 0), max_frame_bytes))
    if not tail or tail[-1].first_sample + tail[-1].sample_count != info.sample_count:
        return False
    if size - tail[-1].position < info.min_frame_bytes:
        return False
    is_small = size <= _MAX_SEARCHED_BYTES
    file.seek(1)
    if STREAM_START.search(file.read(size if is_small else _SEARCHED_HEAD_BYTES)):
        return False
    if is_small:
        return True
    previous = _Frame(audio_start, 0, 0)
    positions = [audio_start + int(x * (size - audio_start)) for x in _PROBE_FRACTIONS]
    probes = (next(_read_frames(file, info, x, max_frame_bytes), tail[-1]) for x in positions)
    for frame in (*probes, tail[-1]):
        frame_count = (frame.first_sample - previous.first_sample) / max(info.block_samples, 1)
        if frame.position - previous.position > frame_count * max_frame_bytes:
            return False
        previous = frame
    return True


def _read_frames(file: BinaryIO, info: StreamInfo, start: int, byte_count: int) -> Iterator[_Frame]:
    """The frames whose headers begin in the `byte_count` bytes from `start`, and pass their CRC."""
    file.seek(start)
    data = file.read(byte_count + _MAX_FRAME_HEADER_BYTES)
    for sync in _FRAME_SYNC.finditer(data):
        if len(header := data[sync.start() : sync.start() + _MAX_FRAME_HEADER_BYTES]) < 8:
            return
        # The frame number is coded as a character is in UTF-8.
        leading_ones, size_code = 8 - (header[4] ^ 0xFF).bit_length(), header[2] >> 4
        number, number_end = header[4] & 0x7F >> leading_ones, 4 + max(leading_ones, 1)
        for byte in header[5:number_end]:
            number = number << 6 | byte & 0x3F
        size_end = number_end + {6: 1, 7: 2}.get(size_code, 0)
        if size_end > number_end:
            sample_count = int.from_bytes(header[number_end:size_end]) + 1
        else:
            sample_count = 192 if size_code == 1 else (144 if size_code < 6 else 1) << size_code
        crc = 0
        for byte in header[: size_end + {12: 1, 13: 2, 14: 2}.get(header[2] & 15, 0) + 1]:
            crc = _CRC8_TABLE[crc ^ byte]
        first_sample = number if header[1] & 1 else number * info.block_samples
        channel_code = header[3] >> 4
        # Codes 8 to 10 are stereo with a difference channel.
        if not crc and (channel_code + 1 if channel_code < 8 else 2) == info.channel_count:
            yield _Frame(start + sync.start(), first_sample, sample_count)
