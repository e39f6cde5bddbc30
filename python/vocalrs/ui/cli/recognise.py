"""The commands classify, annotate, search, embed, export and compare."""

import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import vocalrs

from ..._base.files import check_output_is_not_input
from ..._base.units import format_count
from ...analysis.vectors import write_embeddings
from ...annotations import format_calls_csv
from ...models.export import HVITE_COMMAND
from . import flags
from .output import print_json, print_message, print_result

_add_model_flag = click.option(
    "-m", "--model", type=flags.PATH, help="The model, unless it is the first input."
)


def _load_model(
    inputs: tuple[Path, ...], options: dict[str, Any]
) -> tuple[vocalrs.Model, tuple[Path, ...]]:
    """Return the model and the remaining inputs, and remove the model's flags from `options`."""
    path, config, embedder = map(options.pop, ("model", "config", "embedder"))
    if path is None:
        if len(inputs) < 2 or inputs[0].suffix.lower() != ".vocalrs":
            raise click.UsageError("give a model and an input, as in: INPUT --model NAME.vocalrs")
        path, inputs = inputs[0], inputs[1:]
    for output in filter(None, map(options.get, ("output", "summary", "passes", "id_csv"))):
        check_output_is_not_input(output, filter(None, [path, config, embedder]))
    model = vocalrs.load_model(path, config=config, embedder=embedder)
    if not isinstance(model, vocalrs.Model):
        raise click.UsageError(f"{path} is a detector; pass it to: vocalrs detect --detector")
    return model, inputs


def _run_labelling(
    label_calls: Callable[..., list[vocalrs.Call]], as_json: bool, options: dict[str, Any]
) -> None:
    """Run `label_calls`, print its calls and errors, and exit with 1 if there was an error."""
    errors: list[vocalrs.VocalrsError] = []
    calls, output = label_calls(progress=True, on_error=errors.append, **options), options["output"]
    if errors and all(call.score is None for call in calls):
        calls = []
    if as_json:
        for call in calls:
            print_json(call.to_dict())
    elif not output:
        click.echo(format_calls_csv(calls, Path.cwd()), nl=False)
    for error in errors:
        print_message(f"Error: {error}")
    if output and output.exists() and (calls or not errors):
        unreadable_count = sum(call.score is None for call in calls)
        unlabelled_count = sum(call.label is None for call in calls) - unreadable_count
        details = f", {unlabelled_count:,} of them unlabelled" * bool(unlabelled_count)
        details += f"; {unreadable_count:,} could not be read" * bool(unreadable_count)
        print_message(f"Wrote {output}: {format_count(len(calls), 'call')}{details}")
    sys.exit(int(bool(errors)))


@click.command("classify")
@flags.add_inputs
@_add_model_flag
@flags.add_option_flags(vocalrs.load_model, vocalrs.Model.classify)
def run_classify(inputs: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Give each call a label, and a score that is the chance of its being right.

    An input is a table of calls, a folder of tables or of clips, or a clip of one call.
    """
    model, inputs = _load_model(inputs, options)
    _run_labelling(partial(model.classify, inputs), as_json, options)


@click.command("annotate")
@flags.add_inputs
@_add_model_flag
@flags.add_option_flags(vocalrs.load_model, vocalrs.annotate_many)
def run_annotate(inputs: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Find and label the calls in recordings. A rerun after a kill resumes.

    An input is a recording, a folder of them, or a table of stretches to search.
    """
    _run_labelling(partial(vocalrs.annotate_many, *_load_model(inputs, options)), as_json, options)


@click.command("search")
@click.argument("examples", type=flags.PATH)
@flags.add_inputs
@click.option(
    "--examples",
    "further_examples",
    type=flags.PATH,
    multiple=True,
    help="Further examples, such as a table of hits that you checked. It may be repeated.",
)
@flags.add_option_flags(vocalrs.search)
def run_search(
    examples: Path,
    inputs: tuple[Path, ...],
    further_examples: tuple[Path, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Find more calls like a few examples, best first. A rerun after a kill resumes.

    EXAMPLES is a table of calls, or a folder of tables or of clips. An input is a recording, a
    folder of them, or a table of stretches to search.
    """
    if examples.suffix.lower() == ".vocalrs":
        raise click.UsageError(f"{examples} is a model; search with it by: vocalrs annotate")
    _run_labelling(partial(vocalrs.search, [examples, *further_examples], inputs), as_json, options)


@click.command("embed")
@flags.add_inputs
@flags.add_option_flags(vocalrs.embed, exclude=("output",))
@flags.add_output_flag(
    "A .npy file, or a .csv that also says which call each row is.", required=True
)
def run_embed(inputs: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Turn each call into a vector, so that calls that are alike lie near each other.

    An input is a table of calls, a folder of tables or of clips, or a clip of one call.
    """
    call_count, column_count = write_embeddings(inputs, progress=True, **options)
    if as_json:
        print_json(
            {"output": str(options["output"]), "n_calls": call_count, "n_columns": column_count}
        )
    print_message(
        f"Wrote {options['output']}: {format_count(call_count, 'call')}, of {column_count:,}"
        " numbers each"
    )


@click.command("export")
@flags.add_inputs
@_add_model_flag
@flags.add_output_flag("A new folder.", required=True)
@flags.add_option_flags(vocalrs.load_model, vocalrs.Model.to_htk)
def run_export(inputs: tuple[Path, ...], output: Path, as_json: bool, **options: Any) -> None:
    """Write a diagonal model, and the features of some calls, for HTK's HVite."""
    model, inputs = _load_model(inputs, options)
    model.to_htk(output, inputs, **options)
    if as_json:
        n_calls = len((output / "test.scp").read_text().split())
        print_json({"folder": str(output), "n_calls": n_calls, "command": HVITE_COMMAND})
    print_message(
        f"Wrote {output}. With HTK on PATH, run: cd {shlex.quote(str(output))} && {HVITE_COMMAND}"
    )


@click.command("compare")
@click.argument("truth", type=flags.PATH)
@click.argument("found", type=flags.PATH)
@flags.add_plot_flag
@flags.add_option_flags(vocalrs.compare)
def run_compare(truth: Path, found: Path, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Score found calls against true ones. Each is a table, or a folder of tables.

    The flags about columns and tiers are for TRUTH.
    """
    print_result(result := vocalrs.compare(truth, found, **options), as_json)
    if plot:
        result.plot(plot)
