"""Checksums of the files that vocalrs wrote. An unchanged file is replaced without a backup.

The cache is one file of fixed-size slots, indexed by a hash of the path, so it needs no lock and
has a bounded size. A missing, colliding or unreadable slot only causes an unnecessary backup.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

_SLOT_COUNT = 1 << 18
_SLOT_BYTES = 16
# Only this prefix is hashed. An edit after it is detected by the file's timestamps.
_HASHED_BYTES = 1 << 20


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vocalrs")


def _get_cache_path() -> Path:
    return get_cache_directory() / "written"


def _compute_slot(path: Path, writer_id: str) -> tuple[int, bytes]:
    """Return the byte offset of the slot for `path`, and a checksum of the file and writer."""
    status, hasher = path.stat(), hashlib.sha256(os.fsencode(path))
    slot_offset = int.from_bytes(hasher.digest()[:8]) % _SLOT_COUNT * _SLOT_BYTES
    hasher.update(
        repr((writer_id, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode()
    )
    with path.open("rb") as file:
        hasher.update(file.read(min(_HASHED_BYTES, status.st_size)))
    return slot_offset, hasher.digest()[:_SLOT_BYTES]


def record_checksum(path: Path, writer_id: str) -> None:
    with suppress(OSError, RuntimeError):
        slot_offset, checksum = _compute_slot(path, writer_id)
        if not (cache_path := _get_cache_path()).exists():
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            cache_path.touch()
        with cache_path.open("r+b", buffering=0) as file:
            file.seek(slot_offset)
            file.write(checksum)


def is_unchanged(path: Path, writer_id: str) -> bool:
    """Whether `path` is exactly as it was when it was recorded with `writer_id`."""
    with suppress(OSError, RuntimeError), _get_cache_path().open("rb", buffering=0) as file:
        slot_offset, checksum = _compute_slot(path, writer_id)
        file.seek(slot_offset)
        return file.read(_SLOT_BYTES) == checksum
    return False
