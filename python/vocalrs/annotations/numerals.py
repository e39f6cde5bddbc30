"""Parsing numbers with decimal commas, thousands separators, percentages or clock times."""

import math
import re
from collections.abc import Iterable

_MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_DIGIT_GROUP_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_GROUPED_INTEGERS = {
    separator: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{separator}\d{{3}})+") for separator in ".,"
}
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d*)?)")


def infer_decimal_separator(cells: Iterable[str], delimiter: str) -> str | None:
    """Infer the decimal separator of `cells`. Return `None` if `1,234` remains ambiguous."""
    ambiguous_separators = set()
    for cell in cells:
        position = max(cell.rfind("."), cell.rfind(","))
        if position >= 0 and cell[-1].isdigit():
            if not _GROUPED_INTEGERS[cell[position]].fullmatch(cell):
                return cell[position]
            ambiguous_separators.add(cell[position])
    if "," not in ambiguous_separators:
        return "."
    return "," if ambiguous_separators == {","} and delimiter != "," else None


def parse_number(cell: str, decimal_separator: str | None = ".") -> float | None:
    """Parse a number or an h:mm:ss time. Return `None` if it is missing, or raise `ValueError`."""
    if (
        decimal_separator == "."
        and _DECIMAL.fullmatch(cell)
        and math.isfinite(value := float(cell))
    ):
        return value
    if cell.lower() in _MISSING_VALUES:
        return None
    text = _DIGIT_GROUP_SPACE.sub("", cell).replace("\u2212", "-")
    thousands = "." if decimal_separator == "," else ","
    if _GROUPED_INTEGERS[thousands].fullmatch(text.split(decimal_separator or ".")[0]):
        if decimal_separator is None:
            raise ValueError(f"{cell!r} could have a decimal or a thousands comma; use 1234.5")
        text = text.replace(thousands, "")
    text = text.replace(",", ".")
    if clock := _CLOCK_TIME.fullmatch(text):
        hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return 3600 * hours + 60 * minutes + seconds
    if not _DECIMAL.fullmatch(text) or not math.isfinite(value := float(text)):
        raise ValueError(f"{cell!r} is not a number")
    return value


def parse_score(cell: str, decimal_separator: str | None) -> float | None:
    """As `parse_number`, but "91%" is 0.91."""
    if not cell.endswith("%"):
        return parse_number(cell, decimal_separator)
    percentage = parse_number(cell[:-1].rstrip(), decimal_separator)
    return None if percentage is None else round(percentage / 100, 12)
