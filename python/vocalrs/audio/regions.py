"""A byte range of a file, which a decoder can open as if it were a whole file."""

import io
import re
from collections.abc import Buffer
from pathlib import Path
from typing import BinaryIO, NamedTuple

_SEARCH_BLOCK_BYTES = 1 << 16
_MAX_MATCH_BYTES = 32


class Region(NamedTuple):
    """Bytes `start` to `end` of `path`. `is_partial` is true if the file has other regions."""

    path: Path
    start: int
    end: int
    is_partial: bool = False

    @property
    def size(self) -> int:
        return self.end - self.start

    def open(self) -> BinaryIO:
        if not self.is_partial:
            return self.path.open("rb")
        return io.BufferedReader(_RegionReader(self))


class _RegionReader(io.RawIOBase):
    def __init__(self, region: Region) -> None:
        self._region, self._position = region, 0
        self._file = io.FileIO(region.path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max((0, self._position, self._region.size)[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        self._file.seek(self._region.start + self._position)
        remaining_bytes = max(self._region.size - self._position, 0)
        byte_count = self._file.readinto(memoryview(buffer)[:remaining_bytes]) or 0
        self._position += byte_count
        return byte_count

    def close(self) -> None:
        self._file.close()
        super().close()


def search_file(file: BinaryIO, pattern: re.Pattern[bytes], start: int) -> int | None:
    """The position of the first match from `start`. A match must fit in `_MAX_MATCH_BYTES`."""
    while True:
        file.seek(start)
        block = file.read(_SEARCH_BLOCK_BYTES + _MAX_MATCH_BYTES)
        if match := pattern.search(block):
            return start + match.start()
        if len(block) <= _SEARCH_BLOCK_BYTES:
            return None
        start += _SEARCH_BLOCK_BYTES
