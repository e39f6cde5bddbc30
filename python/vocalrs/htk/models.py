"""Hidden Markov models with diagonal Gaussian mixtures, and writing them for HTK."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.files import PathLike, atomic_write
from ..errors import OptionError
from .common import parse_kind, quote_name

Array = NDArray[np.float64]

SELF_LOOP_PROBABILITY = 0.6
# In a binary file these tags are a colon and this byte, and their numbers are binary too.
BINARY_TAGS = {
    "BEGINHMM": 0, "ENDHMM": 2, "NUMMIXES": 3, "NUMSTATES": 4, "STREAMINFO": 5, "VECSIZE": 6,
    "NULLD": 7, "STATE": 15, "MIXTURE": 17, "MEAN": 20, "VARIANCE": 21, "GCONST": 24, "TRANSP": 27,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class State:
    """`means` and `variances` are components by dimensions. A component's weight may be zero."""

    weights: Array
    means: Array
    variances: Array


@dataclass(frozen=True, eq=False)
class Model:
    """`states` are the emitting states. `transitions` also has HTK's entry and exit states."""

    states: tuple[State, ...]
    transitions: Array

    @classmethod
    def prototype(cls, states: int, vector_size: int) -> Model:
        """Left to right, with means of 0 and variances of 1."""
        transitions = SELF_LOOP_PROBABILITY * np.eye(states + 2) + (
            1 - SELF_LOOP_PROBABILITY
        ) * np.eye(states + 2, k=1)
        transitions[0, :2], transitions[-1] = (0, 1), 0
        state = State(np.ones(1), np.zeros((1, vector_size)), np.ones((1, vector_size)))
        return cls((state,) * states, transitions)


@dataclass(frozen=True, eq=False)
class ModelSet:
    """What one file defines. `variances` are its `~v` macros, such as "varFloor1"."""

    models: Mapping[str, Model]
    vector_size: int
    kind: str | None = "USER"
    variances: Mapping[str, Array] = field(default_factory=dict)


def write_models(path: PathLike, models: ModelSet, *, binary: bool = False) -> None:
    """Write a model file. GCONST is left out, so HTK computes it from the variances."""
    with atomic_write(path) as file:
        file.write(encode_models(models, binary))


def encode_models(models: ModelSet, binary: bool = False) -> bytes:
    def encode_tag(name: str, *counts: int, values: ArrayLike = ()) -> bytes:
        numbers = np.asarray(values, float)
        if not np.isfinite(numbers).all():
            raise OptionError(f"a model's {name.lower()} holds a NaN or an infinity")
        if binary:
            head = b":%c" % BINARY_TAGS[name] + np.array(counts, ">i2").tobytes()
            return head + numbers.astype(">f4").tobytes()
        rows = [" ".join(f"{x:.9g}" for x in row) for row in np.atleast_2d(numbers).tolist() if row]
        return ("\n ".join([" ".join([f"<{name}>", *map(str, counts)]), *rows]) + "\n").encode()

    vector_size, parts = models.vector_size, []
    if models.kind is not None:
        if parse_kind(models.kind) is None:
            raise OptionError(
                f"{models.kind!r} is not an HTK feature kind, such as USER or MFCC_0_D"
            )
        parts.append(f"~o <VECSIZE> {vector_size} <{models.kind}> <DIAGC>\n".encode())
    for name, variance in models.variances.items():
        parts += [
            f"~v {quote_name(name)}\n".encode(),
            encode_tag("VARIANCE", len(variance), values=variance),
        ]
    for name, model in models.models.items():
        state_count = len(model.states) + 2
        shape_matches = {
            (s.means.shape == s.variances.shape == (len(s.weights), vector_size))
            for s in model.states
        }
        if shape_matches != {True} or model.transitions.shape != (state_count, state_count):
            raise OptionError(
                f"the arrays of model {name!r} don't fit {state_count - 2} states of size"
                f" {vector_size}"
            )
        parts += [
            f"~h {quote_name(name)}\n".encode(),
            encode_tag("BEGINHMM"),
            encode_tag("NUMSTATES", state_count),
        ]
        for number, state in enumerate(model.states, 2):
            is_mixture = len(state.weights) > 1
            parts += [
                encode_tag("STATE", number),
                encode_tag("NUMMIXES", len(state.weights)) * is_mixture,
            ]
            for i in np.flatnonzero(state.weights).tolist():
                parts.append(encode_tag("MIXTURE", i + 1, values=[state.weights[i]]) * is_mixture)
                parts += [
                    encode_tag("MEAN", vector_size, values=state.means[i]),
                    encode_tag("VARIANCE", vector_size, values=state.variances[i]),
                ]
        parts += [encode_tag("TRANSP", state_count, values=model.transitions), encode_tag("ENDHMM")]
    return b"".join(parts)
