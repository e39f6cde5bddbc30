"""Gaussian mixtures and HMMs over arrays of features. A plain mixture is an HMM with one state."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core, htk
from ._base import checks
from ._base.store import part
from .errors import OptionError

Array = NDArray[np.float64]
Frames = NDArray[np.float32]
Covariance = Literal["diagonal", "full", "shared"]
check_covariance = checks.make_choice_check(*get_args(Covariance))

MAX_DIMS = 1250
MAX_NODES = 2001
# Larger features would overflow single precision when squared.
_MAX_FEATURE_MAGNITUDE = 1e9


@dataclass(frozen=True)
class Rules:
    """The parameters of Baum-Welch training. The defaults apply no regularisation.

    Attributes:
        floor, ridge: For each dimension, the minimum variance, and a term added to every variance.
        shrinkage: The fraction by which every correlation is reduced.
        arc_prior: Added to the count of every arc that exists, so that none falls to zero.
        tolerance: Training has converged when a pass gains less log likelihood than this per frame.
    """

    floor: Sequence[float] = ()
    ridge: Sequence[float] = ()
    shrinkage: float = 0.0
    arc_prior: float = 0.0
    most_passes: int = 20
    tolerance: float = 1e-3


class Fit(NamedTuple):
    """`log_likelihoods` are from before each pass. Reaching `most_passes` is not converging."""

    models: HmmSet
    log_likelihoods: list[float]
    converged: bool


class Segment(NamedTuple):
    """`end` is exclusive. `score` includes the log probability of the link into `node`."""

    node: int
    start: int
    end: int
    score: float


check_array = checks.make_instance_check(np.ndarray, "stored array")


@part(
    "hmm_set",
    transitions=checks.make_sequence_check(check_array),
    sizes=checks.make_sequence_check(checks.check_number),
    **dict.fromkeys(("weights", "means", "covariances"), check_array),
    covariance=check_covariance,
)
@dataclass(frozen=True, eq=False)
class HmmSet:
    """HMMs over one type of feature. States are ordered by model, and Gaussians by state.

    Attributes:
        transitions: For each model, HTK's square matrix: the entry, the states, then the exit.
        sizes: Each state's number of Gaussians.
        covariances: A row of variances for each Gaussian, a matrix for each, or one for all.

    >>> rise = np.linspace(0, 1, 20)[:, None]
    >>> models, _ = HmmSet.start([[rise], [rise[::-1]]], [(3, 1), (3, 1)])
    >>> models.trained([[rise], [rise[::-1]]]).models.scores([rise**2]).argmax().item()
    0
    """

    transitions: tuple[Array, ...]
    sizes: tuple[int, ...]
    weights: Array
    means: Array
    covariances: Array
    covariance: Covariance = "diagonal"

    def __post_init__(self) -> None:
        check_covariance("covariance", self.covariance)
        object.__setattr__(self, "transitions", tuple(map(_to_float64, self.transitions)))
        object.__setattr__(self, "sizes", tuple(map(int, self.sizes)))
        for name in ("weights", "means", "covariances"):
            object.__setattr__(self, name, _to_float64(getattr(self, name)))
        probabilities = np.concatenate([self.weights.ravel(), *map(np.ravel, self.transitions)])
        if not (
            self.means.ndim == 2
            and 0 < self.dims <= MAX_DIMS
            and all(x.ndim == 2 and 2 < len(x) == x.shape[1] for x in self.transitions)
            and sum(self.states) == len(self.sizes)
            and min(self.sizes, default=0) > 0
            and self.weights.shape == (sum(self.sizes),) == self.means.shape[:1]
            and self.covariances.shape
            == _get_covariance_shape(self.covariance, len(self.weights), self.dims)
        ):
            raise OptionError(
                f"the models' arrays do not fit one another: there are {len(self.transitions)}"
                f" transition matrices and {len(self.sizes)} sizes, and the shapes are weights"
                f" {self.weights.shape}, means {self.means.shape} and covariances"
                f" {self.covariances.shape}"
            )
        if not (
            ((probabilities >= 0) & (probabilities <= 1.01)).all()
            and (np.abs(self.means) < _MAX_FEATURE_MAGNITUDE).all()
            and (np.abs(self.covariances) < _MAX_FEATURE_MAGNITUDE**2).all()
        ):
            raise OptionError("the models hold a NaN, an infinity or an impossible probability")

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def dims(self) -> int:
        return int(self.means.shape[1])

    @property
    def states(self) -> list[int]:
        """Each model's number of states."""
        return [len(matrix) - 2 for matrix in self.transitions]

    @cached_property
    def engine(self) -> _core.HmmScorer:
        return _core.HmmScorer(self)

    @cached_property
    def peak(self) -> float:
        """The log density at any Gaussian's mean, for a shared covariance."""
        return -0.5 * float(np.linalg.slogdet(2 * np.pi * self.covariances)[1])

    @classmethod
    def start(
        cls,
        examples: Sequence[Sequence[ArrayLike]],
        shapes: Sequence[tuple[int, int]],
        covariance: Covariance = "diagonal",
        *,
        jobs: int | None = None,
    ) -> tuple[HmmSet, Array]:
        """Left-to-right models to train from, and each dimension's variance over all frames.

        Args:
            examples: For each model, its arrays of frames by features.
            shapes: For each model, its number of states, and of Gaussians per state.
        """
        sequences = _check_examples(examples, len(shapes))
        dims, check_count = (
            sequences[0][0].shape[1],
            checks.make_integer_check(1, checks.MAX_STATE_COUNT),
        )
        checks.make_integer_check(1, MAX_DIMS)("the number of features", dims)
        shapes = [
            (check_count("n_states", state_count), check_count("mixtures", mixture_count))
            for state_count, mixture_count in shapes
        ]
        thread_count = checks.resolve_thread_count(jobs)
        flat, variances = _core.initialise_models(sequences, dims, shapes, covariance, thread_count)
        return _build_hmm_set(flat, dims, covariance), np.array(variances)

    @classmethod
    def from_htk(cls, stored: htk.ModelSet) -> HmmSet:
        """The models of `htk.read_models`, in their order there."""
        states = [state for model in stored.models.values() for state in model.states]
        if not states:
            raise OptionError("the HTK file defines no model")
        return cls(
            tuple(model.transitions for model in stored.models.values()),
            tuple(len(state.weights) for state in states),
            np.concatenate([state.weights for state in states]),
            np.vstack([state.means for state in states]),
            np.vstack([state.variances for state in states]),
        )

    def to_htk(self, names: Sequence[str], kind: str = "USER") -> htk.ModelSet:
        """For `htk.write_models`, with a name for each model."""
        if self.covariance != "diagonal":
            raise OptionError(f"only diagonal models go to HTK, and these are {self.covariance}")
        split_indices = np.cumsum(self.sizes)[:-1]
        state_arrays = (
            np.split(x, split_indices) for x in (self.weights, self.means, self.covariances)
        )
        states = map(htk.State, *state_arrays, strict=True)
        models = [htk.Model(tuple(islice(states, len(x) - 2)), x) for x in self.transitions]
        return htk.ModelSet(dict(zip(names, models, strict=True)), self.dims, kind)

    def trained(
        self,
        examples: Sequence[Sequence[ArrayLike]],
        rules: Rules | None = None,
        *,
        jobs: int | None = None,
    ) -> Fit:
        """Baum-Welch from these models. The result is the same for any number of threads."""
        sequences, thread_count = (
            _check_examples(examples, len(self.states)),
            checks.resolve_thread_count(jobs),
        )
        flat, scores, converged = _core.train_models(
            self, sequences, rules or Rules(), thread_count
        )
        return Fit(_build_hmm_set(flat, self.dims, self.covariance), scores, converged)

    def scores(self, sequences: Iterable[ArrayLike], *, jobs: int | None = None) -> Array:
        """Viterbi log likelihoods, sequences by models, with minus infinity where no path fits."""
        return self.engine.score_sequences(
            list(map(_check_frames, sequences)), checks.resolve_thread_count(jobs)
        )

    def align(self, frames: ArrayLike, model: int = 0) -> tuple[float, NDArray[np.uintp]]:
        """One model's Viterbi score, and each frame's state from 0."""
        return self.engine.align(_check_frames(frames), self._check_model_index("model", model))

    def frame_scores(self, frames: ArrayLike, *, jobs: int | None = None) -> Frames:
        """Log likelihoods, frames by states."""
        return self.engine.score_frames(_check_frames(frames), checks.resolve_thread_count(jobs))

    @cached_property
    def _check_model_index(self) -> checks.Check:
        return checks.make_integer_check(0, len(self.transitions) - 1)


class Decoder:
    """Finds the best sequence of models for a stream of frames, in bounded memory.

    Args:
        links, starts: The log probabilities of going from each node to each, and of starting.
        nodes: The model at each node. By default each model is one.
        cut: The log probability of the stream starting or ending inside a model.

    For example, as `HVite -p -20` does with a loop of all the models::

        Decoder(models, links=-20, starts=-20).push(features).segments()
    """

    def __init__(
        self,
        models: HmmSet,
        links: ArrayLike = 0.0,
        starts: ArrayLike = 0.0,
        *,
        nodes: Sequence[int] | None = None,
        cut: float = -math.inf,
    ) -> None:
        model_indices = range(len(models.states)) if nodes is None else nodes
        nodes = [models._check_model_index("model", index) for index in model_indices]
        node_count = checks.make_integer_check(1, MAX_NODES)("the number of nodes", len(nodes))
        start_scores, link_scores = (
            np.full(node_count, starts, float),
            np.full((node_count, node_count), links, float),
        )
        self._models = models
        self._core = models.engine.create_decoder(
            nodes, start_scores.tolist(), link_scores.ravel().tolist(), cut
        )

    def push(
        self, frames: ArrayLike, models: HmmSet | None = None, *, jobs: int | None = None
    ) -> Decoder:
        """Take the next frames. `models` may give other Gaussians for the same states."""
        models = models or self._models
        if models.states != self._models.states:
            raise OptionError("a decoder's models must keep their states")
        self._core.push(models.engine, _check_frames(frames), checks.resolve_thread_count(jobs))
        return self

    def segments(self) -> list[Segment]:
        """The best path through the frames pushed so far. It is empty if no path fits them."""
        return [Segment(*segment) for segment in self._core.get_segments()]


def _to_float64(values: ArrayLike) -> Array:
    return np.ascontiguousarray(values, np.float64)


def _check_frames(values: ArrayLike) -> Frames:
    frames = np.ascontiguousarray(values, np.float32)
    if frames.ndim != 2 or not frames.size:
        raise OptionError(f"features must be frames by columns, not of shape {frames.shape}")
    return frames


def _check_examples(
    examples: Sequence[Sequence[ArrayLike]], model_count: int
) -> list[list[Frames]]:
    if not 0 < len(examples) == model_count or not all(len(sequences) for sequences in examples):
        raise OptionError(f"give one or more examples for each of the {model_count} models")
    return [list(map(_check_frames, sequences)) for sequences in examples]


def _get_covariance_shape(covariance: str, gaussian_count: int, dims: int) -> tuple[int, ...]:
    shapes = {"diagonal": (gaussian_count, dims), "full": (gaussian_count, dims, dims)}
    return shapes.get(covariance, (dims, dims))


def _build_hmm_set(flat: Mapping[str, Any], dims: int, covariance: Covariance) -> HmmSet:
    """Reshape the flat arrays that the core returns."""
    return HmmSet(
        tuple(matrix.reshape(math.isqrt(matrix.size), -1) for matrix in flat["transitions"]),
        flat["sizes"],
        flat["weights"],
        flat["means"].reshape(-1, dims),
        flat["covariances"].reshape(_get_covariance_shape(covariance, len(flat["weights"]), dims)),
        covariance,
    )
