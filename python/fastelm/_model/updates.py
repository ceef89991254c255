"""How a model with trees or prototypes goes on learning: under its own loss, with those fixed.

New rows move the ridge's coefficients, and the earlier rows hold those back by their `Curvature`.
"""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize

from .._backend.threads import serial_blas
from .._config import Config
from .._design.dataset import Dataset
from .._design.design import Design
from .._design.holdout import OutOfSample
from .._design.summary import NEVER_LEARNED, NO_STATISTICS
from .._features.concat import Concat
from .._input.resources import Resources
from .._input.sampling import runs
from .._input.targets import Coding, Labels, read_labels
from .._solvers.calibration import of_log_odds
from .._solvers.losses import loss_named
from .._solvers.solution import Validation
from .._types import Array
from .curvature import Curvature, first_features
from .model import Model
from .prior import Prior
from .reading import Data, read_chunk

_ROUNDING = 1e-5  # of the diagonal: a penalty that hides what storing it in float32 does
_MAX_STEPS = 30  # for classes. The squared loss takes one
_MIN_SHARE_LEFT = 0.5  # of the curvature, under a step that forgets
_MAX_LOG_CURVATURE = 0.5  # of a softmax, in any direction
_SQUARES = 6  # matrices of the ridge's width that an update holds at once


@dataclass(frozen=True)
class BlendUpdates:
    """In place of a `Stream`. Each method returns another model."""

    model: Model

    def learned(self, config: Config, data: Data, classes: Any) -> Model:
        chunk = self._chunk(config, data)
        coding = self.model.coding.union(chunk.coding)
        if classes is not None and not config.classifies:
            raise ValueError("classes is for classifiers: give sample_weight by name")
        if classes is not None and isinstance(coding, Labels) and not coding.multilabel:
            coding = coding.union(read_labels(list(classes), len(classes))[1])
        chunk = replace(chunk, coding=coding).faded(config.forgetting_factor)
        model = _in_coding(self.model, coding)
        if not chunk.weighed_count:
            return model
        with serial_blas():
            rows, curvature = _Rows(model, chunk), self._curvature
            earlier = curvature.unpacked() * config.forgetting_factor**chunk.rows.count
            products = earlier + curvature.products(rows.design)
            move = self._best_move(rows, earlier, products)
        if not config.classifies:
            model = _with_fresh_errors(model, rows, 1 - earlier[-1, -1] / products[-1, -1])
        bounds = model.bounds and model.bounds.after(chunk).still_needed()
        return replace(_moved(model, move, curvature.holding(products)), bounds=bounds)

    def without(self, config: Config, data: Data) -> Model:
        if config.forgetting_factor != 1:
            raise ValueError(
                "forget cannot know what weight a row has left under a forgetting_factor"
            )
        chunk, curvature = self._chunk(config, data), self._curvature
        if self.model.coding.union(chunk.coding) is not self.model.coding:
            raise ValueError(NEVER_LEARNED)
        if not chunk.weighed_count:
            return self.model
        with serial_blas():
            rows = _Rows(self.model, replace(chunk, coding=self.model.coding))
            earlier = curvature.unpacked()
            left = earlier - curvature.products(rows.design)
            share = left[-1, -1] / curvature.weight
            if share < -1e-9:
                raise ValueError(NEVER_LEARNED)
            if share < 1e-9:
                raise ValueError(
                    f"forget cannot take all the rows out of {self._fixed}: fit a new model"
                )
            if not self._is_positive(left):  # the sums are estimates, and these rows exceed them
                left = share * earlier
            # One Newton step, since the loss of rows of negative weight has no minimum. A blend is
            # not at the optimum of its rows, so the step is kept short of where it could overshoot.
            factor = self._factor(left + max(_MIN_SHARE_LEFT - share, 0) * earlier)
            caution = curvature.of_loss / (_MAX_LOG_CURVATURE if self.model.loss == "log" else 1)
            gradient = rows.evaluate(np.zeros((len(left), self.model.coding.width)))[1]
            move = caution * cho_solve((factor, True), gradient)
        warnings.warn(
            f"This model's {self._fixed} cannot forget, so only its ridge did, in part. To be rid "
            "of these rows, fit it again without them, or with keep_statistics=True.",
            stacklevel=5,
        )
        return _moved(self.model, move, curvature.holding(left))

    def merged(self, other: Any, resources: Resources) -> Model:
        if not (
            isinstance(other, BlendUpdates)
            and self.model.encoding == other.model.encoding
            and self.model.features.equals(other.model.features)
            and np.array_equal(self._curvature.centre, other._curvature.centre)
        ):
            raise ValueError(
                "These models have different feature maps, so their statistics do not add. "
                "Fit one model, and give each part of the data a copy of it."
            )
        self._require_memory(resources)
        coding, centre = self.model.coding.union(other.model.coding), self._curvature.centre
        model, other_model = (_in_coding(each.model, coding) for each in (self, other))
        apart = _centred(other_model, centre) - _centred(model, centre)
        with serial_blas():
            other_products = other._curvature.unpacked()
            products = self._curvature.unpacked() + other_products
            pull = self._curvature.of_loss * other_products @ apart
            move = cho_solve((self._factor(products), True), pull)
        bounds = model.bounds and model.bounds.merged(other_model.bounds)
        return replace(_moved(model, move, self._curvature.holding(products)), bounds=bounds)

    @property
    def _fixed(self) -> str:
        return "trees" if self.model.features.has_forest else "prototypes"

    @property
    def _curvature(self) -> Curvature:
        if self.model.curvature is None:
            raise ValueError(NO_STATISTICS)
        return self.model.curvature

    def _chunk(self, config: Config, data: Data) -> Dataset:
        if config.ridge.alphas is not None:
            raise ValueError(
                f"A model with {self._fixed} keeps the alpha of its fit: fit it again to change it"
            )
        self._require_memory(config.resources)
        return read_chunk(config, data, self.model.encoding)

    def _require_memory(self, resources: Resources) -> None:
        width = len(self._curvature.centre)
        resources.memory.require(8 * _SQUARES * width**2, f"An update of {width:,} features")

    def _penalised(self, products: Array) -> Array:
        """Return the curvature of the whole objective. The intercept has no penalty."""
        alpha = self.model.solution.alpha
        if self.model.features.has_prototypes:
            # Where they do all the work, the ridge's alpha is so large that nothing could move it.
            # At this one, the prior on a row's score is as wide as the noise.
            alpha = min(alpha, products.diagonal()[:-1].sum() / products[-1, -1])
        penalties = np.maximum(alpha, _ROUNDING * products.diagonal())
        penalties[-1] = 0
        return self._curvature.of_loss * (products + np.diag(penalties))

    def _factor(self, products: Array) -> Array:
        return cholesky(self._penalised(products), lower=True)

    def _is_positive(self, products: Array) -> bool:
        try:
            self._factor(products)
        except np.linalg.LinAlgError:
            return False
        return True

    def _best_move(self, rows: "_Rows", earlier: Array, products: Array) -> Array:
        """Minimise the rows' loss plus the earlier quadratic. The search runs in coordinates in
        which the expected curvature of that sum is 1."""
        factor, prior = self._factor(products), self._penalised(earlier)
        shape = len(factor), rows.design.data.coding.width
        if self.model.loss == "squared":
            return -cho_solve((factor, True), rows.evaluate(np.zeros(shape))[1])

        def move_at(point: Array) -> Array:
            return solve_triangular(factor, point.reshape(shape), lower=True, trans="T")

        def objective(point: Array) -> tuple[float, Array]:
            move = move_at(point)
            (loss, gradient), pull = rows.evaluate(move), prior @ move
            whitened = solve_triangular(factor, gradient + pull, lower=True)
            return loss + float(np.vdot(move, pull)) / 2, whitened.ravel()

        start, options = np.zeros(math.prod(shape)), {"maxiter": _MAX_STEPS}
        return move_at(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)


class _Rows:
    """A chunk's loss, as a function of a move in the ridge's coefficients and intercept."""

    def __init__(self, model: Model, chunk: Dataset) -> None:
        assert model.curvature
        self.design = design = Design(chunk, _moving(model)[1])
        self._shift = design.features.offset - model.curvature.centre
        self._loss = loss_named(model.loss, model.coding)
        self.scores = model.solution.network.scores(chunk.backend, chunk.rows)

    def evaluate(self, move: Array) -> tuple[float, Array]:
        """Return the weighted loss after a move of (features + 1, outputs), and its gradient."""
        design, data, step = self.design, self.design.data, self.design.features.step[:, None]
        total, gradient = 0.0, np.zeros_like(move)
        for index in runs(design.count, design.tile_rows):
            tile, weights = design.tile(index), data.row_weights(index)[:, None]
            moved = tile.times(data.backend, step * move[:-1]) + self._shift @ move[:-1] + move[-1]
            targets = self._loss.targets(data.targets(index))
            losses, means = self._loss.evaluate(self.scores[index] + moved, targets)
            residuals = weights * (means - targets)
            total += float(np.sum(weights * losses))
            gradient[-1] += residuals.sum(axis=0)
            for columns, codes in tile.columns():
                gradient[columns] += step[columns] * data.backend.product(codes.T, residuals)
        gradient[:-1] += np.outer(self._shift, gradient[-1])
        return total, gradient


def _with_fresh_errors(model: Model, rows: _Rows, share: float) -> Model:
    """Return the model with this share of its out-of-sample scores taken from new rows, which it
    has yet to learn. So its intervals follow a change in the noise."""
    held, chunk = model.solution.out_of_sample, rows.design.data
    index = chunk.sample_index(math.ceil(share * len(held.scores)) or 1)
    weights = chunk.row_weights(index)
    fresh = rows.scores[index], chunk.targets(index), weights * held.weights.mean() / weights.mean()
    earlier = held.scores, held.targets, held.weights
    joined = (
        np.concatenate([old[len(new) :], new]) for old, new in zip(earlier, fresh, strict=True)
    )
    scores, targets, weights = joined
    solution = replace(model.solution, out_of_sample=OutOfSample(scores, targets, weights))
    return replace(model, solution=solution, spread=None)


def _moving(model: Model) -> tuple[Array, Concat]:
    """Return the columns of the features that go on learning, and those features alone."""
    assert model.curvature
    return first_features(model.features, len(model.curvature.centre))


def _centred(model: Model, centre: Array) -> Array:
    """Return the ridge's coefficients, and then its intercept for features less `centre`."""
    network = model.solution.network
    coef = network.coef[_moving(model)[0]]
    return np.vstack([coef, network.intercept + centre @ coef])


def _moved(model: Model, move: Array, curvature: Curvature) -> Model:
    network, coef = model.solution.network, model.solution.network.coef.copy()
    coef[_moving(model)[0]] += move[:-1]
    intercept = network.intercept + move[-1] - curvature.centre @ move[:-1]
    solution = replace(model.solution, network=replace(network, coef=coef, intercept=intercept))
    return replace(model, solution=solution, curvature=curvature)


def _in_coding(model: Model, coding: Coding) -> Model:
    """Return the model with an output for each class that `coding` adds. Under the log loss, such
    a class starts with the odds of half a row among all the earlier ones."""
    if coding is model.coding or not isinstance(coding, Labels):
        return model
    assert model.curvature
    columns, signs, constants = coding.in_terms_of(model.coding)
    if model.loss == "log":
        constants = constants * math.log(2 * model.curvature.weight + 2)
        if model.coding.width == 1 and coding.width > 1:  # each class takes half of the log-odds
            signs = signs / 2
    solution, network = model.solution, model.solution.network
    coef, intercept = network.coef[:, columns] * signs, network.intercept[columns] * signs
    network = replace(network, coef=coef, intercept=intercept + constants)
    found = Validation(solution.alpha, None, solution.out_of_sample)
    held = Prior(model.coding, found, model.validation).in_coding(coding, None).held
    assert held
    solution = replace(solution, network=network, out_of_sample=held, alphas=None)
    pieces = of_log_odds(coding) if model.loss == "log" else None
    return replace(model, coding=coding, solution=solution, calibration=pieces)
