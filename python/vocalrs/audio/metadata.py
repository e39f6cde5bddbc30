"""What recorders store beside the audio: GUANO, `wamd` and `harp` chunks, and comments."""

import re
import struct
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from .timestamps import parse_time_zone, parse_timestamp

_WAMD_TEXT_TAGS = {0x01: "Model", 0x02: "Serial", 0x03: "Firmware Version", 0x05: "Timestamp"}
_WAMD_EXPANSION_TAG = 0x0F
_AUDIOMOTH_TIME = re.compile(r"Recorded at (\d\d:\d\d:\d\d \d\d/\d\d/\d{4})(?: \((UTC[^)]*)\))?")
# The AudioMoth Configuration App replaces the comment of a file that it splits or expands.
_AUDIOMOTH_COMMENT = re.compile(r"AudioMoth|(Split|Expanded) from \S+\.WAV", re.IGNORECASE)


def parse_recorder_fields(chunks: dict[bytes, bytes], channel_count: int) -> dict[str, Any]:
    """Return the valid metadata fields of `chunks`, under their GUANO names."""
    lines = _convert_wamd_to_guano(chunks.get(b"wamd", b""))
    lines += chunks.get(b"guan", b"").decode(errors="replace").split("\n")
    fields: dict[str, Any] = {}
    for line in filter(None, lines):
        import guano

        # Parse each line separately, so that an invalid field does not discard the others.
        with suppress(ValueError, TypeError, IndexError):
            fields.update(
                guano.GuanoFile.from_string(_normalise_guano_line(line), strict=True).items()
            )
    timestamp = fields.get("Timestamp")
    # GUANO's own time zones cannot be pickled.
    timestamp = (
        datetime.fromisoformat(timestamp.isoformat()) if isinstance(timestamp, datetime) else None
    )
    comment = chunks.get(b"LIST", b"").decode("latin-1")
    if _AUDIOMOTH_COMMENT.search(comment):
        fields.setdefault("Model", "AudioMoth")
    with suppress(ValueError):
        if not (timestamp and timestamp.tzinfo):
            timestamp = _parse_audiomoth_time(comment) or timestamp
        if parts := parse_harp_parts(chunks.get(b"harp", b""), channel_count):
            timestamp = timestamp or parts[0][0]
    return fields | ({"Timestamp": timestamp} if timestamp else {})


def _parse_audiomoth_time(comment: str) -> datetime | None:
    if not (match := _AUDIOMOTH_TIME.search(comment)):
        return None
    time = datetime.strptime(match[1], "%H:%M:%S %d/%m/%Y")
    # The first firmware states no zone, and keeps UTC.
    return time.replace(tzinfo=parse_time_zone(match[2] or "UTC"))


def parse_harp_parts(chunk: bytes, channel_count: int) -> list[tuple[datetime, int]]:
    """Return (start time, byte count) for each part of a HARP x.wav file. Raises `ValueError`."""
    # Version 2 adds a number for each channel to the header and to every part.
    extra_bytes = 4 * channel_count * (chunk[:1] == b"\2")
    rows = (
        struct.unpack_from("<6BH4xI", chunk, position)
        for position in range(56 + extra_bytes, len(chunk) - 31, 32 + extra_bytes)
    )
    return [
        (datetime(2000 + year, month, day, hour, minute, second, 1000 * milliseconds, UTC), size)
        for year, month, day, hour, minute, second, milliseconds, size in rows
    ]


def _normalise_guano_line(line: str) -> str:
    """Normalise a GUANO line: recorders write zones as `+1:00`, 7 decimals, and 10 as `10.00`."""
    key, _, value = line.strip("\0 \r").partition(":")
    if key.strip() in ("TE", "Samplerate"):
        return f"{key}:{re.sub(r'[.,]0*$', '', value.strip())}"
    if key.strip() != "Timestamp":
        return line
    return f"Timestamp:{parse_timestamp(value).isoformat()}"


def _convert_wamd_to_guano(chunk: bytes) -> list[str]:
    lines, position = [], 0
    while position + 6 <= len(chunk):
        tag, length = struct.unpack_from("<HI", chunk, position)
        value = chunk[position + 6 : position + 6 + length]
        if tag in _WAMD_TEXT_TAGS:
            lines.append(f"{_WAMD_TEXT_TAGS[tag]}:{value.decode(errors='replace')}")
        elif tag == _WAMD_EXPANSION_TAG:
            lines.append(f"TE:{int.from_bytes(value[:2], 'little')}")
        position += 6 + length
    return lines
