"""The only directory tree that the viewer may read and write."""

import itertools
import os
from collections.abc import Collection
from pathlib import Path

from ..._base.files import describe_os_error, is_inside_directory
from ...errors import FileError

_MAX_ENTRY_COUNT = 5000


class RootDirectory:
    """Every path from the page or from a table must be checked by `resolve_path`."""

    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        if not self.root.is_dir():
            raise FileError(f"{root} is not a directory; check the path")

    def contains_path(self, path: Path) -> bool:
        return is_inside_directory(path, self.root)

    def resolve_path(self, name: str | Path) -> Path:
        """Join `name` to the root. Raises `FileError` if the result is outside the root."""
        path = Path(os.path.normpath(self.root / name))
        if not self.contains_path(path):
            raise FileError(
                f"{path.name} is outside the viewer's root directory; start the viewer with --root"
                " and a directory that contains it"
            )
        return path

    def format_relative_path(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()

    def strip_root(self, message: str) -> str:
        """Make the paths in `message` relative to the root."""
        return message.replace(f"{self.root}{os.sep}", "") if self.root.name else message

    def list_entries(
        self, directory: Path, suffixes: Collection[str]
    ) -> tuple[list[Path], list[Path]]:
        """Return the subdirectories of `directory`, and its files that have one of `suffixes`."""
        try:
            paths = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
        except OSError as error:
            raise FileError(f"cannot list {directory}: {describe_os_error(error)}") from error
        paths = [path for path in paths[:_MAX_ENTRY_COUNT] if self.contains_path(path)]
        subdirectories = {path: None for path in paths if os.path.isdir(path)}  # noqa: PTH112 - never raises
        return [*subdirectories], [
            x for x in paths if x.suffix.lower() in suffixes and x not in subdirectories
        ]

    def find_unused_path(self, stem: Path, suffix: str) -> Path:
        """Return the first of STEM, STEM-2, ..., each with `suffix`, that does not exist."""
        counters = itertools.chain([""], (f"-{counter}" for counter in itertools.count(2)))
        paths = (stem.with_name(f"{stem.name}{counter}{suffix}") for counter in counters)
        return self.resolve_path(next(path for path in paths if not os.path.lexists(path)))
