"""Updates of a model that keeps a curvature. New rows move its coefficients under its own loss,
and the earlier rows hold those back."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from ..._backend.threads import serial_blas
from ..._config import Config
from ..._design.dataset import Dataset
from ..._design.holdout import OutOfSample
from ..._design.summary import NEVER_LEARNED
from ..._input.targets import Coding, Labels
from ..._solvers.losses.functions import loss_named
from ..._solvers.solution import Stages, Validation
from ..._solvers.uncertainty.calibration import of_log_odds
from ..._types import Array
from ..model import Model
from .curvature import Curvature, Operator
from .descent import ChunkLoss, best_move, solved
from .saved_validation import SavedValidation

_MIN_SHARE_LEFT = 0.5  # of the curvature, under a step that forgets
# Of its share of a curvature that a sample gave: with less, a step along a direction overshoots.
_MIN_DIRECTION_LEFT = 0.4
_MAX_LOG_ODDS_CHANGE = 5  # the prior's deviation for a row's score: with more, new rows overfit
_PINNED = 1e12  # times the rows' weight: the penalty on an intercept that may not move


@dataclass(frozen=True)
class Updates:
    """Each method returns another model."""

    config: Config
    model: Model
    curvature: Curvature

    def __post_init__(self) -> None:
        if self.config.ridge.alphas is not None and not self.model.features.is_one_solve:
            raise ValueError(
                f"A model with {self._fixed_part} keeps the alpha of its fit: fit it again to "
                "change it"
            )
        n_features, n_outputs = self.model.solution.network.coef.shape
        needed = self.curvature.update_bytes + 16 * n_features * n_outputs
        self.config.resources.memory.require(needed, f"An update of {n_features:,} features")

    def learned(self, chunk: Dataset, declared: Array | None) -> Model:
        fading = self.config.forgetting_factor**chunk.rows.count
        coding = self.model.coding
        if declared is not None:
            coding = coding.union(Labels(declared, multilabel=False))
        if not chunk.weighed_count:
            return _in_coding(self.model, coding, self.curvature.weight)
        chunk = _weighed_rows(chunk.faded(self.config.forgetting_factor))
        model = _in_coding(self.model, coding.union(chunk.coding), self.curvature.weight)
        chunk = replace(chunk, coding=model.coding)

        with serial_blas():
            loss, earlier = self._loss_of(model, chunk), self.curvature.scaled(max(fading, 1e-30))
            columns, centre = loss.features.columns, loss.features.centre
            total = earlier.added(loss.features)
            fitted = self._penalties(model, columns)
            model = self._with_given_alpha(model)
            penalties, times = self._penalties(model, columns), earlier.times(columns)
            # At the fit, the earlier rows' slope balanced the penalty's. Fading undoes that.
            pull = np.zeros_like(penalties)
            if model.features.is_one_solve:
                pull[:-1] = (penalties - fading * fitted)[:-1] * _coef(model, columns, centre)[:-1]

            def saved_validation(move: Array) -> Array:
                return earlier.of_loss * times(move) + penalties * move

            move = best_move(loss, saved_validation, pull, _solver(total, columns, penalties))
        if not self.config.classifies:
            model = _with_fresh_errors(model, loss, 1 - earlier.weight / total.weight)
        bounds = model.bounds and model.bounds.after(chunk).still_needed()
        return replace(self._moved(model, columns, centre, move, total), bounds=bounds)

    def without(self, chunk: Dataset) -> Model:
        """It takes one Newton step, since the loss of rows of negative weight has no minimum."""
        model, curvature, chunk = self.model, self.curvature, _weighed_rows(chunk)
        share = 1 - float(chunk.row_weights(slice(None)).sum()) / curvature.weight
        if model.coding.union(chunk.coding) is not model.coding or share < -1e-9:
            raise ValueError(NEVER_LEARNED)
        if share < 1e-9:
            raise ValueError("forget cannot take all the rows out of this model: fit a new one")
        with serial_blas():
            loss = self._loss_of(model, replace(chunk, coding=model.coding))
            columns, centre = loss.features.columns, loss.features.centre
            penalties = self._penalties(model, columns)
            alpha = float(np.min(penalties[:-1], initial=np.inf)) / curvature.of_loss
            min_left = _MIN_DIRECTION_LEFT if model.features.is_one_solve else 0
            left = curvature.without(loss.features, alpha, min_left)
            is_damped = left is None or share < _MIN_SHARE_LEFT
            left = left or curvature.scaled(share)
            # The step is kept short of where it could overshoot.
            stepping = curvature.scaled(_MIN_SHARE_LEFT) if share < _MIN_SHARE_LEFT else left
            caution = curvature.of_loss / loss.loss.max_curvature
            gradient = loss.gradient(loss.evaluate(loss.scores)[1])
            move = caution * _solver(stepping, columns, penalties)(gradient)
        self._warn_of_what_is_left(is_damped)
        return self._moved(model, columns, centre, move, left)

    def merged(self, other: "Updates") -> Model:
        with serial_blas():
            coding = self.model.coding.union(other.model.coding)
            model, other_model = (
                _in_coding(each.model, coding, each.curvature.weight) for each in (self, other)
            )
            total = self.curvature.merged(other.curvature)
            columns, centre = total.all_columns(model.features)
            penalties = self._penalties(model, columns)
            own_times = self.curvature.times(columns)
            other_times = other._times_about(columns, centre)
            # The other's rows pull toward its coefficients.
            other_coef = _coef(other_model, columns, centre)
            pull = total.of_loss * other_times(other_coef - _coef(model, columns, centre))
            if model.features.is_one_solve:  # both were penalised, and the merged model is once
                pull[:-1] += penalties[:-1] * other_coef[:-1]

            def both(move: Array) -> Array:
                return total.of_loss * (own_times(move) + other_times(move)) + penalties * move

            move = solved(both, pull, _solver(total, columns, penalties))
        bounds = model.bounds and model.bounds.merged(other_model.bounds)
        return replace(self._moved(model, columns, centre, move, total), bounds=bounds)

    def _times_about(self, columns: Array, centre: Array) -> Operator:
        """Return the product with its curvature, for features that are less another centre."""
        times, features = self.curvature.times(columns), self.model.features
        if features.is_sparse:  # which are never centred
            return times
        shift = self.curvature.all_columns(features)[1] - centre

        def shifted(move: Array) -> Array:
            product = times(np.vstack([move[:-1], move[-1] + shift @ move[:-1]]))
            product[:-1] += np.outer(shift, product[-1])
            return product

        return shifted

    @property
    def _fixed_part(self) -> str | None:
        """What the fit learned from the rows that no update changes."""
        features = self.model.features
        if not features.is_one_solve:
            return "trees" if features.has_forest else "prototypes"
        if self.model.bounds and self.model.bounds.date_trend:
            return "trend in the date"
        return "target means" if self.model.encoding.has_target_means else None

    def _warn_of_what_is_left(self, is_damped: bool) -> None:
        config, model = self.config, self.model
        if self._fixed_part:
            cause = f"This model's {self._fixed_part} cannot forget"
        elif model.features.is_sparse:
            cause = "A linear model of sparse input has no Gram matrix"
        elif model.loss != "squared":
            cause = f"No sums over rows can hold the {model.loss} loss"
        elif is_damped:
            cause = "This model has kept only an estimate of its sums"
        else:
            return
        advice = "To be rid of them, fit it again without them."
        lasting = model.features.is_sparse or model.encoding.has_target_means
        lasting |= bool(model.bounds and model.bounds.date_trend)
        if not (
            lasting or config.loss not in ("squared", "auto") or config.keep_statistics is True
        ):
            advice += " A fit with keep_statistics=True forgets exactly."
        warnings.warn(f"{cause}, so it forgets these rows only in part. {advice}", stacklevel=7)

    def _loss_of(self, model: Model, chunk: Dataset) -> ChunkLoss:
        scores = model.solution.network.scores(chunk.backend, chunk.rows)
        moving = self.curvature.moving(chunk, model.features)
        return ChunkLoss.of(moving, loss_named(model.loss, model.coding), scores)

    def _with_given_alpha(self, model: Model) -> Model:
        alpha = self.config.ridge.fixed_alpha
        if alpha is None:
            return model
        return replace(model, solution=replace(model.solution, alpha=alpha, alphas=None))

    def _penalties(self, model: Model, columns: Array) -> Array:
        """Return the penalty on each coefficient and the intercept, as (columns + 1, outputs)."""
        solution, curvature = model.solution, self.curvature
        alphas = solution.alpha if solution.alphas is None else solution.alphas
        if model.features.has_prototypes:
            # Where they do all the work, the ridge's alpha is so large that nothing could move it.
            # At this one, the prior on a row's score is as wide as the noise.
            alphas = np.minimum(alphas, curvature.mean_square)
        if not model.features.is_one_solve:  # alpha is then that of a ridge under the squared loss
            alphas = curvature.of_loss * alphas
            if model.loss == "log":
                alphas = np.maximum(alphas, curvature.mean_square / _MAX_LOG_ODDS_CHANGE**2)
        penalties = np.empty((len(columns) + 1, model.coding.width))
        penalties[:-1] = alphas
        penalties[-1] = 0 if self.config.fit_intercept else _PINNED * curvature.weight
        return penalties

    def _moved(
        self, model: Model, columns: Array, centre: Array, move: Array, curvature: Curvature
    ) -> Model:
        network, coef = model.solution.network, model.solution.network.coef.copy()
        coef[columns] += move[:-1]
        network = replace(network, coef=coef)
        if self.config.fit_intercept:
            network = replace(network, intercept=network.intercept + move[-1] - centre @ move[:-1])
        solution = replace(model.solution, network=network)
        if stages := solution.stages:  # a cascade's last stage is its network
            coefs = np.concatenate([stages.coef[:-1], coef[None]])
            intercepts = np.vstack([stages.intercept[:-1], network.intercept])
            solution = replace(solution, stages=Stages(coefs, intercepts))
        return replace(model, solution=solution, summary=None, curvature=curvature, is_updated=True)


def _solver(curvature: Curvature, columns: Array, penalties: Array) -> Operator:
    """Return the inverse of the whole objective's curvature, at the outputs' largest penalty."""
    solve = curvature.solver(columns, penalties.max(axis=1) / curvature.of_loss)
    return lambda side: solve(side) / curvature.of_loss


def _coef(model: Model, columns: Array, centre: Array) -> Array:
    """Return these columns' coefficients, and then the intercept for features less `centre`."""
    network = model.solution.network
    return np.vstack([network.coef[columns], network.intercept + centre @ network.coef[columns]])


def _weighed_rows(chunk: Dataset) -> Dataset:
    """Return the chunk without its rows of no weight, or any class that only those have."""
    if chunk.weights is None or chunk.weights.all():
        return chunk
    chunk = chunk.subset(np.flatnonzero(chunk.weights))
    if isinstance(chunk.coding, Labels) and not chunk.coding.multilabel:
        return replace(chunk, coding=Labels(np.unique(chunk.y), multilabel=False))
    return chunk


def _with_fresh_errors(model: Model, loss: ChunkLoss, share: float) -> Model:
    """Return the model with this share of its out-of-sample scores taken from new rows, which it
    has yet to learn. So its intervals follow a change in the noise."""
    held, chunk, error_scale = model.solution.out_of_sample, loss.features.data, model.error_scale
    index = chunk.sample_index(min(math.ceil(share * len(held.scores)), len(held.scores)) or 1)
    scores, weights = loss.scores[index], chunk.row_weights(index)
    count, weights = len(scores), weights * held.weights.mean() / weights.mean()
    held = OutOfSample(
        np.concatenate([held.scores[count:], scores]),
        np.concatenate([held.targets[count:], chunk.targets(index)]),
        np.concatenate([held.weights[count:], weights]),
    )
    if error_scale:
        scales = error_scale.scales(chunk.backend, chunk.rows.subset(index), scores)
        error_scale = error_scale.with_later_rows(scales, len(held.scores))
    return replace(
        model, solution=replace(model.solution, out_of_sample=held), error_scale=error_scale
    )


def _in_coding(model: Model, coding: Coding, weight: float) -> Model:
    """Return the model with an output for each class that `coding` adds. Under the log loss, such
    a class starts with the odds of half a row among earlier ones of this total `weight`."""
    if coding is model.coding:
        return model
    columns, signs, constants = coding.in_terms_of(model.coding)
    if model.loss == "log":
        constants = constants * math.log(2 * weight + 2)
        if model.coding.width == 1 and coding.width > 1:  # each class takes half of the log-odds
            signs = signs / 2
    solution, network = model.solution, model.solution.network
    coef, intercept = network.coef[:, columns] * signs, network.intercept[columns] * signs
    if model.loss == "log" and model.coding.width > 1:  # a softmax's scores may share any level
        is_new = signs == 0
        coef[:, is_new] = network.coef.mean(axis=1, keepdims=True)
        intercept[is_new] = network.intercept.mean()
    network = replace(network, coef=coef, intercept=intercept + constants)
    found = Validation(solution.alpha, None, solution.out_of_sample)
    held = SavedValidation(model.coding, found, model.validation).in_coding(coding, None).held
    assert held
    solution = replace(solution, network=network, out_of_sample=held, alphas=None)
    pieces = of_log_odds(coding) if isinstance(coding, Labels) and model.loss == "log" else None
    return replace(model, coding=coding, solution=solution, calibration=pieces)
