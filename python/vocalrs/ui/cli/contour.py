"""`vocalrs contour`."""

import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import click

import vocalrs

from ... import batch
from ..._base.files import atomic_write, check_output_is_not_input
from ..._base.options.common import TableOptions
from ..._base.options.configs import SourceConfig
from ..._base.options.declaring import resolve_options, select_options
from ..._base.paths import format_relative_path
from ..._base.spreadsheet import format_csv_line
from ...analysis.contour.contour import CSV_HEADER
from ...annotations.sources import resolve_sources
from . import flags
from .output import exit_with_failure_status, print_json, print_message

NumberedContour = tuple[int, Path | vocalrs.Call, vocalrs.Contour]


@click.command("contour")
@flags.add_inputs
@flags.add_output_flag("A .csv table, or for one input an .npz file for `estimate`.")
@flags.add_option_flags(vocalrs.instantaneous_frequency, TableOptions)
def run_contour(
    inputs: tuple[Path, ...], output: Path | None, as_json: bool, **options: Any
) -> None:
    """Track frequency, bandwidth and power through recordings or calls.

    An input is a recording, a folder of them, or a table of calls. Prints a CSV table, unless -o or
    --json is given. With several, each row also has its file and its call's number and label.
    """
    table_options = resolve_options(TableOptions, select_options(TableOptions, options))
    sources = resolve_sources(
        inputs, SourceConfig.from_options(table_options | {"output": output}), labelled=False
    )
    contour_options = select_options(vocalrs.instantaneous_frequency, options)
    if output:
        check_output_is_not_input(output, filter(None, [options["settings"]]))
    if sources == [inputs[0].absolute()]:
        _output_contour(
            vocalrs.instantaneous_frequency(sources[0], **contour_options), output, as_json
        )
    elif output and output.suffix.lower() != ".csv":
        raise click.UsageError("several contours go in one table; give -o a name that ends in .csv")
    else:
        _output_contours(sources, contour_options, output, as_json)


def _output_contour(contour: vocalrs.Contour, output: Path | None, as_json: bool) -> None:
    if output:
        contour.save(output)
        print_message(f"Wrote {output}")
    if as_json:
        print_json(contour.to_dict())
    elif not output:
        contour.write_csv(sys.stdout)


def _output_contours(
    sources: list[Path | vocalrs.Call], options: dict[str, Any], output: Path | None, as_json: bool
) -> None:
    """Track all `sources` into one table. A failed source is reported, and the others continue."""
    failures = []

    def track_contour(source: Path | vocalrs.Call, thread_count: int) -> vocalrs.Contour:
        call_options: dict[str, Any] = options | {"jobs": thread_count}
        return vocalrs.instantaneous_frequency(source, **call_options)

    def generate_contours() -> Iterator[NumberedContour]:
        outcomes = zip(
            sources, batch.run_batch(track_contour, sources, options.get("jobs")), strict=True
        )
        for number, (source, result) in enumerate(outcomes, 1):
            if isinstance(result, vocalrs.OptionError):
                raise result
            if isinstance(result, vocalrs.VocalrsError):
                print_message(f"Error: {result}")
                failures.append(result)
                continue
            if as_json:
                print_json({"call": number, "call_label": _get_label(source)} | result.to_dict())
            yield number, source, result

    if output:
        with atomic_write(output) as file, io.TextIOWrapper(file, "utf-8", "replace", "") as text:
            _write_csv(generate_contours(), text, output)
        print_message(f"Wrote {output}")
    else:
        _write_csv(generate_contours(), None if as_json else sys.stdout)
    exit_with_failure_status(failures)


def _get_label(source: Path | vocalrs.Call) -> str | None:
    return source.label if isinstance(source, vocalrs.Call) else None


def _write_csv(
    results: Iterable[NumberedContour], stream: IO[str] | None, output: Path | None = None
) -> None:
    """Consume `results`, and write them to `stream` unless that is `None`."""
    if stream:
        stream.write(format_csv_line(["file", "call", "call_label", *CSV_HEADER]))
    for number, source, contour in results:
        if stream:
            file = (
                format_relative_path(str(contour.file), output.parent) if output else contour.file
            )
            row_prefix = format_csv_line([str(file), number, _get_label(source)]).rstrip("\r\n")
            stream.writelines(
                f"{row_prefix},{row}\n"
                for chunk in contour.csv_rows()
                for row in chunk.splitlines()
            )
