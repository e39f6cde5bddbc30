"""`vocalrs detect` and `vocalrs train-detector`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

import vocalrs

from ..._base.options.declaring import select_options
from ..._base.units import format_count
from ...batch import Row
from . import flags
from .output import print_json, print_message, print_written_paths
from .rows import print_rows


@click.command("detect")
@flags.add_inputs
@flags.add_option_flags(
    vocalrs.survey_rows,
    exclude=("audio", "columns", "label_column", "group_column", "sheet", "tier"),
)
def run_detect(inputs: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Find the calls in recordings of any length. It needs no training.

    An input is a recording or a folder of them. It searches every channel, from infrasound to
    ultrasound, unless --channel, --band or --settings narrows that.
    """
    rows = vocalrs.survey_rows(inputs, progress=True, **options)
    print_rows(_report_call_count(rows, options), as_json, options["output"])


def _report_call_count(rows: Iterable[Row], options: dict[str, Any]) -> Iterator[Row]:
    """Yield `rows`, then print the number of calls and the paths of the additional outputs."""
    call_count = 0
    for row in rows:
        call_count += not row["error"]
        yield row
    print_message(f"Found {format_count(call_count, 'call')}")
    print_written_paths(options, "summary", "passes", "id_csv", "copy_to", "raven")


@click.command("train-detector")
@flags.add_inputs
@click.option("--evaluate", is_flag=True, help="Cross-validate it by recording too.")
@flags.add_plot_flag
@flags.add_option_flags(vocalrs.train_detector, vocalrs.evaluate_detector)
def run_train_detector(
    inputs: tuple[Path, ...], evaluate: bool, plot: Path | None, as_json: bool, **options: Any
) -> None:
    """Learn to tell calls from everything else in their recordings.

    An input is a table of calls, which need no labels, or a folder of tables. --plot evaluates too,
    and draws the ROC and precision-recall curves.
    """
    if not (options["output"] or evaluate or plot):
        raise click.UsageError("give -o NAME.vocalrs, or --evaluate")
    results: dict[str, Any] = {}
    if options["output"]:
        results["detector"] = vocalrs.train_detector(
            inputs, **select_options(vocalrs.train_detector, options)
        )
        print_message(f"Wrote {options['output']}")
    if evaluate or plot:
        scores = vocalrs.evaluate_detector(
            inputs, **select_options(vocalrs.evaluate_detector, options)
        )
        results["evaluation"] = scores
        if plot:
            scores.plot(plot)
    if as_json:
        print_json({name: result.to_dict() for name, result in results.items()})
    else:
        click.echo("\n".join(map(str, results.values())))
