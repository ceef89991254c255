"""Updates of a model that keeps a curvature. New rows move its coefficients under its own loss,
and the earlier rows hold those back."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from ..._backend.threads import serial_blas
from ..._config import Config
from ..._copying import copy_with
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
from .descent import ChunkLoss, best_move, solve_linear
from .earlier_loss import QuadraticLoss, earlier_loss
from .keeping import pooled_curvature
from .saved_validation import SavedValidation

_MIN_SHARE_LEFT = 0.5  # a step that forgets assumes that this share of the curvature remains
# Of a direction's share of a curvature from a sample: with less left, a step along it overshoots.
_MIN_DIRECTION_LEFT = 0.4
_MAX_LOG_ODDS_CHANGE = 5  # the prior's deviation for a row's score: with more, new rows overfit
_FIXED_INTERCEPT_PENALTY = 1e12  # times the rows' weight, on an intercept that may not move


@dataclass(frozen=True)
class Updates:
    """Learning, forgetting and merging for a model with a curvature. Each returns a new model."""

    config: Config
    model: Model
    curvature: Curvature

    def __post_init__(self) -> None:
        """Refuse an alpha that the model cannot take, or an update that would not fit in memory."""
        if self.config.ridge.alphas is not None and not self.model.features.is_one_solve:
            raise ValueError(
                f"A model with {self._fixed_part} keeps the alpha of its fit: fit it again to "
                "change it"
            )
        n_features, n_outputs = self.model.solution.network.coef.shape
        needed = self.curvature.update_bytes + 16 * n_features * n_outputs
        self.config.resources.memory.require(needed, f"An update of {n_features:,} features")

    def learned(self, chunk: Dataset, declared: Array | None) -> Model:
        """Return the model moved to suit this chunk, with an output for each `declared` class."""
        fading = self.config.forgetting_factor**chunk.rows.count
        coding = self.model.coding
        if declared is not None:
            coding = coding.union(Labels(declared, multilabel=False))
        if not chunk.nonzero_weight_count:
            return _in_coding(self.model, coding, self.curvature.weight)
        chunk = _weighed_rows(chunk.faded(self.config.forgetting_factor))
        model = _in_coding(self.model, coding.union(chunk.coding), self.curvature.weight)
        chunk = replace(chunk, coding=model.coding)

        with serial_blas():
            loss = self._chunk_loss(model, chunk)
            earlier = self.curvature.scaled(max(fading, 1e-30))
            columns, centre = loss.features.columns, loss.features.centre
            total = earlier.added(loss.features)
            old_penalties = self._penalties(model, columns)
            model = self._with_given_alpha(model)
            penalties = self._penalties(model, columns)
            # At the fit, the earlier rows' slope balanced the penalty's. Fading undoes that.
            pull = np.zeros_like(penalties)
            if model.features.is_one_solve:
                pull[:-1] = (penalties - fading * old_penalties)[:-1]
                pull[:-1] *= _coef_and_intercept(model, columns, centre)[:-1]
            cost = earlier_loss(loss.loss, earlier, columns)
            precondition = _inverse_curvature(total, columns, penalties)
            move = best_move(loss, cost, penalties, pull, precondition)
            if loss.loss.is_for_counts:
                total = copy_with(total, of_loss=_mean_count(loss, cost, earlier.weight, move))
        if not self.config.classifies:
            chunk_share = 1 - earlier.weight / total.weight
            model = _with_fresh_errors(model, loss, chunk_share)
        bounds = model.bounds and model.bounds.after(chunk).without_varied_inputs()
        return replace(self._moved(model, columns, centre, move, total), bounds=bounds)

    def without(self, chunk: Dataset) -> Model:
        """Return the model with this chunk forgotten, and warn if that is only in part.

        It takes one Newton step, since the loss of rows of negative weight has no minimum.
        """
        model, curvature = self.model, self.curvature
        chunk = _weighed_rows(chunk)
        share_left = 1 - float(chunk.row_weights(slice(None)).sum()) / curvature.weight
        has_new_class = model.coding.union(chunk.coding) is not model.coding
        if has_new_class or share_left < -1e-9:
            raise ValueError(NEVER_LEARNED)
        if share_left < 1e-9:
            raise ValueError("forget cannot take all the rows out of this model: fit a new one")
        with serial_blas():
            loss = self._chunk_loss(model, replace(chunk, coding=model.coding))
            columns, centre = loss.features.columns, loss.features.centre
            penalties = self._penalties(model, columns)
            alpha = float(np.min(penalties[:-1], initial=np.inf)) / curvature.of_loss
            min_left = _MIN_DIRECTION_LEFT if model.features.is_one_solve else 0
            remaining = curvature.without(loss.features, alpha, min_left)
            is_damped = remaining is None or share_left < _MIN_SHARE_LEFT
            if remaining is None:
                remaining = curvature.scaled(share_left)
            # The step is kept short of where it could overshoot.
            step_curvature = remaining
            if share_left < _MIN_SHARE_LEFT:
                step_curvature = curvature.scaled(_MIN_SHARE_LEFT)
            step_length = curvature.of_loss / loss.loss.max_curvature
            gradient = loss.gradient(loss.evaluate(loss.scores)[1])
            move = step_length * _inverse_curvature(step_curvature, columns, penalties)(gradient)
        self._warn_of_partial_forgetting(is_damped)
        return self._moved(model, columns, centre, move, remaining)

    def merged(self, other: "Updates") -> Model:
        """Return the model that best suits the rows of both models, by their two curvatures."""
        with serial_blas():
            coding = self.model.coding.union(other.model.coding)
            model = _in_coding(self.model, coding, self.curvature.weight)
            other_model = _in_coding(other.model, coding, other.curvature.weight)
            total = self.curvature.merged(other.curvature)
            self_of_loss, other_of_loss = self.curvature.of_loss, other.curvature.of_loss
            other_share = other.curvature.weight / total.weight
            of_loss = self_of_loss + other_share * (other_of_loss - self_of_loss)
            total = copy_with(total, of_loss=of_loss)
            columns, centre = total.all_columns(model.features)
            penalties = self._penalties(model, columns)
            self_times = self.curvature.times(columns)
            other_times = other._times_about(columns, centre)
            # The other's rows pull toward its coefficients.
            other_coef = _coef_and_intercept(other_model, columns, centre)
            pull = other_of_loss * other_times(
                other_coef - _coef_and_intercept(model, columns, centre)
            )
            if model.features.is_one_solve:  # both were penalised, and the merged model is once
                pull[:-1] += penalties[:-1] * other_coef[:-1]

            def total_times(move: Array) -> Array:
                """Multiply a move by the curvature of both models' losses and the penalty."""
                of_rows = self_of_loss * self_times(move) + other_of_loss * other_times(move)
                return of_rows + penalties * move

            move = solve_linear(total_times, pull, _inverse_curvature(total, columns, penalties))
        bounds = model.bounds and model.bounds.merged(other_model.bounds)
        return replace(self._moved(model, columns, centre, move, total), bounds=bounds)

    def _times_about(self, columns: Array, centre: Array) -> Operator:
        """Return the product with the curvature, for features centred on `centre` instead."""
        times = self.curvature.times(columns)
        features = self.model.features
        if features.is_sparse:  # which are never centred
            return times
        _, old_centre = self.curvature.all_columns(features)
        shift = old_centre - centre

        def shifted(move: Array) -> Array:
            """Express a move about the old centre, multiply it, and convert the product back."""
            product = times(np.vstack([move[:-1], move[-1] + shift @ move[:-1]]))
            product[:-1] += np.outer(shift, product[-1])
            return product

        return shifted

    @property
    def _fixed_part(self) -> str | None:
        """The name of what the fit learned that no update changes, or None if there is none."""
        features = self.model.features
        if not features.is_one_solve:
            return "trees" if features.has_forest else "prototypes"
        if self.model.bounds and self.model.bounds.date_trend:
            return "trend in the date"
        return "target means" if self.model.encoding.has_target_means else None

    def _warn_of_partial_forgetting(self, is_damped: bool) -> None:
        """Warn, with the cause and some advice, if the model forgets rows only in part."""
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
        has_trend = bool(model.bounds and model.bounds.date_trend)
        is_never_exact = (
            model.features.is_sparse
            or model.encoding.has_target_means
            or has_trend
            or config.loss not in ("squared", "auto")
        )
        if not is_never_exact and config.keep_statistics is not True:
            advice += " A fit with keep_statistics=True forgets exactly."
        warnings.warn(f"{cause}, so it forgets these rows only in part. {advice}", stacklevel=7)

    def _chunk_loss(self, model: Model, chunk: Dataset) -> ChunkLoss:
        """Return the chunk's loss under the model, with the features that the chunk may move."""
        scores = model.solution.network.scores(chunk.backend, chunk.rows)
        moving = self.curvature.moving(chunk, model.features)
        return ChunkLoss.of(moving, loss_named(model.loss, model.coding), scores)

    def _with_given_alpha(self, model: Model) -> Model:
        """Return the model with the config's fixed alpha, or unchanged if there is none."""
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
        penalties[-1] = (
            0 if self.config.fit_intercept else _FIXED_INTERCEPT_PENALTY * curvature.weight
        )
        return penalties

    def _moved(
        self, model: Model, columns: Array, centre: Array, move: Array, curvature: Curvature
    ) -> Model:
        """Return the model with `move` added to these columns' coefficients and the intercept.

        The move is for features less `centre`. The new model keeps `curvature`.
        """
        network = model.solution.network
        coef = network.coef.copy()
        coef[columns] += move[:-1]
        network = replace(network, coef=coef)
        if self.config.fit_intercept:
            network = replace(network, intercept=network.intercept + move[-1] - centre @ move[:-1])
        solution = replace(model.solution, network=network)
        stages = solution.stages
        if stages:  # a cascade's last stage is its network
            coefs = np.concatenate([stages.coef[:-1], coef[None]])
            intercepts = np.vstack([stages.intercept[:-1], network.intercept])
            solution = replace(solution, stages=Stages(coefs, intercepts))
        return replace(model, solution=solution, summary=None, curvature=curvature, is_updated=True)


def _inverse_curvature(curvature: Curvature, columns: Array, penalties: Array) -> Operator:
    """Return the inverse of the whole objective's curvature, at the outputs' largest penalty."""
    solve = curvature.solver(columns, penalties.max(axis=1) / curvature.of_loss)
    return lambda side: solve(side) / curvature.of_loss


def _mean_count(chunk: ChunkLoss, earlier: QuadraticLoss, weight: float, move: Array) -> float:
    """Return the mean count after a move, over a chunk and earlier rows of this total weight.

    It is the Poisson loss's curvature, which must follow the counts as they rise or fall.
    """
    of_earlier = earlier.curvatures(move, earlier.times(move))
    _, of_chunk = chunk.evaluate(chunk.scores + chunk.features.times(move))
    totals = weight * of_earlier + np.sum(chunk.weights * of_chunk, axis=0)
    return pooled_curvature(totals / (weight + chunk.weights.sum()))


def _coef_and_intercept(model: Model, columns: Array, centre: Array) -> Array:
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
    """Return the model with this share of its out-of-sample scores replaced by those of new rows.

    The model has yet to learn those rows, so its intervals follow a change in the noise.
    """
    held = model.solution.out_of_sample
    chunk = loss.features.data
    n_wanted = min(math.ceil(share * len(held.scores)), len(held.scores))
    index = chunk.sample_index(n_wanted or 1)
    scores = loss.scores[index]
    weights = chunk.row_weights(index)
    weights = weights * held.weights.mean() / weights.mean()
    n_replaced = len(scores)
    held = OutOfSample(
        np.concatenate([held.scores[n_replaced:], scores]),
        np.concatenate([held.targets[n_replaced:], chunk.targets(index)]),
        np.concatenate([held.weights[n_replaced:], weights]),
    )
    error_scale = model.error_scale
    if error_scale:
        scales = error_scale.scales(chunk.backend, chunk.rows.subset(index), scores)
        error_scale = error_scale.with_later_rows(scales, len(held.scores))
    solution = replace(model.solution, out_of_sample=held)
    return replace(model, solution=solution, error_scale=error_scale)


def _in_coding(model: Model, coding: Coding, weight: float) -> Model:
    """Return the model with an output for each class that `coding` adds. Under the log loss, such
    a class starts with the odds of half a row among earlier ones of this total `weight`."""
    if coding is model.coding:
        return model
    columns, signs, constants = coding.conversion_from(model.coding)
    if model.loss == "log":
        constants = constants * math.log(2 * weight + 2)
        if model.coding.width == 1 and coding.width > 1:  # each class takes half of the log-odds
            signs = signs / 2
    solution, network = model.solution, model.solution.network
    coef = network.coef[:, columns] * signs
    intercept = network.intercept[columns] * signs
    if model.loss == "log" and model.coding.width > 1:  # a softmax's scores may share any level
        is_new = signs == 0
        coef[:, is_new] = network.coef.mean(axis=1, keepdims=True)
        intercept[is_new] = network.intercept.mean()
    network = replace(network, coef=coef, intercept=intercept + constants)
    result = Validation(solution.alpha, None, solution.out_of_sample)
    held = SavedValidation(model.coding, result, model.validation).in_coding(coding, None).held
    assert held
    solution = replace(solution, network=network, out_of_sample=held, alphas=None)
    pieces = of_log_odds(coding) if isinstance(coding, Labels) and model.loss == "log" else None
    return replace(model, coding=coding, solution=solution, calibration=pieces)
