"""`vocalrs activity` and `vocalrs syntax`."""

from pathlib import Path
from typing import Any

import click

import vocalrs

from ...workflows.studies.history import get_history_effort_path
from . import flags
from .output import print_json, print_result, print_written_paths

_OUTPUT_OPTIONS = ("output", "history", "history_effort", "clock_times", "transitions", "plot")


@click.command("activity")
@flags.add_inputs
@flags.add_plot_flag
@click.option(
    "--count",
    type=click.Choice(["calls", "passes", "buzzes", "minutes"]),
    help="What --plot draws. Default: passes for ultrasound, and otherwise calls.",
)
@flags.add_option_flags(vocalrs.activity)
def run_activity(
    inputs: tuple[Path, ...], plot: Path | None, count: str | None, as_json: bool, **options: Any
) -> None:
    """Count calls and passes by site, night, hour and label, for each hour that was recorded.

    An input is a table of calls, from detect, annotate, search or another program. Give --by as in
    --by site,hour.
    """
    table = vocalrs.activity(inputs, **options)
    for row in table if as_json else ():
        print_json(row)
    if not as_json:
        click.echo(table)
    if plot:
        table.plot(plot, count=count)
    history_effort = options["history"] and get_history_effort_path(options["history"])
    print_written_paths(
        options | {"plot": plot, "history_effort": history_effort}, *_OUTPUT_OPTIONS
    )


@click.command("syntax")
@flags.add_inputs
@flags.add_plot_flag
@flags.add_option_flags(vocalrs.syntax)
def run_syntax(inputs: tuple[Path, ...], plot: Path | None, as_json: bool, **options: Any) -> None:
    """Find the bouts in labelled song, and their transitions, repeats and entropy.

    An input is a table of labelled calls, or a folder of such tables.
    """
    print_result(syntax := vocalrs.syntax(inputs, **options), as_json)
    if plot:
        syntax.plot(plot)
    print_written_paths(options | {"plot": plot}, *_OUTPUT_OPTIONS)
