"""How large a regressor's error is at each row, for intervals that follow the noise.

Half the judges teach it, and the other half calibrate it, which keeps the conformal guarantee.
"""

from dataclasses import dataclass

import numpy as np

from .._backend import Backend
from .._backend.arrays import on_host
from .._design.dataset import Dataset
from .._design.holdout import OutOfSample
from .._features.additive import Additive
from .._features.sample import InputSample
from .._input.rows import Rows
from .._input.sampling import runs
from .._input.targets import Labels
from .._solvers.solution import Solution
from .._types import Array, Index

_LEAST_JUDGES = 200  # half of fewer would give a 90% quantile to worse than 3%
_NEIGHBOURS = 20  # in a sequence: so only the most judges, a fifth of 20,000 rows, are enough
_RAMPS, _MOST_OUTPUTS = 128, 16
_FLOOR = 0.2  # of the mean error: it keeps the logarithm of a tiny one from deciding the fit
_CLEAR_GAIN = 0.985  # of a constant's error, by generalised cross-validation
_STRETCHES = np.array([1, 1.15, 1.3, 1.5])
_ALPHAS = 10 ** np.arange(0, 4.1, 0.5)


@dataclass(frozen=True, eq=False)
class Spread:
    """The logarithm of the error's size, as a sum of curves in the scores and the inputs."""

    ramps: Additive  # over the scores, and then the inputs if they are few
    coef: Array  # for its codes
    ends: Array  # of that logarithm, for each output
    judges: Array  # those that did not teach it
    judged: Array  # their scales

    def scales(self, backend: Backend, rows: Rows, scores: Array) -> Array:
        scales = np.empty_like(scores)
        for index in runs(rows.count, backend.piece_bytes // (32 * (rows.size + _RAMPS))):
            x = _beside(scores[index], rows, index, self.ramps.fill)
            scales[index] = backend.host.product(
                self.ramps.encode(backend.host, x, None), self.coef
            )
        return np.exp(scales.clip(*self.ends))

    def calibrating(self, held: OutOfSample) -> OutOfSample:
        """The judges that it has not seen, with their errors in units of their scales."""
        errors = (held.scores - held.targets)[self.judges] / self.judged
        return OutOfSample(errors, 0 * errors, held.weights[self.judges])


def fit_spread(data: Dataset, solution: Solution, sample: InputSample) -> Spread | None:
    """None if one width does as well."""
    held, host = solution.out_of_sample, data.backend.host
    if isinstance(data.coding, Labels) or held.rows is None or data.rows.partitions is not None:
        return None
    if len(held.scores) < _LEAST_JUDGES:
        return None
    units = _independent_units(data, held.rows, len(held.scores))
    if units.max() + 1 < _LEAST_JUDGES or data.coding.width > _MOST_OUTPUTS:
        return None
    teachers, others = units % 2 == 0, np.flatnonzero(units % 2).astype(np.int32)
    errors, fill = np.abs(held.scores - held.targets)[teachers], np.zeros(data.coding.width)
    if len(sample.shape) == 1 and len(fill) + data.rows.size <= _RAMPS:
        fill = np.append(fill, sample.scaling.fill)
    x = _beside(held.scores, data.rows, held.rows, fill)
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
    return Spread(ramps, coef, ends, others, np.exp((codes[others] @ coef).clip(*ends)))


def _independent_units(data: Dataset, rows: Index, count: int) -> Array:
    """A number for each judge, which it shares with those whose errors are like its own."""
    groups = data.copies if data.groups is None else data.groups
    if groups is not None:
        return np.unique(groups[rows], return_inverse=True)[1]
    return np.arange(count) // (_NEIGHBOURS if data.ordered else 1)


def _beside(scores: Array, rows: Rows, index: Index, fill: Array) -> Array:
    if len(fill) == scores.shape[1]:
        return np.ascontiguousarray(scores)
    x = np.hstack([scores, on_host(rows.take(index))])
    return np.where(np.isnan(x), fill, x)
