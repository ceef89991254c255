"""Finds rows that are copies but for a little jitter, as repeated measurements and SMOTE make."""

from collections.abc import Callable

import numpy as np

from .._input.sampling import row_numbers, sample_rows
from .._types import Array

_PROBES = 64  # rows whose neighbours are looked at: enough to see a fifth of the rows in clusters
_MIN_SHARE = 0.2  # of the probes: in one dimension, chance alone gives about as many a gap
_MAX_NEIGHBOURS = 64  # a larger cluster is a kind of row that will come again
_GAP = 5  # how much farther the next row is than all of a cluster
_SHARED_NOISE = 0.25  # the targets' squared difference within clusters, over that to the next row


def find_near_copies(points: Array, targets_of: Callable[[Array], Array]) -> Array | None:
    """A number for each row that its near-copies share, or None if too few rows have any.

    Near-copies lie much closer together than to any other row, and so do their targets.
    """
    probes = row_numbers(sample_rows(len(points), _PROBES), len(points))
    count = min(_MAX_NEIGHBOURS + 1, len(points) // 4)
    if count < 3:
        return None
    norms = np.einsum("ij,ij->i", points, points)
    squares = -2 * points[probes] @ points.T  # less each probe's own norm, which orders nothing
    squares += norms
    nearest = np.argpartition(squares, count, axis=1)[:, :count]
    distances = np.linalg.norm(points[nearest] - points[probes, None], axis=2)
    order, each = np.argsort(distances, axis=1, kind="stable"), np.arange(len(probes))
    nearest, distances = nearest[each[:, None], order], distances[each[:, None], order]
    # Exact copies are left to `find_copies`.
    gaps = (distances[:, 1:] > _GAP * distances[:, :-1]) & (distances[:, :-1] > 0)
    clustered = gaps.any(axis=1)
    if clustered.mean() < _MIN_SHARE:
        return None
    each, last = each[clustered], count - 2 - gaps[clustered, ::-1].argmax(axis=1)
    own, inner, outer = map(
        targets_of, (probes[each], nearest[each, last], nearest[each, last + 1])
    )
    if not np.mean((own - inner) ** 2) < _SHARED_NOISE * np.mean((own - outer) ** 2):
        return None
    radius = np.sqrt(np.median(distances[each, last]) * np.median(distances[each, last + 1]))
    return _linked(points, radius)


def _linked(points: Array, radius: float) -> Array:
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    # Eight neighbours each are enough to hold a larger cluster together.
    neighbours = KDTree(points).query(points, 8, distance_upper_bound=radius)[1]
    rows, ranks = np.nonzero(neighbours < len(points))
    ends = rows.astype(np.int32), neighbours[rows, ranks].astype(np.int32)
    links = coo_array((np.ones(len(rows), bool), ends), (len(points),) * 2)
    return csgraph.connected_components(links, directed=False)[1]
