"""X, whatever form it came in, as clean arrays of a few rows each."""

import copy
import math
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend.arrays import as_cupy, import_cupy, is_on_gpu, on_host
from .._types import Array, DeviceArray, Index

Names = list[str | int]

_READ_IN_PLACE = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8))


@dataclass(frozen=True, eq=False)
class Schema:
    """What a model knows of its input."""

    shape: tuple[int, ...]  # of one row
    names: Names | None

    def check(self, rows: "Rows", owner: str) -> None:
        if self.names is not None and rows.names != self.names:
            self._check_names(rows.names, self.names, owner)
        if rows.shape == self.shape:
            return
        if len(rows.shape) == len(self.shape) == 1:
            raise ValueError(
                f"X has {rows.shape[0]} features, but {owner} is expecting {self.shape[0]} "
                "features as input."
            )
        raise ValueError(
            f"Each row of X has shape {rows.shape}, but {owner} was fitted on shape {self.shape}."
        )

    @property
    def has_text_names(self) -> bool:
        return self.names is not None and all(isinstance(name, str) for name in self.names)

    def _check_names(self, given: Names | None, known: Names, owner: str) -> None:
        # Numbered columns are mere positions, unless the same numbers come in another order.
        if not self.has_text_names and (given is None or set(given) != set(known)):
            return
        if given is None:
            message = f"X does not have valid feature names, but {owner} was fitted with them"
            warnings.warn(message, stacklevel=2)
            return
        problem = "Feature names must be in the same order as they were in fit."
        if unseen := [name for name in given if name not in known]:
            problem = f"Feature names unseen at fit time: {unseen[:5]}"
        elif missing := [name for name in known if name not in given]:
            problem = f"Feature names seen at fit time, yet now missing: {missing[:5]}"
        raise ValueError(
            f"The feature names should match those that were passed during fit.\n{problem}"
        )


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
        self._picks: Array | None = None
        self.xp: Any = np  # the module of the arrays that `take` gives
        self._source: Any = X if type(X) is np.ndarray else self._unwrap(X)
        self._check_type()
        self._check_shape()
        self.count: int = self._source.shape[0]
        self.shape: tuple[int, ...] = self._source.shape[1:]
        if len(self.shape) == 2:
            self.shape += (1,)  # a grey image has one channel

    @property
    def schema(self) -> Schema:
        return Schema(self.shape, self.names)

    @property
    def size(self) -> int:
        """Values in a row."""
        return math.prod(self.shape)

    @property
    def row_bytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of what `take` gives."""
        native = self._source.dtype.newbyteorder("=")
        if native in self._in_place:
            return native
        return np.dtype(self._otherwise or (np.float32 if native.itemsize <= 2 else np.float64))

    def take(self, index: Index) -> DeviceArray:
        """Some rows, flattened, as an aligned C-ordered array of a type that the kernels read."""
        rows = self._source[index if self._picks is None else self._picks[index]]
        if not self.in_memory:
            rows = np.asarray(rows)
        if self._sparse:
            rows = rows.toarray()
        if self.xp is not np:
            rows = self.xp.ascontiguousarray(rows, self.dtype)
        elif not (rows.dtype in self._in_place and rows.flags.c_contiguous and rows.flags.aligned):
            rows = np.array(rows, self.dtype, order="C")
        return rows if rows.ndim == 2 else rows.reshape(len(rows), -1)

    def subset(self, index: Index) -> "Rows":
        rows, picks = copy.copy(self), np.asarray(self.numbers(index))
        rows._picks = picks if self._picks is None else self._picks[picks]
        rows.count, rows.partitions = len(picks), None
        return rows

    def numbers(self, index: Index) -> range | Array:
        return range(self.count)[index] if isinstance(index, slice) else index

    def slices(self, step: int) -> Iterator[slice]:
        return (slice(i, min(i + step, self.count)) for i in range(0, self.count, step))

    def not_finite(self, index: Index) -> ValueError:
        """The error for rows that a layer refused."""
        rows = on_host(self.take(index))
        # The first NaN if there is one, and otherwise the largest magnitude.
        i, j = np.unravel_index(np.argmax(np.abs(rows)), rows.shape)
        value = rows[i, j]
        what = f"a value too large to compute with ({value:g})"
        if not np.isfinite(value):
            what = "NaN" if np.isnan(value) else "infinity"
        row = self.numbers(index)[i]
        row = self.first_row + (row if self._picks is None else self._picks[row])
        where = f"column {self.names[j] if self.names else int(j)!r}, row {row}"
        if len(self.shape) > 1:
            where = f"image {row}, at {tuple(map(int, np.unravel_index(j, self.shape)))}"
        return ValueError(f"{self.name} contains {what} in {where}")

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
        if _reads_slices(X):
            self.in_memory = False  # such as HDF5 and Zarr, which read only the rows asked for
            return X
        return np.asarray(X)

    def _check_type(self) -> None:
        kind = self._source.dtype.kind
        if kind == "O":
            self._source = self._source.astype(np.float64)
        elif kind == "c":
            raise ValueError(f"Complex data not supported in {self.name}")
        elif kind not in "fiub":
            raise ValueError(f"{self.name} must hold numbers, not {self._source.dtype}")

    def _check_shape(self) -> None:
        shape = self._source.shape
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
