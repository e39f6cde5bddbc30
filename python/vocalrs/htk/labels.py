"""Label files, and master label files that hold many of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._base.files import PathLike, write_text
from ..errors import OptionError
from .common import NAME_PATTERN, build_format_error, quote_name, read_bytes, unquote_name

MLF_HEADER = "#!MLF!#"
_TOKEN = re.compile(NAME_PATTERN)
_NUMBER = re.compile(rb"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
_UNQUOTED_NAME = re.compile(r"[A-Za-z][\w\[\]+-]*", re.ASCII)


@dataclass(frozen=True)
class Label:
    """Times are ticks. `auxiliary` holds any further names and scores, such as a state's word."""

    name: str
    start: int | None = None
    end: int | None = None
    score: float | None = None
    auxiliary: tuple[str | float, ...] = ()


def read_labels(path: PathLike) -> dict[str, list[list[Label]]]:
    """For each file pattern, its alternatives (usually one), each a list of labels.

    A plain label file gives one entry, under its own name.
    """
    lines = [
        (n, line.strip()) for n, line in enumerate(read_bytes(path).splitlines(), 1) if line.strip()
    ]
    is_master = bool(lines) and lines[0][1] == MLF_HEADER.encode()
    files: dict[str, list[list[Label]]] = {} if is_master else {Path(path).name: [[]]}
    alternatives = None if is_master else files[Path(path).name]
    for line_number, line in lines[is_master:]:
        tokens = _TOKEN.findall(line)
        try:
            if b"\0" in line or not tokens:
                raise ValueError("this is not a line of labels")
            if alternatives is None:
                if len(tokens) > 1 or _NUMBER.fullmatch(line):
                    raise ValueError('expected a file pattern such as "*/x.lab"')
                # As in HTK, the first entry for a pattern is the one that counts.
                alternatives = [list[Label]()]
                files.setdefault(unquote_name(line), alternatives)
            elif line == b"." and is_master:
                alternatives = None
            elif line == b"///":
                alternatives.append([])
            elif line.startswith(b'"*/') and is_master:
                raise ValueError("the entry before this one has no closing '.'")
            else:
                alternatives[-1].append(_parse_label(tokens))
        except ValueError as error:
            raise build_format_error(path, f"line {line_number}", str(error)) from error
    if is_master and alternatives is not None:
        raise build_format_error(
            path,
            f"line {lines[-1][0]}",
            "the last entry has no closing '.'; the file was cut short",
        )
    return files


def _parse_label(tokens: list[bytes]) -> Label:
    """Parse `[start [end]] name [score] [auxiliary ...]`. Raises `ValueError`."""
    values = [float(token) if _NUMBER.fullmatch(token) else unquote_name(token) for token in tokens]
    time_count = next((i for i, value in enumerate(values) if isinstance(value, str)), 3)
    if time_count > 2:
        raise ValueError("expected up to two times and then a name, in quotes if it is a number")
    times = [round(float(value)) for value in values[:time_count]]
    if times != sorted(times):
        raise ValueError("the label ends before it starts")
    start, end, *_ = *times, None, None
    auxiliary = values[time_count + 1 :]
    score = auxiliary.pop(0) if auxiliary and isinstance(auxiliary[0], float) else None
    return Label(
        str(values[time_count]),
        start,
        end,
        None if score is None else float(score),
        tuple(auxiliary),
    )


def write_labels(path: PathLike, files: Mapping[str, Sequence[Sequence[Label]]]) -> None:
    """Write what `read_labels` returns. A name ending in `.lab` or `.rec` gets a plain file."""

    def format_value(value: str | float) -> str:
        return (
            str(value)
            if not isinstance(value, str) or _UNQUOTED_NAME.fullmatch(value)
            else quote_name(value)
        )

    def format_line(label: Label) -> str:
        cells = (label.start, label.end, label.name, label.score, *label.auxiliary)
        return " ".join(format_value(cell) for cell in cells if cell is not None) + "\n"

    entries = {
        name: "///\n".join("".join(map(format_line, labels)) for labels in alternatives)
        for name, alternatives in files.items()
    }
    if Path(path).suffix not in (".lab", ".rec"):
        write_text(
            path,
            f"{MLF_HEADER}\n"
            + "".join(f"{quote_name(name)}\n{text}.\n" for name, text in entries.items()),
        )
    elif len(entries) == 1:
        write_text(path, entries.popitem()[1])
    else:
        raise OptionError(f"{path} can hold one file's labels, not {len(entries)}; name it .mlf")
