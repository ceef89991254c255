"""Sample and class weights. `whole` says that the rows are all, and not a chunk of a stream."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._backend.arrays import on_host
from .._types import Array
from .targets import Labels


def read_sample_weight(sample_weight: Any, n_rows: int, *, whole: bool = True) -> Array | None:
    """Check `sample_weight`, and return a float64 weight for each row, or None if it is None."""
    if sample_weight is None:
        return None
    values = np.array(on_host(sample_weight), np.float64)
    if values.ndim == 0:
        values = np.full(n_rows, values)
    if values.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {values.shape}, but X has {n_rows} rows")
    _check_values("sample_weight", values, whole)
    return values


def apply_class_weight(
    weights: Array | None, class_weight: Any, y: Array, labels: Labels, *, whole: bool
) -> Array | None:
    """Return the rows' weights times those of their classes, or None if neither is given."""
    if class_weight is None:
        return weights
    if labels.multilabel:
        raise ValueError("class_weight does not apply to multi-label y: use sample_weight")
    codes = np.searchsorted(labels.classes, y)
    if isinstance(class_weight, Mapping):
        classes = labels.classes.tolist()
        # A class may be absent from a fold; but beside an unweighted class, it is likely a slip.
        unknown = set(class_weight) - set(classes) if whole else set()
        if unknown and not set(classes) <= set(class_weight):
            raise ValueError(f"class_weight names classes that are not in y: {unknown}")
        per_class = np.array([class_weight.get(label, 1) for label in classes], np.float64)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, len(labels.classes))
        mean_total = totals.sum() / np.count_nonzero(totals)
        per_class = mean_total / np.where(totals > 0, totals, np.inf)
    else:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}")
    values = per_class[codes] if weights is None else per_class[codes] * weights
    _check_values("class_weight", values, whole)
    return values


def _check_values(name: str, values: Array, whole: bool) -> None:
    """Raise ValueError if any weight is negative, NaN or huge, or if all are nearly zero.

    A chunk of a stream may have weights that are all exactly zero.
    """
    if not ((values >= 0) & (values <= 1e100)).all():
        raise ValueError(f"{name} must not be negative, NaN or above 1e100")
    if values.max() < 1e-100 and (whole or values.any()):
        raise ValueError(f"{name} is zero for every row, or nearly: one must be at least 1e-100")
