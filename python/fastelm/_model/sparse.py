"""The linear model of wide sparse input, and how it goes on learning with no Gram matrix."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._config import Config
from .._design.dataset import Dataset
from .._design.holdout import Holdout, OutOfSample
from .._features.concat import Concat
from .._features.network import Network
from .._features.sparse_links import SparseLinks
from .._input.encoding import Encoding
from .._input.resources import Resources
from .._input.rows import Rows
from .._input.sparse import BUCKETS, SparseInput
from .._input.targets import Coding, Labels, read_labels
from .._solvers.coordinates import CoordinateDescent
from .._solvers.logistic import Logistic
from .._solvers.solution import Solution, Validation
from .._types import Array
from .model import Model
from .prior import Prior
from .reading import Data, read_dataset
from .workspace import PROBE_WIDTH, Workspace

_LEAST_COLUMNS = 1024  # fewer are made dense, and get an exact solve
_FIRST_ALPHA, _FALL, _MOST_FALLS = 4.5, 3.0, 12  # in a typical row's squared length
_ROUGH, _CLOSE, _EXACT = 0.08, 0.03, 1e-7  # tolerances: to judge; to predict; for a given alpha
_JUDGED_PASSES, _MOST_PASSES = 10, 2000
_WORTH_FALLING = 0.97  # of the error
_AMPLE_SKILL = 0.5  # of the variance: where a linear model explains this, neurons are not tried


def fit_sparse_linear(config: Config, data: Dataset) -> Model | None:
    """None unless X is sparse and wide, and a linear model was asked for or is preferred."""
    source, offered = data.rows.source, config.chooses_links and config.trims_neurons
    if (
        not source.is_sparse
        or source.shape[0] <= _LEAST_COLUMNS
        or not (config.is_linear or offered)
    ):
        return None
    if isinstance(config.solver, Logistic) and not config.solver.optional:
        return None
    reading = replace(
        data.rows.encoding.sparse or SparseInput.learn(source, 0, scaled=config.scale), buckets=0
    )
    linear = replace(data, rows=Rows(source, Encoding(source.shape, sparse=reading)))
    linear = replace(linear, ordered=config.validation == "time")
    solution = _solve(config, linear)
    if not config.is_linear and _neurons_do_better(config, linear, solution.out_of_sample):
        return None
    data.resources.say("Took a linear model of the sparse columns, as held-out rows suggest.")
    return Model(linear.rows.encoding, data.coding, solution, False, validation=linear.validation)


def _solve(config: Config, data: Dataset) -> Solution:
    (n_rows, width) = data.rows.source.array.shape
    outputs = data.coding.width
    given = config.ridge.alphas
    needed = 48 * data.rows.source.array.nnz + outputs * (40 * n_rows + 24 * width) + 32 * width
    data.resources.memory.require(
        needed, f"A linear model of {width:,} columns and {outputs:,} outputs"
    )
    if given and given[0] == 0:
        raise ValueError("A linear model of wide sparse input needs an alpha above 0")
    x = data.rows.take_sparse(slice(None))
    weights = data.row_weights(slice(None))
    holdout = Holdout(data, data.groups)
    hinged, (left_out, judges) = isinstance(config.solver, Logistic), holdout.split()
    real, targets = np.float32 if hinged else np.float64, data.targets(slice(None))
    descent = CoordinateDescent(
        data.backend.host, x, targets, real, hinged=hinged, fit_intercept=config.fit_intercept
    )
    unit = descent.row_squares * weights.mean()
    rest = data.without(left_out).row_weights(slice(None))
    trials: list[tuple[float, float, OutOfSample]] = []
    for alpha in given[::-1] if given else unit * _FIRST_ALPHA / _FALL ** np.arange(_MOST_FALLS):
        descent.run(alpha, rest, _ROUGH, _JUDGED_PASSES)
        held = holdout.judged(judges, descent.scores(np.asarray(judges.rows)))
        trials.append((_error(held, data.coding), float(alpha), held))
        if not given and len(trials) > 2 and trials[-1][0] > _WORTH_FALLING * trials[-2][0]:
            break
    least = min(trial[0] for trial in trials)
    _, alpha, held = next(trial for trial in trials if _WORTH_FALLING * trial[0] <= least)
    if not descent.run(alpha, weights, _EXACT if given else _CLOSE, _MOST_PASSES):
        from sklearn.exceptions import ConvergenceWarning

        message = f"The sparse solve stopped unconverged after {_MOST_PASSES} passes: raise alpha."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    links = SparseLinks(range(width), squares=_squares(x, weights), hinged=hinged)
    return Solution(Network(Concat((links,)), *descent.solution()), alpha, "iterative", held)


def _error(held: OutOfSample, coding: Coding) -> float:
    """Among many classes, one's score matters only beside the others', so mistakes are counted."""
    if not isinstance(coding, Labels) or coding.multilabel or coding.width == 1:
        return held.error(coding)
    return float(
        np.average(held.scores.argmax(axis=1) != held.targets.argmax(axis=1), weights=held.weights)
    )


def _neurons_do_better(config: Config, data: Dataset, linear: OutOfSample) -> bool:
    mean = np.average(linear.targets, 0, linear.weights)
    constant, error = replace(linear, scores=0 * linear.scores + mean), linear.error(data.coding)
    if error < (1 - _AMPLE_SKILL) * constant.error(data.coding):
        return False
    encoding = data.rows.encoding
    assert encoding.sparse
    hashed = data.with_encoding(replace(encoding, sparse=replace(encoding.sparse, buckets=BUCKETS)))
    some = Workspace.of(config, hashed.subset(hashed.sample_index(4096)))
    neurons = some.probe(config.layer.with_width(PROBE_WIDTH)).out_of_sample
    return neurons.error(data.coding) < 0.9 * error


def _squares(x: Any, weights: Array) -> Array:
    return np.append(x.power(2).T @ weights, weights.sum())


@dataclass(frozen=True)
class SparseUpdates:
    """In place of a `Stream`. Earlier rows hold each coefficient where it is, as firmly as the sum
    of its column's squares; that leaves out how the columns vary together."""

    model: Model

    def learned(self, config: Config, data: Data, classes: Any) -> Model:
        chunk = read_dataset(config, data, self.model.encoding, whole=False)
        coding = self.model.coding.union(chunk.coding)
        if classes is not None:
            coding = coding.union(read_labels(list(classes), len(classes))[1])
        chunk = replace(chunk, coding=coding).faded(config.forgetting_factor)
        model, kept = self._in_coding(coding), config.forgetting_factor**chunk.rows.count
        if not (weights := chunk.row_weights(slice(None))).any():
            return model
        x, residuals = self._residuals(model, chunk)
        scales = (kept * self._links.squares[:-1] + model.solution.alpha) ** -0.5
        scaled = x.multiply(scales).tocsr()
        descent = CoordinateDescent(
            chunk.backend.host, scaled, residuals, np.float64, hinged=False, fit_intercept=False
        )
        descent.run(1, weights, _CLOSE, _MOST_PASSES)
        coef = model.solution.network.coef + scales[:, None] * descent.solution()[0]
        return _changed(model, coef, kept * self._links.squares + _squares(x, weights))

    def without(self, config: Config, data: Data) -> Model:
        chunk = read_dataset(config, data, self.model.encoding, whole=False)
        chunk, weights = replace(chunk, coding=self.model.coding), chunk.row_weights(slice(None))
        x, residuals = self._residuals(self.model, chunk)
        left = self._links.squares - _squares(x, weights)
        if left.min() < -1e-6 * self._links.squares.max():
            raise ValueError("forget was given rows that the model has not seen")
        warnings.warn(
            "A linear model of sparse input forgets only in part: fit it again without these rows.",
            stacklevel=5,
        )
        step = (
            x.T
            @ (weights[:, None] * residuals)
            / (left[:-1, None].clip(0) + self.model.solution.alpha)
        )
        return _changed(self.model, self.model.solution.network.coef - step, left.clip(0))

    def merged(self, other: Any, resources: Resources) -> Model:
        if not isinstance(other, SparseUpdates) or other.model.encoding != self.model.encoding:
            raise ValueError("These models have different feature maps, so they cannot be merged.")
        coding = self.model.coding.union(other.model.coding)
        ours, theirs = self._in_coding(coding), other._in_coding(coding).solution.network
        squares = self._links.squares + other._links.squares
        shares, network = other._links.squares / squares.clip(1e-300), ours.solution.network
        coef = network.coef + shares[:-1, None] * (theirs.coef - network.coef)
        return _changed(ours, coef, squares, shares[-1] * (theirs.intercept - network.intercept))

    @property
    def _links(self) -> SparseLinks:
        links = self.model.features.blocks[0]
        assert isinstance(links, SparseLinks)
        return links

    def _residuals(self, model: Model, chunk: Dataset) -> tuple[Any, Array]:
        targets = chunk.targets(slice(None))
        residuals = targets - model.scores(chunk.backend, chunk.rows)
        return chunk.rows.take_sparse(slice(None)), residuals * (
            residuals * targets > 0 if self._links.hinged else 1
        )

    def _in_coding(self, coding: Coding) -> Model:
        model, solution = self.model, self.model.solution
        if coding is model.coding:
            return model
        columns, signs, constants = coding.in_terms_of(model.coding)
        old, found = solution.network, Validation(solution.alpha, None, solution.out_of_sample)
        network = replace(
            old,
            coef=old.coef[:, columns] * signs,
            intercept=old.intercept[columns] * signs + constants,
        )
        held = Prior(model.coding, found, model.validation).in_coding(coding, None).held
        assert held
        return replace(
            model,
            coding=coding,
            solution=replace(solution, network=network, out_of_sample=held),
            calibration=None,
        )


def _changed(model: Model, coef: Array, squares: Array, shift: Array | float = 0) -> Model:
    old, links = model.solution.network, model.features.blocks[0]
    assert isinstance(links, SparseLinks)
    network = Network(Concat((replace(links, squares=squares),)), coef, old.intercept + shift)
    return replace(model, solution=replace(model.solution, network=network))
