"""Gives every class of a stream the same weight, from the sums alone.

The sums hold each class's mean, but only the pooled scatter about those means. So the means are
weighed alike and the scatter stays as it is, as in linear discriminant analysis with equal priors.
That is what weighing the rows would give if all the classes had one covariance.
"""

import numpy as np

from .._backend import Backend
from .._features.concat import Tile
from .._input.targets import Labels
from .statistics import Batch, Statistics


def balanced_classes(sums: Statistics, labels: Labels, host: Backend) -> Statistics:
    """Return sums in which every class's mean has the same weight, leaving `sums` as it is."""
    weights = labels.class_weights(sums.totals)
    is_present = weights > 1e-13 * sums.totals[-1]
    if np.count_nonzero(is_present) < 2:
        return sums
    all_rows = sums.cross[:, -1:]
    by_class = (sums.cross[:, :-1] + all_rows) / 2
    if labels.width == 1:
        by_class = np.hstack([all_rows - by_class, by_class])
    weights = weights[is_present]
    targets = labels.encode(labels.classes[is_present])
    means = Tile([by_class.T[is_present] / weights[:, None]])
    changes = weights.mean() - weights

    balanced = sums.copy()
    for sign in (1, -1):
        balanced.add(host, [Batch(means, targets, np.maximum(sign * changes, 0))], sign)
    balanced.count = sums.count
    return balanced
