"""A two-dimensional t-SNE map, on which similar calls lie together."""

import numpy as np

from ...batch.sampling import subsample_evenly
from ...hmm import Frames

# t-SNE embeds this many points. Each other point is a weighted mean of its nearest landmarks.
_MAX_LANDMARK_COUNT = 900
_NEIGHBOUR_COUNT = 15
_STEP_COUNT = 300
_EARLY_STEP_COUNT = 80
_EARLY_EXAGGERATION = 8


def compute_tsne(points: Frames) -> Frames:
    """Two coordinates for each unit vector. Only distances between neighbours have meaning."""
    landmarks = points[subsample_evenly(range(len(points)), _MAX_LANDMARK_COUNT)]
    if (landmark_count := len(landmarks)) < 4:
        return np.eye(len(points), 2, dtype=np.float32)
    affinities = _compute_affinities(
        landmarks @ landmarks.T - 9 * np.eye(landmark_count, dtype=np.float32), _NEIGHBOUR_COUNT
    )
    affinities = (affinities + affinities.T) / (2 * landmark_count)
    coordinates = 1e-3 * np.linalg.svd(landmarks - landmarks.mean(axis=0), False)[0][:, :2]
    coordinates = np.pad(coordinates, ((0, 0), (0, 2 - coordinates.shape[1])))
    velocity = np.zeros_like(coordinates)
    for step in range(_STEP_COUNT):
        squared_norms = (coordinates**2).sum(axis=1)
        kernel = 1 / (
            1 + squared_norms[:, None] + squared_norms - 2 * coordinates @ coordinates.T
        ).clip(1)
        forces = (
            affinities * (_EARLY_EXAGGERATION if step < _EARLY_STEP_COUNT else 1)
            - kernel / kernel.sum()
        )
        forces *= kernel
        velocity = 0.8 * velocity + landmark_count / 4 * (
            forces @ coordinates - forces.sum(axis=1)[:, None] * coordinates
        )
        coordinates = coordinates + velocity
    if len(points) == landmark_count:
        return np.asarray(coordinates, np.float32)
    batches = np.array_split(points, len(points) // 4096 + 1)
    return np.vstack(
        [_compute_affinities(rows @ landmarks.T, 3) @ coordinates for rows in batches],
        dtype=np.float32,
    )


def _compute_affinities(similarities: Frames, neighbour_count: int) -> Frames:
    """Each row sums to 1, with most of its weight on its `neighbour_count` nearest columns."""
    rank = min(neighbour_count, similarities.shape[1] - 2)
    distances = similarities.max(axis=1, keepdims=True) - similarities
    affinities = np.exp(
        -(3 * distances / (np.partition(distances, rank)[:, [rank]] + 1e-6)).clip(max=40)
    )
    return np.asarray(affinities / affinities.sum(axis=1, keepdims=True), similarities.dtype)
