"""Paths inside output files, which are relative to the output file's directory."""

import os
from functools import lru_cache
from pathlib import Path

from .files import PathLike


def format_relative_path(path: PathLike, directory: PathLike) -> str:
    """Return `path` relative to `directory`, with forward slashes, or absolute on another drive."""
    parent, name = os.path.split(path)
    prefix = _format_relative_directory(parent, os.fspath(directory), os.getcwd())  # noqa: PTH109
    return name if prefix == "." else f"{prefix}/{name}"


@lru_cache(maxsize=4096)
def _format_relative_directory(target: str, origin: str, working_directory: str) -> str:
    target, origin = (os.path.normpath(Path(working_directory, x)) for x in (target, origin))
    try:
        relative = os.path.relpath(target, origin)
        # `..` from a symbolic link leads to the parent of the link's target.
        if os.path.realpath(Path(origin, relative)) != os.path.realpath(target):
            relative = os.path.relpath(target, os.path.realpath(origin))
    except ValueError:
        relative = target
    return Path(relative).as_posix()


def resolve_relative_path(relative_path: str, directory: PathLike) -> str:
    """The absolute path that `format_relative_path` wrote for a file in `directory`."""
    joined = os.path.join(directory, relative_path.replace("\\", "/"))  # noqa: PTH118
    path = os.path.abspath(joined)  # noqa: PTH100
    if relative_path.startswith("..") and not os.path.lexists(path) and os.path.lexists(joined):
        return os.path.normpath(Path(os.path.realpath(directory), relative_path))
    return path
