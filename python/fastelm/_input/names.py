"""A model's inputs, and tests on them, in the words and units of the caller's columns."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .encoding import Encoding
from .tables.columns import Category, Date
from .tables.cycles import DAY


class _Name(NamedTuple):
    text: str
    negation: str | None = None  # if it is an indicator
    first_day: float | None = None  # if it counts days since a date


class InputNames:
    def __init__(self, encoding: Encoding, columns: Sequence[Any]) -> None:
        """`columns` has a name for each column of X."""
        self._tails = encoding.tails
        self._names = [_Name(str(columns[j])) for j in encoding.plain]
        for j, column in encoding.expanded:
            if isinstance(column, Date):
                self._names += _of_date(columns[j], column, columns)
            elif isinstance(column, Category):
                self._names += _of_category(columns[j], column)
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
        return f"{name.text} {'>' if above else '<='} {self._value(number, threshold)}"

    def ramp(self, number: int, low: float, high: float) -> str:
        """Return the name of a ramp that rises between two values of an input."""
        name = self._names[number]
        if name.negation:
            return name.text
        return f"{name.text} from {self._value(number, low)} to {self._value(number, high)}"

    def _value(self, number: int, value: float) -> str:
        tails, first_day = self._tails, self._names[number].first_day
        if tails and number in tails.columns:
            at = tails.columns.index(number)
            value = math.sinh(value) * tails.units[at] + tails.centres[at]
        if first_day is not None:
            return str(np.datetime64(round((value + first_day) * DAY / 60), "m"))
        return f"{value:.6g}"


def _of_date(name: Any, date: Date, columns: Sequence[Any]) -> list[_Name]:
    if date.follows is None:
        names = [_Name(str(name), first_day=date.held[0] / DAY if date.held else 0.0)]
    else:
        names = [_Name(f"days from {columns[date.follows]} to {name}")]
    for cycle in date.cycles:
        names += [
            _Name(f"{part} the {cycle} of {name}") for part in ("place in", "sine of", "cosine of")
        ]
    return names


def _of_category(name: Any, category: Category) -> list[_Name]:
    shown = category.levels[: category.shown]
    names = [_Name(f"{name} = {level}", f"{name} != {level}") for level in shown] or [
        _Name(str(name))
    ]
    if category.ranks:
        names.append(_Name(f"rank of {name}"))
    if category.means:
        names += [_Name(f"target mean {k} of {name}") for k in range(len(category.means) - 1)]
        names.append(_Name(f"log count of {name}"))
    return names
