"""Clustering unit vectors into an unknown number of call types."""

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ...batch.sampling import subsample_evenly
from ...extraction.embedding.space import normalise_rows
from ...hmm import Frames

ClusterIndices = NDArray[np.intp]

# Clusters are found among at most this many points. The rest join the nearest centroid.
_MAX_LINKED_POINTS = 6000
# Average linkage joins clusters while their mean cosine similarity is at least this.
_LINKAGE_SIMILARITY = 0.55
# A cluster has at least this many points, and this fraction of all.
_MIN_CLUSTER_SIZE = 3
_MIN_CLUSTER_FRACTION = 0.004
# Clusters with a smaller separation are merged. The two halves of one Gaussian have about 3.
_MERGE_SEPARATION = 4.5
# A cluster is split if its halves have a larger separation, and each has enough points.
_SPLIT_SEPARATION = 12
_MIN_HALF_SIZE = 6


def cluster_points(points: Frames) -> tuple[ClusterIndices, Frames]:
    """Each point's cluster, numbered from the largest, and its similarity to that centroid."""
    sample = points[subsample_evenly(range(len(points)), _MAX_LINKED_POINTS)]
    clusters = np.array(_core.cluster_by_average_linkage(sample, _LINKAGE_SIMILARITY))
    sizes = np.bincount(clusters)[clusters]
    is_typical = sizes >= min(
        max(_MIN_CLUSTER_SIZE, _MIN_CLUSTER_FRACTION * len(sample)), int(sizes.max())
    )
    clusters = _assign_nearest(sample, _compute_centroids(sample[is_typical], clusters[is_typical]))
    clusters = _merge_close_clusters(sample, _renumber_by_size(clusters))
    for cluster in range(clusters.max() + 1):
        if len(rows := np.flatnonzero(clusters == cluster)) >= 2 * _MIN_HALF_SIZE:
            sides = bisect_cluster(sample[rows])
            if (
                np.count_nonzero(sides) >= _MIN_HALF_SIZE
                and _compute_separations(sample[rows], sides).min() > _SPLIT_SEPARATION
            ):
                clusters[rows[sides == 1]] = clusters.max() + 1
    centroids = _compute_centroids(sample, clusters)
    similarities = points @ centroids.T
    return _renumber_by_size(similarities.argmax(axis=1)), similarities.max(axis=1)


def bisect_cluster(points: Frames) -> ClusterIndices:
    """Two-means, started from the first principal axis. Cluster 0 is the larger."""
    centred = points - points.mean(axis=0)
    clusters = (centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0).astype(np.intp)
    for _ in range(10):
        clusters = _assign_nearest(points, _compute_centroids(points, clusters))
    return _renumber_by_size(clusters)


def _compute_centroids(points: Frames, clusters: ClusterIndices) -> Frames:
    return normalise_rows((clusters == np.unique(clusters)[:, None]).astype(np.float32) @ points)


def _assign_nearest(points: Frames, centroids: Frames) -> ClusterIndices:
    nearest: ClusterIndices = (points @ centroids.T).argmax(axis=1)
    return nearest


def _renumber_by_size(clusters: ClusterIndices) -> ClusterIndices:
    """Numbered from 0 in order of decreasing size."""
    _, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    ranks: ClusterIndices = np.argsort(np.argsort(-sizes, kind="stable"))[clusters]
    return ranks


def _compute_separations(points: Frames, clusters: ClusterIndices) -> Frames:
    """For each pair, the distance between their means in standard deviations along that line."""
    members = [points[clusters == i] for i in range(clusters.max() + 1)]
    means = np.array([rows.mean(axis=0) for rows in members])
    variances = np.array([(x @ (means - x.mean(axis=0)).T).var(axis=0) for x in members])
    squared_distances = ((means[:, None] - means) ** 2).sum(axis=2)
    separations: Frames = squared_distances / np.sqrt(
        (variances + variances.T) / 2 + 1e-12
    ) + 1e9 * np.eye(len(members))
    return separations


def _merge_close_clusters(points: Frames, clusters: ClusterIndices) -> ClusterIndices:
    """Merges the closest pair until every separation is at least `_MERGE_SEPARATION`."""
    while (separations := _compute_separations(points, clusters)).min() < _MERGE_SEPARATION:
        first, second = np.unravel_index(separations.argmin(), separations.shape)
        clusters = _renumber_by_size(np.where(clusters == first, second, clusters))
    return clusters
