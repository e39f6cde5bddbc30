"""Kernel ridge regression on whitened embeddings, whose norms are at most 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base import checks
from .._base.store import part
from ..errors import OptionError
from ..extraction.embedding.space import round_to_float16
from ..hmm import Array, Frames, check_array


@part("kernel_ridge", points=check_array, weights=check_array, sharpness=checks.check_positive)
@dataclass(frozen=True, eq=False)
class KernelRidge:
    """The kernel is `exp(gamma * (a @ b - 1))`. `weights` has a row for each of `points`."""

    points: Array
    weights: Array
    gamma: float

    def __post_init__(self) -> None:
        if not (
            self.points.ndim == self.weights.ndim == 2
            and len(self.points) == len(self.weights)
            and np.abs(self.points).max(initial=0) <= 1.01
            and max(self.gamma, np.abs(self.weights).max(initial=0)) < 1e6
        ):
            raise OptionError(
                f"inconsistent kernel ridge: points has shape {self.points.shape} and weights has"
                f" {self.weights.shape}; they need equal row counts, and values within range"
            )

    @classmethod
    def fit(
        cls, points: Frames, targets: NDArray[np.floating], sample_penalties: Array, gamma: float
    ) -> KernelRidge:
        """Solve `(K + diag(sample_penalties)) @ weights = targets`.

        `points` has shape (sample_count, axis_count). A greater penalty gives a sample less weight.
        """
        kernel = _compute_kernel(points, points, gamma)
        np.fill_diagonal(kernel, 1 + sample_penalties)
        weights = np.linalg.solve(kernel, targets.astype(np.float32))
        return cls(round_to_float16(points), weights.astype(float), gamma)

    @cached_property
    def _float32_arrays(self) -> tuple[Frames, Frames]:
        return self.points.astype(np.float32), self.weights.astype(np.float32)

    def predict(self, points: Frames) -> Array:
        training_points, weights = self._float32_arrays
        return _core.multiply_matrices(
            _compute_kernel(points, training_points, self.gamma), weights
        ).astype(np.float64)

    def has_shape(self, axis_count: int, target_count: int) -> bool:
        return (self.points.shape[1], self.weights.shape[1]) == (axis_count, target_count)


def _compute_kernel(a: Frames, b: Frames, gamma: float) -> Frames:
    kernel = _core.multiply_matrices(a, b.T)
    kernel -= 1
    np.minimum(kernel, 0, out=kernel)
    kernel *= gamma
    np.exp(kernel, out=kernel)
    return kernel
