"""Finds rows that are copies but for a little jitter, as repeated measurements and SMOTE make."""

from collections.abc import Callable

import numpy as np

from .._input.sampling import row_numbers, sample_rows
from .._types import Array

_PROBES = 64  # rows whose neighbours are looked at: enough to see a fifth of the rows in clusters
_MIN_SHARE = 0.2  # of the probes: in one dimension, chance alone gives about as many a gap
_MAX_NEIGHBOURS = 64  # a larger cluster is a kind of row that will come again
_MIN_GAP_RATIO = 5  # how much farther the next row is than all of a cluster
_MAX_NOISE_RATIO = 0.25  # of the targets' squared difference in a cluster to that with the next row


def find_near_copies(points: Array, targets_of: Callable[[Array], Array]) -> Array | None:
    """Return a number for each row that its near-copies share, or None if too few have any.

    Near-copies lie much closer together than to any other row, and so do their targets.
    """
    probes = row_numbers(sample_rows(len(points), _PROBES), len(points))
    count = min(_MAX_NEIGHBOURS + 1, len(points) // 4)
    if count < 3:
        return None
    nearest, distances = _nearest_rows(points, probes, count)
    # Exact copies are left to `find_copies`.
    gaps = (distances[:, 1:] > _MIN_GAP_RATIO * distances[:, :-1]) & (distances[:, :-1] > 0)
    clustered = gaps.any(axis=1)
    if clustered.mean() < _MIN_SHARE:
        return None
    in_cluster = np.flatnonzero(clustered)
    last = count - 2 - gaps[clustered, ::-1].argmax(axis=1)  # the rank just before the last gap
    probe_targets = targets_of(probes[in_cluster])
    inner_targets = targets_of(nearest[in_cluster, last])
    outer_targets = targets_of(nearest[in_cluster, last + 1])
    inner_difference = np.mean((probe_targets - inner_targets) ** 2)
    outer_difference = np.mean((probe_targets - outer_targets) ** 2)
    if not inner_difference < _MAX_NOISE_RATIO * outer_difference:
        return None
    inner_radius = np.median(distances[in_cluster, last])
    outer_radius = np.median(distances[in_cluster, last + 1])
    return _connected_groups(points, np.sqrt(inner_radius * outer_radius))


def _nearest_rows(points: Array, probes: Array, count: int) -> tuple[Array, Array]:
    """Return each probe's nearest rows and their distances, as (probes, count), nearest first."""
    norms = np.einsum("ij,ij->i", points, points)
    squares = -2 * points[probes] @ points.T  # less each probe's own norm, which orders nothing
    squares += norms
    nearest = np.argpartition(squares, count, axis=1)[:, :count]
    distances = np.linalg.norm(points[nearest] - points[probes, None], axis=2)
    order = np.argsort(distances, axis=1, kind="stable")
    return np.take_along_axis(nearest, order, 1), np.take_along_axis(distances, order, 1)


def _connected_groups(points: Array, radius: float) -> Array:
    """Return a number for each point, shared by those that steps within `radius` connect."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    # Eight neighbours each are enough to hold a larger cluster together.
    neighbours = KDTree(points).query(points, 8, distance_upper_bound=radius)[1]
    rows, ranks = np.nonzero(neighbours < len(points))
    ends = rows.astype(np.int32), neighbours[rows, ranks].astype(np.int32)
    links = coo_array((np.ones(len(rows), bool), ends), (len(points),) * 2)
    return csgraph.connected_components(links, directed=False)[1]
