"""The commands that analyse calls."""

from pathlib import Path
from typing import Any

import click

import vocalrs

from ..._base.options.configs import SourceConfig
from ..._base.options.declaring import resolve_options, select_options
from ...annotations.sources import resolve_sources
from . import flags
from .output import exit_with_failure_status, print_message, print_result
from .rows import print_rows


@click.command("estimate")
@flags.add_inputs
@flags.add_plot_flag
@click.option("--htk", type=flags.PATH, help="A folder, to get an HCopy config and a prototype.")
@click.option("--overwrite", is_flag=True, help="Let --htk replace files that differ.")
@flags.add_option_flags(vocalrs.estimate_rows)
def run_estimate(
    inputs: tuple[Path, ...],
    plot: Path | None,
    htk: Path | None,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the frame length, overlap and states for each input.

    An input is a recording, a folder of them, a table of calls, or a contour saved by
    `vocalrs contour -o NAME.npz`. Several give a table; for one answer, use `recommend`.
    """
    sources = resolve_sources(
        inputs,
        SourceConfig.from_options(resolve_options(vocalrs.estimate_rows, options)),
        labelled=False,
    )
    output = options["output"]
    is_single = len(sources) == 1 and sources[0] == inputs[0].absolute()
    if (plot or htk) and len(sources) != 1:
        raise click.UsageError(f"--plot and --htk take one recording or call, not {len(sources)}")
    if output or not is_single or options["scheduler"]:
        print_rows(vocalrs.estimate_rows(sources, progress=True, **options), as_json, output)
        if not (plot or htk):
            return
    estimate = vocalrs.estimate(sources[0], **select_options(vocalrs.estimate, options))
    if is_single and not output:
        print_result(estimate, as_json)
    if plot:
        estimate.plot(plot)
        print_message(f"Wrote {plot}")
    if htk:
        print_message(f"Wrote {' and '.join(map(str, estimate.to_htk(htk, overwrite=overwrite)))}")


@click.command("recommend")
@flags.add_inputs
@flags.add_option_flags(vocalrs.recommend)
def run_recommend(inputs: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Find one set of settings for all the calls, with a row for each class.

    An input is a table of calls, a folder of tables or of classes, or a recording.
    """
    recommendation = vocalrs.recommend(inputs, progress=True, **options)
    print_result(recommendation, as_json, options["output"])
    exit_with_failure_status(recommendation.failures)


@click.command("measure")
@flags.add_inputs
@flags.add_option_flags(vocalrs.measure_rows)
def run_measure(inputs: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Measure each call's duration, frequencies, texture, SNR and interval.

    An input is a table of calls, a folder of tables or of classes, or a recording, whose calls
    are then found first.
    """
    print_rows(vocalrs.measure_rows(inputs, progress=True, **options), as_json, options["output"])
    for path in filter(None, (options["summary"], options["plot"])):
        print_message(f"Wrote {path}")
