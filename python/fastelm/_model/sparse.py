"""The linear model of wide sparse input."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from .._config import Config
from .._design.dataset import Dataset
from .._design.holdout import Holdout, OutOfSample
from .._features.blocks.sparse_links import SparseLinks
from .._features.concat import Concat
from .._features.network import Network
from .._input.encoding import Encoding
from .._input.rows import Rows
from .._input.sparse import BUCKETS, SparseInput
from .._input.targets import Coding, Labels
from .._solvers.losses.likelihood import Likelihood
from .._solvers.routes.coordinates import CoordinateDescent
from .._solvers.solution import Solution
from .._types import Array
from .learning.keeping import mean_curvature
from .learning.moving import SparseMovingFeatures
from .learning.sketches import SparseSketch
from .model import Model
from .preparing.workspace import PROBE_WIDTH, Workspace

_MIN_COLUMNS = 1024  # fewer are made dense, and get an exact solve
_FIRST_ALPHA, _FALL, _MAX_FALLS = 4.5, 3.0, 12  # in a typical row's squared length
_ROUGH, _CLOSE, _EXACT = 0.08, 0.03, 1e-7  # tolerances: to judge; to predict; for a given alpha
_JUDGED_PASSES, _MAX_PASSES = 10, 2000
_WORTH_FALLING = 0.97  # of the error
_AMPLE_SKILL = 0.5  # of the variance: where a linear model explains this, neurons are not tried


def fit_sparse_linear(config: Config, data: Dataset) -> Model | None:
    """None unless X is sparse and wide, and a linear model was asked for or is preferred."""
    source, offered = data.rows.source, config.chooses_links and config.trims_neurons
    if not source.is_sparse or source.shape[0] <= _MIN_COLUMNS or not (config.is_linear or offered):
        return None
    if isinstance(config.solver, Likelihood) and not config.solver.optional:
        return None
    reading = replace(
        data.rows.encoding.sparse or SparseInput.learn(source, 0, scaled=config.scale), buckets=0
    )
    linear = replace(
        data,
        rows=Rows(
            source, Encoding(source.shape, sparse=reading, vocabulary=data.rows.encoding.vocabulary)
        ),
    )
    linear = replace(linear, ordered=config.validation == "time")
    solution = _solve(config, linear)
    if not config.is_linear and _neurons_do_better(config, linear, solution.out_of_sample):
        return None
    data.resources.say("Took a linear model of the sparse columns, as held-out rows suggest.")
    model = Model(linear.rows.encoding, data.coding, solution, False, validation=linear.validation)
    if not config.keep_statistics:
        return model
    nothing = np.zeros(source.shape[0] + 1)
    empty = SparseSketch.of_squares(nothing, mean_curvature(solution, data.coding))
    return replace(model, curvature=empty.added(SparseMovingFeatures(linear)))


def _solve(config: Config, data: Dataset) -> Solution:
    (n_rows, width) = data.rows.source.array.shape
    outputs = data.coding.width
    given = config.ridge.alphas
    for_values = 64 * data.rows.source.array.nnz  # the copies that reading and descending make
    for_outputs = outputs * (40 * n_rows + 24 * width)
    needed = for_values + for_outputs + 64 * width + (8 << 20)  # the last two are for the sketch
    data.resources.memory.require(
        needed, f"A linear model of {width:,} columns and {outputs:,} outputs"
    )
    if given and given[0] == 0:
        raise ValueError("A linear model of wide sparse input needs an alpha above 0")
    x = data.rows.take_sparse(slice(None))
    weights = data.row_weights(slice(None))
    holdout = Holdout(data, data.groups)
    hinged, (left_out, validation_rows) = config.loss != "squared", holdout.split()
    real, targets = np.float32 if hinged else np.float64, data.targets(slice(None))
    descent = CoordinateDescent(
        data.backend.host, x, targets, real, hinged=hinged, fit_intercept=config.fit_intercept
    )
    unit = descent.row_squares * weights.mean()
    rest = data.without(left_out).row_weights(slice(None))
    trials: list[tuple[float, float, OutOfSample]] = []
    for alpha in given[::-1] if given else unit * _FIRST_ALPHA / _FALL ** np.arange(_MAX_FALLS):
        descent.run(alpha, rest, _ROUGH, _JUDGED_PASSES)
        held = holdout.judged(validation_rows, descent.scores(np.asarray(validation_rows.rows)))
        trials.append((_error(held, data.coding), float(alpha), held))
        if not given and len(trials) > 2 and trials[-1][0] > _WORTH_FALLING * trials[-2][0]:
            break
    least = min(trial[0] for trial in trials)
    _, alpha, held = next(trial for trial in trials if _WORTH_FALLING * trial[0] <= least)
    if not descent.run(alpha, weights, _EXACT if given else _CLOSE, _MAX_PASSES):
        from sklearn.exceptions import ConvergenceWarning

        message = f"The sparse solve stopped unconverged after {_MAX_PASSES} passes: raise alpha."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    links = SparseLinks(range(width), squares=_squares(x, weights), hinged=hinged)
    network, loss = Network(Concat((links,)), *descent.solution()), "hinge" if hinged else "squared"
    return Solution(network, alpha, "iterative", held, loss=loss)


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
