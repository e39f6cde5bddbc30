"""Model names that are valid for HTK, a shell and any file system."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import count

from .manifest import BACKGROUND

_MAX_STEM_LENGTH = 24
# These would clash with the background model, a project's files, or a Windows device.
_RESERVED = {BACKGROUND, "macros", "hmmdefs", "vfloors", "proto", "con", "nul", "aux", "prn"} | {
    f"{port}{digit}" for port in ("com", "lpt") for digit in range(10)
}


def assign_safe_names(labels: Iterable[str]) -> dict[str, str]:
    """A unique, safe name for each label. A label that is already safe is its own name."""
    stems = {label: _sanitise_label(label) for label in sorted(set(labels))}
    names, used_names = {}, set(_RESERVED)
    for label, stem in sorted(stems.items(), key=lambda pair: pair[0] != pair[1]):
        candidates = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        names[label] = next(name for name in candidates if name not in used_names)
        used_names.add(names[label])
    return {label: names[label] for label in stems}


def _sanitise_label(label: str) -> str:
    letters = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode().lower()
    stem = re.sub(r"[^a-z0-9]+", "_", letters).strip("_")
    return (stem if stem[:1].isalpha() else f"c{stem}")[:_MAX_STEM_LENGTH]
