"""A model's inputs, and tests on them, in the words and units of the caller's columns."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from .encoding import Encoding
from .tables.columns import Category, Date
from .tables.cycles import DAY

# Significant digits of a number in a name.
_MIN_DIGITS = 6
_DISTINCT_DIGITS = 3  # beyond those that it shares with its column's mean
_MAX_DIGITS = 15  # more would show the rounding of float64


class _Name(NamedTuple):
    """Holds the name of one input, and what is needed to word a test on it."""

    text: str
    negation: str | None = None  # if it is an indicator
    first_day: float | None = None  # if it counts days since a date


class InputNames:
    """Words a model's inputs, and tests on them, in terms of the columns of X."""

    def __init__(self, encoding: Encoding, columns: Sequence[Any], means: Array) -> None:
        """Name each input of an encoding.

        `columns` has a name for each column of X, and `means` a typical value of each input.
        """
        self._means = means
        self._tails = encoding.tails
        self._names = [_Name(str(columns[j])) for j in encoding.plain]
        for j, column in encoding.expanded:
            if isinstance(column, Date):
                self._names += _date_names(columns[j], column, columns)
            elif isinstance(column, Category):
                self._names += _category_names(columns[j], column)
            else:
                self._names += [
                    _Name(f"text score {k} of {columns[j]}") for k in range(column.width)
                ]
        for j in encoding.flagged:
            self._names.append(_Name(f"{columns[j]} is missing", f"{columns[j]} is known"))

    def condition(self, number: int, threshold: float, above: bool) -> str:
        """Return the test that an input is above a threshold, or that it is not."""
        name = self._names[number]
        if name.negation:
            return name.text if above else name.negation
        return f"{name.text} {'>' if above else '<='} {self._format_value(number, threshold)}"

    def ramp(self, number: int, low: float, high: float) -> str:
        """Return the name of a ramp that rises between two values of an input."""
        name = self._names[number]
        if name.negation:
            return name.text
        start = self._format_value(number, low)
        end = self._format_value(number, high)
        return f"{name.text} from {start} to {end}"

    def _format_value(self, number: int, value: float) -> str:
        """Return a value of an input as text, in its column's units or as a date."""
        value = self._in_column_units(number, value)
        first_day = self._names[number].first_day
        if first_day is not None:
            return str(np.datetime64(round((value + first_day) * DAY / 60), "m"))
        # Values such as timestamps differ only in their last digits, so those must show.
        distance = abs(value - self._in_column_units(number, float(self._means[number])))
        shared_digits = math.log10(abs(value) / distance) if value and distance else _MAX_DIGITS
        whole_digits = len(f"{abs(value):.0f}")
        digits = max(_MIN_DIGITS, whole_digits, round(shared_digits) + _DISTINCT_DIGITS)
        return f"{value:.{min(digits, _MAX_DIGITS)}g}"

    def _in_column_units(self, number: int, value: float) -> float:
        """Return a value of an input as it was before any compression of its tails."""
        tails = self._tails
        if not tails or number not in tails.columns:
            return value
        position = tails.columns.index(number)
        return math.sinh(value) * tails.units[position] + tails.centres[position]


def _date_names(name: Any, date: Date, columns: Sequence[Any]) -> list[_Name]:
    """Return the names of the inputs that a date column makes."""
    if date.follows is None:
        names = [_Name(str(name), first_day=date.held[0] / DAY if date.held else 0.0)]
    else:
        names = [_Name(f"days from {columns[date.follows]} to {name}")]
    for cycle in date.cycles:
        names += [
            _Name(f"{part} the {cycle} of {name}") for part in ("place in", "sine of", "cosine of")
        ]
    return names


def _category_names(name: Any, category: Category) -> list[_Name]:
    """Return the names of the inputs that a category column makes."""
    shown = category.levels[: category.shown]
    names = [_Name(f"{name} = {level}", f"{name} != {level}") for level in shown]
    if not names:  # a category has one input even with no indicators
        names.append(_Name(str(name)))
    if category.ranks:
        names.append(_Name(f"rank of {name}"))
    if category.means:
        names += [_Name(f"target mean {k} of {name}") for k in range(len(category.means) - 1)]
        names.append(_Name(f"log count of {name}"))
    return names
