"""Label checksums. Output tables store them, so that a label edited by a person is detected."""

import unicodedata
import zlib
from contextlib import suppress
from functools import lru_cache


@lru_cache(maxsize=4096)
def format_label_check(status: str, label: str | None) -> str:
    """Return the `label_check` cell: the first letter of `status`, then the CRC-32 of `label`."""
    canonical = (label or "").strip()
    # A spreadsheet rewrites 01 as 1 and true as TRUE, which must not count as an edit.
    with suppress(ValueError):
        canonical = repr(float(canonical.replace(",", ".")))
    canonical = canonical.lower() if canonical.lower() in ("true", "false") else canonical
    return f"{status[0]}{zlib.crc32(canonical.encode(errors='replace')):08x}"


def normalise_text(text: str) -> str:
    """Convert to Unicode NFC, and replace no-break spaces with spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


@lru_cache(maxsize=4096)
def compute_label_checksums(label: str | None) -> tuple[str, ...]:
    """Return the distinct checksums of `label` unchanged, normalised, and in Unicode NFD."""
    text = label or ""
    forms = (text, normalise_text(text), unicodedata.normalize("NFD", text))
    return tuple(dict.fromkeys(format_label_check("marked", form)[1:] for form in forms))
