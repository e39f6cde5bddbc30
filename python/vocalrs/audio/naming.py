"""Output paths for jobs that write one file per recording."""

import os
from collections.abc import Callable, Collection, Iterable
from itertools import count
from pathlib import Path

from ..errors import warn


def build_output_paths(
    recordings: Collection[Path], output_directory: Path, ending: str
) -> dict[Path, Path]:
    """Map each recording to a path in `output_directory`, with `ending` in place of its suffix.

    The directory tree is mirrored, so that equal file names do not collide.
    """
    normalised = {file: Path(os.path.normpath(file)) for file in recordings}
    root = _find_common_directory(normalised.values())
    has_equal_stems = len({file.with_suffix("") for file in normalised.values()}) < len(
        set(normalised.values())
    )
    return {
        recording: output_directory
        / (file.parent.relative_to(root) if root else str(file.parent).replace(":", ""))
        / ((file.name if has_equal_stems else file.stem) + ending)
        for recording, file in normalised.items()
    }


def _find_common_directory(files: Iterable[Path]) -> str:
    try:
        return os.path.commonpath({file.parent for file in files})
    except ValueError:  # No recordings, or two Windows drives.
        return ""


def choose_output_subdirectory(
    output_directory: Path,
    recordings: Collection[Path],
    compare_sources: Callable[[Path], Iterable[bool]],
) -> Path:
    """The relative directory in which the recordings' outputs replace no other recording's.

    It is `.`, or else it is named for the recordings' directory. For a candidate,
    `compare_sources` yields whether each output at a conflicting path came from the same recording.
    """
    name = Path(_find_common_directory(Path(os.path.normpath(x)) for x in recordings)).name
    match_counts: dict[Path, int] = {}
    for number in count():
        candidate = Path((name or "recordings") + f"-{number}" * (number > 1)) if number else Path()
        if all(matches := list(compare_sources(candidate))):
            match_counts[candidate] = len(matches)
        if number and not matches:
            break
    subdirectory = max(match_counts, key=match_counts.__getitem__)
    if subdirectory.name:
        warn(
            f"{output_directory} holds outputs of other recordings with the same names, so these"
            f" are under {subdirectory}/"
        )
    return subdirectory
