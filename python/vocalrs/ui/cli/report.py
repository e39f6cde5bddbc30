"""`vocalrs report`."""

from pathlib import Path
from typing import Any

import click

import vocalrs

from . import flags
from .output import exit_with_failure_status, print_message, print_result


@click.command("report")
@flags.add_inputs
@flags.add_output_flag("The page.", default="report.html")
@flags.add_option_flags(vocalrs.write_report)
def run_report(inputs: tuple[Path, ...], output: Path, as_json: bool, **options: Any) -> None:
    """Write one page to share: a survey's results, or a labelled set's settings and measures.

    An input is a recording, a table of calls, or a folder of recordings, tables or classes.
    """
    recommendation = vocalrs.write_report(output, inputs, progress=True, **options)
    if recommendation is None:
        print_message(f"Wrote {output}")
        return
    print_result(recommendation, as_json, output)
    exit_with_failure_status(recommendation.failures)
