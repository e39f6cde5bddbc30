"""A checksum that identifies a recording, independent of its path and metadata."""

import hashlib
from contextlib import suppress
from pathlib import Path

from .riff import read_wave

_BLOCK_COUNT = 4
_BLOCK_BYTES = 4096


def compute_recording_checksum(path: Path) -> str | None:
    """Hash the audio's length and a few evenly spaced blocks. Return `None` if it is unreadable."""
    with suppress(OSError, ValueError), path.open("rb") as file:
        start, length = 0, path.stat().st_size
        if wave := read_wave(file, length):
            start, length = wave.data_start, wave.data_bytes
        checksum = hashlib.blake2b(length.to_bytes(8), digest_size=8)
        for index in range(_BLOCK_COUNT):
            offset = length * (2 * index + 1) // (2 * _BLOCK_COUNT)
            file.seek(start + offset)
            checksum.update(file.read(min(_BLOCK_BYTES, length - offset)))
        return checksum.hexdigest()
    return None
