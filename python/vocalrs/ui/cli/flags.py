"""Decorators that add click parameters, most of them generated from a function's options."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import click

from ..._base.files import check_output_is_not_input
from ..._base.options.declaring import Option, get_declared_options

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path)
_SHORT_FLAGS = {"output": ["-o"], "jobs": ["-j"], "model": ["-m"]}

add_inputs = click.argument("inputs", nargs=-1, required=True, type=PATH)
add_json_flag = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object for each input."
)


def add_plot_flag(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--plot`. The command fails before it starts if that path is also one of its inputs."""

    @wraps(command)
    def check_and_run(**values: Any) -> Any:
        paths = (
            path
            for value in values.values()
            for path in (value if type(value) is tuple else [value])
        )
        if plot_path := values["plot"]:
            check_output_is_not_input(
                plot_path,
                [path for path in paths if isinstance(path, Path) and path is not plot_path],
            )
        return command(**values)

    help_text = "Save a picture of the result: .png, .pdf or .svg."
    return click.option("--plot", type=PATH, help=help_text)(check_and_run)


def add_option_flags(*functions: Any, exclude: tuple[str, ...] = ()) -> Decorator:
    """Add `--json` and a flag for each option of these functions or option groups.

    `exclude` lists option names to omit, and may include "as_json".
    """
    options = {
        name: option
        for function in functions
        for name, option in get_declared_options(function).items()
    }
    flags = [
        _create_flag(name, option)
        for name, option in options.items()
        if option.option_type.parse and name not in exclude
    ]

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for flag in reversed(flags if "as_json" in exclude else [*flags, add_json_flag]):
            command = flag(command)
        return command

    return decorate


def _create_flag(name: str, option: Option) -> Decorator:
    flag, parse = name.replace("_", "-"), option.option_type.parse
    click_arguments: dict[str, Any] = {"type": PATH if parse is Path else parse}
    if parse is bool:
        flag, click_arguments = f"{flag}/--no-{flag}", {"default": None}
    elif parse == [Path]:
        click_arguments = {
            "type": PATH,
            "multiple": True,
            "callback": lambda _, __, paths: paths or None,
        }
    elif parse is dict:
        click_arguments = {"metavar": "ROLE=NAME", "multiple": True, "callback": _parse_pairs}
    elif isinstance(parse, list):
        click_arguments = {"type": tuple(parse), "metavar": "LOW HIGH"}
    elif isinstance(parse, tuple):
        click_arguments = {"type": click.Choice(parse)}
    elif isinstance(parse, FunctionType):
        click_arguments["metavar"] = name.upper()
    return click.option(
        *_SHORT_FLAGS.get(name, ()), f"--{flag}", help=option.description, **click_arguments
    )


def _parse_pairs(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> Any:
    """The values of a repeated ROLE=NAME flag as a dict, or `None` if there are none."""
    mapping = {}
    for pair in pairs:
        role, separator, name = pair.partition("=")
        if not separator:
            raise click.BadParameter(f"expected ROLE=NAME, such as onset=x1, not {pair!r}")
        mapping[role.strip()] = name.strip()
    return mapping or None


def add_output_flag(help_text: str, **click_arguments: Any) -> Decorator:
    """Add `-o`, for a function whose output path is a parameter and not a declared option."""
    return click.option(
        "-o", "--output", type=PATH, help=help_text, show_default=True, **click_arguments
    )
