"""Decides what a model that is validated by time may make of the date itself.

Rules and neurons would use it to memorise the past, so by default they see only its cycles. A
small ridge then forecasts from several cut-offs, to show whether more would help on later rows:
a straight trend, or the level that the latest rows have.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._backend.arrays import on_host
from ..._design.dataset import Dataset
from ..._features.blocks.identity import DirectLinks
from ..._features.concat import Concat
from ..._input.encoding import Encoding
from ..._input.sampling import sample_rows
from ..._input.tables.columns import Date
from ..._types import Array
from ..preparing.workspace import Workspace
from .trend import DateTrend, without_strays

_CUT_OFFS = (0.4, 0.55, 0.7, 0.85)  # as shares of the rows
_HORIZON = 0.3  # of the rows, that each forecast is scored on
_LATEST = 0.8  # rows after this share have one date, so that no single day's noise is the level
_MAX_ROWS, _MIN_ROWS = 3000, 5  # with fewer, the first cut-off has no two rows to draw a line by
_NEURONS, _MAX_LINKS = 96, 256  # so that all the forecasts cost less than a stage
_ALPHAS = 10.0 ** np.arange(-4, 1.1, 0.5)  # for each row, with features of variance 1
_TREND_GAIN = 0.99  # of the error, at most cut-offs: a step in the level helps a trend at only one
_FOLLOWS = 0.5  # of a date's deviation: if its lag behind the main date varies less, it follows it


class _Forecast(NamedTuple):
    """The squared errors of each output on later rows, as (cut-offs, outputs)."""

    plain: Array
    with_trend: Array
    with_level: Array
    with_both: Array


def without_the_date(data: Dataset) -> Dataset:
    """Return the data with a constant for the main date, and lags for dates that follow it."""
    assert data.date_column is not None and data.times is not None
    encoding, main, some = data.rows.encoding, data.date_column, data.sample_index(_MAX_ROWS)
    values = data.rows.columns(some)
    for j, column in encoding.expanded:
        if isinstance(column, Date) and j != main:
            dates, lags = values[:, j], values[:, j] - values[:, main]
            known = ~np.isnan(lags)
            if known.any() and lags[known].std() < _FOLLOWS * dates[known].std():
                encoding = _with_date(encoding, j, follows=main)
    first = float(data.times.min())
    return data.with_encoding(_with_date(encoding, main, held=(first, first)))


class DateUse(NamedTuple):
    trend: DateTrend | None = None
    held: tuple[float, ...] | None = None  # as for a `Date`, if the model may see it

    def applied_to(self, data: Dataset) -> Dataset:
        """Return the data with the trend off its targets, and the date among its inputs."""
        column = data.date_column
        assert column is not None
        if self.trend:
            data.resources.say("Continued the trend in the date, which helped on later rows.")
            data = self.trend.removed_from(data)
        if self.held is None:
            return data
        data.resources.say("Let the model see the date, since later rows were like the latest.")
        return data.with_encoding(_with_date(data.rows.encoding, column, held=self.held))


def choose_date_use(workspace: Workspace) -> DateUse:
    """Return what has helped on later rows."""
    config, data, _ = workspace
    column = data.date_column
    assert column is not None
    dates, weights = without_strays(data.rows.column(column)), data.row_weights(slice(None))
    known = np.flatnonzero(~np.isnan(dates) & (weights > 0))
    rows = known[sample_rows(len(known), _MAX_ROWS)]
    if len(rows) < _MIN_ROWS or np.ptp(dates[rows]) == 0:
        return DateUse()
    n_values = len(rows) * (_NEURONS + min(data.rows.size, _MAX_LINKS))
    if not data.resources.memory.permits(48 * n_values):  # six copies in float64
        rows = rows[sample_rows(len(rows), _MAX_ROWS // 8)]
    times, first, last = dates[rows], float(dates[known].min()), float(dates[known].max())
    centre = float(times.mean())
    problem = _Problem(
        _features(workspace, rows),
        (times - centre) / (last - first),
        data.targets(rows),
        data.row_weights(rows),
    )
    if (errors := problem.forecasts()) is None:
        return DateUse()
    if config.classifies:
        errors = _Forecast(*(each.sum(axis=1, keepdims=True) for each in errors))

    # A shift in the level looks like a trend to a model that cannot follow the level.
    gains = errors.with_trend / errors.plain
    has_trend = _helps(gains) & (np.sort(gains, axis=0)[len(gains) // 2] < _TREND_GAIN)
    has_trend &= _helps(np.minimum(errors.with_trend, errors.with_both) / errors.with_level)
    ratios = np.where(
        has_trend, errors.with_both / errors.with_trend, errors.with_level / errors.plain
    )
    has_level = _helps(np.exp(np.log(ratios).mean(axis=1)))
    held = (first, float(np.quantile(times, _LATEST))) if has_level else None
    if not has_trend.any():
        return DateUse(held=held)
    if config.classifies:  # no trend can be taken off labels, so the date is an ordinary input
        return DateUse(held=())
    slopes = has_trend * problem.slopes() / (last - first)
    return DateUse(DateTrend.through(column, dates[known], weights[known], slopes), held)


def _helps(ratios: Array) -> Array:
    """Return whether a change lowers the error on the whole, and at the last cut-off too."""
    return (np.log(ratios).mean(axis=0) < 0) & (ratios[-1] < 1)


def _with_date(encoding: Encoding, j: int, **changes: object) -> Encoding:
    columns = list(encoding.columns)
    columns[j] = replace(columns[j], **changes)  # type: ignore[arg-type]
    return replace(encoding, columns=tuple(columns))


def _features(workspace: Workspace, rows: Array) -> Array:
    """Return a few neurons and the inputs themselves, for some rows, each of variance 1."""
    config, data, sample = workspace
    blocks = [DirectLinks()] if data.rows.size <= _MAX_LINKS else []
    if hasattr(config.layer, "with_width"):
        blocks.append(config.layer.with_width(_NEURONS))
    parts, x = [np.zeros((len(rows), 1))], data.held_ready(rows, sample.scaling.fill).rows
    for block in blocks:
        features = Concat.draw([block], data.backend, sample, "float64")
        parts.append(on_host(features.transform(data.backend, x)))
    joined = np.hstack(parts)
    return (joined - joined.mean(axis=0)) / joined.std(axis=0).clip(1e-6)


class _Problem(NamedTuple):
    features: Array
    times: Array
    targets: Array
    weights: Array

    def forecasts(self) -> _Forecast | None:
        """Return None if there are too few dates for any cut-off."""
        found = []
        for share in _CUT_OFFS:
            cut_off, end = np.quantile(self.times, [share, min(share + _HORIZON, 1)])
            earlier, later = self.times < cut_off, (self.times >= cut_off) & (self.times <= end)
            if later.any() and earlier.any() and np.ptp(self.times[earlier]) > 0:
                found.append(self._forecast(earlier, later))
        return _Forecast(*np.swapaxes(found, 0, 1)) if found else None

    def slopes(self) -> Array:
        """Return the trend in all the rows, beside the features."""
        return self._fit(np.ones(len(self.times), bool))[2]

    def _forecast(self, earlier: Array, later: Array) -> list[Array]:
        plain, with_trend, _ = self._fit(earlier)
        latest = earlier & (self.times >= np.quantile(self.times[earlier], _LATEST))
        fits = [plain, with_trend, *(self._levelled(fit, latest) for fit in (plain, with_trend))]
        squares = ((fit[later] - self.targets[later]) ** 2 for fit in fits)
        return [np.average(each, 0, self.weights[later]) + 1e-300 for each in squares]

    def _fit(self, rows: Array) -> tuple[Array, Array, Array]:
        """Return the scores of a ridge on some rows, those of one with an unpenalised trend, and
        its slopes. Each output of each takes its alpha by generalised cross-validation."""
        shares = self.weights[rows] / self.weights[rows].sum()
        roots = np.sqrt(shares)[:, None]
        features = self.features - shares @ self.features[rows]
        times, mean = self.times - shares @ self.times[rows], shares @ self.targets[rows]
        h, t, y = roots * features[rows], roots[:, 0] * times[rows], roots * self.targets[rows]
        y -= roots * mean
        coef = _ridge(h, y)
        # The trend goes first, and leaves the ridge what it does not explain.
        h_on_t, y_on_t = t @ h / (t @ t), t @ y / (t @ t)
        beside = _ridge(h - np.outer(t, h_on_t), y - np.outer(t, y_on_t))
        slopes = y_on_t - h_on_t @ beside
        return mean + features @ coef, mean + features @ beside + np.outer(times, slopes), slopes

    def _levelled(self, scores: Array, latest: Array) -> Array:
        """Return the scores, shifted and stretched to suit the latest rows."""
        weights, own, targets = self.weights[latest], scores[latest], self.targets[latest]
        own_mean, mean = np.average(own, 0, weights), np.average(targets, 0, weights)
        errors = targets - mean - (own - own_mean)
        spread = weights @ ((own - own_mean) ** 2 + errors**2 / 4)  # noise keeps it near 1
        stretch = 1 + weights @ ((own - own_mean) * errors) / spread.clip(1e-300)
        return mean + stretch * (scores - own_mean)


def _ridge(h: Array, y: Array) -> Array:
    values, vectors = np.linalg.eigh(h.T @ h)
    values = values.clip(0)
    projected, shrinkage = vectors.T @ (h.T @ y), 1 / (values + _ALPHAS[:, None])
    left = np.sum(y**2, axis=0) - (shrinkage * (2 - values * shrinkage)) @ projected**2
    spare = (1 - (shrinkage @ values + 2) / len(h)).clip(1e-3)
    best = np.argmin(left / spare[:, None] ** 2, axis=0)
    return vectors @ (shrinkage[best].T * projected)
