"""The linear model of wide sparse input."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._config import Config
from .._design.dataset import Dataset
from .._design.holdout import Holdout, OutOfSample
from .._features.blocks.sparse_links import SparseLinks
from .._features.concat import Concat
from .._features.network import Network
from .._input.encoding import Encoding
from .._input.rows import Rows
from .._input.sparse import N_HASH_BUCKETS, SparseInput
from .._input.targets import Coding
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
_FIRST_ALPHA = 4.5  # in units of a typical row's squared length
_ALPHA_DIVISOR = 3.0  # from each alpha that is tried to the next
_MAX_ALPHAS = 12  # that are tried
_MAX_ERROR_RATIO = 0.97  # to the error at a larger alpha, for a smaller one to be worth taking
_SEARCH_TOLERANCE = 0.08  # enough to compare alphas
_FINAL_TOLERANCE = 0.03  # enough to predict
_GIVEN_ALPHA_TOLERANCE = 1e-7  # of the final solve, if the caller gave alpha
_SEARCH_PASSES = 10  # at most, for each alpha that is tried
_MAX_PASSES = 2000  # of the final solve
_AMPLE_SKILL = 0.5  # of the variance: where a linear model explains this, neurons are not tried
_PROBE_ROWS = 4096  # on which neurons are tried
_MAX_NEURON_ERROR_RATIO = 0.9  # to the linear model's error, for neurons to be preferred


class _Trial(NamedTuple):
    """Holds how one alpha did on the validation rows."""

    error: float
    alpha: float
    held: OutOfSample


def fit_sparse_linear(config: Config, data: Dataset) -> Model | None:
    """Fit a linear model of wide sparse X, if one was asked for or validation prefers it.

    Otherwise return None.
    """
    source, encoding = data.rows.source, data.rows.encoding
    is_wide_and_sparse = source.is_sparse and source.shape[0] > _MIN_COLUMNS
    may_be_linear = config.is_linear or (config.chooses_links and config.trims_neurons)
    if not (is_wide_and_sparse and may_be_linear):
        return None
    if isinstance(config.solver, Likelihood) and not config.solver.optional:
        return None
    reading = encoding.sparse or SparseInput.learn(source, 0, scaled=config.scale)
    unhashed = Encoding(
        source.shape, sparse=replace(reading, buckets=0), vocabulary=encoding.vocabulary
    )
    linear = replace(data, rows=Rows(source, unhashed), ordered=config.validation == "time")
    solution = _solve(config, linear)
    if not config.is_linear and _neurons_do_better(config, linear, solution.out_of_sample):
        return None
    data.resources.say("Took a linear model of the sparse columns, as held-out rows suggest.")
    model = Model(linear.rows.encoding, data.coding, solution, False, validation=linear.validation)
    if not config.keep_statistics:
        return model
    no_squares = np.zeros(source.shape[0] + 1)
    empty = SparseSketch.of_squares(no_squares, mean_curvature(solution, data.coding))
    return replace(model, curvature=empty.added(SparseMovingFeatures(linear)))


def _solve(config: Config, data: Dataset) -> Solution:
    """Minimise the squared or hinge loss plus a ridge penalty, by coordinate descent.

    X is (rows, columns), and the solution's coef is (columns, outputs). Validation rows choose
    alpha, and then all the rows are fitted.
    """
    _require_memory(data)
    given_alphas = config.ridge.alphas
    if given_alphas and given_alphas[0] == 0:
        raise ValueError("A linear model of wide sparse input needs an alpha above 0")
    x = data.rows.take_sparse(slice(None))
    weights = data.row_weights(slice(None))
    holdout = Holdout(data, data.groups)
    left_out, validation_rows = holdout.split()
    hinged = config.loss != "squared"
    dtype = np.float32 if hinged else np.float64
    targets = data.targets(slice(None))
    descent = CoordinateDescent(
        data.backend.host, x, targets, dtype, hinged=hinged, fit_intercept=config.fit_intercept
    )

    unit = descent.row_squares * weights.mean()
    default_alphas = unit * _FIRST_ALPHA / _ALPHA_DIVISOR ** np.arange(_MAX_ALPHAS)
    training_weights = data.without(left_out).row_weights(slice(None))
    trials: list[_Trial] = []
    for alpha in given_alphas[::-1] if given_alphas else default_alphas:
        descent.run(alpha, training_weights, _SEARCH_TOLERANCE, _SEARCH_PASSES)
        held = holdout.out_of_sample(
            validation_rows, descent.scores(np.asarray(validation_rows.rows))
        )
        trials.append(_Trial(_error(held, data.coding), float(alpha), held))
        has_levelled = len(trials) > 2 and trials[-1].error > _MAX_ERROR_RATIO * trials[-2].error
        if has_levelled and not given_alphas:
            break
    # Take the largest alpha that is about as good as the best.
    min_error = min(trial.error for trial in trials)
    _, alpha, held = next(trial for trial in trials if _MAX_ERROR_RATIO * trial.error <= min_error)

    tolerance = _GIVEN_ALPHA_TOLERANCE if given_alphas else _FINAL_TOLERANCE
    if not descent.run(alpha, weights, tolerance, _MAX_PASSES):
        from sklearn.exceptions import ConvergenceWarning

        message = f"The sparse solve stopped unconverged after {_MAX_PASSES} passes: raise alpha."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    width = data.rows.source.array.shape[1]
    links = SparseLinks(range(width), squares=_squares(x, weights), hinged=hinged)
    network = Network(Concat((links,)), *descent.solution())
    return Solution(network, alpha, "iterative", held, loss="hinge" if hinged else "squared")


def _require_memory(data: Dataset) -> None:
    """Raise MemoryError if the solve cannot keep within the limit."""
    n_rows, width = data.rows.source.array.shape
    outputs = data.coding.width
    for_values = 64 * data.rows.source.array.nnz  # the copies that reading and descending make
    for_outputs = outputs * (40 * n_rows + 24 * width)
    for_sketch = 64 * width + (8 << 20)
    data.resources.memory.require(
        for_values + for_outputs + for_sketch,
        f"A linear model of {width:,} columns and {outputs:,} outputs",
    )


def _error(held: OutOfSample, coding: Coding) -> float:
    """Return the validation error, which for many classes is the share of mistakes.

    There, one class's score matters only beside the others'.
    """
    if not coding.outputs_compete:
        return held.error(coding)
    is_mistake = held.scores.argmax(axis=1) != held.targets.argmax(axis=1)
    return float(np.average(is_mistake, weights=held.weights))


def _neurons_do_better(config: Config, data: Dataset, linear: OutOfSample) -> bool:
    """Return whether a few neurons on the hashed columns clearly beat the linear model."""
    mean = np.average(linear.targets, 0, linear.weights)
    constant = replace(linear, scores=0 * linear.scores + mean)
    error = linear.error(data.coding)
    if error < (1 - _AMPLE_SKILL) * constant.error(data.coding):
        return False
    encoding = data.rows.encoding
    assert encoding.sparse
    hashed = data.with_encoding(
        replace(encoding, sparse=replace(encoding.sparse, buckets=N_HASH_BUCKETS))
    )
    workspace = Workspace.of(config, hashed.subset(hashed.sample_index(_PROBE_ROWS)))
    neurons = workspace.probe(config.layer.with_width(PROBE_WIDTH)).out_of_sample
    return neurons.error(data.coding) < _MAX_NEURON_ERROR_RATIO * error


def _squares(x: Any, weights: Array) -> Array:
    """Return each column's weighted sum of squares, followed by the total weight."""
    return np.append(x.power(2).T @ weights, weights.sum())
