"""How large a regressor's error is at each row, for intervals that follow the noise.

It is fitted to half the validation rows, and calibrated on the other half, which keeps the
conformal guarantee.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._backend import Backend
from .._backend.arrays import on_host
from .._design.dataset import Dataset
from .._design.holdout import OutOfSample
from .._features.blocks.additive import Additive
from .._input.rows import Rows
from .._input.sampling import row_numbers, runs
from .._input.targets import Labels
from .._types import Array, Index

_MIN_VALIDATION_ROWS = 200  # half of fewer would give a 90% quantile to worse than 3%
_N_PERIODS = 8  # into which the time is cut, to find the inputs that drift
_MAX_DRIFT_SHARE = 0.1  # of an input's variance: if the periods explain more, it drifts
_ROWS_PER_RUN = 20  # in a sequence, so many neighbouring rows stay together
_MIN_RUNS = 10  # of those, for a sequence to get a model
_N_RAMPS = 128  # the features of the model
_MAX_OUTPUTS = 16  # with more, the width is constant
_ERROR_FLOOR = 0.2  # of the mean error: it keeps the logarithm of a tiny one from deciding the fit
_MAX_ERROR_RATIO = 0.985  # to a constant's error, by generalised cross-validation
_STRETCHES = np.array([1, 1.15, 1.3, 1.5])  # factors that are tried on the fitted curves
_ALPHAS = 10 ** np.arange(0, 4.1, 0.5)  # penalties that are tried


@dataclass(frozen=True, eq=False)
class ErrorScaleModel:
    """Models the logarithm of the error's size as a sum of curves in the scores and inputs."""

    ramps: Additive  # over the scores, and then the inputs if they are few
    coef: Array  # for its codes
    ends: Array  # of that logarithm, for each output
    validation_rows: Array  # those that it was not fitted to
    validation_scales: Array

    def scales(self, backend: Backend, rows: Rows, scores: Array) -> Array:
        """Return the relative size of the error of each of these scores, as (rows, outputs)."""
        scales = np.empty_like(scores)
        for index in runs(rows.count, backend.piece_bytes // (32 * (rows.size + _N_RAMPS))):
            x = _scores_and_inputs(scores[index], rows, index, self.ramps.fill)
            scales[index] = backend.host.product(
                self.ramps.encode(backend.host, x, None), self.coef
            )
        return np.exp(scales.clip(*self.ends))

    def with_later_rows(self, scales: Array, n_held: int) -> "ErrorScaleModel":
        """Return the model once later rows, with these scales, have displaced the first of the
        `n_held` out-of-sample rows."""
        stays = self.validation_rows >= len(scales)
        later = np.arange(n_held - len(scales), n_held, dtype=np.int32)
        validation_rows = np.append(self.validation_rows[stays] - len(scales), later)
        return replace(
            self,
            validation_rows=validation_rows,
            validation_scales=np.vstack([self.validation_scales[stays], scales]),
        )


def fit_error_scale(
    data: Dataset, held: OutOfSample, input_fill: Array | None
) -> ErrorScaleModel | None:
    """Fit a model of the error's size. Return None if a constant width is as good."""
    host = data.backend.host
    if isinstance(data.coding, Labels) or held.rows is None:
        return None
    if len(held.scores) < _MIN_VALIDATION_ROWS:
        return None
    units = _independent_units(data, held.rows, len(held.scores))
    if units.max() + 1 < (_MIN_RUNS if data.ordered else _MIN_VALIDATION_ROWS):
        return None
    if data.coding.width > _MAX_OUTPUTS:
        return None

    is_training = units % 2 == 0
    calibration_rows = np.flatnonzero(units % 2).astype(np.int32)
    errors = np.abs(data.coding.errors(held.scores, held.targets))[is_training]
    fill = np.zeros(data.coding.width)
    is_table = len(data.rows.shape) == 1
    if input_fill is not None and is_table and len(fill) + data.rows.size <= _N_RAMPS:
        fill = np.append(fill, input_fill)
    x = _scores_and_inputs(held.scores, data.rows, held.rows, fill)
    if data.ordered:  # a slow input, such as the season, could only memorise when errors were large
        inputs = x[:, data.coding.width :]
        inputs[:, _are_slow(inputs, units)] = 0

    ramps = Additive.of(x[is_training], fill, _N_RAMPS)
    codes = ramps.encode(host, x, None)
    log_errors = np.log(errors + _ERROR_FLOOR * errors.mean(axis=0) + 1e-300)
    coef = _ridge_if_useful(codes[is_training] * ramps.step, log_errors)
    if coef is None:
        return None
    coef = ramps.step[:, None] * coef
    fitted = codes[is_training] @ coef
    stretch = _likeliest_stretch(fitted, errors)
    coef, fitted = coef * stretch, fitted * stretch
    ends = np.array([fitted.min(axis=0), fitted.max(axis=0)])
    scales = np.exp((codes[calibration_rows] @ coef).clip(*ends))
    return ErrorScaleModel(ramps, coef, ends, calibration_rows, scales)


def _ridge_if_useful(h: Array, y: Array) -> Array | None:
    """Minimise |y - h @ coef|² + alpha |coef|², once h and y are centred.

    h is (rows, features) and y is (rows, outputs). Generalised cross-validation chooses one alpha.
    Return coef, as (features, outputs), or None unless it clearly beats a constant.
    """
    h, y = h - h.mean(axis=0), y - y.mean(axis=0)
    values, vectors = np.linalg.eigh(h.T @ h)
    projected = vectors.T @ (h.T @ y)
    shrinkage = 1 / (values + _ALPHAS[:, None])
    explained = (shrinkage * (2 - values * shrinkage)) @ (projected**2).sum(axis=1)
    total = np.sum(y**2)
    gcv_errors = (total - explained) / (1 - shrinkage @ values / len(h)) ** 2
    if not gcv_errors.min() < _MAX_ERROR_RATIO * total:
        return None
    return vectors @ (shrinkage[gcv_errors.argmin(), :, None] * projected)


def _likeliest_stretch(log_scales: Array, errors: Array) -> Array:
    """Return the factor on each output's log scales that makes its errors likeliest.

    The floor under the errors flattens the curves, and this undoes that.
    """
    stretched = _STRETCHES[:, None, None] * (log_scales - log_scales.mean(axis=0))
    return _STRETCHES[np.mean(errors * np.exp(-stretched), axis=1).argmin(axis=0)]


def _independent_units(data: Dataset, rows: Index, count: int) -> Array:
    """Return a number for each validation row, shared by rows whose errors are not independent.

    If the rows are in time order, the numbers rise with time.
    """
    groups = data.copies if data.groups is None else data.groups
    if not data.ordered:
        if groups is None:
            return np.arange(count)
        return np.unique(groups[rows], return_inverse=True)[1]

    times = data.times_of(row_numbers(rows, data.rows.count))
    by_time = np.argsort(times, kind="stable")
    if groups is None:
        return np.argsort(by_time) // _ROWS_PER_RUN
    labels, first_places = np.unique(groups[rows][by_time], return_index=True)
    return np.argsort(np.argsort(first_places))[np.searchsorted(labels, groups[rows])]


def _are_slow(inputs: Array, runs_in_time: Array) -> Array:
    """Return whether each input drifts, so that its mean differs between periods of time."""
    periods = runs_in_time * _N_PERIODS // (runs_in_time.max() + 1)
    means = np.array([inputs[periods == period].mean(axis=0) for period in range(_N_PERIODS)])
    return means.var(axis=0) > _MAX_DRIFT_SHARE * inputs.var(axis=0)


def _scores_and_inputs(scores: Array, rows: Rows, index: Index, fill: Array) -> Array:
    """Return the scores, followed by the rows' inputs with gaps filled if `fill` covers those."""
    if len(fill) == scores.shape[1]:
        return np.ascontiguousarray(scores)
    x = np.hstack([scores, on_host(rows.take(index))])
    return np.where(np.isnan(x), fill, x)
