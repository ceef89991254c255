"""The cells of a table, by column: from any DataFrame, a list of records or an object array."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from itertools import chain
from typing import Any, NamedTuple, Protocol

import narwhals.stable.v2 as nw
import numpy as np

from ..._types import Array, Index
from .zones import named_zone

Names = list[str | int]

_OBJECTS_PER_PIECE = 1 << 17  # cells that are read at a time as Python objects
_CODES_PER_PIECE = 1 << 19  # cells that are read at a time from pandas, which gives codes
_NUMPY_COMPATIBLE_TYPES = (nw.Boolean, nw.Datetime, nw.Date, nw.Duration)  # besides numbers
_SCALAR_TYPES = {float, int, bool, str, type(None), date, datetime}
_MAX_ROWS_AS_OBJECTS = 16  # these are quicker to read as objects than a column at a time


class Instants(NamedTuple):
    """Holds datetimes that have a zone, as their times in UTC and the zone's name."""

    utc: Array
    zone: str


class Coded(NamedTuple):
    """Holds cells of any type as positions among the distinct ones, so that each is read once."""

    distinct: list[Any]
    codes: Array


# An array holds numbers, datetimes with no zone, or durations. A list holds anything.
Cells = Array | Instants | Coded | list[Any]


class Declared(NamedTuple):
    """Says whether a column's dtype is categorical, and gives the order of its levels, if any."""

    categorical: bool = False
    order: tuple[Any, ...] = ()


class Frame(Protocol):
    """A table whose cells can be read by column, for any rows."""

    shape: tuple[int, int]
    piece_cells: int  # to read at a time: they then take some 8 MiB

    def take(self, index: Index) -> list[Cells]:
        """Return the cells of these rows, as one `Cells` for each column."""

    def declared(self, column: int) -> Declared:
        """Return what a column's dtype declares about its categories."""


class ObjectFrame:
    """A `Frame` over any two-dimensional array that can be indexed by rows, such as Dask's."""

    piece_cells = _OBJECTS_PER_PIECE

    def __init__(self, array: Any, pandas_types: Any = None) -> None:
        self._array = array
        self._types = pandas_types
        self.shape = array.shape

    def take(self, index: Index) -> list[Cells]:
        rows = np.asarray(self._array[index])
        return list(rows.T) if rows.dtype.kind in "fiubmM" else rows.T.tolist()

    def declared(self, column: int) -> Declared:
        if self._types is None:
            return Declared()
        dtype = self._types.iloc[column]
        if dtype != "category":
            return Declared()
        return Declared(True, tuple(dtype.categories) if dtype.ordered else ())


class TypedFrame:
    """A `Frame` over an eager DataFrame of any library, which keeps each column's type."""

    def __init__(self, native: Any) -> None:
        self.piece_cells = _OBJECTS_PER_PIECE
        if nw.dependencies.is_pandas_dataframe(native):  # which alone may repeat a name
            self.piece_cells = _CODES_PER_PIECE
            native = native.set_axis(list(map(str, range(native.shape[1]))), axis=1)
        frame = nw.from_native(native, eager_only=True)
        self._series = list(frame.iter_columns())
        self.shape = frame.shape
        self._dtypes = [series.dtype for series in self._series]  # slow to ask for
        self._have_numpy_types = list(map(_has_numpy_type, self._dtypes))

    def take(self, index: Index) -> list[Cells]:
        is_all_rows = isinstance(index, slice) and len(range(self.shape[0])[index]) == self.shape[0]
        return [self._cells(j, None if is_all_rows else index) for j in range(self.shape[1])]

    def _cells(self, column: int, index: Index | None) -> Cells:
        """Return one column's cells in these rows, or in all rows if `index` is None."""
        series = self._series[column]
        if series.implementation.is_pandas() and not self._have_numpy_types[column]:
            cells = series.to_native().array
            # narwhals has no type for a zone of dateutil's.
            if getattr(cells, "tz", None) and (pandas_zone := named_zone(str(cells.tz))):
                utc = np.asarray(cells.tz_convert(None))
                return Instants(utc if index is None else utc[index], str(pandas_zone))
            with suppress(TypeError):  # from a cell such as a list, which the readers of lists name
                return _factorize(cells if index is None else cells[index])
        series = series if index is None else series[index]
        if self._dtypes[column] in (nw.Int128, nw.UInt128):  # which NumPy has not
            series = series.cast(nw.Float64)
        if self._have_numpy_types[column] and (values := series.to_numpy()).dtype.kind in "fiubmM":
            zone = getattr(self._dtypes[column], "time_zone", None)
            if not zone:
                return values
            if named_zone(zone):  # or else the cells' own offsets must tell
                return Instants(values, zone)
        return series.to_list()

    def declared(self, column: int) -> Declared:
        series, dtype = self._series[column], self._dtypes[column]
        if dtype not in (nw.Categorical, nw.Enum):
            return Declared()
        native_dtype = getattr(series.to_native(), "dtype", None)
        arrow_type = getattr(native_dtype, "pyarrow_dtype", None)
        if arrow_type:
            if not arrow_type.ordered:
                return Declared(True)
            series = nw.from_native(series.to_native().array.__arrow_array__(), series_only=True)
        # The order of polars' Categorical is only that in which the levels came.
        declares_order = dtype == nw.Enum or not series.implementation.is_polars()
        ordered = declares_order and nw.is_ordered_categorical(series)
        return Declared(True, tuple(series.cat.get_categories().to_list()) if ordered else ())


def is_frame(X: Any) -> bool:
    """Return whether X is a DataFrame of any library, eager or lazy."""
    return hasattr(type(X), "columns") and not hasattr(type(X), "__array_interface__")


def is_records(X: Any) -> bool:
    """Return whether X is a list of mappings, or one mapping of cells or of whole columns."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(first, Mapping) and not hasattr(first, "shape")  # as a DOK matrix has


def collected(X: Any) -> Any:
    """Return a lazy frame, such as a DuckDB relation, in memory, and any other X as it is."""
    if nw.dependencies.is_pandas_dataframe(X):  # whose names narwhals may refuse
        return X
    frame = nw.from_native(X, pass_through=True)
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else X


def names_of(X: Any) -> Names:
    """Return a DataFrame's column names. Integers are kept, and all others become text."""
    names = X.column_names if hasattr(type(X), "column_names") else X.columns
    names = names if isinstance(names, list) else names.tolist()
    return [name if isinstance(name, int) else str(name) for name in names]


def from_records(records: Any) -> tuple[Names, Array]:
    """Return the column names and an object array of the cells. A key that is absent is a gap."""
    if isinstance(records, Mapping):
        records = as_records(records)
    if not all(isinstance(record, Mapping) for record in records):
        raise ValueError("X mixes records with rows of another kind")
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    rows = [map(record.get, keys) for record in records]
    cells = np.fromiter(chain.from_iterable(rows), object)
    names = [key if isinstance(key, int) else str(key) for key in keys]
    return names, cells.reshape(len(records), len(keys))


def as_records(mapping: Mapping[Any, Any]) -> list[Mapping[Any, Any]]:
    """Return a list of records from a mapping that is one record, or that holds whole columns."""
    if set(map(type, mapping.values())) <= _SCALAR_TYPES:  # which NumPy would be slow to tell
        return [mapping]
    lengths = {len(value) if np.ndim(value) else None for value in mapping.values()}
    if lengths <= {None}:
        return [mapping]
    if len(lengths) > 1:
        raise ValueError("X is a dict, so it must be one record, or columns of one length")
    return [dict(zip(mapping, cells, strict=True)) for cells in zip(*mapping.values(), strict=True)]


def small_frame_cells(X: Any) -> Array | None:
    """Return the cells of a small pandas frame as an object array, or None for any other X.

    This avoids the frame's columns, which are slow to get at.
    """
    if nw.dependencies.is_pandas_dataframe(X) and len(X) <= _MAX_ROWS_AS_OBJECTS:
        with suppress(AttributeError):  # pandas cannot make objects in some of dateutil's zones
            return X.to_numpy(object)
    return None


def is_plain(X: Any) -> bool:
    """Return whether all a DataFrame's columns are NumPy numbers, so that NumPy can take it."""
    types = getattr(X, "dtypes", [None])
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in types)


def _has_numpy_type(dtype: Any) -> bool:
    """Return whether NumPy has a type for a column of this narwhals dtype."""
    return (dtype.is_numeric() and not dtype.is_decimal()) or dtype in _NUMPY_COMPATIBLE_TYPES


def _factorize(cells: Any) -> Coded:
    """Return the array of a pandas column as `Coded` cells, with None for its gaps."""
    codes, distinct = cells.factorize()
    gaps = codes < 0
    if gaps.any():
        return Coded([*distinct.tolist(), None], np.where(gaps, len(distinct), codes))
    return Coded(distinct.tolist(), codes)
