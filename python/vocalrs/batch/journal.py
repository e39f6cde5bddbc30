"""An append-only log of results, from which an interrupted batch resumes."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1


class Journal:
    """Each line is a key and a JSON value. A truncated last line is discarded.

    The caller must hold the output's lock.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("a+b")
        self._offsets: dict[bytes, int] = {}
        self._file.seek(0)
        end = 0
        for line in self._file:
            key, _, value = line.partition(b" ")
            with suppress(ValueError):
                json.loads(value)
                if line.endswith(b"\n"):
                    self._offsets[key] = end + len(key)
            end += len(line) * line.endswith(b"\n")
        self._file.truncate(end)

    def __contains__(self, key: bytes) -> bool:
        """Whether an earlier run recorded a result for `key`."""
        return key in self._offsets

    def __getitem__(self, key: bytes) -> Any:
        self._file.seek(self._offsets[key])
        return json.loads(self._file.readline())

    def add(self, key: bytes, value: Any) -> None:
        self._file.write(b"%s %s\n" % (key, json.dumps(value).encode()))
        self._file.flush()

    def close(self) -> None:
        self._file.close()
