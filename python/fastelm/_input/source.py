"""Reads tiles of rows from an array, sparse matrix, DataFrame or Dask collection."""

import math
import sys
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._backend.arrays import as_cupy, detached, import_cupy, is_on_gpu, on_host
from .._copying import copy_with
from .._settings.memory import MemoryLimit
from .._types import Array, DeviceArray, Index
from .series import SeriesRows, column_names, holds_frames, in_order_of, is_ragged
from .tables import frames
from .tables.columns import Column
from .tables.frames import Frame, Names, ObjectFrame, TypedFrame
from .tables.reader import Table, pieces

_KERNEL_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8))
# Bytes of a memory limit for each cell of a piece, so that a piece takes a sixteenth of it.
_LIMIT_BYTES_PER_CELL = 1024


class _UnreadFrame(NamedTuple):
    """Stands in for a frame's values until its columns' kinds are known."""

    shape: tuple[int, int]
    dtype: np.dtype[Any] = Table.dtype


class Source:
    """Reads rows of X as it was given.

    X is never written to, and is copied whole only if memory allows.
    """

    def __init__(
        self,
        X: Any,
        memory: MemoryLimit | None = None,
        *,
        name: str = "X",
        in_place: tuple[Any, ...] = _KERNEL_TYPES,
        otherwise: Any = None,
        time_axis: int | None = None,
        series_names: tuple[str, ...] | None = None,
    ):
        """Wrap X, and check its shape and dtype.

        Dtypes other than `in_place` are read as `otherwise`, or as the smallest float that holds
        them. With a `time_axis`, X holds series, whose frames are read by `series_names` or their
        own.
        """
        self.name = name
        self.names: Names | None = None
        self.in_memory = True
        self.partitions: Any = None  # the Dask array, if X is one
        self.first_row = 0  # within all the data, for messages
        self.xp: Any = np  # the module of the arrays that `read` gives
        self.needs_parsing = False  # whether X has cells that are not plain numbers
        self.is_unordered = False  # whether its columns have names alone, as records do
        self._native: Any = None  # the DataFrame, if X is one
        self._order: list[int] | None = None
        self._columns: tuple[Column, ...] | None = None  # once it is read through them
        self.texts: dict[float, str] = {}  # the free text that has been read, by its hash
        self.is_sparse = False
        self._memory = memory or MemoryLimit()
        self.copied_bytes = 0
        if time_axis:
            self.series_names = _series_names(X, time_axis, series_names)
            series = self._unwrap_series(in_order_of(self.series_names, X))
            self.array: Any = SeriesRows(series, time_axis)
        else:
            self.array = X if type(X) is np.ndarray else self._unwrap(X)
        self._check()
        self.count: int = self.array.shape[0]
        self.shape: tuple[int, ...] = self.array.shape[1:]
        if len(self.shape) == 2 and not time_axis:
            self.shape += (1,)  # a grey image has one channel
        given_dtype = Table.dtype if self.needs_parsing else self.array.dtype
        self.dtype: np.dtype[Any] = _reading_dtype(given_dtype, in_place, otherwise)

    def read(self, index: Index) -> DeviceArray:
        """Return these rows, flattened, as an aligned C-ordered array of `dtype`."""
        rows = self.array[index]
        if not self.in_memory:
            rows = np.asarray(rows)
        if self.is_sparse:
            rows = rows.toarray()
        if self.xp is not np:
            rows = self.xp.ascontiguousarray(rows, self.dtype)
        elif not (rows.dtype == self.dtype and rows.flags.c_contiguous and rows.flags.aligned):
            rows = np.array(rows, self.dtype, order="C")
        return rows if rows.ndim == 2 else rows.reshape(len(rows), -1)

    def pieces(self) -> list[slice]:
        """Return runs of rows for one pass. A run within a Dask partition would compute it all."""
        if self.partitions is None:
            return pieces(self.frame, self.count)
        edges = np.cumsum([0, *self.partitions.chunks[0]]).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]

    def read_columns(self, columns: list[int]) -> Array:
        """Return some columns of all a table's rows, as (columns, rows)."""
        values = np.empty((len(columns), self.count))
        runs = [slice(None)] if isinstance(self.array, np.ndarray) else self.pieces()
        for run in runs:
            values[:, run] = self.read(run)[:, columns].T
        return values

    def read_sparse(self, index: Index) -> Any:
        """Return these rows as a CSR array of float64 that shares no memory with X."""
        from scipy.sparse import csr_array

        rows = self.array[index] if self.is_sparse else on_host(self.read(index))
        return csr_array(rows, dtype=np.float64, copy=True)

    def lengthened(self, length: int) -> "Source":
        """Return a source of the same series, padded with NaN to at least this length."""
        source = copy_with(self)
        source.array = SeriesRows(self.array.series, self.array.time_axis, length)
        source.shape = source.array.shape[1:]
        return source

    @property
    def labels(self) -> Names:
        """Return the columns' names, or else their positions."""
        return self.names or list(range(self.shape[0]))

    @cached_property
    def frame(self) -> Frame:
        """Return X as a `Frame`, which gives its cells by column."""
        if self._native is None:
            return ObjectFrame(self.array)
        if self.partitions is not None:
            return ObjectFrame(self.array, self._native.dtypes)
        frame = TypedFrame(self._native)
        if self._memory.given:
            frame.piece_cells = min(frame.piece_cells, self._memory.given // _LIMIT_BYTES_PER_CELL)
        return frame

    def with_gaps_for(self, names: Names) -> "Source":
        """Return a source of records that also has these columns, all empty."""
        source = copy_with(self)
        gaps = np.full((self.count, len(names)), None)
        source.array = np.hstack([self.array, gaps])
        source.names = [*self.labels, *names]
        source.shape = source.array.shape[1:]
        return source

    def reordered(self, order: list[int]) -> "Source":
        """Return a source whose column i is this one's column ``order[i]``."""
        source = copy_with(self)
        source.names = [self.labels[j] for j in order]
        if self.partitions is not None:
            source.array = source.partitions = self.partitions[:, order]
        else:
            source._order = order
            source.needs_parsing = True
        return source

    def with_columns(self, columns: tuple[Column, ...]) -> "Source":
        """Return a source that reads each cell as its column's kind says."""
        if self._columns is not None or not (columns or self.needs_parsing):
            return self
        if self.is_sparse or self.xp is not np or len(self.shape) > 1:
            raise ValueError("the model was fitted on categories or dates, so X must be a table")
        cells = None if self._native is None else frames.small_frame_cells(self._native)
        source = copy_with(self)
        frame = self.frame if cells is None else ObjectFrame(cells)
        source.array = Table(frame, self.labels, columns, self._order)
        source.dtype = Table.dtype
        source.texts = source.array.texts
        source._columns = columns
        size = 8 * self.count * self.shape[0]
        if self.in_memory and self._memory.allows_a_copy(size):
            source.array = source.array[:]
            source.copied_bytes = size
        return source

    def _as_row_major(self, matrix: Any) -> Any:
        """Return a sparse matrix as CSR, or as it is if it is CSC and too large to copy.

        CSC gives rows too, but each tile of them takes a pass over all its values.
        """
        size = matrix.nnz * (matrix.dtype.itemsize + 4) + 4 * matrix.shape[0]
        if matrix.format == "csr":
            return matrix
        if matrix.format == "csc" and not self._memory.allows_a_copy(size):
            return matrix
        self._memory.require(size, f"{self.name} in CSR format, which is read in place,")
        self.copied_bytes = size
        return matrix.tocsr()

    def _unwrap(self, X: Any) -> Any:
        """Return an array-like that gives the rows of X, and record what kind of input X is."""
        if frames.is_records(X):
            self.names, cells = frames.from_records(X)
            self.is_unordered = True
            return cells
        if is_sparse(X):
            self.is_sparse = True
            return self._as_row_major(X) if X.ndim == 2 else X
        X = detached(X)
        if is_on_gpu(X):
            self.xp = import_cupy()
            return as_cupy(X)
        if is_masked(X):
            raise ValueError(f"{self.name} has masked values: fill them first")
        if is_dask(X):
            return self._from_dask(X)
        if frames.is_frame(X):
            return self._from_frame(frames.collected(X))
        if _reads_slices(X):
            self.in_memory = False  # such as HDF5 and Zarr, which read only the rows asked for
            return X
        array = np.asarray(X)
        if isinstance(X, list | tuple):
            # NumPy would turn the numbers among text, and NaN, into text.
            array = np.array(X, object) if array.dtype.kind == "U" else array
            self.copied_bytes = array.nbytes
        return array

    def _unwrap_series(self, X: Any) -> Any:
        """Return series as a list of arrays, or as one array-like if X has a regular shape."""
        if is_ragged(X) or holds_frames(X):
            return [on_host(series).astype(np.float64, copy=False) for series in X]
        if is_sparse(X):
            raise ValueError("A series model does not take sparse input: make it dense")
        whole = Source(X, self._memory).with_columns(())
        self.in_memory, self.copied_bytes = whole.in_memory, whole.copied_bytes
        return whole.array

    def _from_dask(self, X: Any) -> Any:
        """Return a Dask collection as a Dask array that is chunked by rows alone."""
        if frames.is_frame(X):
            self.names = frames.names_of(X)
            self._native = X
            # Otherwise each partition would find a common type of its own.
            X = (X if frames.is_plain(X) else X.astype(object)).to_dask_array(lengths=True)
        array = X.copy().compute_chunk_sizes() if np.isnan(X.shape).any() else X
        self.partitions = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        self.in_memory = False
        return self.partitions

    def _from_frame(self, X: Any) -> Any:
        """Return a DataFrame as an array, or a placeholder if it must be read column by column."""
        self.names = frames.names_of(X)
        self._native = X
        shape = len(X), len(self.names)
        size = 8 * math.prod(shape)
        if shape[0] == 1 or not frames.is_plain(X) or not self._memory.allows_a_copy(size):
            self.needs_parsing = True
            return _UnreadFrame(shape)
        self.copied_bytes = size
        has_one_dtype = len(set(X.dtypes)) == 1
        return np.asarray(X, None if has_one_dtype else np.float64)

    def _check(self) -> None:
        """Raise ValueError for an unusable dtype or shape, and settle how objects are read."""
        kind, shape = self.array.dtype.kind, self.array.shape
        if kind in "OUTmM" and len(shape) == 2 and self.name == "X":
            self.needs_parsing = True
        elif kind == "O":
            self.array = self.array.astype(np.float64)
            self.copied_bytes = self.array.nbytes
        elif kind == "c":
            raise ValueError(f"Complex data not supported in {self.name}")
        elif kind not in "fiub":
            raise ValueError(
                f"{self.name} must hold numbers, not {self.array.dtype}. Text goes in a DataFrame."
            )
        if len(shape) not in (2, 3, 4):
            raise ValueError(
                f"{self.name} must be (rows, columns) or (images, height, width[, channels]), but "
                f"has shape {shape}. Reshape your data with reshape(-1, 1) if it is one column, or "
                "reshape(1, -1) if it is one row."
            )
        if 0 in shape:
            what = "rows: 0 sample(s)" if shape[0] == 0 else "columns: 0 feature(s)"
            raise ValueError(
                f"{self.name} has no {what} (shape={shape}) while a minimum of 1 is required."
            )


def _reading_dtype(
    given: np.dtype[Any], in_place: tuple[Any, ...], otherwise: Any
) -> np.dtype[Any]:
    """Return the dtype in which values of a given dtype are read, as `Source` describes."""
    if given in in_place:
        return given
    native = given.newbyteorder("=")
    if native in in_place:
        return native
    smallest_float = "f4" if native.itemsize <= 2 else "f8"
    return np.dtype(otherwise or smallest_float)


def _series_names(X: Any, time_axis: int, given: tuple[str, ...] | None) -> tuple[str, ...]:
    """Return the column names by which to read series in frames: those given, or else X's own."""
    names = column_names(X) if given is None else given
    if time_axis == 2 and holds_frames(X):  # their columns are steps, and may differ
        return ()
    return names


def is_dask(X: Any) -> bool:
    """Return whether X is a Dask collection."""
    return hasattr(type(X), "__dask_graph__") and X.__dask_graph__() is not None


def is_sparse(X: Any) -> bool:
    """Return whether X is a SciPy sparse matrix or array, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")  # if it is not imported, X cannot be one of its arrays
    return sparse is not None and sparse.issparse(X)


def is_masked(X: Any) -> bool:
    """Return whether X is a masked array in which some value is masked."""
    return isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X)


def _reads_slices(X: Any) -> bool:
    """Return whether X is a numeric array outside NumPy that can be sliced, as HDF5's can."""
    dtype = getattr(X, "dtype", None)
    numeric = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
    return numeric and hasattr(X, "__getitem__") and not isinstance(X, np.ndarray)
