"""Checks the caller's y and groups, and reads them as arrays."""

import warnings
from typing import Any

import numpy as np

from .._backend.arrays import on_host
from .._types import Array
from .sampling import SAMPLE_ROWS, sample_rows
from .source import is_masked, is_sparse
from .tables.cells import is_missing
from .targets import Counts, Labels, Responses

MAX_CLASSES = 100_000  # beyond this, y is surely an identifier or a count


def read_labels(y: Any, n_rows: int) -> tuple[Array, Labels]:
    """Check a classifier's y, and return it as an array, with its coding."""
    y = _as_array(y, n_rows)
    if y.ndim == 2 and y.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected: use y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        y = y[:, 0]
    if y.dtype.kind == "O":
        y = _convert_object_labels(y)
    if y.ndim == 2:
        if y.dtype.kind not in "fiub" or not ((y == 0) | (y == 1)).all():
            raise ValueError("A 2-D y must hold only 0 and 1, with a column for each label")
        return y, Labels(np.arange(y.shape[1]), multilabel=True)
    try:
        classes = _distinct_labels(y)
    except TypeError:
        raise ValueError(f"Labels must have an order, and {y[0]!r} has none") from None
    if classes.dtype.kind == "f" and (classes != classes.round()).any():
        raise ValueError("Unknown label type: y is continuous. Use a regressor for it.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}")
    return y, Labels(classes, multilabel=False)


def _distinct_labels(y: Array) -> Array:
    """Return the sorted distinct labels of y.

    Numbered classes nearly always all show in a sample, and then the ends of y confirm it.
    """
    if len(y) > SAMPLE_ROWS and y.dtype.kind in "iu":
        sampled_labels = np.unique(y[sample_rows(len(y), SAMPLE_ROWS)])
        if int(y.max()) - int(y.min()) + 1 == len(sampled_labels):
            return sampled_labels
    return np.unique(y)


def read_responses(
    y: Any, n_rows: int, weights: Array | None, *, centre: bool
) -> tuple[Array, Responses]:
    """Check a regressor's y, and return it as an array, with its coding.

    With `centre`, the coding subtracts the weighted mean of each output.
    """
    y = _as_array(y, n_rows)
    if y.dtype.kind not in "fiub":
        try:
            y = _as_array(y.astype(np.float64), n_rows)
        except (TypeError, ValueError) as error:
            raise ValueError(f"A regressor needs numbers in y: {error}") from None
    columns = y.reshape(n_rows, -1)
    largest = max(float(np.maximum.reduce(y, None)), -float(np.minimum.reduce(y, None)))
    if largest > 1e140:
        raise ValueError("y has values beyond 1e140, whose squares overflow: rescale it")
    shift = np.zeros(columns.shape[1])
    if centre and weights is None:
        shift = np.add.reduce(columns, axis=0, dtype=np.float64) / n_rows
    elif centre and weights is not None and weights.any():
        shift = np.einsum(
            "i,ik->k", weights / weights.sum(), columns, dtype=np.float64, casting="same_kind"
        )
    return y, Responses(shift, flat=y.ndim == 1)


def read_counts(
    y: Any, n_rows: int, weights: Array | None, *, centre: bool
) -> tuple[Array, Counts]:
    """Return y with its coding for the Poisson loss. Raise ValueError if any is negative."""
    y, responses = read_responses(y, n_rows, weights, centre=centre)
    is_negative = (y < 0).reshape(n_rows, -1).any(axis=1)
    if weights is not None:
        is_negative &= weights > 0
    if is_negative.any():
        row = int(np.argmax(is_negative))
        raise ValueError(f"loss='poisson' needs y of 0 or more, but row {row} has {y[row]}")
    means = np.where(responses.shift > 0, responses.shift, 1)
    return y, Counts(np.log(means), responses.flat)


def read_groups(groups: Any, n_rows: int) -> Array | None:
    """Return each row's group as a number from 0.

    Return None if there are no groups, or only one, of which nothing can be held out.
    """
    if groups is None:
        return None
    labels = on_host(groups)
    if labels.shape != (n_rows,):
        raise ValueError(f"groups has shape {labels.shape}, but X has {n_rows} rows")
    try:
        names, numbers = np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("groups has missing (NaN or None) or mixed labels") from None
    if (names != names).any():
        raise ValueError("groups has missing (NaN or None) or mixed labels")
    if len(names) == 1:
        warnings.warn("groups has only one label, so rows are held out without it", stacklevel=2)
    return numbers if len(names) > 1 else None


def accuracy(y: Any, predicted: Array, weights: Array | None) -> float:
    """Return the weighted share of rows whose labels are all predicted correctly.

    Unlike scikit-learn's metrics, it takes labels of any type.
    """
    y = _as_array(y, len(predicted))
    y = _convert_object_labels(y) if y.dtype.kind == "O" else y
    if (y.dtype.kind in "fiub") != (predicted.dtype.kind in "fiub") or y.size != predicted.size:
        raise ValueError("y does not have the type or shape of the labels that were learned")
    is_correct = (y.reshape(predicted.shape) == predicted).reshape(len(y), -1).all(axis=1)
    return float(np.average(is_correct, weights=weights))


def _as_array(y: Any, n_rows: int) -> Array:
    """Return y as a dense host array. Raise ValueError for a wrong shape, a gap or infinity."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    n_nulls = getattr(y, "null_count", None)  # NumPy may not see Arrow's nulls
    if type(n_nulls) is int and n_nulls:
        raise ValueError("y contains NaN or missing values: drop those rows")
    if is_masked(y):
        raise ValueError("y has masked values: drop those rows")
    if isinstance(y, list | tuple) and len({isinstance(value, str) for value in y}) > 1:
        y = np.array(y, object)  # NumPy would turn the numbers, and NaN, into text
    y = y.toarray() if is_sparse(y) else on_host(y)
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), not {y.shape}")
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)}: their lengths must match")
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y")
    if y.dtype.kind in "fmM" and np.count_nonzero(np.isfinite(y)) < y.size:
        where = tuple(np.argwhere(~np.isfinite(y))[0])
        column = f"column {where[1]}, " if y.ndim == 2 else ""
        what = "NaN" if np.isnan(y[where]) else "infinity"
        raise ValueError(f"y contains {what} in {column}row {where[0]}")
    return y


def _convert_object_labels(y: Array) -> Array:
    """Return an object array of plain numbers as a numeric one, and other labels as they are.

    Raise ValueError if labels are missing or of mixed types.
    """
    kinds = set(map(type, y.flat))
    if all(issubclass(kind, str) for kind in kinds):
        return y
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        return _as_array(y.tolist(), len(y))
    if len(kinds) == 1 and not any(map(is_missing, y.flat)):
        return y
    names = ", ".join(sorted(kind.__name__ for kind in kinds))
    raise ValueError(f"Unknown label type: y has missing (NaN or None) or mixed values ({names})")
