"""HTK label files (HVite's output) from a project that vocalrs exported."""

import re
from pathlib import Path

from ..errors import FileError, TableError
from ..htk import read_labels
from ..htk.manifest import Manifest
from .parsed_table import ParsedRow, ParsedTable

SUFFIXES = (".mlf", ".rec")


def read_htk_labels(path: Path) -> ParsedTable:
    try:
        manifest, files = Manifest.load_for_file(path), read_labels(path)
    except FileError as error:
        raise TableError(str(error).removeprefix(f"{path}, ")) from error
    contents = ParsedTable()
    for pattern, (best, *_) in files.items():
        is_decoded = not pattern.endswith(".lab")
        try:
            if (origin := manifest.origins.get(re.sub(r".*/|\.\w+$", "", pattern))) is None:
                raise ValueError("it is not one of the project's files")
            for onset, offset, label, score in manifest.convert_labels(origin, best):
                entry = ParsedRow(pattern, onset, offset, label, origin.file, origin.group)
                entry.channel, entry.time_expansion = origin.channel, origin.time_expansion
                entry.status = "predicted" if is_decoded else "marked"
                entry.extra = {} if score is None else {"log_likelihood": f"{score:.6g}"}
                contents.entries.append(entry)
        except ValueError as error:
            contents.problems.append(f"{pattern}: {error}")
    return contents
