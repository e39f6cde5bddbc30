"""What HTK's formats share: parameter kinds, quoted names, and errors with a position."""

import re

from .._base import files
from .._base.files import PathLike
from ..errors import FileError

MAX_FILE_BYTES = 4_000_000_000
_BASE_KINDS = [
    "WAVEFORM",
    "LPC",
    "LPREFC",
    "LPCEPSTRA",
    "LPDELCEP",
    "IREFC",
    "MFCC",
    "FBANK",
    "MELSPEC",
    "USER",
    "DISCRETE",
    "PLP",
]
_QUALIFIERS = {"0": 0x2000, "E": 0x40, "N": 0x80, "D": 0x100, "A": 0x200, "T": 0x8000, "Z": 0x800}
COMPRESSED = 0x400
CHECKSUMMED = 0x1000

NAME_PATTERN = rb"""\"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|(?:[^\s\\]|\\.)+"""
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")


def build_format_error(path: PathLike, position: str, cause: str) -> FileError:
    return FileError(f"{path}, {position}: {cause}")


def read_bytes(path: PathLike) -> bytes:
    return files.read_bytes(path, MAX_FILE_BYTES)


def parse_kind(kind: str) -> int | None:
    """The code of a parameter kind, or `None` if invalid. Qualifiers may be in any order."""
    base, *qualifiers = kind.upper().split("_")
    flags = _QUALIFIERS | {"C": 0, "K": 0}
    if base not in _BASE_KINDS or not flags.keys() >= set(qualifiers):
        return None
    return _BASE_KINDS.index(base) + sum(flags[letter] for letter in set(qualifiers))


def format_kind(code: int) -> str | None:
    if code & 0x3F >= len(_BASE_KINDS):
        return None
    return "_".join(
        [_BASE_KINDS[code & 0x3F], *(letter for letter, bit in _QUALIFIERS.items() if code & bit)]
    )


def unquote_name(token: bytes) -> str:
    if len(token) > 1 and token[0] == token[-1] and token[:1] in b"\"'":
        token = token[1:-1]
    unescaped = _ESCAPE.sub(
        lambda match: bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1], token
    )
    return unescaped.decode(errors="surrogateescape")


def quote_name(name: str) -> str:
    """`name` in double quotes and in ASCII, with octal escapes as HTK writes them."""
    raw = name.encode(errors="surrogateescape")
    return (
        '"'
        + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in raw)
        + '"'
    )
