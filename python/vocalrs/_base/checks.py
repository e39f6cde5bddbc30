"""Validators for user input.

A `Check` takes a parameter's name and its value. It returns the value as a built-in type, or raises
an `OptionError` that names the parameter.
"""

import math
import numbers
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from ..errors import OptionError

Check = Callable[[str, Any], Any]

MAX_STATE_COUNT = 1000
MAX_THREAD_COUNT = 1024


def _is_finite_number(value: object) -> bool:
    if type(value) is float or type(value) is int:
        return abs(value) < 1e300
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def check_positive(name: str, value: Any) -> float:
    if not _is_finite_number(value) or value <= 0:
        raise OptionError(f"{name} must be a number above zero, not {value!r}")
    return float(value)


def check_non_negative(name: str, value: Any) -> float:
    if not _is_finite_number(value) or value < 0:
        raise OptionError(f"{name} must be a number, zero or more, not {value!r}")
    return float(value)


def check_fraction(name: str, value: Any) -> float:
    if not _is_finite_number(value) or not 0 <= value < 1:
        raise OptionError(f"{name} must be from 0 to under 1, such as 0.5 for 50%, not {value!r}")
    return float(value)


def check_probability(name: str, value: Any) -> float:
    if not _is_finite_number(value) or not 0 <= value <= 1:
        raise OptionError(f"{name} must be from 0 to 1, not {value!r}")
    return float(value)


def make_integer_check(minimum: int, maximum: int) -> Callable[[str, Any], int]:
    """Return a check for an integer from `minimum` to `maximum`, inclusive."""

    def check(name: str, value: Any) -> int:
        if (
            not _is_finite_number(value)
            or value != math.floor(value)
            or not minimum <= value <= maximum
        ):
            raise OptionError(
                f"{name} must be a whole number from {minimum} to {maximum}, not {value!r}"
            )
        return int(value)

    return check


def check_boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def make_choice_check(*choices: str) -> Callable[[str, Any], str]:
    def check(name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise OptionError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
        return value

    return check


def check_sequence(name: str, value: Any, example: str) -> list[Any]:
    """Return the items of a non-empty sequence or 1-D array. `example` is shown in the error."""
    is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    if not (is_list or (isinstance(value, np.ndarray) and value.ndim == 1)) or len(value) == 0:
        raise OptionError(f"{name} must be a list such as {example}, not {value!r}")
    return list(value)


def check_band(name: str, value: Any) -> tuple[float, float]:
    edges = check_sequence(name, value, "(2000, 8000)")
    if len(edges) != 2 or not all(map(_is_finite_number, edges)) or not 0 <= edges[0] < edges[1]:
        raise OptionError(f"{name} must be (low, high) in Hz with 0 <= low < high, not {value!r}")
    return float(edges[0]), float(edges[1])


def resolve_thread_count(jobs: Any) -> int:
    """Return the thread count for `jobs`. `None`, or -1 as in joblib, means all available cores."""
    if jobs is not None and not (_is_finite_number(jobs) and jobs == -1):
        return make_integer_check(1, MAX_THREAD_COUNT)("jobs", jobs)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def check_known_names(names: Iterable[str], valid_names: Collection[str], noun: str) -> None:
    """Raise `OptionError`, with the closest match, for a name that is not in `valid_names`."""
    for name in names:
        if name not in valid_names:
            close_matches = get_close_matches(name.lower(), valid_names, n=1)
            advice = (
                f"did you mean {close_matches[0]!r}?"
                if close_matches
                else f"use one of {', '.join(valid_names)}"
            )
            raise OptionError(f"unknown {noun} {name!r}; {advice}")


def check_number(name: str, value: Any) -> float:
    if not _is_finite_number(value):
        raise OptionError(f"{name} must be a number, not {value!r}")
    return float(value)


def make_instance_check(expected_type: Any, description: str = "") -> Check:
    """Return an `isinstance` check. `description` replaces the type's name in the error."""

    def check(name: str, value: Any) -> Any:
        if not isinstance(value, expected_type):
            raise OptionError(
                f"{name} must be a {description or expected_type.__name__}, not {value!r}"
            )
        return value

    return check


def construct_unchecked[Record](record_type: type[Record], **fields: Any) -> Record:
    """Construct a dataclass from valid values without `__init__`, which is ten times faster."""
    record = object.__new__(record_type)
    vars(record).update(fields)
    return record


def allow_none(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def make_sequence_check(check: Check) -> Check:
    return lambda name, values: tuple(
        check(name, x) for x in check_sequence(name, values, "[1, 2]")
    )


def make_mapping_check(check: Check) -> Check:
    """Return a check that applies `check` to each value of a mapping, with its key as the name."""
    return lambda _, values: {name: check(name, value) for name, value in values.items()}


check_string = make_instance_check(str)
check_path = make_instance_check(str | os.PathLike, "path")
