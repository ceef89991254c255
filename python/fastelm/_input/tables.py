"""Reads the columns of pandas and polars DataFrames as numbers and category codes."""

import math
from collections import Counter
from decimal import Decimal
from typing import Any

import numpy as np

from .._types import Array, Index
from .sampling import runs

MOST_CATEGORIES = 64  # of a column, since each becomes an input; the rarer ones count as unknown
_SURVEYED_ROWS = 1 << 15  # at a time: as Python strings they take a few MiB
_NUMBERS = (int, float, np.number, np.bool_, Decimal)


Categories = tuple[tuple[str, ...] | None, ...]  # of each column; None for a numeric one


class Table:
    """Reads any rows of a DataFrame as float64. A category is its position among the known ones,
    any other is one past the last, and NaN is missing."""

    dtype = np.dtype(np.float64)

    def __init__(self, frame: Any, categories: Categories = ()) -> None:
        self.names = list(frame.columns)
        self.shape = len(frame), len(self.names)
        positions = frame.iloc if _is_pandas(frame) else frame
        self._series = [positions[:, j] for j in range(len(self.names))]
        self._categories = categories or (None,) * len(self.names)

    def __getitem__(self, index: Index) -> Array:
        count = len(range(self.shape[0])[index] if isinstance(index, slice) else index)
        block = np.empty((count, self.shape[1]), order="F")
        for j, (known, name) in enumerate(zip(self._categories, self.names, strict=True)):
            series = _some(self._series[j], index)
            if known is not None:
                codes = {None: math.nan} | {level: i for i, level in enumerate(known)}
                which, levels = _levels(series)
                block[:, j] = np.array([codes.get(level, len(known)) for level in levels])[which]
                continue
            values = _read_column(series, name)
            try:
                block[:, j] = np.asarray(values, np.float64)
            except ValueError:
                raise ValueError(
                    f"column {name!r} holds text, where numbers are expected"
                ) from None
        return block

    def survey(self) -> tuple[Categories, Array]:
        """The columns' categories, or () if all are numeric; and which columns have gaps."""
        categories, gaps = zip(*map(_survey_column, self._series, self.names), strict=True)
        return categories if set(categories) != {None} else (), np.array(gaps)


def _survey_column(series: Any, name: Any) -> tuple[tuple[str, ...] | None, bool]:
    pieces, gaps = runs(len(series), _SURVEYED_ROWS), False
    if not _is_text(series):
        for index in pieces:
            if isinstance(values := _read_column(_some(series, index), name), list):
                break
            gaps |= bool(np.isnan(values).any())
        else:
            return None, gaps
    counts: Counter[str | None] = Counter()
    for index in pieces:
        which, levels = _levels(_some(series, index))
        for level, count in zip(
            levels, np.bincount(which, minlength=len(levels)).tolist(), strict=True
        ):
            counts[level] += count
        gaps |= counts.pop(None, 0) > 0
        if len(counts) > _SURVEYED_ROWS:  # an identifier's values would outweigh the fit
            counts = Counter(dict(counts.most_common(_SURVEYED_ROWS // 2)))
    return _common(counts, len(series), _is_categorical(series)), gaps


def _levels(series: Any) -> tuple[Array, list[str | None]]:
    """Each row's number among some levels, and those levels, which may repeat."""
    if _is_pandas(series) and _is_text(series):
        which, levels = series.factorize()
        return which + 1, [None, *map(_as_text, levels)]
    return np.arange(len(series)), list(map(_as_text, series.to_list()))


def _some(series: Any, index: Index) -> Any:
    if isinstance(index, slice) and index.indices(len(series)) == (0, len(series), 1):
        return series
    return series.iloc[index] if _is_pandas(series) else series[index]


def _is_pandas(data: Any) -> bool:
    return hasattr(type(data), "iloc")


def _is_text(series: Any) -> bool:
    return _is_categorical(series) or str(series.dtype).lower() in ("str", "string")


def is_plain(frame: Any) -> bool:
    """Whether NumPy can take a DataFrame as it is."""
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in frame.dtypes)


def _read_column(series: Any, name: Any) -> Array | list[str | None]:
    if _is_text(series):
        return list(map(_as_text, series.to_list()))
    values = np.asarray(series)
    if values.dtype.kind in "fiub":
        return values.astype(np.float64)
    items = values.tolist() if values.dtype.kind in "fiubOUT" and values.ndim == 1 else [object()]
    kinds = {kind for kind in set(map(type, items)) if not _is_missing(kind)}
    if all(issubclass(kind, _NUMBERS) for kind in kinds):
        return np.array(
            [math.nan if _is_missing(type(item)) else item for item in items], np.float64
        )
    if all(issubclass(kind, (str, *_NUMBERS)) for kind in kinds):
        return list(map(_as_text, items))
    raise ValueError(
        f"column {name!r} has type {series.dtype}, whose values are neither numbers nor text. "
        "Drop it, or turn it into numbers, such as a date's year and month."
    )


def _is_categorical(series: Any) -> bool:
    return str(series.dtype).lower().startswith(("categor", "enum"))


def _is_missing(kind: type) -> bool:
    return kind.__name__ in ("NoneType", "NAType")


def _as_text(item: Any) -> str | None:
    """So that a category is the same whether it arrives as 1 or, beside a missing value, as 1.0."""
    if isinstance(item, str):
        return item
    if _is_missing(type(item)) or item != item:
        return None
    return str(int(item) if isinstance(item, float) and item.is_integer() else item)


def _common(counts: Counter[Any], n_rows: int, categorical: bool) -> tuple[str, ...]:
    """In a column of many values, one that comes once is an ID and can teach nothing."""
    least = 1 if len(counts) <= min(MOST_CATEGORIES, n_rows / (1 if categorical else 2)) else 2
    ranked = sorted(counts, key=lambda name: (-counts[name], name))[:MOST_CATEGORIES]
    return tuple(sorted(name for name in ranked if counts[name] >= least))
