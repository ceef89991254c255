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
_LATEST_QUANTILE = 0.8  # later rows share one date, so that no single day's noise is the level
_MAX_ROWS = 3000  # in the sample that the forecasts use
_MIN_ROWS = 5  # with fewer, the first cut-off has no two rows to draw a line by
_N_NEURONS = 96  # so that all the forecasts cost less than a stage
_MAX_LINKS = 256  # inputs that are features too, for the same reason
_ALPHAS = 10.0 ** np.arange(-4, 1.1, 0.5)  # for each row, with features of variance 1
_MAX_TREND_RATIO = 0.99  # of the error, at most cut-offs: a step in the level helps at only one
_MAX_LAG_DEVIATION = 0.5  # of a date's own: one whose lag varies less follows the main date


class _Forecast(NamedTuple):
    """Holds the squared errors of four forecasts on later rows, each as (cut-offs, outputs)."""

    plain: Array
    with_trend: Array
    with_level: Array
    with_both: Array


def hide_main_date(data: Dataset) -> Dataset:
    """Return the data with a constant for the main date, and lags for dates that follow it."""
    assert data.date_column is not None and data.times is not None
    encoding, main = data.rows.encoding, data.date_column
    sample_index = data.sample_index(_MAX_ROWS)
    values = data.rows.columns(sample_index)
    for j, column in encoding.expanded:
        if isinstance(column, Date) and j != main:
            dates, lags = values[:, j], values[:, j] - values[:, main]
            is_present = ~np.isnan(lags)
            if (
                is_present.any()
                and lags[is_present].std() < _MAX_LAG_DEVIATION * dates[is_present].std()
            ):
                encoding = _with_date(encoding, j, follows=main)
    first = float(data.times.min())
    return data.with_encoding(_with_date(encoding, main, held=(first, first)))


class DateUse(NamedTuple):
    """Says what a model makes of its main date: a trend, an input, both or neither."""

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
    """Return the use of the date that helps a small ridge to forecast later rows."""
    config, data, _ = workspace
    column = data.date_column
    assert column is not None
    dates, weights = without_strays(data.rows.column(column)), data.row_weights(slice(None))
    dated_rows = np.flatnonzero(~np.isnan(dates) & (weights > 0))
    rows = dated_rows[sample_rows(len(dated_rows), _MAX_ROWS)]
    if len(rows) < _MIN_ROWS or np.ptp(dates[rows]) == 0:
        return DateUse()
    n_values = len(rows) * (_N_NEURONS + min(data.rows.size, _MAX_LINKS))
    if not data.resources.memory.permits(48 * n_values):  # six copies in float64
        rows = rows[sample_rows(len(rows), _MAX_ROWS // 8)]
    times = dates[rows]
    first, last = float(dates[dated_rows].min()), float(dates[dated_rows].max())
    centre = float(times.mean())
    problem = _Problem(
        _features(workspace, rows),
        (times - centre) / (last - first),
        data.targets(rows),
        data.row_weights(rows),
    )
    errors = problem.forecasts()
    if errors is None:
        return DateUse()
    if config.classifies:
        errors = _Forecast(*(by_output.sum(axis=1, keepdims=True) for by_output in errors))

    has_trend, has_level = _what_helps(errors)
    held = (first, float(np.quantile(times, _LATEST_QUANTILE))) if has_level else None
    if not has_trend.any():
        return DateUse(held=held)
    if config.classifies:  # no trend can be taken off labels, so the date is an ordinary input
        return DateUse(held=())
    slopes = has_trend * problem.slopes() / (last - first)
    return DateUse(DateTrend.through(column, dates[dated_rows], weights[dated_rows], slopes), held)


def _what_helps(errors: _Forecast) -> tuple[Array, Array]:
    """Return whether a trend helps each output, and whether the latest level helps on the whole."""
    trend_ratios = errors.with_trend / errors.plain
    median_ratios = np.sort(trend_ratios, axis=0)[len(trend_ratios) // 2]
    has_trend = _helps(trend_ratios) & (median_ratios < _MAX_TREND_RATIO)
    # A shift in the level looks like a trend to a model that cannot follow the level.
    has_trend &= _helps(np.minimum(errors.with_trend, errors.with_both) / errors.with_level)

    level_ratios = np.where(
        has_trend, errors.with_both / errors.with_trend, errors.with_level / errors.plain
    )
    geometric_means = np.exp(np.log(level_ratios).mean(axis=1))
    return has_trend, _helps(geometric_means)


def _helps(ratios: Array) -> Array:
    """Return whether ratios of errors, by cut-off, are under 1 on the whole and at the last."""
    return (np.log(ratios).mean(axis=0) < 0) & (ratios[-1] < 1)


def _with_date(encoding: Encoding, j: int, **changes: object) -> Encoding:
    """Return the encoding with these fields of its date column j changed."""
    columns = list(encoding.columns)
    columns[j] = replace(columns[j], **changes)  # type: ignore[arg-type]
    return replace(encoding, columns=tuple(columns))


def _features(workspace: Workspace, rows: Array) -> Array:
    """Return a few neurons and the inputs themselves, for some rows, each of variance 1."""
    config, data, sample = workspace
    blocks = [DirectLinks()] if data.rows.size <= _MAX_LINKS else []
    if hasattr(config.layer, "with_width"):
        blocks.append(config.layer.with_width(_N_NEURONS))
    parts = [np.zeros((len(rows), 1))]
    x = data.in_memory_subset(rows, sample.scaling.fill).rows
    for block in blocks:
        features = Concat.draw([block], data.backend, sample, "float64")
        parts.append(on_host(features.transform(data.backend, x)))
    joined = np.hstack(parts)
    return (joined - joined.mean(axis=0)) / joined.std(axis=0).clip(1e-6)


class _Problem(NamedTuple):
    """Holds a sample of the rows, on which small ridges are fitted and asked to forecast."""

    features: Array
    times: Array
    targets: Array
    weights: Array

    def forecasts(self) -> _Forecast | None:
        """Return the errors of forecasts from each cut-off, or None if none has enough dates."""
        by_cut_off = []
        for share in _CUT_OFFS:
            cut_off, end = np.quantile(self.times, [share, min(share + _HORIZON, 1)])
            earlier = self.times < cut_off
            later = (self.times >= cut_off) & (self.times <= end)
            if later.any() and earlier.any() and np.ptp(self.times[earlier]) > 0:
                by_cut_off.append(self._forecast(earlier, later))
        return _Forecast(*np.swapaxes(by_cut_off, 0, 1)) if by_cut_off else None

    def slopes(self) -> Array:
        """Return each output's slope in time, when fitted to all the rows beside the features."""
        return self._fit(np.ones(len(self.times), bool))[2]

    def _forecast(self, earlier: Array, later: Array) -> list[Array]:
        """Fit the earlier rows, and return the errors on the later ones, in `_Forecast`'s order."""
        plain, with_trend, _ = self._fit(earlier)
        latest = earlier & (self.times >= np.quantile(self.times[earlier], _LATEST_QUANTILE))
        fits = [plain, with_trend, *(self._levelled(fit, latest) for fit in (plain, with_trend))]
        squares = ((fit[later] - self.targets[later]) ** 2 for fit in fits)
        return [
            np.average(squared_errors, 0, self.weights[later]) + 1e-300
            for squared_errors in squares
        ]

    def _fit(self, rows: Array) -> tuple[Array, Array, Array]:
        """Fit two ridges to these rows, the second with an unpenalised trend.

        Return each one's scores of all the rows, and the trend's slopes.
        """
        shares = self.weights[rows] / self.weights[rows].sum()
        roots = np.sqrt(shares)[:, None]
        features = self.features - shares @ self.features[rows]
        times = self.times - shares @ self.times[rows]
        mean = shares @ self.targets[rows]
        h = roots * features[rows]
        t = roots[:, 0] * times[rows]
        y = roots * self.targets[rows]
        y -= roots * mean
        coef = _ridge(h, y)

        # The trend goes first, and leaves the ridge what it does not explain.
        h_on_t, y_on_t = t @ h / (t @ t), t @ y / (t @ t)
        coef_with_trend = _ridge(h - np.outer(t, h_on_t), y - np.outer(t, y_on_t))
        slopes = y_on_t - h_on_t @ coef_with_trend
        plain = mean + features @ coef
        with_trend = mean + features @ coef_with_trend + np.outer(times, slopes)
        return plain, with_trend, slopes

    def _levelled(self, scores: Array, latest: Array) -> Array:
        """Return the scores, shifted and stretched to suit the latest rows."""
        weights, targets = self.weights[latest], self.targets[latest]
        score_mean = np.average(scores[latest], 0, weights)
        target_mean = np.average(targets, 0, weights)
        centred = scores[latest] - score_mean
        errors = targets - target_mean - centred
        spread = weights @ (centred**2 + errors**2 / 4)  # noise keeps the stretch near 1
        stretch = 1 + weights @ (centred * errors) / spread.clip(1e-300)
        return target_mean + stretch * (scores - score_mean)


def _ridge(h: Array, y: Array) -> Array:
    """Return the coef that minimises |y - h @ coef|² + alpha |coef|², as (features, outputs).

    h is (rows, features) and y is (rows, outputs). Each output takes its alpha by generalised
    cross-validation.
    """
    values, vectors = np.linalg.eigh(h.T @ h)
    values = values.clip(0)
    projected = vectors.T @ (h.T @ y)
    shrinkage = 1 / (values + _ALPHAS[:, None])
    residuals = np.sum(y**2, axis=0) - (shrinkage * (2 - values * shrinkage)) @ projected**2
    spare_freedom = (1 - (shrinkage @ values + 2) / len(h)).clip(1e-3)
    best = np.argmin(residuals / spare_freedom[:, None] ** 2, axis=0)
    return vectors @ (shrinkage[best].T * projected)
