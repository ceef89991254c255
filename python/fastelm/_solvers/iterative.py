"""Preconditioned conjugate gradients, for when neither HᵀH nor HHᵀ fits or pays.

Each step is one pass over the rows, whose features are cached as far as memory allows and
regenerated beyond that. The preconditioner is the exact ridge system of a sample of the rows, in
whichever form is smaller. Held in 8 bits, it has eight times the rank of a Nyström approximation
of the same size.
"""

import warnings
from collections.abc import Callable, Iterator

import numpy as np

from .._statistics.batch import Batch
from .._statistics.training import Training
from .._types import Array
from .dual import Dual
from .primal import SAMPLE_ROWS
from .solution import Solution
from .system import Centring, OutOfSample, System

MOST_PASSES = 200
_TOLERANCE = 2e-4  # it stops when two steps together lower the objective by less than this share
_HELD_OUT_SHARE = 20  # one row in so many, or in five if that gives few

Operator = Callable[[Array], Array]


class Passes:
    """The rows, again and again."""

    def __init__(self, training: Training, cache_bytes: int) -> None:
        self._training, self._room = training, cache_bytes
        self._cache: dict[int, Batch] = {}
        self.count = 0

    def __iter__(self) -> Iterator[tuple[slice, Batch]]:
        training, rows = self._training, self._training.rows
        self.count += 1
        slices = rows.slices(training.features.tile_rows(training.backend, rows))
        for index in training.progress(slices, rows.count, f"pass {self.count}"):
            batch = self._cache.get(index.start) or training.batch(index)
            size = batch.tile.nbytes + batch.targets.nbytes
            if self.count == 1 and size <= self._room:
                self._cache[index.start], self._room = batch, self._room - size
            yield index, batch


def solve_iteratively(
    training: Training, sketch: System, alpha: float, cache_bytes: int
) -> Solution:
    """Solves twice at once, the second time without some rows, to get out-of-sample scores."""
    backend, features, k = training.backend, training.features, training.coding.width
    n = training.rows.count
    held = np.zeros(n, bool)
    held[
        training.sample_index(min(max(n // _HELD_OUT_SHARE, min(n // 5, 200), 1), SAMPLE_ROWS))
    ] = True

    def weigh(index: slice, batch: Batch, values: Array) -> Array:
        weighted = values * batch.row_weights[:, None]
        weighted[held[index], values.shape[1] // 2 :] = 0
        return weighted

    passes = Passes(training, cache_bytes)
    cross, totals, squares = np.zeros((features.width, 2 * k + 2)), np.zeros(2 * k + 2), 0.0
    for index, batch in passes:
        side = weigh(
            index, batch, np.tile(np.column_stack([batch.targets, np.ones(len(batch))]), 2)
        )
        cross += batch.tile.transposed_times(backend, side)
        totals += side.sum(axis=0)
        squares += float((side[:, :k] * batch.targets).sum())
    centring = Centring.of(features, cross[:, k], totals[: k + 1], sketch.centring.leverage > 0)
    sums = features.step[:, None] * cross - centring.origin[:, None] * totals
    rhs = np.hstack([half[:, :k] - half[:, k:] * centring.targets for half in np.hsplit(sums, 2)])
    squares -= float(totals[:k] @ centring.targets)

    def multiply(vectors: Array) -> Array:
        product, amounts = np.zeros_like(vectors), np.zeros(vectors.shape[1])
        scaled, shift = (
            features.step[:, None] * vectors,
            np.einsum("j,jk->k", centring.origin, vectors),
        )
        for index, batch in passes:
            weighted = weigh(index, batch, batch.tile.times(backend, scaled) - shift)
            batch.tile.add_transposed_times(backend, weighted, product)
            amounts += weighted.sum(axis=0)
        return (
            features.step[:, None] * product - centring.origin[:, None] * amounts + alpha * vectors
        )

    precondition = _preconditioner(sketch, alpha, totals[k] / sketch.weight)
    coef = _conjugate_gradients(multiply, precondition, rhs, squares)
    rows = training.subset(np.flatnonzero(held))
    known = rows.targets(slice(None))
    held_scores = centring.network(np.ascontiguousarray(coef[:, k:])).scores(backend, rows.rows)
    out_of_sample = OutOfSample(held_scores, known.targets, known.row_weights)
    return Solution(centring.network(coef[:, :k].copy()), alpha, "iterative", out_of_sample)


def alpha_for_all_rows(sketch: System, alpha: float, share: float) -> float:
    """From the best alpha for the sketch, which has this share of the rows.

    The best penalty hardly depends on the number of rows, if it counts what acts as one: with
    fewer rows than features, that is the part of each row that the others miss. That part shrinks
    as rows are added, and alpha has to make up for it.
    """
    if not isinstance(sketch, Dual):
        return alpha
    return alpha + max(_missed(sketch, alpha) - alpha, 0) * (1 - share**0.5)


def _missed(sketch: Dual, penalty: float) -> float:
    """How much of a row's square the other rows miss, plus the penalty: the last pivots say."""
    if (factor := sketch.factorise(penalty)) is None:
        return penalty
    pivots = sketch.backend.diagonal(factor.lower)[-max(sketch.size // 8, 2) : -1]
    return float(np.mean(pivots**2)) if len(pivots) else penalty


def _preconditioner(sketch: System, alpha: float, ratio: float) -> Operator:
    """Up to a factor, the inverse of ``ratio * SᵀS + penalty I`` for the sampled rows S."""
    penalty = max(alpha / ratio, 100 * sketch.least_alpha)
    if isinstance(sketch, Dual) and ratio > 1.001:
        penalty = _missed(sketch, penalty)  # stands in for the directions that S does not span
    factor = sketch.factorise(penalty)
    if factor is None:
        raise np.linalg.LinAlgError(
            "the features are too close to collinear to iterate: raise alpha"
        )
    if isinstance(sketch, Dual):
        return lambda r: r - sketch.transposed_times(factor.solve(sketch.times(r)))  # Woodbury
    return factor.solve


def _conjugate_gradients(
    multiply: Operator, precondition: Operator, rhs: Array, objective: float
) -> Array:
    """For each column apart. The first half decide when to stop; `objective` is theirs at 0."""

    def dots(a: Array, b: Array) -> Array:
        return np.einsum("ij,ij->j", a, b)

    def ratio(top: Array, bottom: Array) -> Array:
        return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)

    solution, residual = np.zeros_like(rhs), rhs
    direction = precondition(residual)
    size, floor, last_gain = dots(residual, direction), 1e-6 * objective, np.inf
    for _ in range(MOST_PASSES):
        pushed = multiply(direction)
        length = ratio(size, dots(direction, pushed))
        solution += length * direction
        gain = float((length * size)[: len(size) // 2].sum())
        objective -= gain
        if gain + last_gain <= _TOLERANCE * max(objective, floor) or gain <= 0:
            return solution
        residual, last_gain = residual - length * pushed, gain
        turned = precondition(residual)
        # Polak and Ribière's form, which tolerates rounding in the preconditioner.
        direction = turned + ratio(-length * dots(turned, pushed), size) * direction
        size = dots(residual, turned)

    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(
        f"The iterative solve stopped unconverged after {MOST_PASSES} passes. A larger alpha or "
        "memory_limit needs fewer.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return solution
