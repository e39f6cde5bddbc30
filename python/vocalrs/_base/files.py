"""Directory traversal, and atomic writes that keep a backup of any file that a user changed."""

import filecmp
import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from ..errors import FileError, warn
from . import checksum_cache

PathLike = str | os.PathLike[str]

_TEMPORARY_SUFFIX = ".part"
# A directory that contains all of these files is an HTK project.
_HTK_PROJECT_FILES = ("wdnet", "names.csv")
_SYSTEM_DIRECTORIES = {
    "__macosx",
    "$recycle.bin",
    "recycler",
    "system volume information",
    "lost+found",
    "@eadir",
}


def describe_os_error(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def is_inside_directory(path: Path, real_directory: PathLike) -> bool:
    """Whether `path`, with symbolic links resolved, is under the resolved `real_directory`."""
    return "\0" not in str(path) and Path(os.path.realpath(path)).is_relative_to(real_directory)


def check_output_is_not_input(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Raise `FileError` if `output` is the same file as one of `inputs`."""
    if not Path(output).is_file():
        return
    for path in inputs:
        with suppress(OSError):
            if Path(output).samefile(path):
                raise FileError(f"{output} is also an input; choose another name for the output")


@contextmanager
def atomic_write(path: PathLike, writer_id: str = "") -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` on success. See `replace_with_backup`."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            # A device or pipe must be written in place. A directory raises here.
            with target.open("wb") as file:
                yield file
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = target.with_name(f".{uuid.uuid4().hex}{_TEMPORARY_SUFFIX}")
        try:
            with temporary_path.open("xb") as file:
                yield file
            replace_with_backup(temporary_path, target, writer_id)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {describe_os_error(error)}") from error


def replace_with_backup(temporary_path: Path, target: Path, writer_id: str) -> None:
    """Rename `temporary_path` to `target`, and keep any user's version of `target` as NAME.N.bak.

    No backup is made if the contents are equal, or if `target` is unchanged since it was written
    with the same `writer_id`. So a job silently replaces only its own output: `detect` never
    discards calls that a person saved.
    """
    is_modified = target.is_file() and not checksum_cache.is_unchanged(target, writer_id)
    if is_modified and not filecmp.cmp(temporary_path, target, shallow=False):
        backup_paths = (target.with_name(f"{target.name}.{number}.bak") for number in count(1))
        target.rename(
            backup_path := next(name for name in backup_paths if not os.path.lexists(name))
        )
        temporary_path.replace(target)
        warn(f"the earlier {target} is now {backup_path.name}; rename it if you still want it read")
    else:
        temporary_path.replace(target)
    if not any(part.endswith(_TEMPORARY_SUFFIX) for part in target.parts):
        checksum_cache.record_checksum(target, writer_id)


def read_first_bytes(path: PathLike, max_bytes: int) -> bytes:
    """Return up to `max_bytes` from the start of `path`, or `b""` if it is not a readable file."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path):  # noqa: PTH113
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - faster than Path.open
                return file.read(max_bytes)
    return b""


def read_bytes(path: PathLike, max_bytes: int) -> bytes:
    try:
        if Path(path).stat().st_size > max_bytes:
            raise FileError(
                f"{path} is over the limit of {max_bytes:,} bytes for its file type; check the path"
            )
        return Path(path).read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {path}: {describe_os_error(error)}") from error


def write_text(path: PathLike, text: str, writer_id: str = "") -> None:
    with atomic_write(path, writer_id) as file:
        file.write(text.encode(errors="backslashreplace"))


def find_files(
    directory: Path, suffixes: Collection[str], is_recursive: bool = True
) -> Iterator[Path]:
    """Yield the files under `directory` with a suffix in `suffixes`, ignoring case, sorted by path.

    Hidden and system entries are skipped, and so are HTK projects, which contain copies of the
    calls. A directory that several symbolic links point to is visited once.
    """

    def warn_skipped(error: OSError) -> None:
        warn(f"skipped {error.filename}: {describe_os_error(error)}")

    def is_visible(name: str) -> bool:
        return not name.startswith(".") and name.lower() not in _SYSTEM_DIRECTORIES

    visited = {directory.resolve()}
    for parent, subdirectories, names in os.walk(directory, onerror=warn_skipped, followlinks=True):
        unvisited = []
        # Real directories sort first, so that the symbolic link is the duplicate that is skipped.
        for name in sorted(
            filter(is_visible, subdirectories), key=lambda n: (Path(parent, n).is_symlink(), n)
        ):
            is_project = all(
                os.path.lexists(Path(parent, name, marker)) for marker in _HTK_PROJECT_FILES
            )
            if not is_project and (real_path := Path(parent, name).resolve()) not in visited:
                visited.add(real_path)
                unvisited.append(name)
        subdirectories[:] = sorted(unvisited) * is_recursive
        matching_names = (
            x for x in names if x[x.rfind(".") :].lower() in suffixes and is_visible(x)
        )
        yield from map(Path(parent).joinpath, sorted(matching_names))


@contextmanager
def atomic_directory(directory: Path, merge: Callable[[Path, Path], object]) -> Iterator[Path]:
    """Yield a temporary sibling of `directory`, and rename it to `directory` on success.

    If `directory` exists, `merge(temporary_directory, directory)` is called instead.
    """
    temporary_directory = directory.with_name(f".{uuid.uuid4().hex}{_TEMPORARY_SUFFIX}")
    try:
        temporary_directory.mkdir(parents=True)
        yield temporary_directory
        written_paths = [
            directory / path.name for path in temporary_directory.iterdir() if path.is_file()
        ]
        merge(temporary_directory, directory) if directory.exists() else temporary_directory.rename(
            directory
        )
        for path in written_paths:
            checksum_cache.record_checksum(path, "")
    except OSError as error:
        raise FileError(f"cannot write {directory}: {describe_os_error(error)}") from error
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
