"""Reads tiles of rows from an array, sparse matrix, DataFrame or Dask collection."""

import copy
import math
import sys
from typing import Any

import numpy as np

from .._backend.arrays import as_cupy, import_cupy, is_on_gpu
from .._types import DeviceArray, Index
from .memory import MemoryLimit
from .tables import Categories, Table, is_plain

Names = list[str | int]

_KERNEL_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8))


class Source:
    """X as it was given. It is never written to, and is copied whole only if memory allows."""

    def __init__(
        self,
        X: Any,
        memory: MemoryLimit | None = None,
        *,
        name: str = "X",
        in_place: tuple[Any, ...] = _KERNEL_TYPES,
        otherwise: Any = None,
    ):
        """Types other than `in_place` are read as `otherwise`, or the least float to hold them."""
        self.name = name
        self.names: Names | None = None
        self.in_memory = True
        self.partitions: Any = None  # the Dask array, if X is one
        self.first_row = 0  # within all the data, for messages
        self.xp: Any = np  # the module of the arrays that `read` gives
        self._frame: Any = None
        self._sparse = False
        self._memory = memory or MemoryLimit()
        self.copied_bytes = 0
        self.array: Any = X if type(X) is np.ndarray else self._unwrap(X)
        self._check()
        self.count: int = self.array.shape[0]
        self.shape: tuple[int, ...] = self.array.shape[1:]
        if len(self.shape) == 2:
            self.shape += (1,)  # a grey image has one channel
        self.dtype: np.dtype[Any] = self.array.dtype
        if self.dtype not in in_place:
            self.dtype = self.dtype.newbyteorder("=")
        if self.dtype not in in_place:
            self.dtype = np.dtype(otherwise or ("f4" if self.dtype.itemsize <= 2 else "f8"))

    def read(self, index: Index) -> DeviceArray:
        """Some rows, flattened, as an aligned C-ordered array of `dtype`."""
        rows = self.array[index]
        if not self.in_memory:
            rows = np.asarray(rows)
        if self._sparse:
            rows = rows.toarray()
        if self.xp is not np:
            rows = self.xp.ascontiguousarray(rows, self.dtype)
        elif not (rows.dtype == self.dtype and rows.flags.c_contiguous and rows.flags.aligned):
            rows = np.array(rows, self.dtype, order="C")
        return rows if rows.ndim == 2 else rows.reshape(len(rows), -1)

    def with_categories(self, categories: Categories) -> "Source":
        """A source that reads each category as its position in `categories`."""
        if not categories and not isinstance(self.array, Table):
            return self
        if self._frame is None:
            raise ValueError(
                "the model was fitted on categories, so X must be a pandas or polars DataFrame"
            )
        source = copy.copy(self)
        source.array, source.dtype = Table(self._frame, categories), Table.dtype
        if self._memory.allows_a_copy(size := 8 * math.prod(source.array.shape)):
            source.array, source.copied_bytes = source.array[:], size
        return source

    def _by_rows(self, matrix: Any) -> Any:
        """CSC gives rows too, but each tile of them takes a pass over all its values."""
        size = matrix.nnz * (matrix.dtype.itemsize + 4) + 4 * matrix.shape[0]
        if matrix.format == "csr" or (
            matrix.format == "csc" and not self._memory.allows_a_copy(size)
        ):
            return matrix
        self._memory.require(size, f"{self.name} in CSR format, which is read in place,")
        self.copied_bytes = size
        return matrix.tocsr()

    def _unwrap(self, X: Any) -> Any:
        if is_sparse(X):
            self._sparse = True
            return self._by_rows(X) if X.ndim == 2 else X
        if is_on_gpu(X):
            self.xp = import_cupy()
            return as_cupy(X)
        if is_masked(X):
            raise ValueError(f"{self.name} has masked values: fill them first")
        if hasattr(X, "columns"):
            self.names = [name if isinstance(name, int) else str(name) for name in X.columns]
        if is_dask(X):
            array = X.to_dask_array(lengths=True) if self.names else X
            array = array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
            self.partitions = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
            self.in_memory = False
            return self.partitions
        if self.names is not None and hasattr(X, "dtypes"):
            self._frame = X
            size = 8 * len(X) * len(self.names)
            if not is_plain(X) or not self._memory.allows_a_copy(size):
                return Table(X)
            self.copied_bytes = size
            return np.asarray(X, None if len(set(X.dtypes)) == 1 else np.float64)
        if _reads_slices(X):
            self.in_memory = False  # such as HDF5 and Zarr, which read only the rows asked for
            return X
        array = np.asarray(X)
        self.copied_bytes = array.nbytes * isinstance(X, list | tuple)
        return array

    def _check(self) -> None:
        kind, shape = self.array.dtype.kind, self.array.shape
        if kind == "O":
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


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and X.__dask_graph__() is not None


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if it is not imported, X cannot be one of its arrays
    return sparse is not None and sparse.issparse(X)


def is_masked(X: Any) -> bool:
    return isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X)


def _reads_slices(X: Any) -> bool:
    dtype = getattr(X, "dtype", None)
    numeric = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
    return numeric and hasattr(X, "__getitem__") and not isinstance(X, np.ndarray)
