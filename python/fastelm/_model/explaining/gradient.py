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
_SLOPES: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: 1.0 * (z > 0),
    "sigmoid": lambda z: expit(z) * expit(-z),
    "tanh": lambda z: 1 - np.tanh(z) ** 2,
    "threshold": np.zeros_like,
    "sine": np.cos,
}


def gradient(model: Model, backend: Backend, rows: Rows) -> Array:
    encoding, features, outputs = model.encoding, model.features, model.coding.width
    if encoding.sparse:
        raise ValueError("gradient does not take wide sparse input. A linear model's is its coef_.")
    result = np.full((rows.count, outputs, len(set(encoding.origins))), np.nan)
    plain = encoding.plain
    for index in runs(
        rows.count, backend.piece_bytes // (32 * (features.width + outputs * rows.size))
    ):
        scores = model.network_scores(backend, rows.subset(index))  # which refuses infinities
        x = backend.to_host(rows.take(index)).astype(np.float64)
        slopes = _in_inputs(model, x) * _of_encoding(model, rows, index, x)[:, None]
        if model.bounds and (ends := model.bounds.score_ends(model.coding)) is not None:
            slopes *= ((scores > ends[0]) & (scores < ends[1]))[..., None]
        slopes *= model.responses.slopes(model.with_date_trend(scores, rows.subset(index)))[
            ..., None
        ]
        result[index][..., plain] = slopes[..., : len(plain)]
    return result[:, 0] if model.responses.flat else result


def _in_inputs(model: Model, x: Array) -> Array:
    features, coef, bounds = model.features, model.solution.network.coef, model.bounds
    held = np.where(np.isnan(x), np.asarray(features.blocks[0].fill), x)
    if bounds:
        held[:, bounds.inputs] = held[:, bounds.inputs].clip(*bounds.ends)
    blocks = zip(features.blocks, features.columns, strict=True)
    slopes = np.sum([_of_block(block, coef[own], held) for block, own in blocks], axis=0)
    if features.has_forest:
        slopes += _of_forest(features, coef, held)
    if features.has_prototypes:
        slopes += _of_prototypes(features, coef, held)
    slopes *= (held == x)[:, None]
    if bounds and bounds.trend is not None:
        low, high = bounds.trend_ends(model.encoding)
        slopes += bounds.trend.T * ((held != x) & (x > low) & (x < high))[:, None]
    return slopes


def _of_block(block: FeatureMap, coef: Array, x: Array) -> Array:
    """(rows, outputs, inputs). Rules are steps, and have no slope."""
    slopes = np.zeros((len(x), coef.shape[1], x.shape[1]))
    if isinstance(block, Dense):
        layer = block.layer
        weights = layer.neuron_weights() / layer.scale
        pulls = _SLOPES[layer.activation]((x - layer.centre) @ weights.T + layer.bias)
        slopes += np.stack([(pulls * own) @ weights for own in coef.T], axis=1)
    elif isinstance(block, Additive):
        (low, high), values = block.ends, x[:, block.inputs]
        pulls = ((values >= low) & (values < high)) * (TOP_CODE * block.step / (high - low))
        chosen = np.eye(x.shape[1])[block.inputs]
        slopes += np.stack([(pulls * own) @ chosen for own in coef.T], axis=1)
    elif isinstance(block, Identity) and block.scaling:
        slopes += coef.T / block.scaling.scale
    return slopes


def _of_forest(features: Concat, coef: Array, x: Array) -> Array:
    """Trees are flat between their steps, so their slope is taken over a short distance."""
    forest, on_trees, host = features.blocks[-1], coef[features.columns[-1]], CpuBackend()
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
    """A regressor's prototypes on a table read its direct links."""
    links, block = features.blocks
    assert isinstance(links, Identity) and links.scaling and isinstance(block, Prototypes)
    (centre, scale, _), embedding = links.scaling, block.embedding
    embedded = ((x - centre) / scale - embedding.centre) @ embedding.projection.T
    lengths = np.linalg.norm(embedded, axis=1, keepdims=True).clip(1e-30)
    directions, weights = embedded / lengths, block.weights / block.length
    excess = (directions @ weights.T - block.threshold).clip(0)
    pulls = 2 * excess * (excess**2 < 255 * block.code_step)
    slopes = []
    for own in coef[features.columns[1]].T:
        along = (pulls * own) @ weights
        across = along - directions * np.sum(along * directions, axis=1, keepdims=True)
        slopes.append(across / lengths @ embedding.projection / scale)
    return np.stack(slopes, axis=1)


def _of_encoding(model: Model, rows: Rows, index: slice, x: Array) -> Array:
    """The slope of each input in its column."""
    encoding, slopes = model.encoding, np.ones_like(x)
    if tails := encoding.tails:
        columns = list(tails.columns)
        slopes[:, columns] = 1 / (np.cosh(np.nan_to_num(x[:, columns])) * tails.units)
    if limits := encoding.limits:
        bare = rows.with_encoding(replace(encoding, limits=None, tails=None))
        given = on_host(bare.take(index))[:, list(limits.columns)]
        slopes[:, list(limits.columns)] *= (given > limits.lows) & (given < limits.highs)
    return slopes
