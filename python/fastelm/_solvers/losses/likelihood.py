"""Maximum likelihood, for the log loss and the Poisson loss: ``Σ wᵢ deviance(yᵢ) + alpha ‖β‖²``.

It starts from the ridge solution and goes on by L-BFGS, with the ridge's Cholesky factor for its
first guess at the curvature. A step is two products with the cached codes.
"""

import warnings
from dataclasses import dataclass, replace
from typing import ClassVar, Self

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
_HISTORY = 8
_STEPS, _LAST_STEPS, _MAX_STEPS = 6, 8, 1000  # at each alpha; with the judges; at a given alpha
_FALL, _MAX_FALLS = 4.0, 8  # of alpha, from a quarter of the ridge's: its equal at even odds
_TOLERANCE = 1e-8  # of the objective, that a step at a given alpha must gain
# Of the classes' variance explained. With less, calibration does as well, most of all for two.
_MIN_SKILL, _MIN_SKILL_OF_TWO = 0.35, 0.6
_CLEAR_GAIN = 0.985  # of the judges' Brier score, for the log loss to be worth going on with
_MAX_OPTIONAL = 3e10  # rows x features x outputs: the steps then take about a minute


@dataclass(frozen=True, eq=False)
class Likelihood:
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
            data.resources.memory.require(_bytes(Sizes(data, extent, precision)), what)
        return self.ridge.plan(data, extent, precision)

    def solve(self, design: Design, known: Validation | None = None) -> Solution:
        data = design.data
        sizes = Sizes(design.data, design.features.extent, design.features.precision)
        coding, memory = data.coding, data.resources.memory
        needed = _bytes(sizes) + sizes.rows * sizes.row_bytes
        affordable = memory.permits(needed) and data.rows.partitions is None
        squared = self.ridge.solve(design, known)
        if isinstance(coding, Labels) and len(coding.classes) < 2:
            return squared
        brier = np.inf
        if self.optional:
            assert isinstance(coding, Labels)
            brier = _brier(squared.out_of_sample, coding, None)
            if not (affordable and _may_pay(sizes, squared.out_of_sample, brier)):
                return squared
        if affordable and memory.allows(needed):
            design.cache(design.count)
        found = self._descend(design, squared.alpha, brier)
        if self.optional:
            verdict = (
                "the squared loss, which does as well"
                if found is None
                else "the log loss, which does better"
            )
            data.resources.say(f"Took {verdict} on held-out rows.")
        if found is None:
            return squared
        return replace(found, route=squared.route)

    def write(self) -> Fields:
        return self.ridge.write()

    @classmethod
    def read(cls, record: Record) -> Self:
        return cls(Ridge.read(record))

    def _descend(self, design: Design, ridge_alpha: float, brier: float) -> Solution | None:
        """Down a path of alphas without the judges, and then on from the best with them."""
        (left_out, validation_rows), given = design.holdout.split(), self.ridge.alphas
        loss = loss_named(self.loss, design.data.coding)
        descent = _Descent(design, loss, left_out, ridge_alpha, self.ridge.fit_intercept)
        steps = np.arange(loss.first_alpha_step, _MAX_FALLS + 1)
        alphas = given[::-1] if given else ridge_alpha / _FALL**steps
        best = None
        for alpha in alphas:
            descent.run(alpha, _MAX_STEPS if given else _STEPS, 1e4 * _TOLERANCE)
            held = design.holdout.judged(
                validation_rows, descent.scores[validation_rows.rows].copy()
            )
            error = _validation_error(held, design.data.coding, loss)
            if best and error > 0.998 * best[0] and not given:
                break
            if best is None or error < best[0]:
                best = error, float(alpha), held, descent.coef, descent.scores
        assert best
        error, alpha, held, descent.coef, descent.scores = best
        if error > _CLEAR_GAIN * brier:
            return None
        descent.take_all()
        if not descent.run(alpha, _MAX_STEPS if given else _LAST_STEPS, _TOLERANCE) and given:
            from sklearn.exceptions import ConvergenceWarning

            message = (
                f"The {self.loss} loss stopped unconverged after {_MAX_STEPS} steps: raise alpha."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return Solution(descent.network(), alpha, "", held, loss=self.loss)


class _Descent:
    """The last row of `coef` is the intercept, for centred features."""

    def __init__(
        self, design: Design, loss: Loss, left_out: Array, alpha: float, fit_intercept: bool
    ) -> None:
        self._design, self._row_loss = design, loss
        system = RoughPrimal(design, fit_intercept)
        alpha = max(alpha, 100 * system.least_alpha)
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
        self._history: list[tuple[Array, Array]] = []  # steps, and what they did to the slope

    def take_all(self) -> None:
        self._weights = self._design.data.row_weights(slice(None))[:, None]

    def network(self) -> Network:
        return self._centring._replace(targets=self.coef[-1]).network(self.coef[:-1].copy())

    def run(self, alpha: float, most_steps: int, tolerance: float) -> bool:
        """Says whether it converged."""
        penalty = np.append(np.full(len(self.coef) - 1, alpha), 0)[:, None]
        loss, means = self._loss(self.scores)
        objective, slope = loss + np.vdot(penalty * self.coef, self.coef) / 2, self._slope(means)
        for _ in range(most_steps):
            gradient = slope + penalty * self.coef
            step = -self._newton(gradient, penalty, means)
            moved, promised = self._times(step), -np.vdot(step, gradient)
            if promised <= tolerance * objective:
                return True
            for length in 0.4 ** np.arange(30):
                coef, scores = self.coef + length * step, self.scores + length * moved
                loss, means = self._loss(scores)
                reached = loss + np.vdot(penalty * coef, coef) / 2
                if reached <= objective - 1e-4 * length * promised:
                    break
            earlier, slope = slope, self._slope(means)
            self._history = [*self._history[1 - _HISTORY :], (length * step, slope - earlier)]
            self.coef, self.scores, objective = coef, scores, reached
        return False

    def _newton(self, gradient: Array, penalty: Array, means: Array) -> Array:
        """The two loops of L-BFGS. Each output's curvature is taken as its mean over the rows."""
        changes = [(step, change + penalty * step) for step, change in self._history]
        pairs = [(s, y, product) for s, y in changes if (product := np.vdot(s, y)) > 0]
        rest, amounts = gradient.copy(), []
        for s, y, product in reversed(pairs):
            amounts.append(np.vdot(s, rest) / product)
            rest -= amounts[-1] * y
        curvatures = self._weights[:, 0] @ self._row_loss.curvatures(means) / self._weights.sum()
        curvatures += curvatures.mean() / 2 + 1e-12
        sides = np.hstack([rest, pairs[-1][1]]) if pairs else rest
        solved = np.vstack([self._factor.solve(sides[:-1]), self._centring.leverage * sides[-1]])
        result = solved[:, : len(curvatures)] / curvatures
        if pairs:
            result *= pairs[-1][2] / np.vdot(
                pairs[-1][1], solved[:, len(curvatures) :] / curvatures
            )
        for (s, y, product), amount in zip(pairs, reversed(amounts), strict=True):
            result += (amount - np.vdot(y, result) / product) * s
        return result

    def _loss(self, scores: Array) -> tuple[float, Array]:
        """Half the first term of the objective, and the rows' means."""
        losses, means = self._row_loss.evaluate(scores, self._truth)
        return float(np.sum(self._weights * losses)), means

    def _times(self, step: Array) -> Array:
        return self._centring.times(self._design, slice(None), step[:-1]) + step[-1]

    def _slope(self, means: Array) -> Array:
        design, residuals = self._design, (means - self._truth) * self._weights
        sums, totals = np.zeros((design.features.width, residuals.shape[1])), residuals.sum(axis=0)
        for index in runs(design.count, design.tile_rows):
            for own, part in design.tile(index).columns():
                sums[own] += design.backend.product(part.T, residuals[index])
        centred = design.features.step[:, None] * sums - np.outer(self._centring.origin, totals)
        return np.vstack([centred, totals * (self._centring.leverage > 0)])


def _bytes(sizes: Sizes) -> float:
    """The Gram matrix and its factor, the scores with their copies, and the history."""
    return sizes.gram_bytes(2) + 8 * sizes.outputs * (9 * sizes.rows + 4 * _HISTORY * sizes.width)


def _may_pay(sizes: Sizes, held: OutOfSample, brier: float) -> bool:
    shares = np.average(held.targets > 0, 0, held.weights)
    least = _MIN_SKILL if len(shares) > 1 else _MIN_SKILL_OF_TWO
    skilled = 0 < brier < (1 - least) * np.sum(shares * (1 - shares))
    small = sizes.rows * sizes.width * (4 + sizes.outputs) < _MAX_OPTIONAL
    return bool(skilled and small and sizes.rows >= sizes.width)


def _validation_error(held: OutOfSample, coding: Coding, loss: Loss) -> float:
    """Return the Brier score for classes, whose probabilities are calibrated, or else the loss."""
    if isinstance(coding, Labels):
        return _brier(held, coding, KNOTS)
    losses = loss.evaluate(held.scores, loss.targets(held.targets))[0]
    return float(np.average(losses.sum(axis=1), weights=held.weights))


def _brier(held: OutOfSample, labels: Labels, knots: Array | None) -> float:
    """Of calibrated probabilities."""
    pieces = calibration.fit_pieces(
        held, labels, calibration.choose_knots(held, labels) if knots is None else knots
    )
    chances = calibration.probabilities(held.scores, pieces, labels)[:, -labels.width :]
    return float(
        np.average(((chances - (held.targets > 0)) ** 2).sum(axis=1), weights=held.weights)
    )
