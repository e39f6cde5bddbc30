"""A WAV (RIFF) parser that recovers the audio's actual extent when the header is wrong."""

import re
import struct
from dataclasses import dataclass, field
from typing import BinaryIO

_SIZE_MODULUS = 1 << 32
_FILE_HEADER = re.compile(rb"(RIFF|RF64|BW64)....WAVE", re.DOTALL)
_CHUNK_ID = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}")
_KEPT_CHUNKS = (b"fmt ", b"ds64", b"guan", b"wamd", b"LIST", b"harp")
_MAX_KEPT_BYTES = 1 << 20
_MAX_CHUNK_COUNT = 1000
# Up to this many bytes after the declared audio are treated as padding or a tag.
_MAX_TRAILING_BYTES = 4096
_EXTENSIBLE_FORMAT_TAG = 0xFFFE
_SUBTYPES = {
    (1, 1): "PCM_U8",
    (1, 2): "PCM_16",
    (1, 3): "PCM_24",
    (1, 4): "PCM_32",
    (3, 4): "FLOAT",
    (3, 8): "DOUBLE",
}


@dataclass
class Wave:
    """`subtype` is soundfile's name for the samples, or `None` if they are compressed."""

    subtype: str | None = None
    sample_rate: int = 0
    channel_count: int = 0
    frame_bytes: int = 0
    data_start: int = 0
    data_bytes: int = 0
    overwritten_bytes: int = 0
    chunks: dict[bytes, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # (name, position of the body, actual length) for every chunk.
    layout: list[tuple[bytes, int, int]] = field(default_factory=list)
    # Where another WAV file begins, if files were joined end to end.
    next_start: int | None = None


def read_wave(file: BinaryIO, size: int) -> Wave | None:
    """Parse a WAV file of `size` bytes. Return `None` for another format, or with no data chunk."""
    if not _FILE_HEADER.match(file.read(12)):
        return None
    wave, position = Wave(), _find_chunk(file, size, 12)
    for _ in range(_MAX_CHUNK_COUNT):
        if position is None:
            break
        file.seek(position)
        if _FILE_HEADER.match(head := file.read(12)) and wave.data_start:
            wave.next_start = position
            break
        file.seek(position + 8)
        name, length = struct.unpack_from("<4sI", head)
        if name == b"data" and not wave.data_start:
            wave.data_start = position + 8
            length = wave.data_bytes = _measure_data_bytes(file, size, wave, length)
        elif name in _KEPT_CHUNKS:
            wave.chunks.setdefault(name, file.read(min(length, _MAX_KEPT_BYTES)))
        wave.layout.append((name, position + 8, min(length, size - position - 8)))
        end = position + 8 + length
        position = _find_chunk(file, size, end)
        if name == b"data" and position is not None:
            wave.overwritten_bytes = max(end - position, 0)

    if not wave.data_start or len(format_chunk := wave.chunks.get(b"fmt ", b"")) < 16:
        return None
    format_tag, wave.channel_count, wave.sample_rate, _, wave.frame_bytes, bits = (
        struct.unpack_from("<HHIIHH", format_chunk)
    )
    if bits and (bits, wave.frame_bytes) != (24, 4 * wave.channel_count):
        # Derive the block size from the bit depth, which is wrong less often. The exception is
        # 24-bit samples padded to 32.
        wave.frame_bytes = wave.channel_count * -(-bits // 8)
    if format_tag == _EXTENSIBLE_FORMAT_TAG:
        format_tag = int.from_bytes(format_chunk[24:26], "little")
    if wave.channel_count and wave.frame_bytes % wave.channel_count == 0:
        wave.subtype = _SUBTYPES.get((format_tag, wave.frame_bytes // wave.channel_count))
    return wave


def _find_chunk(file: BinaryIO, size: int, end: int) -> int | None:
    """Return the position of the chunk that follows `end`, or `None`.

    Some writers omit the pad byte, and one starts the next chunk two bytes early.
    """
    for position in (end + end % 2, end, end - 2):
        file.seek(position)
        head = file.read(12)
        if len(head) >= 8 and _CHUNK_ID.fullmatch(head[:4]):
            fits = position + int.from_bytes(head[4:8], "little") <= size
            if fits or head[:4] in (b"data", *_KEPT_CHUNKS) or _FILE_HEADER.match(head):
                return position
    return None


def _measure_data_bytes(file: BinaryIO, size: int, wave: Wave, declared_bytes: int) -> int:
    """Return the actual byte count of the data chunk, and note any mismatch in `wave.notes`."""
    available_bytes = size - wave.data_start
    if declared_bytes == _SIZE_MODULUS - 1 and b"ds64" in wave.chunks:
        declared_bytes = int.from_bytes(wave.chunks[b"ds64"][8:16], "little")
    elif declared_bytes == _SIZE_MODULUS - 1:
        return available_bytes
    elif available_bytes - declared_bytes >= _SIZE_MODULUS:
        declared_bytes += (available_bytes - declared_bytes) // _SIZE_MODULUS * _SIZE_MODULUS

    if declared_bytes > available_bytes:
        wave.notes.append(
            f"it was cut short, and holds {available_bytes:,} of {declared_bytes:,} bytes of audio"
        )
        return available_bytes
    has_trailing_data = available_bytes - declared_bytes > (
        _MAX_TRAILING_BYTES if declared_bytes else 0
    )
    if has_trailing_data and _find_chunk(file, size, wave.data_start + declared_bytes) is None:
        file.seek(wave.data_start + declared_bytes)
        if not file.read(4).startswith((b"ID3", b"APET")):
            wave.notes.append(
                f"its header claims {declared_bytes:,} bytes of audio, as when a recorder loses"
                f" power; all {available_bytes:,} were read"
            )
            return available_bytes
    return declared_bytes
