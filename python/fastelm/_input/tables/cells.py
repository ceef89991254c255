"""What one cell of a table means. Each reader raises ValueError for a cell of another kind."""

import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from ..._types import Array

NUMBERS = (int, float, np.number, np.bool_, Decimal, Fraction)
_POINT_ZERO = re.compile(r"(?<=\d)\.0+(?![\w.])")
_GAP_MARKERS = {
    "",
    "?",
    "-",
    "--",
    ".",
    "na",
    "n/a",
    "n.a.",
    "nan",
    "nat",
    "null",
    "none",
    "missing",
}


def map_distinct(read: Callable[[Any], float], cells: list[Any]) -> list[float]:
    """Return ``read(cell)`` for every cell, with one call for each distinct cell."""
    return list(map(_Memo(read).__getitem__, cells))


class _Memo(dict[Any, float]):
    """A dictionary that computes and stores the value of a cell when it is first looked up."""

    def __init__(self, read: Callable[[Any], float]) -> None:
        self._read = read

    def __missing__(self, cell: Any) -> float:
        value = self[cell] = self._read(cell)
        return value


def is_missing(cell: Any) -> bool:
    """Return whether a cell is None, NaN, NaT or pandas' NA."""
    return cell is None or type(cell).__name__ == "NAType" or cell != cell


def is_marker(text: str) -> bool:
    """Return whether people or spreadsheets write this text for a missing value."""
    return loosely(text) in _GAP_MARKERS or text.startswith("#")


def as_text(cell: Any) -> str:
    """Return a cell as text, with a whole float written as an integer.

    A category is then the same whether it arrives as 1 or, beside a gap, as 1.0.
    """
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_level(cell: Any) -> str:
    """Return the name of the category level that a cell stands for.

    This is `as_text`, but it also drops ".0" from numbers inside another type, such as the ends of
    an interval.
    """
    return composed(cell) if isinstance(cell, str) else _POINT_ZERO.sub("", as_text(cell))


def loosely(text: str) -> str:
    """Return a key for matching text that ignores case, spacing and ".0" after a whole number."""
    return _POINT_ZERO.sub("", " ".join(composed(text).split()).casefold())


def composed(text: str) -> str:
    """Return the one Unicode form of a text in which "é" is one character."""
    return unicodedata.normalize("NFC", text)


def as_flag(cell: Any) -> float | None:
    """Return 1 for "True" and 0 for "False", as a text file gives a flag, or else None."""
    return {"true": 1.0, "false": 0.0}.get(loosely(cell)) if isinstance(cell, str) else None


def as_number(cell: Any) -> float:
    """Return a number, or text that spells one, as a float."""
    # To NumPy a duration is a whole number, and to Python so is "2020_01".
    if isinstance(cell, np.timedelta64):
        raise ValueError
    if not (isinstance(cell, NUMBERS) or (isinstance(cell, str) and "_" not in cell)):
        raise ValueError
    return float(cell)


def as_duration(cell: Any) -> float:
    """Return a duration in seconds. A time of day counts as the time since midnight."""
    if isinstance(cell, str) and ":" in cell:
        cell = time.fromisoformat(cell.strip())
    if isinstance(cell, time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if isinstance(cell, timedelta):
        return float(cell / timedelta(seconds=1))
    if isinstance(cell, np.timedelta64):
        return float(seconds(cell))
    raise ValueError


def as_datetime(cell: Any, spelling: str | None = None) -> datetime:
    """Return a cell as a datetime.

    Text is in ISO 8601, or else in a `spelling` for strptime. A period counts as its start.
    """
    if isinstance(cell, str):
        try:
            return datetime.fromisoformat(cell.strip())
        except ValueError:
            if spelling is None:
                raise
            return datetime.strptime(cell.strip(), spelling)
    if isinstance(cell, np.datetime64):
        cell = cell.astype("M8[us]").item()
    cell = getattr(cell, "start_time", cell)
    if not isinstance(cell, date):
        raise ValueError
    return cell if isinstance(cell, datetime) else datetime.combine(cell, time())


def seconds(times: Any) -> Array:
    """Return NumPy durations, or datetimes since 1970, of any unit in seconds. NaT becomes NaN."""
    microseconds = times.astype(f"{times.dtype.kind}8[us]")
    return np.where(np.isnat(microseconds), np.nan, microseconds.astype(np.int64) / 1e6)
