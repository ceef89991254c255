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
_MARKERS = {"", "?", "-", "--", ".", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "missing"}


def each(read: Callable[[Any], float], cells: list[Any]) -> list[float]:
    """`read` of every cell, with one call for each different one."""
    return list(map(_Memo(read).__getitem__, cells))


class _Memo(dict[Any, float]):
    def __init__(self, read: Callable[[Any], float]) -> None:
        self._read = read

    def __missing__(self, cell: Any) -> float:
        value = self[cell] = self._read(cell)
        return value


def is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell


def is_marker(text: str) -> bool:
    """Whether people or spreadsheets write this for a missing value."""
    return loosely(text) in _MARKERS or text.startswith("#")


def as_text(cell: Any) -> str:
    """So that a category is the same whether it arrives as 1 or, beside a gap, as 1.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_level(cell: Any) -> str:
    """The same for the numbers inside another type, such as the ends of an interval."""
    return composed(cell) if isinstance(cell, str) else _POINT_ZERO.sub("", as_text(cell))


def loosely(text: str) -> str:
    """With no regard for case, spaces, or ".0" after a whole number."""
    return _POINT_ZERO.sub("", " ".join(composed(text).split()).casefold())


def composed(text: str) -> str:
    """Return the one Unicode form of a text in which "é" is one character."""
    return unicodedata.normalize("NFC", text)


def as_flag(cell: Any) -> float | None:
    """Return 1 for "True" and 0 for "False", as a flag comes back from a text file."""
    return {"true": 1.0, "false": 0.0}.get(loosely(cell)) if isinstance(cell, str) else None


def as_number(cell: Any) -> float:
    # To NumPy a duration is a whole number, and to Python so is "2020_01".
    if isinstance(cell, np.timedelta64) or not (
        isinstance(cell, NUMBERS) or (isinstance(cell, str) and "_" not in cell)
    ):
        raise ValueError
    return float(cell)


def as_duration(cell: Any) -> float:
    """In seconds. A time of day is the time since midnight."""
    if isinstance(cell, str) and ":" in cell:
        cell = time.fromisoformat(cell.strip())
    if isinstance(cell, time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if isinstance(cell, timedelta | np.timedelta64):
        return float(cell / timedelta(seconds=1) if isinstance(cell, timedelta) else seconds(cell))
    raise ValueError


def as_datetime(cell: Any, spelling: str | None = None) -> datetime:
    """Text is in ISO 8601, or else in a `spelling` for strptime. A period counts as its start."""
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
    """Of NumPy durations, or of datetimes since 1970, whatever their unit. NaT is NaN."""
    micro = times.astype(f"{times.dtype.kind}8[us]")
    return np.where(np.isnat(micro), np.nan, micro.astype(np.int64) / 1e6)
