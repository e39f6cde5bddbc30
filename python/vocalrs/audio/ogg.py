"""The pages of an Ogg file (RFC 3533): checksums, comments, and the links of a chain."""

import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from .regions import search_file
from .tags import MAX_TAG_BYTES, convert_tags_to_chunks, parse_vorbis_comments

_PAGE_START = re.compile(rb"OggS\0")
# Flags, granule position, serial number, sequence number, checksum and segment count.
_PAGE_HEADER = struct.Struct("<5xBqII4sB")
_FIRST_PAGE_FLAG = 2
_LAST_PAGE_FLAG = 4
_COMMENT_HEADER = re.compile(rb"\x03vorbis|OpusTags")
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


@dataclass
class OggLink:
    """One complete recording. `next_start` is where the next one begins, if files were joined."""

    is_intact: bool = True
    is_truncated: bool = True
    chunks: dict[bytes, bytes] = field(default_factory=dict)
    next_start: int | None = None


def read_link(file: BinaryIO) -> OggLink:
    """The first link of the chain. `is_intact` needs one logical stream with all of its pages."""
    link, open_serials, header_packets, has_data = OggLink(), set[int](), bytearray(), False
    expected_position = 0
    for page_index, (position, header, body) in enumerate(_read_valid_pages(file)):
        flags, granule, serial, sequence, _, segment_count = _PAGE_HEADER.unpack(header)
        if has_data and (flags & _FIRST_PAGE_FLAG or not link.is_truncated):
            link.next_start = position
            break
        link.is_intact &= (position, sequence) == (expected_position, page_index)
        expected_position = position + len(header) + segment_count + len(body)
        if flags & _FIRST_PAGE_FLAG:
            open_serials.add(serial)
        else:
            has_data = True
            if granule <= 0 and len(header_packets) < MAX_TAG_BYTES:
                header_packets += body
        if flags & _LAST_PAGE_FLAG:
            open_serials.discard(serial)
            link.is_truncated = bool(open_serials)
    if match := _COMMENT_HEADER.match(header_packets):
        comments = parse_vorbis_comments(bytes(header_packets[match.end() :]))
        link.chunks = convert_tags_to_chunks(comments)
    return link


def _read_valid_pages(file: BinaryIO) -> Iterator[tuple[int, bytes, bytes]]:
    """The position, header and body of each page that passes its checksum."""
    position: int | None = file.seek(0)
    while position is not None and len(header := file.read(_PAGE_HEADER.size)) == _PAGE_HEADER.size:
        segment_sizes = file.read(header[26])
        body = file.read(sum(segment_sizes))
        # zlib has the same polynomial, with the bits in the other order.
        page = header[:22] + bytes(4) + header[26:] + segment_sizes + body
        checksum = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
        if header[:4] == b"OggS" and header[22:26] == checksum.to_bytes(4).translate(
            _REVERSED_BITS
        ):
            yield position, header, body
            position += len(page)
        elif (position := search_file(file, _PAGE_START, position + 1)) is not None:
            file.seek(position)
