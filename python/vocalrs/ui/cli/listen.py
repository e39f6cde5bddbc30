"""`vocalrs listen`."""

import sys
from pathlib import Path
from typing import Any

import click

import vocalrs

from ... import batch
from ..._base.options.configs import BatchConfig, SourceConfig
from ..._base.options.declaring import resolve_options
from ..._base.units import format_count, format_time
from ...annotations.sources import resolve_recordings
from ...audio import AUDIBLE_ENDING, build_output_paths
from ...workflows.listening.recording import listen_to_file
from ...workflows.listening.shift import ShiftConfig
from . import flags
from .output import print_json, print_message


@click.command("listen")
@flags.add_inputs
@flags.add_output_flag(
    f"A .wav file, or a folder to get NAME{AUDIBLE_ENDING} for each input.", default="."
)
@flags.add_option_flags(vocalrs.listen)
def run_listen(inputs: tuple[Path, ...], output: Path, as_json: bool, **options: Any) -> None:
    """Make ultrasound or infrasound audible, as an ordinary WAV file.

    An input is a recording or a folder of them.
    """
    ShiftConfig.from_options(resolve_options(vocalrs.listen, options)).check_conflicts()
    output_paths, jobs, failure_count = _map_output_paths(inputs, output), options.pop("jobs"), 0

    def convert_file(file: Path, thread_count: int) -> dict[str, Any]:
        return listen_to_file(file, output=output_paths[file], jobs=thread_count, **options)

    for file, result in zip(
        output_paths,
        batch.Job(BatchConfig(jobs=jobs)).map(convert_file, [*output_paths]),
        strict=True,
    ):
        if isinstance(result, vocalrs.OptionError) and len(output_paths) == 1:
            raise result
        if isinstance(result, vocalrs.VocalrsError):
            failure_count += 1
            file_prefix = "" if str(file) in str(result) else f"{file}: "
            print_message(f"Error: {file_prefix}{result}")
            result = {"error": str(result)}
        else:
            details = f", factor {result['factor']:g}" if result["factor"] else ""
            details += "" if result["channel"] is None else f", from channel {result['channel']}"
            duration = format_time(result["duration_s"])
            print_message(f"Wrote {result['output']}: {duration} by {result['method']}{details}")
        if as_json:
            print_json({"file": str(file), "error": None} | result)
    if failure_count:
        print_message(f"{format_count(failure_count, 'input')} failed")
        sys.exit(1)


def _map_output_paths(inputs: tuple[Path, ...], output: Path) -> dict[Path, Path]:
    """Map each input recording to its output. `output` is a file if it has an extension."""
    files = [call.file for call in resolve_recordings(inputs, SourceConfig())]
    if output.suffix[1:2].isalpha() and not output.is_dir():
        if len(files) > 1:
            raise vocalrs.OptionError(
                f"{output} can hold one recording, not {len(files)}; give -o a directory"
            )
        return dict.fromkeys(files, output)
    output_paths = build_output_paths(files, output, AUDIBLE_ENDING)
    if collisions := {path.resolve() for path in output_paths.values()} & {
        file.resolve() for file in files
    }:
        raise vocalrs.FileError(
            f"{collisions.pop()} is also an input; choose another output directory"
        )
    return output_paths
