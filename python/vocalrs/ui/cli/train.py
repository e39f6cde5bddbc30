"""The commands that learn from labelled calls."""

import shlex
from pathlib import Path
from typing import Any

import click

import vocalrs

from . import flags
from .output import print_message, print_result


@click.command("train")
@flags.add_inputs
@flags.add_output_flag("The model file, NAME.vocalrs.", required=True)
@flags.add_option_flags(vocalrs.train, exclude=("output",))
def run_train(inputs: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Learn to classify calls and to find them, from labelled examples.

    An input is a table of labelled calls, or a folder of tables or of classes.
    """
    print_result(vocalrs.train(inputs, progress=True, **options), as_json, options["output"])


@click.command("evaluate")
@flags.add_inputs
@flags.add_plot_flag
@flags.add_option_flags(vocalrs.evaluate)
def run_evaluate(
    inputs: tuple[Path, ...], plot: Path | None, as_json: bool, **options: Any
) -> None:
    """Cross-validate a classifier on labelled calls, keeping each group together."""
    result = vocalrs.evaluate(inputs, progress=True, **options)
    print_result(result, as_json, options["output"])
    if plot:
        result.plot(plot)


@click.command("tune")
@flags.add_inputs
@flags.add_option_flags(vocalrs.tune)
def run_tune(inputs: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Search around the recommended settings, and keep them unless clearly beaten."""
    print_result(vocalrs.tune(inputs, progress=True, **options), as_json, options["output"])


@click.command("htk")
@flags.add_inputs
@flags.add_output_flag("The project's folder.", required=True)
@flags.add_option_flags(vocalrs.write_htk)
def run_htk(inputs: tuple[Path, ...], output: Path, as_json: bool, **options: Any) -> None:
    """Write a folder in which `bash run.sh` trains HTK and scores it.

    An input is a table of labelled calls, or a folder of tables or of classes.
    """
    project = vocalrs.write_htk(output, inputs, progress=True, **options)
    print_result(project, as_json)
    print_message(
        f"Wrote {output}. With HTK on PATH, run: bash {shlex.quote(str(output / 'run.sh'))}"
    )
