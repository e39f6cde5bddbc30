"""Text formatting of times, frequencies, counts, lists and tables."""

from collections.abc import Sequence


def _format_3_digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def choose_time_unit(seconds: float) -> tuple[float, str]:
    """Return the factor from seconds to a suitable display unit, and that unit's symbol."""
    return (1.0, "s") if seconds >= 0.9995 else (1e3, "ms")


def choose_frequency_unit(hertz: float) -> tuple[float, str]:
    """Return the factor from Hz to a suitable display unit, and that unit's symbol."""
    return (1e-3, "kHz") if hertz >= 999.5 else (1.0, "Hz")


def format_time(seconds: float) -> str:
    factor, unit = choose_time_unit(seconds)
    return f"{_format_3_digits(seconds * factor)} {unit}"


def format_band(band: tuple[float, float]) -> str:
    factor, unit = choose_frequency_unit(band[1])
    if 0 < band[0] * factor < 0.1 < band[0]:
        return f"{_format_3_digits(band[0])} Hz-{_format_3_digits(band[1] * factor)} {unit}"
    return f"{_format_3_digits(band[0] * factor)}-{_format_3_digits(band[1] * factor)} {unit}"


def format_number(value: float) -> str:
    """Format an integer or a value from 100 in full, and others to 3 significant digits."""
    return (
        f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 100 else _format_3_digits(value)
    )


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_list(lines: Sequence[str], max_count: int = 100) -> str:
    """Format up to `max_count` of `lines`, each on a new indented line, and count the remainder."""
    overflow = [f"and {len(lines) - max_count:,} more"] if len(lines) > max_count else []
    return "".join(f"\n  {line}" for line in (*lines[:max_count], *overflow))


def format_columns(table: Sequence[Sequence[str]]) -> str:
    """Format rows of cells as lines with left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in table)


def to_printable(name: object) -> str:
    """Return `str(name)` with `?` for the undecodable bytes that a file name may contain."""
    return str(name).encode(errors="replace").decode()
