"""Series of any length as rows of (channels, time). NaN fills out the shorter ones."""

from typing import Any

import numpy as np

from .._backend.arrays import on_host
from .._types import Array, Index
from .sampling import row_numbers


class SeriesRows:
    dtype = np.dtype(np.float64)

    def __init__(self, series: Any, time_axis: int, length: int = 0) -> None:
        """From an array that gives rows, or a list of arrays. Rows are at least `length` long."""
        self.series, self.time_axis = series, time_axis
        shapes = {each.shape for each in series} if isinstance(series, list) else {series.shape[1:]}
        if any(len(shape) not in (1, 2) for shape in shapes):
            raise ValueError(
                "X must hold series, as (n, time), (n, channels, time) or a list of them. Reshape "
                "your data with reshape(1, -1) if it is one series."
            )
        turned = [(1, *s) if len(s) == 1 else s[:: 1 if time_axis == 2 else -1] for s in shapes]
        if len(channels := {shape[0] for shape in turned}) > 1:
            raise ValueError(f"The series in X have different numbers of channels: {channels}")
        count = len(series) if isinstance(series, list) else series.shape[0]
        self.shape = count, turned[0][0], max(length, *(shape[1] for shape in turned))

    def __getitem__(self, index: Index) -> Array:
        numbers = row_numbers(index, self.shape[0])
        rows = np.full((len(numbers), *self.shape[1:]), np.nan)
        if isinstance(self.series, list):
            for row, number in zip(rows, numbers, strict=True):
                self._place(self.series[number][None], row[None])
        else:
            self._place(on_host(self.series[index]), rows)
        return rows

    def _place(self, some: Array, rows: Array) -> None:
        some = some[:, None] if some.ndim == 2 else np.moveaxis(some, self.time_axis, 2)
        rows[..., : some.shape[2]] = some


def is_ragged(X: Any) -> bool:
    """A list, or an array of objects, whose items are sequences of different lengths."""
    objects = getattr(getattr(X, "dtype", None), "kind", "") == "O" and X.ndim == 1
    if not (objects or isinstance(X, list | tuple)) or not len(X):
        return False
    return np.ndim(X[0]) > 0 and (objects or len({np.shape(each) for each in X}) > 1)
