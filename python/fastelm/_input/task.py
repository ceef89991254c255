"""Guesses from y whether the task is classification or regression."""

import re
from datetime import date, time, timedelta
from typing import Any

import numpy as np

from .._backend.arrays import on_host
from .._types import Array
from .sampling import SAMPLE_ROWS, sample_rows
from .source import is_sparse
from .tables.cells import NUMBERS

_MAX_RATING_LEVELS = 20  # whole numbers: rating scales and coded labels seldom have more
_MIN_ROWS_PER_CLASS = 4  # on average, for numbers as text or for dates to be classes
_AMOUNT = re.compile(r"\W{0,2}\d[\d.,' ]*\W?")
_NUMBER = re.compile(r"[+-]?\d+\.?\d*")
_MANY_CLASSES = 50  # whole numbers: more may as well be ages or percentages


def guess_task(y: Any) -> tuple[str, str | None]:
    """Return "classification" or "regression", with a warning if y could be either, or None."""
    if str(getattr(y, "dtype", "")).lower().startswith(("categor", "enum")):
        return "classification", None
    y = y.toarray() if is_sparse(y) else on_host(y)
    if y.dtype.kind == "O":
        are_numbers = all(isinstance(value, NUMBERS) for value in y.flat)
        if are_numbers and any(type(value) is not bool for value in y.flat):
            y = y.astype(float)
    if y.dtype.kind not in "fiu":
        return _guess_from_text(y)
    values, sizes = np.unique(y, return_counts=True)
    if y.size == 0 or not np.isfinite(values).all() or (values != values.round()).any():
        return "regression", None
    if y.ndim == 2 and y.shape[1] > 1:
        is_multilabel = np.isin(values, (0, 1)).all()
        return ("classification" if is_multilabel else "regression"), None
    return _guess_from_whole_numbers(values, sizes, len(y))


def _guess_from_whole_numbers(values: Array, sizes: Array, n_rows: int) -> tuple[str, str | None]:
    """Return the task and any warning, from y's sorted distinct values and the count of each."""
    count = len(values)
    gapless = values[0] in (0, 1) and values[-1] == values[0] + (count - 1)
    if gapless and count > _MAX_RATING_LEVELS and _look_like_counts(sizes):
        task = "regression"
        ambiguous = True
    elif count < n_rows and (count <= _MAX_RATING_LEVELS or gapless):
        task = "classification"
        # Classes are usually numbered in a row, and have several rows each.
        ambiguous = count > 2 and (not gapless or n_rows < 5 * count)
        ambiguous |= count > _MANY_CLASSES and sizes.min() < sizes.max()
    else:
        task = "regression"
        # Measurements seldom repeat each of a few values many times.
        ambiguous = count <= max(_MAX_RATING_LEVELS, min(n_rows / 20, 100))
    warning = (
        f"y holds {count} different whole numbers, so fastelm guessed {task}. "
        "Pass task='classification' or task='regression' to say which."
    )
    return task, warning if ambiguous else None


def _look_like_counts(sizes: Array) -> bool:
    """Return whether the frequencies of consecutive whole numbers look like those of counts.

    Those vary widely, but little from one number to the next.
    """
    logs = np.log(sizes)
    varies_widely = sizes.max() > 3 * sizes.min()
    return bool(varies_widely and np.mean(np.diff(logs) ** 2) < logs.var() / 2)


def _guess_from_text(y: Array) -> tuple[str, str | None]:
    """Return the task and any warning, for a y of text, dates, durations or other objects.

    Classes repeat, and amounts seldom do. Raise ValueError for dates or amounts that must be
    converted first.
    """
    sample = y.ravel()[sample_rows(y.size, SAMPLE_ROWS)]
    distinct = {str(label).strip() for label in sample}
    are_scattered = len(distinct) > max(_MAX_RATING_LEVELS, len(sample) / _MIN_ROWS_PER_CLASS)
    if are_scattered and (y.dtype.kind in "mM" or isinstance(sample[0], date | time | timedelta)):
        raise ValueError(
            "y holds dates or durations that seldom repeat. Convert them to numbers, such as "
            "seconds, or pass task='classification' if each is a class."
        )
    amounts = {text for text in distinct if _AMOUNT.fullmatch(text)}
    n_fractions = sum(not text.isdecimal() for text in amounts)
    are_mostly_fractions = n_fractions > max(_MAX_RATING_LEVELS, len(distinct) / 2)
    if are_mostly_fractions or (are_scattered and amounts == distinct):
        unparsable = sorted(text for text in amounts if not _NUMBER.fullmatch(text))
        if unparsable:
            raise ValueError(
                f"y holds amounts as text, such as {unparsable[0]!r}. Convert them to numbers, "
                "or pass task='classification' if each is a class."
            )
        return (
            "regression",
            "y holds numbers as text, so fastelm guessed regression. Pass task to say.",
        )
    if are_scattered and len(distinct) > len(sample) / 2:
        return (
            "classification",
            "Most labels in y come only once or twice, but fastelm guessed classes. "
            "Pass task to say.",
        )
    return "classification", None
