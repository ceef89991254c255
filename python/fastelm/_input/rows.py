"""X, whatever form it came in, as clean arrays of a few rows each."""

import copy
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._backend.arrays import as_cupy, import_cupy, is_on_gpu, on_host
from .._types import Array, DeviceArray, Index
from .tables import Encoding, Table, is_plain
from .tails import Tails

Names = list[str | int]

_READ_IN_PLACE = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8))


class Rows:
    """Never copies X whole unless it is a list or a DataFrame, and never writes to it."""

    def __init__(
        self,
        X: Any,
        *,
        name: str = "X",
        in_place: tuple[Any, ...] = _READ_IN_PLACE,
        otherwise: Any = None,
    ):
        """Types other than `in_place` become `otherwise`, or the least float to hold them."""
        self.name = name
        self.names: Names | None = None
        self._in_place, self._otherwise = in_place, otherwise
        self._sparse = False
        self.in_memory = True
        self.partitions: Any = None  # the Dask array, if X is one
        self.first_row = 0  # within all the data, for messages
        self.encoding: Encoding | None = None
        self.tails: Tails | None = None
        self.augment: str | None = None
        self._frame: Any = None
        self._picks: Array | None = None
        self.xp: Any = np  # the module of the arrays that `take` gives
        self.source: Any = X if type(X) is np.ndarray else self._unwrap(X)
        self._check_type()
        self._check_shape()
        self.count: int = self.source.shape[0]
        self.shape: tuple[int, ...] = self.source.shape[1:]
        if len(self.shape) == 2:
            self.shape += (1,)  # a grey image has one channel

    @property
    def size(self) -> int:
        """Values in a row."""
        return math.prod(self.shape)

    @property
    def row_bytes(self) -> int:
        return self.size * (8 if self.tails else self.dtype.itemsize)

    @property
    def dtype(self) -> np.dtype[Any]:
        """That the source is read as."""
        native = self.source.dtype.newbyteorder("=")
        if native in self._in_place:
            return native
        return np.dtype(self._otherwise or (np.float32 if native.itemsize <= 2 else np.float64))

    def take(self, index: Index) -> DeviceArray:
        """Some rows, flattened, as an aligned C-ordered array of a type that the kernels read."""
        rows = self.source[index if self._picks is None else self._picks[index]]
        if not self.in_memory:
            rows = np.asarray(rows)
        if self._sparse:
            rows = rows.toarray()
        if self.xp is not np:
            rows = self.xp.ascontiguousarray(rows, self.dtype)
        elif not (rows.dtype in self._in_place and rows.flags.c_contiguous and rows.flags.aligned):
            rows = np.array(rows, self.dtype, order="C")
        if self.encoding:
            rows = self.xp.asarray(self.encoding.expand(on_host(rows)))
        if self.tails:
            return self.tails.compress(self.xp, rows)
        return rows if rows.ndim == 2 else rows.reshape(len(rows), -1)

    def encoded(self, encoding: Encoding) -> "Rows":
        rows = copy.copy(self)
        rows.encoding, rows.shape = encoding, (len(encoding.sources),)
        rows._in_place, rows._otherwise = (np.float64,), np.float64
        if encoding.has_categories:
            if self._frame is None:
                raise ValueError(
                    "the model was fitted on categories, so X must be a pandas or polars DataFrame"
                )
            table = self.source if isinstance(self.source, Table) else Table(self._frame)
            rows.source = table.numbers(encoding)
        return rows

    def compressed(self, tails: Tails | None) -> "Rows":
        rows = copy.copy(self)
        rows.tails = tails
        return rows

    def subset(self, index: Index) -> "Rows":
        rows, picks = copy.copy(self), self._numbers_in_source(index)
        rows._picks, rows.count, rows.partitions = picks, len(picks), None
        return rows

    def numbers(self, index: Index) -> range | Array:
        return range(self.count)[index] if isinstance(index, slice) else index

    def slices(self, step: int) -> Iterator[slice]:
        return (slice(i, min(i + step, self.count)) for i in range(0, self.count, step))

    def not_finite(self, index: Index) -> ValueError:
        """The error for rows that a layer refused."""
        rows = on_host(self.take(index))
        # The largest magnitude; or, if none is large, the first NaN.
        sizes = np.abs(rows.astype(np.float64))
        if (sizes > 1e30).any():
            sizes[np.isnan(sizes)] = 0
        i, j = np.unravel_index(np.argmax(sizes), rows.shape)
        value = rows[i, j]
        what = f"a value too large to compute with ({value:g})"
        if not np.isfinite(value):
            what = "NaN" if np.isnan(value) else "infinity"
        row = self.first_row + self._numbers_in_source(index)[i]
        j = self.encoding.sources[j] if self.encoding else j
        where = f"column {self.names[j] if self.names else int(j)!r}, row {row}"
        if len(self.shape) > 1:
            where = f"image {row}, at {tuple(map(int, np.unravel_index(j, self.shape)))}"
        return ValueError(f"{self.name} contains {what} in {where}")

    def _numbers_in_source(self, index: Index) -> Array:
        if self._picks is not None:
            return self._picks[index]
        return np.arange(*index.indices(self.count)) if isinstance(index, slice) else index

    def _unwrap(self, X: Any) -> Any:
        if is_sparse(X):
            self._sparse = True
            return X.tocsr() if X.ndim == 2 else X
        if is_on_gpu(X):
            self.xp = import_cupy()
            return as_cupy(X)
        if np.ma.is_masked(X):
            raise ValueError(f"{self.name} has masked values: fill them first")
        if hasattr(X, "columns"):
            self.names = [name if isinstance(name, int) else str(name) for name in X.columns]
        if is_dask(X):
            array = X.to_dask_array(lengths=True) if self.names else X
            array = array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
            self.partitions = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
            self.in_memory = False
            return self.partitions
        if hasattr(X, "columns") and hasattr(X, "dtypes"):
            self._frame = X
            return (
                np.asarray(X, None if len(set(X.dtypes)) == 1 else np.float64)
                if is_plain(X)
                else Table(X)
            )
        if _reads_slices(X):
            self.in_memory = False  # such as HDF5 and Zarr, which read only the rows asked for
            return X
        return np.asarray(X)

    def _check_type(self) -> None:
        kind = self.source.dtype.kind
        if kind == "O":
            self.source = self.source.astype(np.float64)
        elif kind == "c":
            raise ValueError(f"Complex data not supported in {self.name}")
        elif kind not in "fiub":
            raise ValueError(
                f"{self.name} must hold numbers, not {self.source.dtype}. Text goes in a DataFrame."
            )

    def _check_shape(self) -> None:
        shape = self.source.shape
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


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and X.__dask_graph__() is not None


def _reads_slices(X: Any) -> bool:
    dtype = getattr(X, "dtype", None)
    numeric = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
    return numeric and hasattr(X, "__getitem__") and not isinstance(X, np.ndarray)


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if it is not imported, X cannot be one of its arrays
    return sparse is not None and sparse.issparse(X)


def spread(count: int, most: int, weights: Array | None = None) -> Index:
    """At most `most` of `count` rows, from all over the input, leaving out those of no weight.

    One row is drawn from each of `most` equal runs, so neither sorted nor periodic data biases it.
    """
    if weights is not None and not weights.all():
        weighed = np.flatnonzero(weights)
        return weighed[spread(len(weighed), most)]
    if count <= most:
        return slice(0, count)
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])
