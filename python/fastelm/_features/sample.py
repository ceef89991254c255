"""The rows from which a feature map learns its scales."""

from dataclasses import dataclass

import numpy as np

from .._backend import Backend
from .._input.rows import Rows, spread
from .._types import Array

_MOST_ROWS = 4096
_MOST_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class InputSample:
    x: Array  # all finite
    weights: Array  # all positive
    summary: Array  # of the columns: see CpuBackend.summarise_columns

    @classmethod
    def of(cls, backend: Backend, rows: Rows, weights: Array | None = None) -> "InputSample":
        most = min(max(_MOST_BYTES // rows.row_bytes, 64), _MOST_ROWS)
        index = spread(rows.count, most, weights)
        x = backend.to_host(rows.take(index))
        weights = np.ones(len(x)) if weights is None else weights[index]
        summary = backend.host.summarise_columns(x, weights)
        if not np.isfinite(summary).all():
            raise rows.not_finite(index)
        return cls(x, weights, summary)
