"""Checking a project's output directory, and moving a finished project into it."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from ..._base.files import replace_with_backup
from ...errors import FileError
from ...htk.manifest import FILE_NAME

# Everything that a project or its script creates. Overwriting replaces these, and keeps the rest.
_PROJECT_ENTRIES = (
    "README.txt", "code.scp", "dict", "empty.hed", "feat", "gram", "hcopy.cfg",
    "hmm", "hmmlist", "mix", "names.csv", "notes.txt", "options", "project.json", "proto",
    "protos", "rec.mlf", "ref.mlf", "results.txt", "run.sh", "settings.toml", "test.scp",
    "tokens", "train.scp", "wav", "wdnet",
)  # fmt: skip
_SEGMENT_FILE_GLOB = "[cr]" + "[0-9]" * 6 + ".*"


def check_output_directory(directory: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    """Raise `FileError` if writing a project to `directory` would destroy a user's file."""
    if directory.exists() and not directory.is_dir():
        raise FileError(f"{directory} is a file; name a new directory for the project")
    if not overwrite and directory.is_dir() and any(directory.iterdir()):
        raise FileError(
            f"{directory} exists; name a new directory, or pass overwrite=True (--overwrite)"
        )
    clashes = [name for name in _PROJECT_ENTRIES if (directory / name).exists()]
    if clashes and not (directory / FILE_NAME).is_file():
        raise FileError(
            f"{directory} is not a project, so its {clashes[0]} is yours; name another directory"
        )
    for path in inputs:
        if (
            path.resolve().is_relative_to(directory)
            and path.resolve().relative_to(directory).parts[0] in _PROJECT_ENTRIES
        ):
            raise FileError(f"the project would replace its input {path}; name another directory")


def replace_project(temporary_directory: Path, directory: Path) -> None:
    """Move the project in `temporary_directory` over any earlier one in `directory`."""
    backup_directory = temporary_directory / "replaced"
    backup_directory.mkdir()
    for name in {
        *_PROJECT_ENTRIES,
        *(path.name for path in temporary_directory.iterdir() if path != backup_directory),
    }:
        old, new = directory / name, temporary_directory / name
        if name in ("wav", "feat") and old.is_dir():
            # Users add their own recordings here, to decode them.
            for path in old.glob(_SEGMENT_FILE_GLOB):
                path.unlink()
            for path in new.glob("*"):
                shutil.move(path, old)
            continue
        if old.is_file() and new.is_file():
            replace_with_backup(new, old, "")
            continue
        if old.exists():
            shutil.move(old, backup_directory)
        if new.exists():
            shutil.move(new, old)
