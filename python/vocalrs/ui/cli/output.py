"""Results go to standard output, and messages to standard error."""

import json
import sys
from collections.abc import Iterable
from typing import Any

import click

from ...errors import NoCallError, VocalrsError


def print_message(message: str) -> None:
    click.echo(message, err=True)


def print_written_paths(options: dict[str, Any], *option_names: str) -> None:
    for path in filter(None, map(options.get, option_names)):
        print_message(f"Wrote {path}")


def print_json(values: dict[str, Any]) -> None:
    click.echo(json.dumps(values, allow_nan=False))


def print_result(result: Any, as_json: bool, output: object = None) -> None:
    print_json(result.to_dict()) if as_json else click.echo(result)
    if output:
        print_message(f"Wrote {output}")


def exit_with_failure_status(failures: Iterable[VocalrsError]) -> None:
    """Exit with 1 if any failure is not a `NoCallError`, and otherwise with 0.

    Real data sets contain calls that are too faint to estimate, and the result does not need them.
    """
    sys.exit(int(any(not isinstance(error, NoCallError) for error in failures)))
