"""Shares each of a model's scores among the columns of its row."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._backend import Backend
from ..._features.attribution import Attribution, attribute, through_prototypes
from ..._features.blocks.prototypes import Prototypes
from ..._input.rows import Rows
from ..._input.sampling import runs
from ..._input.targets import Responses
from ..._types import Array
from ..model import Model

_TYPICAL_ROWS = 256  # these give a leaf's share of the rows to a few percent


def contributions(model: Model, backend: Backend, rows: Rows) -> Any:
    """Return each column's part of each score, and then the baseline: (rows, columns + 1, outputs).

    A model of one flat output has no last axis.
    """
    encoding, coding = model.encoding, model.coding
    is_flat = coding.flat if isinstance(coding, Responses) else coding.width == 1
    shift = coding.shift if isinstance(coding, Responses) else np.zeros(coding.width)
    if model.features.is_sparse:
        by_output = _of_sparse_rows(model, rows, shift)
        return by_output[0] if is_flat else by_output
    if encoding.sparse:
        raise ValueError(
            "predict_contributions cannot tell sparse columns apart once they are hashed"
        )

    origins = encoding.origins if len(rows.shape) == 1 else np.arange(rows.size)
    to_columns = sparse.csr_array((np.ones(len(origins)), (origins, np.arange(len(origins)))))
    result = np.empty((rows.count, to_columns.shape[0] + 1, coding.width))
    scores = model.network_scores(backend, rows)
    typical = _typical_rows(model)
    row_bytes = 32 * (model.features.width + 16 * rows.size) * coding.width
    for index in runs(rows.count, backend.piece_bytes // row_bytes):
        x = backend.to_host(rows.take(index)).astype(np.float64)
        parts, baseline = _of_inputs(model, backend, x, typical)
        for k in range(coding.width):
            result[index, :-1, k] = (to_columns @ parts[..., k].T).T
        result[index, -1] = baseline
    _share_remainder(result, scores)
    result[:, -1] += shift
    if model.bounds and (trend := model.bounds.date_trend):
        result[:, trend.column] += model.with_date_trend(np.zeros_like(scores), rows)
    return result[..., 0] if is_flat else result


def _typical_rows(model: Model) -> Array:
    """Return made-up rows in which each column has its training distribution.

    A model that has kept no such values gives one row of means, or no row if it has no means.
    """
    if model.importance_sample:
        return model.importance_sample.typical_rows(model.encoding.origins, _TYPICAL_ROWS)
    fill = model.features.blocks[0].fill
    return np.empty((0, 0)) if fill is None else fill[None]


def _of_inputs(model: Model, backend: Backend, x: Array, typical: Array) -> Attribution:
    """Return each input's part of each score, with any trend beyond its range, and a baseline."""
    network, features, bounds = model.solution.network, model.features, model.bounds
    fill = features.blocks[0].fill
    given = x if fill is None else np.where(np.isnan(x), fill, x)
    held = given.copy()
    if bounds:
        held[:, bounds.inputs] = held[:, bounds.inputs].clip(*bounds.ends)

    base, last = features.blocks[0], features.blocks[-1]
    coefs = [network.coef[columns] for columns in features.columns]
    attributions = []
    for block, coef in zip(features.blocks, coefs, strict=True):
        if not isinstance(block, Prototypes):
            attributions.append(attribute(block, backend.host, held, typical, coef))
    parts = sum(block_parts for block_parts, _ in attributions)
    if isinstance(last, Prototypes):
        on_base = through_prototypes(last, base, backend.host, held, coefs[-1])
        parts = parts + attribute(base, backend.host, held, typical, on_base)[0]
    if bounds and bounds.trend is not None:
        beyond = given.clip(*bounds.trend_ends(model.encoding)) - held
        parts = parts + beyond[..., None] * bounds.trend
    baseline = network.intercept + sum(block_baseline for _, block_baseline in attributions)
    return np.asarray(parts), baseline


def _share_remainder(result: Array, scores: Array) -> None:
    """Make each row of `result` sum to its score, in place.

    What rounding and clipping have changed goes to the columns, in proportion to their parts; or if
    they have none, to the baseline.
    """
    sizes = np.abs(result)
    sizes[:, -1] = np.where(sizes[:, :-1].any(axis=1), 0, 1)
    sizes /= sizes.sum(axis=1, keepdims=True)
    result += sizes * (scores - result.sum(axis=1))[:, None]


def _of_sparse_rows(model: Model, rows: Rows, shift: Array) -> list[Any]:
    """Return a sparse array for each output of a linear model, whose baseline is an empty row."""
    network, x = model.solution.network, rows.take_sparse(slice(None))
    return [
        sparse.hstack([x.multiply(coef), np.full((rows.count, 1), intercept)], format="csr")
        for coef, intercept in zip(network.coef.T, network.intercept + shift, strict=True)
    ]
