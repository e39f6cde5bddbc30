"""`vocalrs discover` and `vocalrs calibrate`."""

import sys
from pathlib import Path
from typing import Any

import click

import vocalrs

from . import flags
from .output import print_message, print_result


@click.command("discover")
@flags.add_inputs
@flags.add_plot_flag
@flags.add_option_flags(vocalrs.discover)
def run_discover(
    inputs: tuple[Path, ...], plot: Path | None, as_json: bool, **options: Any
) -> None:
    """Group calls into types, with no labels and no count. Then name them in `vocalrs review`.

    An input is a recording, a folder of recordings or clips, or a table of calls.
    """
    errors: list[vocalrs.VocalrsError] = []
    types = vocalrs.discover(inputs, progress=True, on_error=errors.append, **options)
    print_result(types, as_json, options["output"])
    if plot:
        types.plot(plot)
    for error in errors:
        print_message(f"Error: {error}")
    sys.exit(int(bool(errors)))


@click.command("calibrate")
@flags.add_inputs
@flags.add_plot_flag
@flags.add_option_flags(vocalrs.calibrate)
def run_calibrate(
    inputs: tuple[Path, ...], plot: Path | None, as_json: bool, **options: Any
) -> None:
    """From checked hits, find the score from which a wanted share of them is right.

    An input is a table of hits, of which some are confirmed or rejected.
    """
    print_result(result := vocalrs.calibrate(inputs, **options), as_json)
    if plot:
        result.plot(plot)
