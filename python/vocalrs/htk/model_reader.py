"""Reading model files, in which text and binary may be mixed."""

import re
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .._base.files import PathLike
from .common import (
    NAME_PATTERN,
    build_format_error,
    format_kind,
    parse_kind,
    read_bytes,
    unquote_name,
)
from .models import BINARY_TAGS, Array, Model, ModelSet, State

MAX_COUNT = 2000
_TOKEN = re.compile(rb"\s*(?:<([\w]+)>|:(.)|(~[A-Za-z]))", re.DOTALL)
_NAME = re.compile(rb"\s*(%s)" % NAME_PATTERN.replace(rb"[^\s\\]", rb"[^\s<\\]"))
_NUMBER = re.compile(rb"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)(?=[\s<~]|\Z)")
_TAG_NAMES = {code: name for name, code in BINARY_TAGS.items()}
_PROBABILITY_SUM_TOLERANCE = 0.011


def read_models(path: PathLike) -> ModelSet:
    """Read a text or binary model file with diagonal covariances and one stream.

    Parts tied by `~s`, `~m`, `~u`, `~v` and `~t` macros are given to each model that uses them.
    """
    return _Parser(path).parse()


class _Parser:
    """A recursive-descent parser. `is_binary` describes the most recent tag, and so its numbers."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.data = path, read_bytes(path)
        self.position, self.is_binary = 0, False
        self.vector_size, self.kind = 0, ""
        self.macros: dict[str, dict[str, Any]] = {}

    def parse(self) -> ModelSet:
        readers = {
            "~h": self.read_model,
            "~s": self.read_state,
            "~m": self.read_gaussian,
            "~u": self.read_mean,
            "~v": self.read_variance,
            "~t": self.read_transitions,
        }
        while macro := self.peek():
            if macro == "BEGINHMM":
                # HTK names a model that has no ~h after its file.
                self.macros.setdefault("~h", {})[re.split(r"[/\\]", str(self.path))[-1]] = (
                    self.read_model()
                )
            elif self.accept("~o"):
                self.read_options()
            elif macro in readers and self.accept(macro):
                name = self.read_name()
                if name in self.macros.setdefault(macro, {}):
                    self.fail(f"{macro} {name!r} is defined twice")
                self.macros[macro][name] = readers[macro]()
            else:
                self.fail(f"found {macro}, which is out of place or not supported")
        if self.data[self.position :].strip() or not self.vector_size:
            self.fail("expected an HTK macro such as ~o or ~h")
        return ModelSet(
            self.macros.get("~h", {}),
            self.vector_size,
            self.kind or None,
            self.macros.get("~v", {}),
        )

    def fail(self, cause: str) -> NoReturn:
        error_position = len(self.data) - len(self.data[self.position :].lstrip())
        line = self.data.count(b"\n", 0, error_position) + 1
        ending = "; the file was cut short" * (error_position == len(self.data))
        raise build_format_error(
            self.path,
            f"byte {error_position}" if self.is_binary else f"line {line}",
            cause + ending,
        )

    def peek(self) -> str | None:
        if not (match := _TOKEN.match(self.data, self.position)):
            return None
        if match[2]:
            return _TAG_NAMES.get(match[2][0], f"binary tag {match[2][0]}")
        return match[1].decode().upper() if match[1] else match[3].decode().lower()

    def accept(self, tag: str) -> bool:
        if self.peek() != tag or not (match := _TOKEN.match(self.data, self.position)):
            return False
        self.position, self.is_binary = match.end(), bool(match[2])
        return True

    def expect(self, tag: str) -> None:
        if not self.accept(tag):
            self.fail(f"expected <{tag}>" + (f", not {other}" if (other := self.peek()) else ""))

    def read_name(self) -> str:
        if not (match := _NAME.match(self.data, self.position)):
            self.fail("expected a name")
        self.position = match.end()
        return unquote_name(match[1])

    def read_numbers(self, count: int, binary_type: str = ">f4") -> Array:
        if self.is_binary:
            end = self.position + count * np.dtype(binary_type).itemsize
            if end > len(self.data):
                self.fail(f"{count:,} numbers are claimed, but the file ends first")
            with np.errstate(invalid="ignore"):
                values = np.frombuffer(self.data, binary_type, count, self.position).astype(float)
            self.position = end
        else:
            parsed_values = []
            for _ in range(count):
                if not (match := _NUMBER.match(self.data, self.position)):
                    self.fail("expected a number")
                parsed_values.append(float(match[1]))
                self.position = match.end()
            values = np.array(parsed_values)
        if not np.isfinite(values).all():
            self.fail("a value before here is NaN or infinite")
        return values

    def read_count(self, min_value: int = 1, max_value: int = MAX_COUNT) -> int:
        start, value = self.position, self.read_numbers(1, ">i2")[0]
        if not (min_value <= value <= max_value and value.is_integer()):
            self.position = start
            self.fail(f"expected a whole number from {min_value} to {max_value}, not {value:.0f}")
        return int(value)

    def read_dimension(self) -> int:
        """Read a vector size, which must equal any that was read before."""
        self.vector_size = self.read_count(self.vector_size or 1, self.vector_size or MAX_COUNT)
        return self.vector_size

    def read_tied[Part](self, macro: str, read: Callable[[], Part]) -> Part:
        """Read a component with `read`, or resolve a reference to a `macro` that defines it."""
        if not self.accept(macro):
            return read()
        if (name := self.read_name()) not in self.macros.get(macro, {}):
            self.fail(f"{macro} {name!r} is not defined in this file; join its macros to it")
        part: Part = self.macros[macro][name]
        return part

    def read_options(self) -> None:
        while tag := self.peek():
            if self.accept("STREAMINFO"):
                self.read_count(1, 1)
                self.read_dimension()
            elif self.accept("VECSIZE"):
                self.read_dimension()
            elif (code := parse_kind(tag)) is not None and self.accept(tag):
                self.kind = format_kind(code) or ""
            elif self.accept("HMMSETID"):
                self.read_name()
            elif not (self.accept("NULLD") or self.accept("DIAGC")):
                return

    def read_mean(self) -> Array:
        self.expect("MEAN")
        return self.read_numbers(self.read_dimension())

    def read_variance(self) -> Array:
        self.expect("VARIANCE")
        if ((values := self.read_numbers(self.read_dimension())) < 0).any():
            self.fail("a variance before here is negative")
        return values

    def read_gaussian(self) -> tuple[Array, Array]:
        parts = self.read_tied("~u", self.read_mean), self.read_tied("~v", self.read_variance)
        if self.accept("GCONST"):
            self.read_numbers(1)
        return parts

    def read_state(self) -> State:
        count = self.read_count() if self.accept("NUMMIXES") else 1
        components = {}
        while self.accept("MIXTURE"):
            index, weight = self.read_count(1, count) - 1, self.read_numbers(1)[0]
            components[index] = (weight, *self.read_tied("~m", self.read_gaussian))
        components = components or {0: (1.0, *self.read_tied("~m", self.read_gaussian))}
        # HTK leaves out the components whose weight has fallen to zero.
        state = State(
            np.zeros(count), np.zeros((count, self.vector_size)), np.ones((count, self.vector_size))
        )
        for i, (weight, mean, variance) in components.items():
            state.weights[i], state.means[i], state.variances[i] = weight, mean, variance
        if state.weights.min() < 0 or abs(state.weights.sum() - 1) > _PROBABILITY_SUM_TOLERANCE:
            self.fail("the mixture weights before here don't sum to 1")
        return state

    def read_transitions(self) -> Array:
        self.expect("TRANSP")
        count = self.read_count(3)
        matrix = self.read_numbers(count * count).reshape(count, count)
        if (
            matrix.min() < 0
            or (np.abs(matrix[:-1].sum(axis=1) - 1) > _PROBABILITY_SUM_TOLERANCE).any()
        ):
            self.fail("a row of the transitions before here does not sum to 1")
        return matrix

    def read_model(self) -> Model:
        self.expect("BEGINHMM")
        self.read_options()
        self.expect("NUMSTATES")
        count, states = self.read_count(3), {}
        self.read_options()
        for _ in range(count - 2):
            self.expect("STATE")
            number = self.read_count(2, count - 1)
            states[number] = self.read_tied("~s", self.read_state)
        transitions = self.read_tied("~t", self.read_transitions)
        if len(states) != count - 2 or len(transitions) != count:
            self.fail(f"the states and transitions before here don't fit <NUMSTATES> {count}")
        self.expect("ENDHMM")
        return Model(tuple(states[number] for number in sorted(states)), transitions)
