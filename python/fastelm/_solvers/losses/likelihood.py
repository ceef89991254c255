"""Maximum likelihood, for the log loss and the Poisson loss: ``Σ wᵢ deviance(yᵢ) + alpha ‖β‖²``.

It starts from the ridge solution and goes on by L-BFGS, with the ridge's Cholesky factor for its
first guess at the curvature. A step is two products with the cached codes.
"""

import warnings
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._design.holdout import OutOfSample
from ..._features.feature_map import Extent
from ..._features.network import Network
from ..._input.sampling import runs
from ..._input.targets import Coding, Labels
from ..._record import Fields, Record
from ..._types import Array
from ..ridge import Ridge
from ..routes.route import Sizes
from ..solution import Solution, Validation
from ..systems.primal import RoughPrimal
from ..systems.system import Centring, Factor
from ..uncertainty import calibration
from .functions import Loss, loss_named

KNOTS = np.zeros(1)  # log-odds need little calibration
_HISTORY = 8  # steps that L-BFGS remembers
_STEPS_PER_ALPHA = 6  # at each alpha of the automatic path
_FINAL_STEPS = 8  # at the best of those alphas, with the validation rows put back
_MAX_STEPS = 1000  # at an alpha that the caller gave
# Each alpha of the path is this many times smaller than the last. For the log loss it starts from
# a quarter of the ridge's alpha, which is its equal at even odds.
_ALPHA_RATIO = 4.0
_LAST_ALPHA_STEP = 8  # the path ends so many such steps below the ridge's alpha
_MAX_ERROR_RATIO = 0.998  # of an alpha's validation error to the best so far, for the path to go on
_TOLERANCE = 1e-8  # the share of the objective that a step at a given alpha must gain
_SUFFICIENT_DECREASE = 1e-4  # Armijo's condition: the share of its promise that a step must gain
# The share of the classes' variance that the ridge must explain. With less, calibration does as
# well as the log loss, most of all for two classes.
_MIN_SKILL = 0.35
_MIN_BINARY_SKILL = 0.6
_MAX_BRIER_RATIO = 0.985  # of the log loss's Brier score to the ridge's, to be worth going on with
_MAX_OPTIONAL_SIZE = 3e10  # rows x features x outputs: the steps then take about a minute


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A `Solver` that minimises the penalised deviance, starting from a ridge solve."""

    kind: ClassVar[str] = "likelihood"
    needs_rows: ClassVar[bool] = True

    ridge: Ridge
    loss: str = "log"
    optional: bool = False  # whether held-out rows may prefer the squared loss

    @property
    def fixed_alpha(self) -> float | None:
        return self.ridge.fixed_alpha

    def plan(self, data: Dataset, extent: Extent, precision: str) -> object:
        if not self.optional:
            what = f"loss={self.loss!r} with {data.rows.count:,} rows and {extent.width:,} features"
            data.resources.memory.require(_bytes_needed(Sizes(data, extent, precision)), what)
        return self.ridge.plan(data, extent, precision)

    def solve(self, design: Design, validation: Validation | None = None) -> Solution:
        data = design.data
        sizes = Sizes(design.data, design.features.extent, design.features.precision)
        coding, memory = data.coding, data.resources.memory
        needed = _bytes_needed(sizes) + sizes.rows * sizes.row_bytes
        affordable = memory.permits(needed) and data.rows.partitions is None

        squared = self.ridge.solve(design, validation)
        if isinstance(coding, Labels) and len(coding.classes) < 2:
            return squared
        brier = np.inf
        if self.optional:
            assert isinstance(coding, Labels)
            brier = _brier_score(squared.out_of_sample, coding, None)
            if not (affordable and _may_pay(sizes, squared.out_of_sample, brier)):
                return squared

        if affordable and memory.allows(needed):
            design.cache(design.count)
        solution = self._descend(design, squared.alpha, brier)
        if solution is None:
            if self.optional:
                data.resources.say("Took the squared loss, which does as well on held-out rows.")
            return squared
        if self.optional:
            data.resources.say("Took the log loss, which does better on held-out rows.")
        return replace(solution, route=squared.route)

    def write(self) -> Fields:
        return self.ridge.write()

    @classmethod
    def read(cls, record: Record) -> Self:
        return cls(Ridge.read(record))

    def _descend(self, design: Design, ridge_alpha: float, brier: float) -> Solution | None:
        """Follow a path of alphas on the training rows, then go on from the best with all rows.

        Return None if the best is not clearly better than `brier`, the ridge's Brier score.
        """
        left_out, validation_rows = design.holdout.split()
        given = self.ridge.alphas
        loss = loss_named(self.loss, design.data.coding)
        descent = _LBFGS(design, loss, left_out, ridge_alpha, self.ridge.fit_intercept)
        steps = np.arange(loss.first_alpha_step, _LAST_ALPHA_STEP + 1)
        alphas = given[::-1] if given else ridge_alpha / _ALPHA_RATIO**steps

        best = None
        for alpha in alphas:
            descent.run(alpha, _MAX_STEPS if given else _STEPS_PER_ALPHA, 1e4 * _TOLERANCE)
            held = design.holdout.out_of_sample(
                validation_rows, descent.scores[validation_rows.rows].copy()
            )
            error = _validation_error(held, design.data.coding, loss)
            if best and error > _MAX_ERROR_RATIO * best.error and not given:
                break
            if best is None or error < best.error:
                best = _Checkpoint(error, float(alpha), held, descent.coef, descent.scores)
        assert best
        error, alpha, held, descent.coef, descent.scores = best
        if error > _MAX_BRIER_RATIO * brier:
            return None

        descent.take_all()
        converged = descent.run(alpha, _MAX_STEPS if given else _FINAL_STEPS, _TOLERANCE)
        if given and not converged:
            from sklearn.exceptions import ConvergenceWarning

            message = (
                f"The {self.loss} loss stopped unconverged after {_MAX_STEPS} steps: raise alpha."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return Solution(descent.network(), alpha, "", held, loss=self.loss)


class _Checkpoint(NamedTuple):
    """The state of the descent at one alpha, with its validation error."""

    error: float
    alpha: float
    held: OutOfSample
    coef: Array
    scores: Array


class _LBFGS:
    """L-BFGS on the penalised deviance. Each run goes on from the last.

    `coef` is (features + 1, outputs), and its last row is the intercept, for centred features.
    `scores` is (rows, outputs). Rows in `left_out` have no weight until `take_all`.
    """

    def __init__(
        self, design: Design, loss: Loss, left_out: Array, alpha: float, fit_intercept: bool
    ) -> None:
        self._design = design
        self._row_loss = loss
        system = RoughPrimal(design, fit_intercept)
        alpha = max(alpha, 100 * system.min_alpha)
        while (factor := system.factorise(alpha)) is None:
            alpha *= 10
        self._factor: Factor = factor
        self._centring: Centring = system.centring
        self._truth = self._row_loss.targets(design.data.targets(slice(None)))
        self._weights = design.data.without(left_out).row_weights(slice(None))[:, None]
        shares = (np.sum(self._weights * self._truth, axis=0) + 0.5) / (self._weights.sum() + 1)
        self.coef = np.zeros((system.size + 1, design.data.coding.width))
        self.coef[-1] = self._row_loss.scores(shares) if fit_intercept else 0
        self.scores = np.tile(self.coef[-1], (design.count, 1))
        self._history: list[tuple[Array, Array]] = []  # steps, and what they did to the gradient

    def take_all(self) -> None:
        """Give the rows that were left out their weight back."""
        self._weights = self._design.data.row_weights(slice(None))[:, None]

    def network(self) -> Network:
        """Return the network that has the current coefficients."""
        return self._centring._replace(targets=self.coef[-1]).network(self.coef[:-1].copy())

    def run(self, alpha: float, max_steps: int, tolerance: float) -> bool:
        """Take up to `max_steps` steps at this alpha. Return whether it converged."""
        penalty = np.append(np.full(len(self.coef) - 1, alpha), 0)[:, None]
        loss, means = self._data_loss(self.scores)
        objective = loss + np.vdot(penalty * self.coef, self.coef) / 2
        data_gradient = self._data_gradient(means)
        for _ in range(max_steps):
            gradient = data_gradient + penalty * self.coef
            step = -self._inverse_hessian_times(gradient, penalty, means)
            score_change = self._score_change(step)
            promised = -np.vdot(step, gradient)
            if promised <= tolerance * objective:
                return True
            for length in 0.4 ** np.arange(30):  # a backtracking line search
                coef = self.coef + length * step
                scores = self.scores + length * score_change
                loss, means = self._data_loss(scores)
                reached = loss + np.vdot(penalty * coef, coef) / 2
                if reached <= objective - _SUFFICIENT_DECREASE * length * promised:
                    break
            previous_gradient = data_gradient
            data_gradient = self._data_gradient(means)
            latest = (length * step, data_gradient - previous_gradient)
            self._history = [*self._history[1 - _HISTORY :], latest]
            self.coef, self.scores, objective = coef, scores, reached
        return False

    def _inverse_hessian_times(self, gradient: Array, penalty: Array, means: Array) -> Array:
        """Return the gradient times an estimate of the inverse Hessian, by L-BFGS's two loops.

        The first guess is the ridge's factor, times each output's mean curvature over the rows.
        """
        pairs = []
        for step, data_change in self._history:
            change = data_change + penalty * step
            product = np.vdot(step, change)
            if product > 0:
                pairs.append((step, change, product))

        remainder = gradient.copy()
        amounts = []
        for step, change, product in reversed(pairs):
            amounts.append(np.vdot(step, remainder) / product)
            remainder -= amounts[-1] * change

        curvatures = self._weights[:, 0] @ self._row_loss.curvatures(means) / self._weights.sum()
        curvatures += curvatures.mean() / 2 + 1e-12
        n_outputs = len(curvatures)
        # The latest change in the gradient goes through the same solve, to scale the first guess.
        rhs = np.hstack([remainder, pairs[-1][1]]) if pairs else remainder
        solved = np.vstack([self._factor.solve(rhs[:-1]), self._centring.leverage * rhs[-1]])
        result = solved[:, :n_outputs] / curvatures
        if pairs:
            _, change, product = pairs[-1]
            result *= product / np.vdot(change, solved[:, n_outputs:] / curvatures)

        for (step, change, product), amount in zip(pairs, reversed(amounts), strict=True):
            result += (amount - np.vdot(change, result) / product) * step
        return result

    def _data_loss(self, scores: Array) -> tuple[float, Array]:
        """Return half the weighted deviance of these scores, and the rows' means."""
        losses, means = self._row_loss.evaluate(scores, self._truth)
        return float(np.sum(self._weights * losses)), means

    def _score_change(self, step: Array) -> Array:
        """Return what a step in `coef` adds to the scores of all the rows."""
        return self._centring.times(self._design, slice(None), step[:-1]) + step[-1]

    def _data_gradient(self, means: Array) -> Array:
        """Return the gradient of `_data_loss` in `coef`, given the rows' means."""
        design = self._design
        residuals = (means - self._truth) * self._weights
        sums = np.zeros((design.features.width, residuals.shape[1]))
        totals = residuals.sum(axis=0)
        for index in runs(design.count, design.tile_rows):
            for columns, part in design.tile(index).columns():
                sums[columns] += design.backend.product(part.T, residuals[index])
        centred = design.features.step[:, None] * sums - np.outer(self._centring.origin, totals)
        of_intercept = totals if self._centring.leverage > 0 else 0 * totals
        return np.vstack([centred, of_intercept])


def _bytes_needed(sizes: Sizes) -> float:
    """Return the bytes of the Gram matrix, its factor, the scores' copies and the history."""
    return sizes.gram_bytes(2) + 8 * sizes.outputs * (9 * sizes.rows + 4 * _HISTORY * sizes.width)


def _may_pay(sizes: Sizes, held: OutOfSample, brier: float) -> bool:
    """Return whether an optional log loss is worth trying: the ridge must have skill, and the
    problem must be small, with no fewer rows than features."""
    shares = np.average(held.targets > 0, 0, held.weights)
    min_skill = _MIN_SKILL if len(shares) > 1 else _MIN_BINARY_SKILL
    skilled = 0 < brier < (1 - min_skill) * np.sum(shares * (1 - shares))
    small = sizes.rows * sizes.width * (4 + sizes.outputs) < _MAX_OPTIONAL_SIZE
    return bool(skilled and small and sizes.rows >= sizes.width)


def _validation_error(held: OutOfSample, coding: Coding, loss: Loss) -> float:
    """Return the Brier score for classes, whose probabilities are calibrated, or else the loss."""
    if isinstance(coding, Labels):
        return _brier_score(held, coding, KNOTS)
    losses = loss.evaluate(held.scores, loss.targets(held.targets))[0]
    return float(np.average(losses.sum(axis=1), weights=held.weights))


def _brier_score(held: OutOfSample, labels: Labels, knots: Array | None) -> float:
    """Return the Brier score after calibration with these knots, or if None, with chosen ones."""
    if knots is None:
        knots = calibration.choose_knots(held, labels)
    pieces = calibration.fit_pieces(held, labels, knots)
    probabilities = calibration.probabilities(held.scores, pieces, labels)[:, -labels.width :]
    squared_errors = ((probabilities - (held.targets > 0)) ** 2).sum(axis=1)
    return float(np.average(squared_errors, weights=held.weights))
