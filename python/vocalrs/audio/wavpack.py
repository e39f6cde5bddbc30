"""The blocks of a WavPack file. Each states its first sample, so damage moves no later time."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from .regions import search_file

# The marker, a size under 16 MiB, and a stream version from 0x402 to 0x410.
_BLOCK_START = re.compile(rb"wvpk...\0[\x02-\x10]\x04", re.DOTALL)
# Size less 8, the top byte of the first sample, its low 32 bits, sample count, and flags.
_BLOCK_HEADER = struct.Struct("<4xI2xB5xIII4x")
# With over two channels, several blocks cover the same samples, and the first has this flag.
_INITIAL_BLOCK_FLAG = 0x800


class WavPackPacket(NamedTuple):
    """The consecutive blocks that hold all channels of a range of samples."""

    position: int
    size: int
    first_sample: int
    sample_count: int


def list_blocks(file: BinaryIO) -> Iterator[WavPackPacket]:
    """FFmpeg's demuxer stops at the first damaged header. This continues at the next block."""
    packet, position = None, search_file(file, _BLOCK_START, 0)
    while position is not None:
        file.seek(position)
        if len(header := file.read(_BLOCK_HEADER.size)) < _BLOCK_HEADER.size:
            break
        size, high_byte, low_bits, sample_count, flags = _BLOCK_HEADER.unpack(header)
        end = file.seek(position + size + 8)
        is_contiguous = _BLOCK_START.match(file.read(_BLOCK_HEADER.size))
        next_position = end if is_contiguous else search_file(file, _BLOCK_START, position + 1)
        end = min(end, next_position or end)
        first_sample = high_byte << 32 | low_bits
        if sample_count and flags & _INITIAL_BLOCK_FLAG:
            if packet:
                yield packet
            packet = WavPackPacket(position, end - position, first_sample, sample_count)
        elif sample_count and packet and packet.first_sample == first_sample:
            packet = packet._replace(size=end - packet.position)
        position = next_position
    if packet:
        yield packet
