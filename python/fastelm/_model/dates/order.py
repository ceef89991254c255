"""Finds the date column that puts a table's rows in time order, if there is one."""

from dataclasses import replace

import numpy as np

from ..._config import Config
from ..._design.dataset import Dataset
from ..._input.tables.columns import Date
from ..._types import Array
from .trend import without_strays

# Of the changes from one row to the next. Shuffled dates go either way, and those of several shops,
# one shop after another, go back only between shops.
_MIN_SHARE_ONE_WAY = 0.75
_MIN_CHANGES = 24  # so many reach that share by chance in under one table of a thousand
_MIN_CHANGES_ALL_ONE_WAY = 5  # fewer are enough if they all go one way


def mark_date_order(config: Config, data: Dataset) -> Dataset:
    """Return the data, marked as ordered by a date column if it is to be validated by that."""
    columns = [j for j, column in data.rows.encoding.expanded if isinstance(column, Date)]
    is_left_open = config.validation == "auto" and data.groups is None
    if not columns or not (is_left_open or config.validation == "time"):
        return data
    values = map(without_strays, data.rows.source.read_columns(columns))
    dates = dict(zip(columns, values, strict=True))
    usable = [j for j in columns if _is_usable(dates[j])]
    candidates = [j for j in usable if _is_in_order(dates[j])]
    if config.validation == "time" and not candidates:
        candidates = usable
    if not candidates:
        return data
    # Prefer dates in strict order, then the latest: that of a sale, and not of the buyer's birth.
    column = max(candidates, key=lambda j: (_share_one_way(dates[j]) == 1, np.nanmedian(dates[j])))
    name = data.rows.source.labels[column]
    data.resources.say(f"Validated on the latest rows, by column {name!r}.")
    times = np.nan_to_num(dates[column], nan=np.nanmin(dates[column]))
    return replace(data, ordered=True, date_column=column, times=times)


def _is_usable(dates: Array) -> bool:
    """Return whether more than half the dates are present, and they are not all the same."""
    present = dates[~np.isnan(dates)]
    return 2 * len(present) > len(dates) and present.min() < present.max()


def _is_in_order(dates: Array) -> bool:
    """Return whether the dates run one way, by more than chance would explain."""
    share, n_changes = _share_one_way(dates), len(_changes(dates))
    if share == 1:
        return n_changes >= _MIN_CHANGES_ALL_ONE_WAY
    return share >= _MIN_SHARE_ONE_WAY and n_changes >= _MIN_CHANGES


def _share_one_way(dates: Array) -> float:
    """Return the share of the changes in the date that go the commoner way."""
    forward = float(np.mean(_changes(dates) > 0))
    return max(forward, 1 - forward)


def _changes(dates: Array) -> Array:
    """Return the nonzero steps from each date to the next, skipping gaps."""
    steps = np.diff(dates[~np.isnan(dates)])
    return steps[steps != 0]
