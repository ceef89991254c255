"""Reads the columns of pandas and polars DataFrames as numbers and category codes."""

import math
from collections import Counter
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array

MOST_CATEGORIES = 64  # of a column, since each becomes an input; the rarer ones count as unknown
_NUMBERS = (int, float, np.number, np.bool_, Decimal)


Categories = tuple[tuple[str, ...] | None, ...]  # of each column; None for a numeric one


class Table:
    """A pandas or polars DataFrame, as float64 columns and lists of text with None for missing."""

    dtype = np.dtype(np.float64)

    def __init__(self, frame: Any) -> None:
        self.names = list(frame.columns)
        self.shape = len(frame), len(self.names)
        positions = frame.iloc if hasattr(frame, "iloc") else frame
        self._series = [positions[:, j] for j in range(len(self.names))]
        self._columns = list(map(_read_column, self._series, self.names))

    def __getitem__(self, index: Any) -> Array:
        return self._as_numbers[index]

    @cached_property
    def _as_numbers(self) -> Array:
        return self.numbers(())

    def survey(self) -> tuple[Categories, Array]:
        """The columns' categories, or () if all are numeric; and which columns have gaps."""
        categories = tuple(
            _common(column, _is_categorical(series)) if isinstance(column, list) else None
            for column, series in zip(self._columns, self._series, strict=True)
        )
        gaps = [None in c if isinstance(c, list) else np.isnan(c).any() for c in self._columns]
        return categories if set(categories) != {None} else (), np.array(gaps)

    def numbers(self, categories: Categories) -> Array:
        """A category is its position, any other is one past the last, and NaN is missing."""
        block = np.empty(self.shape, order="F")
        for j, column in enumerate(self._columns):
            known = categories[j] if categories else None
            if known is not None:
                codes: dict[str | None, float] = {name: i for i, name in enumerate(known)} | {
                    None: math.nan
                }
                text = (
                    column if isinstance(column, list) else map(_as_text, self._series[j].to_list())
                )
                block[:, j] = [codes.get(name, len(known)) for name in text]
                continue
            try:
                block[:, j] = np.array(column, np.float64)
            except ValueError:
                raise ValueError(
                    f"column {self.names[j]!r} holds text, where numbers are expected"
                ) from None
        return block


def is_plain(frame: Any) -> bool:
    """Whether NumPy can take a DataFrame as it is."""
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in frame.dtypes)


def _read_column(series: Any, name: Any) -> Array | list[str | None]:
    if _is_categorical(series) or str(series.dtype).lower() in ("str", "string"):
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


def _common(column: list[str | None], categorical: bool) -> tuple[str, ...]:
    """In a column of many values, one that comes once is an ID and can teach nothing."""
    counts = Counter(name for name in column if name is not None)
    least = 1 if len(counts) <= min(MOST_CATEGORIES, len(column) / (1 if categorical else 2)) else 2
    ranked = sorted(counts, key=lambda name: (-counts[name], name))[:MOST_CATEGORIES]
    return tuple(sorted(name for name in ranked if counts[name] >= least))
