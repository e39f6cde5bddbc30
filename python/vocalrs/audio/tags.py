"""The tags of a file that is not WAV, as the RIFF chunks that hold the same metadata in a WAV."""

from collections.abc import Iterable, Iterator

MAX_TAG_BYTES = 1 << 20
_GUANO_SIGNATURE = b"GUANO|Version"

# A key and its UTF-8 value.
Tag = tuple[bytes, bytes]


def convert_tags_to_chunks(tags: Iterable[Tag]) -> dict[bytes, bytes]:
    """GUANO text becomes the `guan` chunk, and all other values the `LIST` chunk."""
    chunks, comments = dict[bytes, bytes](), list[bytes]()
    for key, value in tags:
        if key.upper() in (b"GUANO", b"GUAN") or value.lstrip().startswith(_GUANO_SIGNATURE):
            chunks.setdefault(b"guan", value)
        else:
            comments.append(value)
    return chunks | {b"LIST": b"\0".join(comments)}


def parse_vorbis_comments(block: bytes) -> Iterator[Tag]:
    """`block` has a vendor string, a count, and `KEY=value` strings, each after its length."""
    position = 4 + int.from_bytes(block[:4], "little")
    comment_count = int.from_bytes(block[position : position + 4], "little")
    position += 4
    for _ in range(comment_count):
        if position + 4 > len(block):
            return
        start = position + 4
        position = start + int.from_bytes(block[position:start], "little")
        key, _separator, value = block[start:position].partition(b"=")
        yield key, value


def get_id3_size(head: bytes) -> int:
    """The bytes of the ID3v2 tag that `head` starts with, or 0. Its size has 7 bits to a byte."""
    if len(head) < 10 or not head.startswith(b"ID3"):
        return 0
    body_size = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(head[9:5:-1]))
    has_footer = head[5] & 0x10
    return body_size + (20 if has_footer else 10)
