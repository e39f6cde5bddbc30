"""Pretrained embedders' vectors, kept between runs. If that fails, they are computed again."""

import sqlite3
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from ..._base.checksum_cache import get_cache_directory

# About a gigabyte of BirdNET's vectors.
_MAX_ENTRY_COUNT = 220_000
LOCK_TIMEOUT_S = 1.0
_CHECKSUM_BYTES = 4
# SQLITE_ERROR is a table with other columns.
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

# This serialises the threads, so that only another process can hold SQLite's lock.
_connection_lock = threading.Lock()
# This process has waited once for each of these, and does not wait again.
_timed_out_paths = set[Path]()


def read_entries(keys: Sequence[bytes]) -> dict[bytes, bytes]:
    entries: dict[bytes, bytes] = {}

    def select_rows(connection: sqlite3.Connection) -> None:
        for key in keys:
            rows = connection.execute("select key, value from entries where key = ?", [key])
            entries.update(row for row in rows if isinstance(row[1], bytes))

    _run_transaction(select_rows)
    return entries


def load_vectors(keys: Sequence[bytes]) -> dict[bytes, bytes]:
    """SQLite does not detect damage within a value, so each ends in its checksum."""
    return {
        key: vector
        for key, value in read_entries(keys).items()
        if _append_checksum(vector := value[:-_CHECKSUM_BYTES]) == value and vector
    }


def store_vectors(vectors: Mapping[bytes, bytes]) -> None:
    def replace_rows(connection: sqlite3.Connection) -> None:
        rows = ((key, _append_checksum(vector)) for key, vector in vectors.items())
        connection.executemany("replace into entries values (?, ?)", rows)
        connection.execute(
            "delete from entries where rowid <= (select max(rowid) from entries) - ?",
            [_MAX_ENTRY_COUNT],
        )

    _run_transaction(replace_rows)


def _append_checksum(vector: bytes) -> bytes:
    return vector + zlib.crc32(vector).to_bytes(_CHECKSUM_BYTES)


def _run_transaction(transaction: Callable[[sqlite3.Connection], None]) -> None:
    """Does nothing if the cache is locked or unwritable. A corrupt cache is deleted."""
    with suppress(OSError, RuntimeError), _connection_lock:
        (directory := get_cache_directory()).mkdir(parents=True, exist_ok=True)
        path = directory / "vectors-1.sqlite"
        timeout_s = 0 if path in _timed_out_paths else LOCK_TIMEOUT_S
        try:
            with closing(sqlite3.connect(path, timeout=timeout_s)) as connection, connection:
                connection.execute("pragma synchronous = off")
                connection.execute(
                    "create table if not exists entries (key blob unique, value blob)"
                )
                transaction(connection)
        except sqlite3.Error as error:
            # The low byte of an extended code is its primary code.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                _timed_out_paths.add(path)
            elif code in _CORRUPTION_CODES:
                path.unlink()
