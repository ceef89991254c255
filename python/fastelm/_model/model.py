"""What a fit produces. It never changes, so any number of threads may use it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._backend import Backend
from .._backend.arrays import like
from .._copying import copy_with
from .._design.summary import Summary
from .._features.concat import Concat
from .._features.network import Network
from .._input.cluster import map_partitions
from .._input.encoding import Encoding
from .._input.rows import Rows
from .._input.sampling import runs
from .._input.source import Source
from .._input.targets import Coding, Labels, Responses
from .._settings.resources import Resources
from .._solvers.solution import Solution, Stages
from .._solvers.uncertainty import calibration, conformal
from .._solvers.uncertainty.calibration import Pieces
from .._types import Array
from .bounds import Bounds
from .error_scale import ErrorScaleModel
from .explaining.importances import ImportanceSample
from .history import StageRecord
from .learning.curvature import Curvature

_STAGED_COLUMNS = 128  # of scores from one pass: they then take about as long as its features


@dataclass(frozen=True, eq=False)
class Mapping:
    """Holds a fitted transformer: how to read X, and the features to make of it."""

    encoding: Encoding
    features: Concat

    def transform(self, backend: Backend, rows: Rows) -> Array:
        """Return the rows' features, as (rows, features)."""
        transform = partial(self.features.transform, backend)
        if self.features.has_prototypes:
            return rows.mean_with_mirrors(transform)
        return transform(rows)


@dataclass(frozen=True, eq=False)
class Model:
    """Holds a fitted predictor: how to read X and code y, the solution, and what goes with it."""

    encoding: Encoding
    coding: Coding
    solution: Solution
    extrapolates: bool  # whether rows that saturate the codes are scored in floating point
    summary: Summary | None = None  # what it needs to learn from more rows, if that was kept
    bounds: Bounds | None = None
    validation: str = "random"
    knots: Array | None = None  # of the calibration; None to choose them from the scores
    error_scale: ErrorScaleModel | None = None
    importance_sample: ImportanceSample | None = None
    calibration: Pieces | None = None  # None to fit it to the out-of-sample scores when needed
    curvature: Curvature | None = None  # in place of a summary, where sums would not be exact
    history: tuple[StageRecord, ...] = ()
    is_updated: bool = False  # whether it has gone on learning since its fit

    @property
    def features(self) -> Concat:
        """Return the network's blocks of features."""
        return self.solution.network.features

    @property
    def labels(self) -> Labels:
        """Return the coding of a classifier's targets."""
        assert isinstance(self.coding, Labels)
        return self.coding

    @property
    def responses(self) -> Responses:
        """Return the coding of a regressor's targets."""
        assert isinstance(self.coding, Responses)
        return self.coding

    @property
    def stages(self) -> Stages:
        """Return the read-out after each stage of a cascade. Any other model has one stage."""
        network = self.solution.network
        return self.solution.stages or Stages(network.coef[None], network.intercept[None])

    @property
    def loss(self) -> str:
        """Return the name of the loss that the model was fitted under."""
        return self.solution.loss

    @cached_property
    def pieces(self) -> Pieces:
        """Return the piecewise linear map from scores to logits, fitting it on first use."""
        if self.calibration is not None:
            return self.calibration
        held, labels = self.solution.out_of_sample, self.labels
        knots = calibration.choose_knots(held, labels) if self.knots is None else self.knots
        return calibration.fit_pieces(held, labels, knots)

    def with_network(self, network: Network) -> "Model":
        """Return the model with another read-out, and the same validation and calibration."""
        model = copy_with(self, solution=copy_with(self.solution, network=network))
        for outdated in ("_importances", "_score_ends"):
            vars(model).pop(outdated, None)
        return model

    def scores(self, backend: Backend, rows: Rows) -> Array:
        """Return the rows' scores, with any trend in the date, as (rows, outputs)."""
        return self.with_date_trend(self.network_scores(backend, rows), rows)

    def network_scores(self, backend: Backend, rows: Rows) -> Array:
        """Return the rows' scores without any trend in the date, as (rows, outputs)."""
        return self._scores(self.solution.network, backend, rows)

    def predict(self, backend: Backend, rows: Rows) -> Array:
        """Return each row's label, or its targets in their own units."""
        return self.coding.decode(self.scores(backend, rows))

    def decision_function(self, backend: Backend, rows: Rows) -> Array:
        """Return the rows' scores, as a vector if there is one output."""
        scores = self.scores(backend, rows)
        return scores[:, 0] if self.coding.width == 1 else scores

    def probabilities(self, backend: Backend, rows: Rows) -> Array:
        """Return the calibrated probability of each class, as (rows, classes)."""
        return calibration.probabilities(self.scores(backend, rows), self.pieces, self.labels)

    def interval(self, coverage: float, backend: Backend, rows: Rows) -> Array:
        """Return each row's conformal interval, with its two ends along the second axis."""
        half_widths = conformal.half_widths(*self._calibrating_errors(), coverage)
        return self._predict_with_errors(np.array([-half_widths, half_widths]), backend, rows)

    def quantiles(self, levels: Array, backend: Backend, rows: Rows) -> Array:
        """Return these quantiles of each row's targets, along the second axis."""
        errors = conformal.quantiles(*self._calibrating_errors(), levels)
        return self._predict_with_errors(errors, backend, rows)

    def _calibrating_errors(self) -> tuple[Array, Array]:
        """Return the validation rows' errors, in units of their own scales, and their weights."""
        held, error_scale = self.solution.out_of_sample, self.error_scale
        errors = self.responses.errors(held.scores, held.targets)
        if error_scale is None:
            return errors, held.weights
        rows = error_scale.validation_rows
        return errors[rows] / error_scale.validation_scales, held.weights[rows]

    def _predict_with_errors(self, errors: Array, backend: Backend, rows: Rows) -> Array:
        """Return the targets that would have each of these errors, along the second axis.

        The errors are (errors, outputs), in units of each row's error scale.
        """
        coding, scores = self.responses, self.network_scores(backend, rows)
        scales = self.error_scale.scales(backend, rows, scores) if self.error_scale else 1.0
        trend = self.with_date_trend(np.zeros_like(scores), rows)
        moved = (coding.with_errors(scores, error * scales) + trend for error in errors)
        return np.stack([coding.decode(moved_scores) for moved_scores in moved], axis=1)

    def importances(self, resources: Resources) -> Array:
        """Return each column's share of the variation in the model's answers."""
        if self.features.is_sparse:
            coef = self.solution.network.coef
            squares = self.features.blocks[0].write()["squares"]
            sizes = np.einsum("jk,jk->j", coef, coef) * squares[:-1]
            return sizes / (sizes.sum() or 1)
        if self.importance_sample is None:
            raise AttributeError(
                "feature_importances_ needs typical values of a table's columns. Images, series, "
                "files saved with statistics='sums' and those from before fastelm 0.2 have none."
            )
        if "_importances" not in self.__dict__:  # a cached property could take no resources
            changes = self._changes_by_column(self.importance_sample, resources.open())
            self.__dict__["_importances"] = changes / (changes.sum() or 1)
        return self.__dict__["_importances"]

    def _changes_by_column(self, sample: ImportanceSample, backend: Backend) -> Array:
        """Return the mean squared change in the answers when each column alone is drawn again."""
        classifies = self.coding.classifies
        unbounded = replace(self, bounds=None)  # the sample is within the bounds
        method = unbounded.probabilities if classifies else unbounded.scores
        units = 1 if classifies else self._target_units
        changes = sample.changes(
            self.encoding.origins, lambda x: method(backend, Rows.of(x)) / units
        )
        if self.bounds and (trend := self.bounds.date_trend):
            # Two uniform dates differ by a sixth of their range's square, in mean square.
            rise = np.ptp(trend.ends) * trend.slopes / units
            changes[trend.column] += np.mean(rise**2) / 6
        return changes

    def staged_predict(self, backend: Backend, rows: Rows) -> Iterator[Array]:
        """Yield the rows' predictions after each stage of a cascade."""
        stages = self.stages
        for run in runs(len(stages.coef), _STAGED_COLUMNS // self.coding.width):
            coef, intercept = stages.coef[run], stages.intercept[run]
            network = Network(self.features, np.hstack(list(coef)), intercept.ravel())
            scores = self._scores(network, backend, rows)
            for stage_scores in np.hsplit(scores, len(coef)):
                yield self.coding.decode(self.with_date_trend(stage_scores, rows))

    @cached_property
    def _score_ends(self) -> tuple[Array, ...] | None:
        """Return the lowest and highest score of each output, or None if scores are not held."""
        ends = self.bounds.score_ends(self.coding) if self.bounds else None
        return None if ends is None else tuple(ends)

    @property
    def _target_units(self) -> Array:
        """Return each target's standard deviation on the validation rows, or 1 where that is 0."""
        deviations = self.solution.out_of_sample.targets.std(axis=0)
        return np.where(deviations > 0, deviations, 1)

    def with_date_trend(self, scores: Array, rows: Rows) -> Array:
        """Return these scores of the rows, plus any trend in the date."""
        return self.bounds.with_date_trend(scores, rows) if self.bounds else scores

    def _scores(self, network: Network, backend: Backend, rows: Rows) -> Array:
        """Return a network's scores of the rows, within this model's bounds.

        The network may have the outputs of several stages side by side.
        """
        if self.bounds is None and self.features.has_prototypes:
            return rows.mean_with_mirrors(partial(network.scores, backend))
        if self.bounds is None:
            return network.scores(backend, rows, extrapolate=self.extrapolates)
        scores = self.bounds.scores(network, backend, rows, self.extrapolates)
        if self._score_ends is None:
            return scores
        low, high = self._score_ends
        by_stage = scores.reshape(rows.count, -1, self.coding.width)
        return np.minimum(np.maximum(by_stage, low), high).reshape(scores.shape)


Method = Callable[[Backend, Rows], Array]


def apply(method: Method, encoding: Encoding, X: Any, resources: Resources, owner: str) -> Any:
    """Return ``method`` of X's rows, as the kind of array that X is. For Dask it is lazy."""
    backend, source = resources.open(X), encoding.open(X, resources.memory, owner)
    if source.partitions is not None:
        return map_partitions(partial(_on_partition, method, encoding, resources), source)
    return like(X, method(backend, Rows(source, encoding)))


def _on_partition(
    method: Method, encoding: Encoding, resources: Resources, source: Source
) -> Array:
    """Return ``method`` of one partition's rows, on the worker that holds them."""
    return method(resources.open(), Rows(source, encoding))
