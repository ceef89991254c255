"""How large a regressor's error is at each row, for intervals that follow the noise.

Half the judges teach it, and the other half calibrate it, which keeps the conformal guarantee.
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
_SLOW = 0.1  # of an input's variance: if eighths of the time explain more, it drifts
_NEIGHBOURS, _MIN_RUNS = 20, 10  # in a sequence, so many rows in a run stay together
_RAMPS, _MAX_OUTPUTS = 128, 16
_FLOOR = 0.2  # of the mean error: it keeps the logarithm of a tiny one from deciding the fit
_CLEAR_GAIN = 0.985  # of a constant's error, by generalised cross-validation
_STRETCHES = np.array([1, 1.15, 1.3, 1.5])
_ALPHAS = 10 ** np.arange(0, 4.1, 0.5)


@dataclass(frozen=True, eq=False)
class ErrorScaleModel:
    """The logarithm of the error's size, as a sum of curves in the scores and the inputs."""

    ramps: Additive  # over the scores, and then the inputs if they are few
    coef: Array  # for its codes
    ends: Array  # of that logarithm, for each output
    validation_rows: Array  # those that did not teach it
    judged: Array  # their scales

    def scales(self, backend: Backend, rows: Rows, scores: Array) -> Array:
        scales = np.empty_like(scores)
        for index in runs(rows.count, backend.piece_bytes // (32 * (rows.size + _RAMPS))):
            x = _beside(scores[index], rows, index, self.ramps.fill)
            scales[index] = backend.host.product(
                self.ramps.encode(backend.host, x, None), self.coef
            )
        return np.exp(scales.clip(*self.ends))

    def with_later_rows(self, scales: Array, n_held: int) -> "ErrorScaleModel":
        """Return it for out-of-sample scores whose first rows have made way for later ones."""
        stays = self.validation_rows >= len(scales)
        later = np.arange(n_held - len(scales), n_held, dtype=np.int32)
        validation_rows = np.append(self.validation_rows[stays] - len(scales), later)
        return replace(
            self, validation_rows=validation_rows, judged=np.vstack([self.judged[stays], scales])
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
    teachers, others = units % 2 == 0, np.flatnonzero(units % 2).astype(np.int32)
    errors, fill = (
        np.abs(data.coding.errors(held.scores, held.targets))[teachers],
        np.zeros(data.coding.width),
    )
    is_a_table = len(data.rows.shape) == 1
    if input_fill is not None and is_a_table and len(fill) + data.rows.size <= _RAMPS:
        fill = np.append(fill, input_fill)
    x = _beside(held.scores, data.rows, held.rows, fill)
    if data.ordered:  # a slow input, such as the season, could only memorise when errors were large
        inputs = x[:, data.coding.width :]
        inputs[:, _are_slow(inputs, units)] = 0
    ramps = Additive.of(x[teachers], fill, _RAMPS)
    codes = ramps.encode(host, x, None)
    h, logs = codes[teachers] * ramps.step, np.log(errors + _FLOOR * errors.mean(axis=0) + 1e-300)
    h, logs = h - h.mean(axis=0), logs - logs.mean(axis=0)
    values, vectors = np.linalg.eigh(h.T @ h)
    projected, shrinkage = vectors.T @ (h.T @ logs), 1 / (values + _ALPHAS[:, None])
    explained = (shrinkage * (2 - values * shrinkage)) @ (projected**2).sum(axis=1)
    left = (np.sum(logs**2) - explained) / (1 - shrinkage @ values / len(h)) ** 2
    if not left.min() < _CLEAR_GAIN * np.sum(logs**2):
        return None
    coef = ramps.step[:, None] * (vectors @ (shrinkage[left.argmin(), :, None] * projected))
    fitted = codes[teachers] @ coef
    # The floor flattens the curves. Stretch them as far as makes the errors likeliest.
    tried = _STRETCHES[:, None, None] * (fitted - fitted.mean(axis=0))
    stretch = _STRETCHES[np.mean(errors * np.exp(-tried), axis=1).argmin(axis=0)]
    coef, fitted = coef * stretch, fitted * stretch
    ends = np.array([fitted.min(axis=0), fitted.max(axis=0)])
    return ErrorScaleModel(ramps, coef, ends, others, np.exp((codes[others] @ coef).clip(*ends)))


def _independent_units(data: Dataset, rows: Index, count: int) -> Array:
    """A number for each judge, which it shares with those whose errors are like its own."""
    groups = data.copies if data.groups is None else data.groups
    if groups is not None:
        return np.unique(groups[rows], return_inverse=True)[1]
    if not data.ordered:
        return np.arange(count)
    times = data.times_of(row_numbers(rows, data.rows.count))
    return np.argsort(np.argsort(times, kind="stable")) // _NEIGHBOURS


def _are_slow(inputs: Array, runs_in_time: Array) -> Array:
    periods = runs_in_time * 8 // (runs_in_time.max() + 1)
    means = np.array([inputs[periods == period].mean(axis=0) for period in range(8)])
    return means.var(axis=0) > _SLOW * inputs.var(axis=0)


def _beside(scores: Array, rows: Rows, index: Index, fill: Array) -> Array:
    if len(fill) == scores.shape[1]:
        return np.ascontiguousarray(scores)
    x = np.hstack([scores, on_host(rows.take(index))])
    return np.where(np.isnan(x), fill, x)
