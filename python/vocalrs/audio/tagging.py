"""Copying a WAV file with updated GUANO fields."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from .riff import Wave

_BLOCK_BYTES = 1 << 20
# The placeholder that RF64 stores in a 32-bit size field.
_MAX_UINT32 = 2**32 - 1
_VERSION_KEY = b"GUANO|Version"


def copy_with_guano(
    path: Path,
    wave: Wave,
    output_file: BinaryIO,
    fields: Mapping[str, str],
    default_fields: Mapping[str, str],
) -> None:
    """`fields` replace the original's GUANO fields, and `default_fields` fill in those it lacks.

    Every other chunk and field stays. A wrong size or a missing pad byte is corrected.
    """
    guano = wave.chunks.get(b"guan", b"")
    keys = {_parse_key(line) for line in guano.splitlines() if line.partition(b":")[2].strip()}
    missing_fields = {key: x for key, x in default_fields.items() if key.encode() not in keys}
    tags = _update_guano(guano, missing_fields | dict(fields))
    # AudioMoth gaps are located by byte position, so the audio must not move. A `guan` chunk before
    # the audio therefore becomes a `JUNK` chunk of the same size.
    chunks = [x for x in wave.layout if x[0] != b"guan" or x[1] < wave.data_start]
    size = 4 + sum(8 + length + length % 2 for *_, length in chunks) + 8 + len(tags)
    with path.open("rb") as original:
        signature = original.read(4)
        output_file.write(
            signature + _pack_size(size if signature == b"RIFF" else _MAX_UINT32) + b"WAVE"
        )
        for name, start, length in chunks:
            if name == b"guan":
                output_file.write(b"JUNK" + _pack_size(length) + bytes(length + length % 2))
                continue
            output_file.write(
                name
                + _pack_size(_MAX_UINT32 if name == b"data" and signature != b"RIFF" else length)
            )
            written_bytes = (
                output_file.write(struct.pack("<Q", size)) if name == b"ds64" and length >= 8 else 0
            )
            original.seek(start + written_bytes)
            for position in range(written_bytes, length, _BLOCK_BYTES):
                output_file.write(original.read(min(_BLOCK_BYTES, length - position)))
            output_file.write(bytes(length % 2))
    output_file.write(b"guan" + _pack_size(len(tags)) + tags)


def _pack_size(byte_count: int) -> bytes:
    """Pack a 32-bit size. It wraps in a plain WAV file of over 4 GiB."""
    return struct.pack("<I", byte_count & _MAX_UINT32)


def _update_guano(chunk: bytes, fields: Mapping[str, str]) -> bytes:
    updates = {key.encode(): value.replace("\n", "\\n") for key, value in fields.items()}
    lines = [
        x for x in chunk.strip(b"\0").splitlines() if x.strip() and _parse_key(x) not in updates
    ]
    if _VERSION_KEY not in map(_parse_key, lines):
        lines.insert(0, _VERSION_KEY + b": 1.0")
    lines += [key + b": " + value.encode(errors="replace") for key, value in updates.items()]
    text = b"\n".join(lines) + b"\n"
    return text + b" " * (len(text) % 2)


def _parse_key(line: bytes) -> bytes:
    return line.partition(b":")[0].strip()
