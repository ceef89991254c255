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

_OBJECTS_A_PIECE, _CODES_A_PIECE = 1 << 17, 1 << 19
_SCALARS = {float, int, bool, str, type(None), date, datetime}
_FEW_ROWS = 16  # these are quicker to read as objects than a column at a time


class Instants(NamedTuple):
    """Datetimes that have a zone."""

    utc: Array
    zone: str


class Coded(NamedTuple):
    """Cells of any type, as positions among the different ones. Each of those is read once."""

    distinct: list[Any]
    codes: Array


# An array holds numbers, datetimes with no zone, or durations. A list holds anything.
Cells = Array | Instants | Coded | list[Any]


class Declared(NamedTuple):
    """What a column's type says of it."""

    categorical: bool = False
    order: tuple[Any, ...] = ()


class Frame(Protocol):
    shape: tuple[int, int]
    piece_cells: int  # to read at a time: they then take some 8 MiB

    def take(self, index: Index) -> list[Cells]: ...

    def declared(self, column: int) -> Declared: ...


class ObjectFrame:
    """Over any array that gives rows, such as Dask's."""

    piece_cells = _OBJECTS_A_PIECE

    def __init__(self, array: Any, pandas_types: Any = None) -> None:
        self._array, self._types, self.shape = array, pandas_types, array.shape

    def take(self, index: Index) -> list[Cells]:
        rows = np.asarray(self._array[index])
        return list(rows.T) if rows.dtype.kind in "fiubmM" else rows.T.tolist()

    def declared(self, column: int) -> Declared:
        if self._types is None or (dtype := self._types.iloc[column]) != "category":
            return Declared()
        return Declared(True, tuple(dtype.categories) if dtype.ordered else ())


class TypedFrame:
    def __init__(self, native: Any) -> None:
        self.piece_cells = _OBJECTS_A_PIECE
        if nw.dependencies.is_pandas_dataframe(native):  # which alone may repeat a name
            self.piece_cells = _CODES_A_PIECE
            native = native.set_axis(list(map(str, range(native.shape[1]))), axis=1)
        frame = nw.from_native(native, eager_only=True)
        self._series, self.shape = list(frame.iter_columns()), frame.shape
        self._dtypes = [series.dtype for series in self._series]  # slow to ask for
        self._are_typed = list(map(_is_typed, self._dtypes))

    def take(self, index: Index) -> list[Cells]:
        whole = isinstance(index, slice) and len(range(self.shape[0])[index]) == self.shape[0]
        return [self._cells(j, None if whole else index) for j in range(self.shape[1])]

    def _cells(self, column: int, index: Index | None) -> Cells:
        series = self._series[column]
        if series.implementation.is_pandas() and not self._are_typed[column]:
            cells = series.to_native().array
            # narwhals has no type for a zone of dateutil's.
            if getattr(cells, "tz", None) and (known := named_zone(str(cells.tz))):
                utc = np.asarray(cells.tz_convert(None))
                return Instants(utc if index is None else utc[index], str(known))
            with suppress(TypeError):  # from a cell such as a list, which the readers of lists name
                return _coded(cells if index is None else cells[index])
        series = series if index is None else series[index]
        if self._dtypes[column] in (nw.Int128, nw.UInt128):  # which NumPy has not
            series = series.cast(nw.Float64)
        if self._are_typed[column] and (values := series.to_numpy()).dtype.kind in "fiubmM":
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
        if arrow_type := getattr(getattr(series.to_native(), "dtype", None), "pyarrow_dtype", None):
            if not arrow_type.ordered:
                return Declared(True)
            series = nw.from_native(series.to_native().array.__arrow_array__(), series_only=True)
        # The order of polars' Categorical is only that in which the levels came.
        declares_order = dtype == nw.Enum or not series.implementation.is_polars()
        ordered = declares_order and nw.is_ordered_categorical(series)
        return Declared(True, tuple(series.cat.get_categories().to_list()) if ordered else ())


def is_frame(X: Any) -> bool:
    """A DataFrame of any library, eager or lazy."""
    return hasattr(type(X), "columns") and not hasattr(type(X), "__array_interface__")


def is_records(X: Any) -> bool:
    """A list of mappings, or one alone: of cells, or of whole columns."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(first, Mapping) and not hasattr(first, "shape")  # as a DOK matrix has


def collected(X: Any) -> Any:
    """Return a lazy frame, such as a DuckDB relation, with its rows in memory."""
    if nw.dependencies.is_pandas_dataframe(X):  # whose names narwhals may refuse
        return X
    frame = nw.from_native(X, pass_through=True)
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else X


def names_of(X: Any) -> Names:
    names = X.column_names if hasattr(type(X), "column_names") else X.columns
    names = names if isinstance(names, list) else names.tolist()
    return [name if isinstance(name, int) else str(name) for name in names]


def from_records(records: Any) -> tuple[Names, Array]:
    """Return the names and the cells. A key that a record lacks is a gap."""
    if isinstance(records, Mapping):
        records = as_records(records)
    if not all(isinstance(record, Mapping) for record in records):
        raise ValueError("X mixes records with rows of another kind")
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    cells = np.fromiter(chain.from_iterable([map(record.get, keys) for record in records]), object)
    names = [key if isinstance(key, int) else str(key) for key in keys]
    return names, cells.reshape(len(records), len(keys))


def as_records(mapping: Mapping[Any, Any]) -> list[Mapping[Any, Any]]:
    if set(map(type, mapping.values())) <= _SCALARS:  # which NumPy would be slow to tell
        return [mapping]
    lengths = {len(value) if np.ndim(value) else None for value in mapping.values()}
    if lengths <= {None}:
        return [mapping]
    if len(lengths) > 1:
        raise ValueError("X is a dict, so it must be one record, or columns of one length")
    return [dict(zip(mapping, cells, strict=True)) for cells in zip(*mapping.values(), strict=True)]


def few_rows(X: Any) -> Array | None:
    """The cells of a small pandas frame, whose columns are slow to get at."""
    if nw.dependencies.is_pandas_dataframe(X) and len(X) <= _FEW_ROWS:
        with suppress(AttributeError):  # pandas cannot make objects in some of dateutil's zones
            return X.to_numpy(object)
    return None


def is_plain(X: Any) -> bool:
    """Whether NumPy can take a DataFrame as it is."""
    types = getattr(X, "dtypes", [None])
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in types)


def _is_typed(dtype: Any) -> bool:
    """Whether NumPy has a type for such a column."""
    return (dtype.is_numeric() and not dtype.is_decimal()) or dtype in _TYPED


def _coded(cells: Any) -> Coded:
    """From the array of a pandas column."""
    codes, distinct = cells.factorize()
    if (gaps := codes < 0).any():
        return Coded([*distinct.tolist(), None], np.where(gaps, len(distinct), codes))
    return Coded(distinct.tolist(), codes)


_TYPED = (nw.Boolean, nw.Datetime, nw.Date, nw.Duration)
