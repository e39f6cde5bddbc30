"""Declaration, validation and documentation of options.

An option group is a TypedDict, which a function takes as `**options: Unpack[Group]`. Each key is
annotated with a Python type, an `OptionType` and an `Option`.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Literal, get_args, get_origin

from .. import checks

# The result of `resolve_options`.
ValidatedOptions = Mapping[str, Any]

# These common options are listed last, in this order.
_COMMON_OPTION_ORDER = (
    "settings channel time_expansion audio columns label_column group_column sheet tier"
    " jobs scheduler progress on_error"
)


@dataclass(frozen=True, eq=False)
class OptionType:
    """How an option's value is validated and parsed.

    Attributes:
        check: Validates the value.
        parse: Converts the text of a command-line flag, or lists the choices. With `None`, the
            option has no flag.
        unit: Shown in the help text.
    """

    check: checks.Check
    parse: Any = None
    unit: str = ""


_UNCHECKED_TYPE = OptionType(lambda _, value: value)


@dataclass(frozen=True, eq=False)
class Option:
    """An option's help text and default.

    Attributes:
        default: A value, or a dict with a value for each `method`.
        unset: Describes the behaviour when neither a value nor a default exists.
    """

    help: str
    default: Any = None
    unset: str = "none"
    option_type: OptionType = _UNCHECKED_TYPE

    @property
    def fixed_default(self) -> Any:
        return None if isinstance(self.default, dict) else self.default

    @cached_property
    def description(self) -> str:
        def format_default(value: object) -> str:
            return self.unset if value is None else repr(value)

        default = format_default(self.default)
        if isinstance(self.default, dict):
            default = ", ".join(
                f"{format_default(x)} for {method}" for method, x in self.default.items()
            )
        unit = self.option_type.unit
        return f"{self.help}{unit and f', in {unit}'}. Default: {default}."


@cache
def get_declared_options(group: Any) -> dict[str, Option]:
    """Return the options of a group, or of a function that takes `**options: Unpack[Group]`."""
    if inspect.isfunction(group):
        return get_declared_options(get_args(group.__annotations__["options"])[0])
    names = sorted(
        group.__annotations__, key=lambda name: f" {_COMMON_OPTION_ORDER} ".find(f" {name} ")
    )
    return {name: _parse_annotation(group.__annotations__[name]) for name in names}


@cache
def _parse_annotation(annotation: Any) -> Option:
    hint, *option_types = get_args(annotation)
    option: Option = option_types.pop()
    if get_origin(hint := (*get_args(hint), hint)[0]) is Literal:
        option_types = [OptionType(checks.make_choice_check(*get_args(hint)), get_args(hint))]
    return replace(option, option_type=option_types[-1]) if option_types else option


def validate_options(group: Any, values: ValidatedOptions) -> dict[str, Any]:
    """Validate each of `values` against `group`, and drop those that are `None`."""
    options = get_declared_options(group)
    checks.check_known_names(values, options, "option")
    return {
        name: options[name].option_type.check(name, x)
        for name, x in values.items()
        if x is not None
    }


def resolve_options(group: Any, keywords: ValidatedOptions) -> dict[str, Any]:
    """Validate `keywords`, and fill in omitted options from `settings`, then from the defaults."""
    explicit_options = validate_options(group, keywords)
    if "settings" in explicit_options:
        explicit_options = explicit_options["settings"].under(
            explicit_options, get_declared_options(group)
        ) | {"settings": keywords["settings"]}
    return _get_defaults(group) | explicit_options


@cache
def _get_defaults(group: Any) -> dict[str, Any]:
    return {
        n: x.default for n, x in get_declared_options(group).items() if x.fixed_default is not None
    }


def select_options(group: Any, validated: ValidatedOptions) -> dict[str, Any]:
    """Return the subset of `validated` that `group` declares."""
    return {name: validated[name] for name in get_declared_options(group) if name in validated}


def document_options[Function: Callable[..., Any]](function: Function) -> Function:
    """Add each of the function's options to its signature and its docstring."""
    options, signature = get_declared_options(function), inspect.signature(function)
    *parameters, _ = (x.replace(annotation=x.empty) for x in signature.parameters.values())
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters += (
        inspect.Parameter(n, keyword, default=x.fixed_default) for n, x in options.items()
    )
    vars(function)["__signature__"] = signature.replace(parameters=parameters)
    lines = "\n".join(map(_format_docstring_entry, options.items()))
    text, *later_sections = re.split(
        r"(?m)^(?=Returns:|Raises:|>>>)", inspect.getdoc(function) or "", maxsplit=1
    )
    function.__doc__ = f"{text.rstrip()}\n\nOptions:\n{lines}\n\n{''.join(later_sections)}"
    return function


@cache
def _format_docstring_entry(item: tuple[str, Option]) -> str:
    name, option = item
    choices = option.option_type.parse if isinstance(option.option_type.parse, tuple) else ()
    choices_text = f" ({', '.join(map(repr, choices))})" * bool(choices)
    text = f"    {name}{choices_text}: {option.description}"
    return textwrap.fill(text, 88, subsequent_indent=" " * 8)
