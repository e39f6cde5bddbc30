"""A low-dimensional projection in which embeddings are compared, fitted to the user's calls."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ... import _core
from ..._base import checks
from ..._base.store import part
from ...errors import OptionError
from ...hmm import Array, Frames, check_array
from .embedders import Blocks

# Extra axes that the subspace iteration computes, for accuracy.
_OVERSAMPLING_AXIS_COUNT = 16
_NEIGHBOUR_COUNT = 3
# About this many points are used to estimate the differences between neighbours.
_MAX_QUERY_COUNT = 1000
# The fraction by which the mean moves towards the mean of `pairs`.
_PAIR_MEAN_WEIGHT = np.float32(0.3)


@part(
    "space",
    lengths=checks.make_sequence_check(checks.make_integer_check(1, 1 << 20)),
    weights=checks.make_sequence_check(checks.check_probability),
    mean=check_array,
    axes=check_array,
    gains=check_array,
    rest_weight=checks.check_probability,
)
@dataclass(frozen=True, eq=False)
class WhitenedProjection:
    """Principal components, whitened by the variance within classes.

    The dot product of two projected vectors is their similarity: 1 if equal, and 0 if unrelated.

    Attributes:
        lengths, weights: Those of the embedding's blocks.
        axes: A column for each principal component.
        gains: For each axis, (1 + within-class variance / (ridge * mean variance)) ** -0.5.
        residual_weight: The weight, in a vector's norm, of its residual outside the axes.
    """

    lengths: tuple[int, ...]
    weights: tuple[float, ...]
    mean: Array
    axes: Array
    gains: Array
    residual_weight: float

    def __post_init__(self) -> None:
        if not (
            len(self.lengths) == len(self.weights)
            and self.mean.shape == (sum(self.lengths),)
            and self.axes.shape == (*self.mean.shape, self.gains.size)
            and self.gains.ndim == 1
            and max(np.abs(array).max(initial=0) for array in (self.axes, self.gains)) <= 1.01
        ):
            raise OptionError(
                "the projection's mean, axes and gains do not fit the embedding's blocks"
            )

    @classmethod
    def fit(
        cls,
        vectors: Frames,
        blocks: Blocks,
        max_axis_count: int,
        ridge: float,
        residual_weight: float = 1,
        classes: NDArray[np.int_] | None = None,
        pairs: Frames | None = None,
    ) -> WhitenedProjection:
        """Fit at most `max_axis_count` axes to the rows of `vectors`.

        The within-class variance comes from `classes` or, without those, from nearest neighbours.
        `pairs` are further vectors, in which rows 2i and 2i + 1 are one sound in two contexts.
        """
        lengths, weights = zip(*blocks, strict=True)
        mean, vector_count = vectors.mean(axis=0), len(vectors)
        if pairs is not None:
            mean += _PAIR_MEAN_WEIGHT * (pairs.mean(axis=0) - mean)
            vectors = np.vstack([vectors, pairs])
        centred = _centre_and_normalise(vectors, mean, lengths, weights)
        axes = _compute_principal_axes(centred, max_axis_count)
        points = centred @ axes
        differences = (
            _compute_neighbour_differences(points)
            if classes is None
            else _subtract_class_means(points, classes)
        )
        if pairs is not None:
            pair_differences = points[vector_count::2] - points[vector_count + 1 :: 2]
            weight = np.linalg.norm(differences) / (np.linalg.norm(pair_differences) + 1e-9)
            differences = np.vstack([differences, weight * pair_differences])
        variances, rotation = np.linalg.eigh((differences.T @ differences).astype(float))
        mean_variance = variances.sum() / max(np.count_nonzero(variances > 1e-6), 1)
        gains = (1 + variances.clip(0) / (ridge * mean_variance + 1e-6)) ** -0.5
        return cls(
            lengths,
            weights,
            mean.astype(float),
            round_to_float16(axes @ rotation),
            gains,
            residual_weight,
        )

    @cached_property
    def _float32_arrays(self) -> list[Frames]:
        return [array.astype(np.float32) for array in (self.mean, self.axes, self.gains)]

    def project(self, vectors: ArrayLike) -> Frames:
        mean, axes, gains = self._float32_arrays
        rows = np.reshape(np.asarray(vectors, np.float32), (-1, len(mean)))
        points = _core.multiply_matrices(
            _centre_and_normalise(rows, mean, self.lengths, self.weights), axes
        )
        residual = (1 - _compute_squared_norms(points)).clip(0)
        points *= gains
        points /= np.sqrt(_compute_squared_norms(points) + self.residual_weight * residual + 1e-12)[
            :, None
        ]
        return points


def round_to_float16(values: NDArray[np.floating]) -> Array:
    """Round to float16. Its three digits suffice, and a model file compresses to a quarter."""
    return values.astype(np.float16).astype(float)


def normalise_rows(rows: Frames) -> Frames:
    """Scale each row to an L2 norm of 1."""
    return np.asarray(rows / np.sqrt(_compute_squared_norms(rows) + 1e-12)[:, None], rows.dtype)


def _compute_squared_norms(rows: Frames) -> Frames:
    squares: Frames = np.einsum("ij,ij->i", rows, rows)
    return squares


def _centre_and_normalise(
    vectors: Frames, mean: Frames, lengths: tuple[int, ...], weights: tuple[float, ...]
) -> Frames:
    """Subtract `mean`, and scale each block to a norm proportional to its weight, for a row norm of
    1.
    """
    rows, weight_norm = vectors - mean, np.hypot.reduce(weights) + 1e-9
    for end, length, weight in zip(np.cumsum(lengths), lengths, weights, strict=True):
        block = rows[:, end - length : end]
        block *= (
            np.float32(weight / weight_norm)
            / np.sqrt(_compute_squared_norms(block) + 1e-6)[:, None]
        )
    return rows


def _compute_principal_axes(rows: Frames, max_axis_count: int) -> Frames:
    """Principal axes by one subspace iteration from a subset of `rows`, which suffices here."""
    basis_size = min(max_axis_count + _OVERSAMPLING_AXIS_COUNT, *rows.shape)
    projections = rows @ rows[np.arange(basis_size) * len(rows) // basis_size].T
    basis = _orthonormalise(rows.T @ _orthonormalise(projections))
    points = rows @ basis
    axes: Frames = basis @ np.linalg.eigh(points.T @ points)[1][:, -max_axis_count:]
    return axes


def _orthonormalise(columns: Frames) -> Frames:
    """An orthonormal basis, ten times as fast as by QR. Linearly dependent columns are dropped."""
    float64_columns = columns.astype(float)
    variances, eigenvectors = np.linalg.eigh(float64_columns.T @ float64_columns)
    is_kept = variances > 1e-10 * variances[-1] + 1e-20
    basis: Frames = (
        float64_columns @ (eigenvectors[:, is_kept] / np.sqrt(variances[is_kept]))
    ).astype(np.float32)
    return basis if is_kept.any() else np.zeros((len(columns), 1), np.float32)


def _subtract_class_means(points: Frames, classes: NDArray[np.int_]) -> Frames:
    """Each point minus the mean of its class."""
    membership = (classes[:, None] == np.unique(classes)).astype(np.float32)
    differences: Frames = points - membership @ (
        membership.T @ points / membership.sum(axis=0)[:, None]
    )
    return differences


def _compute_neighbour_differences(points: Frames) -> Frames:
    """The differences between a subsample of `points` and their nearest neighbours, by cosine."""
    query_indices = np.arange(0, len(points), len(points) // _MAX_QUERY_COUNT + 1)
    directions = normalise_rows(points)
    similarity, rows = directions[query_indices] @ directions.T, np.arange(len(query_indices))
    nearest, differences = query_indices, []
    for _ in range(_NEIGHBOUR_COUNT):
        similarity[rows, nearest] = -2
        nearest = similarity.argmax(axis=1)
        differences.append(points[query_indices] - points[nearest])
    return np.concatenate(differences)
