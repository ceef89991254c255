"""Makes the most of a stream's first rows, which fix its encoding and scales for good."""

import math
import warnings
from dataclasses import replace

import numpy as np

from ..._config import Config
from ..._design.dataset import Dataset
from ..._input.rows import Rows
from ..._input.sampling import SAMPLE_ROWS, row_numbers
from ..._input.tables.columns import Category, Date
from ..._input.tables.cycles import DAY, covered_cycles

_MIN_ROWS_TO_SCALE = 8  # with fewer, a deviation is not known to within a quarter
_FUTURE_DAYS = 730  # the period over which the first rows' dates are spread, to scale their cycles
_MIN_FUTURE_ROWS = 256  # in that sample of spread dates
_FUTURE_SPAN_RATIO = 256  # the expected span of a stream's dates over that of its first rows


def with_years_of_dates(data: Dataset) -> Dataset:
    """Return a sample of the first rows with their dates spread over the years to come.

    The features then have every cycle, each at its true scale. Return `data` itself if it has no
    date column that lacks the yearly cycle.
    """
    encoding = data.rows.encoding
    dates = {j: column for j, column in encoding.expanded if isinstance(column, Date)}
    brief_dates = {j: date for j, date in dates.items() if date.span and "year" not in date.cycles}
    if not brief_dates:
        return data
    index = row_numbers(data.sample_index(SAMPLE_ROWS), data.rows.count)
    index = index.repeat(math.ceil(_MIN_FUTURE_ROWS / len(index)))
    values = data.rows.source_values(index)
    columns = list(encoding.columns)
    random = np.random.default_rng(0)
    trends = {}
    for j, date in brief_dates.items():
        has_times = "day" in date.cycles or bool(np.nanmax(values[:, j] % DAY, initial=0))
        days = random.uniform(0, _FUTURE_DAYS, len(index))
        # The trend itself keeps a scale on which the next chunks differ from this one.
        first_span = date.span[1] - date.span[0]
        expected_span: float = _FUTURE_DAYS * DAY
        if first_span:
            expected_span = min(_FUTURE_SPAN_RATIO * first_span, expected_span)
        trends[j] = (values[:, j] + random.uniform(0, expected_span, len(index))) / DAY
        values[:, j] += DAY * (days if has_times else np.floor(days))
        columns[j] = replace(date, cycles=covered_cycles(math.inf, has_times_of_day=has_times))
    encoding = replace(encoding, columns=tuple(columns))
    inputs = encoding.apply(np, values, {})
    for j, trend in trends.items():
        first_input = np.argmax(encoding.origins == j)
        inputs[:, first_input] = trend
    return replace(data, rows=data.rows.with_encoding(encoding).holding(index, inputs))


def warn_of_thin_rows(config: Config, rows: Rows) -> None:
    """Warn if the first rows are too few to fix the inputs' scale or a category's levels."""
    if rows.count < _MIN_ROWS_TO_SCALE and config.scale:
        message = f"Only {rows.count} row(s) fix the inputs' scale: call prepare(X) with more."
        warnings.warn(message, stacklevel=4)
    for j, column in rows.encoding.expanded:
        if not isinstance(column, Category):
            continue
        if not column.levels or column.shown < len(column.levels):
            name = rows.source.labels[j]
            message = f"A stream knows only {column.shown} levels of column {name!r}: the commonest"
            warnings.warn(f"{message} of those that repeat in these rows.", stacklevel=4)
