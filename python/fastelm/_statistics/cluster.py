"""The statistics of a Dask array: each partition's where it lies, then a tree of additions."""

from typing import Any

import numpy as np
from dask.delayed import delayed

from .._backend import CpuBackend
from .._features.base import FeatureMap
from .._input.rows import Rows
from .._input.tables import Encoding
from .._input.tails import Tails
from .._input.targets import Coding
from .._input.views import Views, view_count
from .._types import Array
from .sums import Statistics
from .training import Job, Training

_FAN_IN = 4


def sum_on_cluster(training: Training) -> Statistics:
    rows = training.rows
    array: Any = rows.partitions
    reading = rows.encoding, rows.tails, rows.augment
    # Opaque to Dask, which would otherwise take the dataclasses apart, and sent only once.
    shared = delayed(
        [training.features, reading, training.coding, type(training.backend)], traverse=False
    )
    edges, views = np.cumsum([0, *array.chunks[0]]), view_count(rows.augment)
    parts = []
    for block, start, stop in zip(array.to_delayed().ravel(), edges, edges[1:], strict=False):
        if stop > start:
            columns = training.y, training.weights, training.copies
            run = slice(start * views, stop * views)
            known = (None if column is None else column[run] for column in columns)
            parts.append(delayed(_sum_partition)(shared, block, int(start), *known))
    while len(parts) > 1:
        parts = [delayed(_add)(*parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    return parts[0].compute().on(training.backend)


def _sum_partition(
    shared: tuple[FeatureMap, tuple[Encoding | None, Tails | None, str | None], Coding, Any],
    block: Array,
    first_row: int,
    y: Array,
    weights: Array | None,
    copies: Array | None,
) -> Statistics:
    features, (encoding, tails, augment), coding, backend = shared
    rows = (Rows(block).encoded(encoding) if encoding else Rows(block)).compressed(tails)
    rows.first_row = first_row
    rows = Views(rows, augment) if augment else rows
    training = Job(backend(), rows, y, coding, weights).through(features)
    training.copies = copies
    return training.statistics().on(CpuBackend())


def _add(*parts: Statistics) -> Statistics:
    total = parts[0].copy()  # a task may be run again, so its inputs must stay as they are
    for part in parts[1:]:
        total += part
    return total
