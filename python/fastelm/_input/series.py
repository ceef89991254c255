"""Series of any length as rows of (channels, time). NaN fills out the shorter ones."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._backend.arrays import on_host
from .._types import Array, Index
from .sampling import row_numbers
from .tables.frames import is_frame, names_of


class SeriesRows:
    """Presents series as one array of (series, channels, time), padded at the end with NaN."""

    dtype = np.dtype(np.float64)

    def __init__(self, series: Any, time_axis: int, length: int = 0) -> None:
        """Wrap an array that gives rows, or a list of arrays. Rows are at least `length` long."""
        self.series = series
        self.time_axis = time_axis
        is_a_list = isinstance(series, list)
        shapes = {item.shape for item in series} if is_a_list else {series.shape[1:]}
        if any(len(shape) not in (1, 2) for shape in shapes):
            raise ValueError(
                "X must hold series, as (n, time), (n, channels, time) or a list of them. Reshape "
                "your data with reshape(1, -1) if it is one series."
            )
        self.has_channel_axis = any(len(shape) == 2 for shape in shapes)
        row_shapes = [_channels_first(shape, time_axis) for shape in shapes]
        channels = {shape[0] for shape in row_shapes}
        if len(channels) > 1:
            raise ValueError(f"The series in X have different numbers of channels: {channels}")
        count = len(series) if is_a_list else series.shape[0]
        self.shape = count, row_shapes[0][0], max(length, *(shape[1] for shape in row_shapes))
        self.lengths = [row_shapes[0][1]]  # of each series, or the one that all have
        if is_a_list:
            axis = -1 if time_axis == 2 else 0
            self.lengths = [item.shape[axis] for item in series]

    def __getitem__(self, index: Index) -> Array:
        numbers = row_numbers(index, self.shape[0])
        rows = np.full((len(numbers), *self.shape[1:]), np.nan)
        if isinstance(self.series, list):
            for row, number in zip(rows, numbers, strict=True):
                self._place(self.series[number][None], row[None])
        else:
            self._place(on_host(self.series[index]), rows)
        return rows

    def _place(self, series: Array, rows: Array) -> None:
        """Copy a batch of series into the first steps of `rows`, with time as the last axis."""
        series = series[:, None] if series.ndim == 2 else np.moveaxis(series, self.time_axis, 2)
        rows[..., : series.shape[2]] = series


def _channels_first(shape: tuple[int, ...], time_axis: int) -> tuple[int, ...]:
    """Return the shape of one series as (channels, time)."""
    if len(shape) == 1:
        return (1, *shape)
    return shape if time_axis == 2 else shape[::-1]


def is_ragged(X: Any) -> bool:
    """Return whether X is an object array of sequences, or a list of ones that differ in shape."""
    holds_objects = getattr(getattr(X, "dtype", None), "kind", "") == "O" and X.ndim == 1
    if not (holds_objects or isinstance(X, list | tuple)) or not len(X):
        return False
    if np.ndim(next(iter(X))) == 0:
        return False
    return holds_objects or len({np.shape(item) for item in X}) > 1


def holds_frames(X: Any) -> bool:
    """Return whether X has a DataFrame for each series."""
    is_a_list = isinstance(X, list | tuple) or is_ragged(X)
    return is_a_list and len(X) > 0 and is_frame(next(iter(X)))


def column_names(X: Any) -> tuple[str, ...]:
    """Return the names of a frame of series, or of the first of several, if they are text."""
    first = next(iter(X)) if holds_frames(X) else X
    names = names_of(first) if is_frame(first) else []
    return tuple(name for name in names if isinstance(name, str)) if _are_names(names) else ()


def in_order_of(names: tuple[str, ...], X: Any) -> Any:
    """Return series in frames with these columns, in this order, and any others as they are."""
    if not names:
        return X
    if holds_frames(X):
        return [_selected(names, frame) for frame in X]
    # The columns of one frame are steps in time, which may be named for the times themselves.
    return _selected(names, X) if set(column_names(X)) == set(names) else X


def _selected(names: tuple[str, ...], frame: Any) -> Any:
    """Return a frame with its columns in this order. Raise ValueError if it has other names."""
    given = column_names(frame)
    if not given or given == names:
        return frame
    if set(given) != set(names):
        raise ValueError(f"A series has the columns {given[:10]}, where {names[:10]} are expected")
    return nw.from_native(frame).select(names).to_native()


def _are_names(names: list[str | int]) -> bool:
    """Return whether all the names are strings, and no two are the same."""
    return all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
