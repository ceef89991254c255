"""Checks of single parameters. Each returns the value, or raises an error that names it."""

import math
import secrets
from collections.abc import Collection
from typing import Any

import numpy as np

MAX_COUNT = 2**30 - 1  # so that the product of two counts fits 64 bits, and one fits LAPACK


def is_auto(value: object) -> bool:
    """Return whether a value is the string "auto". An array is safe to pass."""
    return isinstance(value, str) and value == "auto"


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """Return the value, which must be one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def flag(name: str, value: Any) -> bool:
    """Return the value as a bool. It must be a Python or NumPy boolean."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def flag_or_auto(name: str, value: Any) -> bool | str:
    """Return the value, which must be "auto" or a boolean."""
    if not isinstance(value, bool | np.bool_) and not is_auto(value):
        raise ValueError(f"{name} must be 'auto', True or False, not {value!r}")
    return "auto" if is_auto(value) else bool(value)


def count(name: str, value: Any, minimum: int = 1, maximum: float = MAX_COUNT) -> int:
    """Return the value as an int. It must be a whole number from `minimum` to `maximum`."""
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    if value > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, not {value!r}")
    return int(value)


def count_or_auto(name: str, value: Any) -> int | None:
    """Return None for "auto", or else the value, which must be a positive whole number."""
    return None if is_auto(value) else count(name, value)


def positive(name: str, value: Any) -> float:
    """Return the value as a float. It must be a number from 1e-15 to 1e15."""
    if not isinstance(value, float | int | np.floating | np.integer) or not 1e-15 <= value <= 1e15:
        raise ValueError(f"{name} must be a number from 1e-15 to 1e15, not {value!r}")
    return float(value)


def alphas(value: Any) -> list[float] | None:
    """Return the distinct penalties to choose among, in rising order, or None for "auto"."""
    if is_auto(value):
        return None
    array = np.asarray(value)
    values = array.ravel().tolist() if array.dtype.kind in "fiu" and array.ndim <= 1 else []
    if not values or not all(0 <= alpha < math.inf for alpha in values):
        raise ValueError(
            f"alpha must be 'auto', a finite number of at least 0, or a list of them, not {value!r}"
        )
    return sorted(set(map(float, values)))


def probabilities(name: str, value: Any) -> Any:
    """Return one or several numbers between 0 and 1, as a vector."""
    array = np.atleast_1d(value)
    is_a_vector = array.dtype.kind in "fiu" and array.ndim == 1 and array.size > 0
    if not (is_a_vector and ((array > 0) & (array < 1)).all()):
        raise ValueError(f"{name} must be one or more numbers between 0 and 1, not {value!r}")
    return array.astype(np.float64)


def seed(random_state: Any) -> int:
    """Return a 64-bit seed from an integer or a NumPy generator, or a fresh one for None."""
    if random_state is None:
        return secrets.randbits(64)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8), "little")
    return count("random_state", random_state, minimum=0, maximum=math.inf) % 2**64
