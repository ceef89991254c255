"""Reads the named fields of a stored model, and checks each one's type, shape and range."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ._backend.arrays import aligned
from ._types import Array

Fields = dict[str, Any]  # JSON's types, and arrays


class Record:
    """Every method raises a ValueError that names the field if it is not as asked."""

    def __init__(self, fields: Any, path: str) -> None:
        self._fields, self._path = fields, path
        self.require(isinstance(fields, dict), "fields")

    def __contains__(self, name: str) -> bool:
        return self._fields.get(name) is not None

    def __getitem__(self, name: str) -> "Record":
        return Record(self._fields.get(name), f"{self._path}.{name}")

    def require(self, holds: Any, name: str) -> None:
        if not holds:
            raise ValueError(f"something is wrong with {self._path}.{name}")

    def value(self, name: str, *kinds: type) -> Any:
        value = self._fields.get(name)
        self.require(type(value) in kinds, name)
        return value

    def values(self, name: str, *kinds: type) -> tuple[Any, ...]:
        values = self.value(name, list)
        self.require(all(type(value) in kinds for value in values), name)
        return tuple(values)

    def records(self, name: str) -> list["Record"]:
        return [Record(each, f"{self._path}.{name}") for each in self.value(name, list)]

    def choice(self, name: str, choices: Collection[Any]) -> Any:
        value = self.value(name, *map(type, choices))
        self.require(value in choices, name)
        return value

    def count(self, name: str, least: int = 1) -> int:
        self.require(least <= self.value(name, int) < 2**31, name)
        return self._fields[name]

    def number(self, name: str, least: float = -math.inf) -> float:
        value = self.value(name, int, float, np.float64)
        self.require(value >= least and math.isfinite(value), name)
        return float(value)

    def array(
        self, name: str, *shape: int | None, dtype: type = np.float64, positive: bool = False
    ) -> Array:
        """A finite array. None in `shape` stands for any length but 0."""
        array = self.any_array(name)
        self.require(array.dtype == dtype and array.ndim == len(shape), name)
        lengths = zip(array.shape, shape, strict=True)
        self.require(all(found > 0 and wanted in (None, found) for found, wanted in lengths), name)
        self.require(np.isfinite(array).all() and (not positive or (array > 0).all()), name)
        return array

    def any_array(self, name: str) -> Array:
        array = self._fields.get(name)
        self.require(isinstance(array, np.ndarray) and array.ndim, name)
        return aligned(np.asarray(array))
