"""Preconditioned conjugate gradients, for when neither HᵀH nor HHᵀ fits or pays.

Each step is one pass over the rows, whose features are cached as far as memory allows and
regenerated beyond that. The preconditioner is the exact ridge system of a sample of the rows, in
whichever form is smaller. Held in 8 bits, it has eight times the rank of a Nyström approximation
of the same size.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from .._design.design import Design
from .._types import Array
from .alpha import validate
from .dual import Dual, dual_bytes
from .primal import Primal
from .route import Cost, Objective, Sizes, keeps_statistics
from .solution import Solution, Validation
from .system import Centring, System

MOST_PASSES = 200  # a well-posed problem takes 10 to 50
_TOLERANCE = 2e-4  # of the objective, for two steps together: the scores are then within about 1%
_LEAST_SKETCH = 256  # rows in a preconditioner: one panel of a triangle
_SKETCH_ROWS_A_FEATURE = 8  # these leave a condition number of about 4
_PASSES = 12  # about what conjugate gradients then need, and half again: exactness has a worth
_PASS_COST = 500  # operations a feature, for the two products of a pass with up to six outputs

Operator = Callable[[Array], Array]


class Iterative:
    name, automatic, needs_rows = "iterative", True, True

    def cost(self, sizes: Sizes, objective: Objective) -> Cost:
        needed, data = _sketch_bytes(sizes, min(sizes.rows, _LEAST_SKETCH)), sizes.data
        cheap_passes = data.rows.source.in_memory and data.backend is data.backend.host
        if not cheap_passes or keeps_statistics(objective.keep_statistics, sizes.width):
            return Cost(needed, math.inf)
        a_feature = _PASS_COST * max(sizes.outputs / 6, 1) + 16 * sizes.extent.float64_width
        a_pass = sizes.rows * (sizes.extent.operations + sizes.width * a_feature)
        return Cost(needed, _PASSES * (a_pass + sizes.width**3))

    def validate(self, design: Design, sizes: Sizes, objective: Objective) -> Validation:
        if objective.fixed_alpha is not None:
            return Validation(objective.fixed_alpha)
        sample, system_of = _sample(design, sizes), partial(_system, objective)
        alpha, alphas, _ = validate(sample, objective, min(sample.count, sizes.width), system_of)
        if objective.alphas is None and sample.count < min(sizes.width, sizes.rows):
            # The best penalty hardly depends on the number of rows, if it counts what acts as one:
            # the part of each row that the others miss. That part shrinks as rows are added.
            shortfall = 1 - (sample.count / sizes.rows) ** 0.5
            added = max(_unexplained(system_of(sample), alpha) - alpha, 0) * shortfall
            return Validation(alpha + added, None if alphas is None else alphas + added)
        return Validation(alpha, alphas)

    def solve(
        self, design: Design, sizes: Sizes, objective: Objective, known: Validation
    ) -> Solution:
        sketch = _system(objective, _sample(design, sizes))
        spare = (
            int(sizes.memory.bytes - _sketch_bytes(sizes, sketch.design.count)) // sizes.row_bytes
        )
        design.cache(sizes.rows if spare >= sizes.rows else spare - spare % design.tile_rows)
        return _solve(design, sketch, known.alpha, objective.fit_intercept)


def _sample(design: Design, sizes: Sizes) -> Design:
    """The rows of the preconditioner: as many as pay, and fit."""
    if "sample" not in design.shared:
        count = min(sizes.rows, _SKETCH_ROWS_A_FEATURE * sizes.width)
        while count > _LEAST_SKETCH and not sizes.memory.allows(_sketch_bytes(sizes, count)):
            count = max(min(count, sizes.width) * 15 // 16, _LEAST_SKETCH)
        design.shared["sample"] = design.subset(design.data.sample_index(count))
    return design.shared["sample"]


def _system(objective: Objective, design: Design) -> System:
    if design.count < design.features.width:
        return Dual(design, objective.fit_intercept, design.features.width)
    return Primal(design, objective.fit_intercept)


def _sketch_bytes(sizes: Sizes, n_rows: int) -> float:
    if n_rows >= sizes.width:
        return sizes.gram_bytes(2)
    return dual_bytes(sizes, n_rows) + n_rows * sizes.row_bytes


def _solve(design: Design, sketch: System, alpha: float, fit_intercept: bool) -> Solution:
    """Solves twice at once, the second time without some rows, to get out-of-sample scores."""
    backend, data, features, k = design.backend, design.data, design.features, sketch.rhs.shape[1]
    left_out, judges = design.holdout.split()
    both = data, data.without(left_out)

    def transposed_times(purpose: str, values_of: Callable[..., Array]) -> tuple[Array, Array]:
        """Σ w c vᵀ and Σ w v, where the second half of a row's values v is for the second fit."""
        product: Array | None = None
        for index in design.passing(purpose):
            tile = design.tile(index)
            halves = zip(both, np.hsplit(values_of(index, tile), 2), strict=True)
            weighted = np.hstack([each.row_weights(index)[:, None] * v for each, v in halves])
            if product is None:
                product, amounts = backend.xp.zeros((features.width, weighted.shape[1])), 0.0
            tile.add_transposed_times(backend, weighted, product)
            amounts += weighted.sum(axis=0)
        return backend.to_host(product), np.asarray(amounts)

    squares = []

    def targets_and_ones(index: slice, tile: object) -> Array:
        targets = data.targets(index)
        squares.append(np.einsum("i,ik,ik->", data.row_weights(index), targets, targets))
        return np.tile(np.column_stack([targets, np.ones(len(targets))]), 2)

    cross, totals = transposed_times("summing", targets_and_ones)
    centring = Centring.of(features, cross[:, k], totals[: k + 1], fit_intercept)
    sums = features.step[:, None] * cross - centring.origin[:, None] * totals
    rhs = np.hstack([half[:, :k] - half[:, k:] * centring.targets for half in np.hsplit(sums, 2)])

    def multiply(vectors: Array) -> Array:
        scaled, shift = features.step[:, None] * vectors, centring.origin @ vectors
        product, amounts = transposed_times(
            "iterating", lambda _, tile: tile.times(backend, scaled) - shift
        )
        centred = features.step[:, None] * product - centring.origin[:, None] * amounts
        return centred + alpha * vectors

    precondition = _preconditioner(sketch, centring, alpha, totals[k] / sketch.weight)
    objective = sum(squares) - float(totals[:k] @ centring.targets)
    coef = _conjugate_gradients(multiply, precondition, rhs, objective)
    held = design.holdout.judged(
        judges, centring.times(design, judges.rows, coef[:, k:]) + centring.targets
    )
    return Solution(centring.network(coef[:, :k].copy()), alpha, "iterative", held)


def _unexplained(sketch: System, penalty: float) -> float:
    """How much of a row's square the other rows miss, plus the penalty, from the last pivots."""
    if (factor := sketch.factorise(penalty)) is None:
        return penalty
    pivots = sketch.backend.diagonal(factor.lower)[-max(sketch.size // 8, 2) : -1]
    return float(np.mean(pivots**2)) if len(pivots) else penalty


def _preconditioner(sketch: System, centring: Centring, alpha: float, ratio: float) -> Operator:
    """Up to a factor, the inverse of ``ratio * SᵀS + penalty I`` for the sampled rows S."""
    penalty = max(alpha / ratio, 100 * sketch.least_alpha)  # two digits to spare
    if isinstance(sketch, Dual) and ratio > 1 + 1e-3:
        penalty = _unexplained(sketch, penalty)  # stands in for the directions that S does not span
    if (factor := sketch.factorise(penalty)) is None:
        raise np.linalg.LinAlgError(
            "the features are too close to collinear to iterate: raise alpha"
        )
    if not isinstance(sketch, Dual):
        return factor.solve
    sample, weights = sketch.design, sketch.design.data.row_weights(slice(None))

    def by_woodbury(residual: Array) -> Array:
        scores = centring.times(sample, slice(None), residual)
        scores -= sketch.leverage * (weights @ scores)  # the sample has a mean of its own
        return (
            residual - sketch.transposed_times(factor.solve(np.sqrt(weights)[:, None] * scores))[0]
        )

    return by_woodbury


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
