"""HTML for notebooks and web pages. Every cell is escaped."""

from collections.abc import Iterable, Sequence
from html import escape

from .units import format_columns, to_printable

# The `*_ignore` classes stop notebooks from typesetting a label between dollar signs.
_CLASSES = "vocalrs tex2jax_ignore mathjax_ignore"
# (name and value pairs, table rows with the header first, notes). Any of them may be empty.
ReprTables = tuple[Sequence[Sequence[str]], Sequence[Sequence[str]], Sequence[str]]


def escape_text(value: object) -> str:
    return escape(to_printable(value))


def render_table(rows: Iterable[Sequence[object]], header: Sequence[object] = ()) -> str:
    """Return an HTML table. The first cell of each row is a row heading."""
    head = "".join(f"<th>{escape_text(cell)}</th>" for cell in header)
    body = "".join(
        f"<tr><th>{escape_text(first)}</th>"
        f"{''.join(f'<td>{escape_text(cell)}</td>' for cell in rest)}</tr>"
        for first, *rest in rows
    )
    head = head and f"<thead><tr>{head}</tr></thead>"
    return f'<table class="{_CLASSES}">{head}<tbody>{body}</tbody></table>'


def render_notes(lines: Iterable[str]) -> str:
    return "".join(f'<p class="note {_CLASSES}">Note: {escape_text(line)}</p>' for line in lines)


class TableReprMixin:
    """Implements `repr`, `str` and the notebook HTML of a result from its `_tables` method."""

    def _tables(self) -> ReprTables:
        raise NotImplementedError

    def __repr__(self) -> str:
        values, rows, lines = self._tables()
        parts = [
            *map(" ".join, values),
            *[""] * bool(values and rows),
            *format_columns(rows).splitlines(),
        ]
        return "\n".join([*parts, *(f"Note: {line}" for line in lines)])

    def __str__(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str:
        values, rows, lines = self._tables()
        return (
            (render_table(values) if values else "")
            + (render_table(rows[1:], rows[0]) if rows else "")
            + render_notes(lines)
        )
