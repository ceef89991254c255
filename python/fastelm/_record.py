"""Reads the named fields of a stored model, and checks each one's type, shape and range."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ._backend.arrays import aligned
from ._types import Array

Fields = dict[str, Any]  # JSON's types, and arrays


class Record:
    """The named fields of one part of a stored model, which are checked as they are read.

    Every method raises a ValueError that names the field if it is not as asked.
    """

    def __init__(self, fields: Any, path: str) -> None:
        self._fields, self._path = fields, path
        self.require(isinstance(fields, dict), "fields")

    def __contains__(self, name: str) -> bool:
        """Return whether the field is present and not None."""
        return self._fields.get(name) is not None

    def __getitem__(self, name: str) -> "Record":
        """Return the record that is nested in this field."""
        return Record(self._fields.get(name), f"{self._path}.{name}")

    def require(self, holds: Any, name: str) -> None:
        """Raise a ValueError that names the field, unless `holds` is true."""
        if not holds:
            raise ValueError(f"something is wrong with {self._path}.{name}")

    def value(self, name: str, *kinds: type) -> Any:
        """Return a field whose type is exactly one of `kinds`."""
        value = self._fields.get(name)
        self.require(type(value) in kinds, name)
        return value

    def values(self, name: str, *kinds: type) -> tuple[Any, ...]:
        """Return a list field as a tuple. Each item's type must be exactly one of `kinds`."""
        values = self.value(name, list)
        self.require(all(type(value) in kinds for value in values), name)
        return tuple(values)

    def records(self, name: str) -> list["Record"]:
        """Return a record for each item of a list field."""
        return [Record(fields, f"{self._path}.{name}") for fields in self.value(name, list)]

    def choice(self, name: str, choices: Collection[Any]) -> Any:
        """Return a field that is one of `choices`."""
        value = self.value(name, *map(type, choices))
        self.require(value in choices, name)
        return value

    def count(self, name: str, minimum: int = 1) -> int:
        """Return an integer field that is at least `minimum`, and below 2**31."""
        self.require(minimum <= self.value(name, int) < 2**31, name)
        return self._fields[name]

    def number(self, name: str, minimum: float = -math.inf) -> float:
        """Return a finite numeric field that is at least `minimum`, as a float."""
        value = self.value(name, int, float, np.float64)
        self.require(value >= minimum and math.isfinite(value), name)
        return float(value)

    def array(
        self, name: str, *shape: int | None, dtype: type = np.float64, positive: bool = False
    ) -> Array:
        """Return a finite array of this shape and type, above 0 throughout if `positive`.

        None in `shape` stands for any length but 0.
        """
        array = self.any_array(name)
        self.require(array.dtype == dtype and array.ndim == len(shape), name)
        lengths = zip(array.shape, shape, strict=True)
        fits = all(length > 0 and wanted in (None, length) for length, wanted in lengths)
        self.require(fits, name)
        self.require(np.isfinite(array).all(), name)
        if positive:
            self.require((array > 0).all(), name)
        return array

    def any_array(self, name: str) -> Array:
        """Return an array field of any type and at least one dimension, aligned in memory."""
        array = self._fields.get(name)
        self.require(isinstance(array, np.ndarray) and array.ndim, name)
        return aligned(np.asarray(array))
