"""The slope of a regressor's predictions in each column, by the chain rule, in float64."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from ..._backend import Backend, CpuBackend
from ..._backend.arrays import on_host
from ..._features.blocks.additive import Additive
from ..._features.blocks.dense import Dense
from ..._features.blocks.forest import Forest
from ..._features.blocks.host_block import TOP_CODE
from ..._features.blocks.identity import Identity
from ..._features.blocks.prototypes import Prototypes
from ..._features.concat import Concat
from ..._features.feature_map import FeatureMap
from ..._input.rows import Rows
from ..._input.sampling import runs
from ..._types import Array
from ..model import Model

_FOREST_REACH = 0.1  # of the middle four fifths of an input's range: it spans many thresholds
_ACTIVATION_SLOPES: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: 1.0 * (z > 0),
    "sigmoid": lambda z: expit(z) * expit(-z),
    "tanh": lambda z: 1 - np.tanh(z) ** 2,
    "threshold": np.zeros_like,
    "sine": np.cos,
}


def gradient(model: Model, backend: Backend, rows: Rows) -> Array:
    """Return the slope of each prediction in each column, as (rows, outputs, columns).

    A column that is not a plain number gets NaN. A model of one flat output has no middle axis.
    """
    encoding, features, outputs = model.encoding, model.features, model.coding.width
    if encoding.sparse:
        raise ValueError("gradient does not take wide sparse input. A linear model's is its coef_.")
    result = np.full((rows.count, outputs, len(set(encoding.origins))), np.nan)
    plain = encoding.plain
    row_bytes = 32 * (features.width + outputs * rows.size)
    for index in runs(rows.count, backend.piece_bytes // row_bytes):
        scores = model.network_scores(backend, rows.subset(index))  # which refuses infinities
        x = backend.to_host(rows.take(index)).astype(np.float64)
        slopes = _of_network(model, x) * _of_encoding(model, rows, index, x)[:, None]
        ends = model.bounds.score_ends(model.coding) if model.bounds else None
        if ends is not None:
            is_unclipped = (scores > ends[0]) & (scores < ends[1])
            slopes *= is_unclipped[..., None]
        scores = model.with_date_trend(scores, rows.subset(index))
        slopes *= model.responses.slopes(scores)[..., None]
        result[index][..., plain] = slopes[..., : len(plain)]
    return result[:, 0] if model.responses.flat else result


def _of_network(model: Model, x: Array) -> Array:
    """Return the slope of each score in each input, as (rows, outputs, inputs)."""
    features, coef, bounds = model.features, model.solution.network.coef, model.bounds
    held = np.where(np.isnan(x), np.asarray(features.blocks[0].fill), x)
    if bounds:
        held[:, bounds.inputs] = held[:, bounds.inputs].clip(*bounds.ends)
    blocks = zip(features.blocks, features.columns, strict=True)
    slopes = np.sum([_of_block(block, coef[columns], held) for block, columns in blocks], axis=0)
    if features.has_forest:
        slopes += _of_forest(features, coef, held)
    if features.has_prototypes:
        slopes += _of_prototypes(features, coef, held)
    slopes *= (held == x)[:, None]  # the network is flat in a gap, and beyond its bounds
    if bounds and bounds.trend is not None:
        low, high = bounds.trend_ends(model.encoding)
        is_on_trend = (held != x) & (x > low) & (x < high)
        slopes += bounds.trend.T * is_on_trend[:, None]
    return slopes


def _of_block(block: FeatureMap, coef: Array, x: Array) -> Array:
    """Return one block's part of the slopes, as (rows, outputs, inputs).

    Rules are steps, and have no slope. Trees and prototypes get zeros here, and are added apart.
    """
    slopes = np.zeros((len(x), coef.shape[1], x.shape[1]))
    if isinstance(block, Dense):
        layer = block.layer
        weights = layer.neuron_weights() / layer.scale
        slope_at = _ACTIVATION_SLOPES[layer.activation]
        feature_slopes = slope_at((x - layer.centre) @ weights.T + layer.bias)
        slopes += _chained(coef, feature_slopes, weights)
    elif isinstance(block, Additive):
        low, high = block.ends
        values = x[:, block.inputs]
        is_on_ramp = (values >= low) & (values < high)
        feature_slopes = is_on_ramp * (TOP_CODE * block.step / (high - low))
        slopes += _chained(coef, feature_slopes, np.eye(x.shape[1])[block.inputs])
    elif isinstance(block, Identity) and block.scaling:
        slopes += coef.T / block.scaling.scale
    return slopes


def _chained(coef: Array, feature_slopes: Array, weights: Array) -> Array:
    """Return the slopes, as (rows, outputs, inputs), of a read-out of features f(x @ weights.T).

    `coef` is (features, outputs), and `feature_slopes`, the slopes of f, is (rows, features).
    """
    return np.stack([(feature_slopes * output_coef) @ weights for output_coef in coef.T], axis=1)


def _of_forest(features: Concat, coef: Array, x: Array) -> Array:
    """Return the trees' part of the slopes, as (rows, outputs, inputs).

    Trees are flat between their steps, so their slope is taken over a short distance.
    """
    forest, on_trees = features.blocks[-1], coef[features.columns[-1]]
    host = CpuBackend()
    assert isinstance(forest, Forest)
    slopes = np.zeros((len(x), coef.shape[1], x.shape[1]))
    for j, thresholds in enumerate(forest.thresholds):
        thresholds = thresholds[np.isfinite(thresholds)]
        if len(thresholds) < 2:
            continue
        reach = _FOREST_REACH * np.subtract(*np.quantile(thresholds, [0.9, 0.1]))
        above, below = x.copy(), x.copy()
        above[:, j] += reach
        below[:, j] -= reach
        rise = forest.encode(host, above, None) - forest.encode(host, below, None)
        slopes[..., j] = rise @ on_trees / (2 * reach)
    return slopes


def _of_prototypes(features: Concat, coef: Array, x: Array) -> Array:
    """Return the prototypes' part of the slopes, as (rows, outputs, inputs).

    A regressor's prototypes on a table read its direct links.
    """
    links, block = features.blocks
    assert isinstance(links, Identity) and links.scaling and isinstance(block, Prototypes)
    centre, scale, _ = links.scaling
    embedding = block.embedding
    embedded = ((x - centre) / scale - embedding.centre) @ embedding.projection.T
    lengths = np.linalg.norm(embedded, axis=1, keepdims=True).clip(1e-30)
    directions = embedded / lengths
    weights = block.weights / block.length
    excess = (directions @ weights.T - block.threshold).clip(0)
    is_unsaturated = excess**2 < 255 * block.code_step
    feature_slopes = 2 * excess * is_unsaturated
    slopes = []
    for output_coef in coef[features.columns[1]].T:
        along = (feature_slopes * output_coef) @ weights
        across = along - directions * np.sum(along * directions, axis=1, keepdims=True)
        slopes.append(across / lengths @ embedding.projection / scale)
    return np.stack(slopes, axis=1)


def _of_encoding(model: Model, rows: Rows, index: slice, x: Array) -> Array:
    """Return the slope of each input in the column that it is made of, as (rows, inputs)."""
    encoding, slopes = model.encoding, np.ones_like(x)
    if tails := encoding.tails:
        columns = list(tails.columns)
        slopes[:, columns] = 1 / (np.cosh(np.nan_to_num(x[:, columns])) * tails.units)
    if limits := encoding.limits:
        bare = rows.with_encoding(replace(encoding, limits=None, tails=None))
        given = on_host(bare.take(index))[:, list(limits.columns)]
        slopes[:, list(limits.columns)] *= (given > limits.lows) & (given < limits.highs)
    return slopes
