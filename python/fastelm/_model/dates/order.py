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
# So many changes reach that share by chance in under one table of a thousand; or all go one way.
_MIN_CHANGES, _MIN_CHANGES_ALL_ONE_WAY = 24, 5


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
    # The date of a sale, say, and not that of the buyer's birth.
    column = max(candidates, key=lambda j: (_share_one_way(dates[j]) == 1, np.nanmedian(dates[j])))
    name = data.rows.source.labels[column]
    data.resources.say(f"Validated on the latest rows, by column {name!r}.")
    times = np.nan_to_num(dates[column], nan=np.nanmin(dates[column]))
    return replace(data, ordered=True, date_column=column, times=times)


def _is_usable(dates: Array) -> bool:
    known = dates[~np.isnan(dates)]
    return 2 * len(known) > len(dates) and known.min() < known.max()


def _is_in_order(dates: Array) -> bool:
    share, n_changes = _share_one_way(dates), len(_changes(dates))
    if share == 1:
        return n_changes >= _MIN_CHANGES_ALL_ONE_WAY
    return share >= _MIN_SHARE_ONE_WAY and n_changes >= _MIN_CHANGES


def _share_one_way(dates: Array) -> float:
    forward = float(np.mean(_changes(dates) > 0))
    return max(forward, 1 - forward)


def _changes(dates: Array) -> Array:
    steps = np.diff(dates[~np.isnan(dates)])
    return steps[steps != 0]
