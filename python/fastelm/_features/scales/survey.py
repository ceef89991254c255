"""One pass over all the rows, for what a sample misses: each column's range, and the far rows."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ..._backend import Backend, CpuBackend
from ..._backend.arrays import aligned
from ..._input.cluster import sum_partitions
from ..._input.rows import Rows
from ..._input.sampling import runs
from ..._types import Array
from .scaling import ColumnSummary

_MAX_FAR_ROWS = 512  # to keep: an eighth of the validation rows
_TILE_ROWS = 1 << 16  # so that the distances and their order take 1 MiB


@dataclass(eq=False)
class Survey:
    """Each column's range, and the rows that lie farthest out. Surveys of different rows add."""

    ends: Array  # each column's lowest and highest value
    rows: Array  # those that lie farthest out, the farthest first
    distances: Array

    @classmethod
    def of(
        cls, backend: Backend, rows: Rows, weights: Array | None, columns: ColumnSummary
    ) -> "Survey":
        """Survey all the rows whose weight is not 0, and return the result.

        Distances are in the deviations of a sample's `columns`, in which a rare value lies far out.
        """
        job = partial(_survey, columns, backend.piece_bytes)
        if rows.partitions is None:
            survey = job(backend.host if rows.xp is np else backend, rows, weights)
        else:
            on_partition = partial(_survey_partition, job, backend.host.threads)
            survey = sum_partitions(on_partition, rows, weights)
        if not np.isfinite(survey.ends).all():
            raise rows.non_finite_error(np.sort(survey.rows))
        return survey

    def copy(self) -> "Survey":
        """Return a shallow copy, which is enough because adding replaces the arrays."""
        return copy.copy(self)

    def __iadd__(self, other: "Survey") -> Self:
        (low, high), (other_low, other_high) = self.ends, other.ends
        self.ends = np.array([np.minimum(low, other_low), np.maximum(high, other_high)])
        rows = np.append(self.rows, other.rows)
        distances = np.append(self.distances, other.distances)
        order = np.lexsort((rows, -distances))[:_MAX_FAR_ROWS]
        self.rows, self.distances = rows[order], distances[order]
        return self


def _survey(
    columns: ColumnSummary, piece_bytes: int, backend: Backend, rows: Rows, weights: Array | None
) -> Survey:
    """Return the survey of rows that this process can read, taken a piece at a time."""
    # A column that is constant in the sample makes any other value the farthest of all.
    gain = 1 / np.maximum(columns.deviation, 1e-12 * np.abs(columns.mean) + 1e-100)
    ends = np.array([columns.low, columns.high])
    total = Survey(ends, np.zeros(0, int), np.zeros(0))
    ends = backend.to_device(ends)  # `survey_rows` widens them in place
    max_rows = _TILE_ROWS if backend is backend.host else rows.count
    far_numbers, far_distances = [], []
    for index in runs(rows.count, min(piece_bytes // rows.row_bytes, max_rows)):
        x = backend.to_device(rows.take(index))
        kept = None
        if weights is not None and not weights[index].all():
            kept = backend.to_device(np.flatnonzero(weights[index]))
            x = x[kept]
        if len(x):
            distances = backend.survey_rows(x, aligned(columns.mean), gain, ends)
            far = backend.largest(distances, _MAX_FAR_ROWS)
            far_numbers.append(index.start + (far if kept is None else kept[far]))
            far_distances.append(distances[far])
    if far_numbers:
        numbers = backend.to_host(backend.xp.concatenate(far_numbers))
        distances = backend.to_host(backend.xp.concatenate(far_distances))
        total += Survey(backend.to_host(ends), rows.source.first_row + numbers, distances)
    return total


def _survey_partition(
    job: "partial[Survey]", threads: int, rows: Rows, weights: Array | None
) -> Survey:
    """Return the survey of one partition of a cluster's rows, on the worker's CPU."""
    return job(CpuBackend(threads), rows, weights)
