"""How each kind of block shares its part of a score among its inputs.

Each function takes rows x, typical rows to compare them with, and the block's coefficients as
(features, outputs). It returns each input's part as (rows, inputs, outputs), and the baseline.
"""

from functools import singledispatch

import numpy as np
from scipy.sparse import csr_array

from .._backend import CpuBackend
from .._types import Array
from .blocks.additive import Additive
from .blocks.dense import Dense
from .blocks.forest import Forest
from .blocks.identity import Identity, RoundedIdentity
from .blocks.prototypes import Prototypes
from .blocks.rules import Rules
from .blocks.series import LANES, POOLINGS, SeriesFilters
from .feature_map import FeatureMap

Attribution = tuple[Array, Array]

_MIN_RISE = 1e-4  # of a neuron's sum: the slope over a smaller rise would be float32's rounding


@singledispatch
def attribute(
    block: FeatureMap, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    """Return each input's part of a block's score, as (rows, inputs, outputs), and the baseline.

    `coef` may have a first axis for the rows, if the block is one that prototypes can read.
    """
    raise ValueError("predict_contributions is for models of tables and series, and not of images")


def features_of(block: FeatureMap, host: CpuBackend, x: Array) -> Array:
    """Return a block's features in float64."""
    return block.encode(host, x, None) * block.step + block.offset


@attribute.register
def _attribute_links(
    block: Identity | RoundedIdentity, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    """Return parts and baseline, giving each input its own link's change from the typical mean."""
    means = features_of(block, host, typical).mean(axis=0)
    changes = features_of(block, host, x) - means
    return changes[..., None] * coef, means @ coef


@attribute.register
def _attribute_neurons(
    block: Dense, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    """Return parts and baseline, sharing each neuron's change from the mean row among inputs.

    It is shared as the change in the neuron's weighted sum is. That is the rescale rule of DeepLIFT
    (Shrikumar et al., 2017).
    """
    exact = block.dequantized("float32")
    reference = typical.mean(axis=0, keepdims=True)
    weights = block.layer.neuron_weights().astype(np.float32, copy=False)
    changes = ((x - reference) / block.layer.scale).astype(np.float32)
    at_reference = exact.encode(host, reference, None)
    rises = changes @ weights.T
    rises[np.abs(rises) < _MIN_RISE] = np.inf
    slopes = exact.encode(host, x, None)
    slopes -= at_reference
    slopes /= rises
    units = np.abs(coef).max(axis=0).clip(1e-300)  # so that any coefficients fit float32
    scaled_coef = (coef / units).T.astype(np.float32)
    multipliers = [slopes @ (output_coef[:, None] * weights) for output_coef in scaled_coef]
    return changes[..., None] * np.stack(multipliers, axis=2) * units, at_reference[0] @ coef


@attribute.register
def _attribute_thresholds(
    block: Additive | Rules, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    """Return parts and baseline, sharing each feature's change equally among its inputs.

    The change is from the feature's mean over the typical rows.
    """
    tested = block.tested_inputs
    counts = np.array([len(inputs) for inputs in tested])
    row_starts = np.append(0, counts.cumsum())
    entries = np.repeat(1 / counts, counts), np.concatenate(tested), row_starts
    shares = csr_array(entries, shape=(len(tested), x.shape[1])).toarray()
    means = features_of(block, host, typical).mean(axis=0)
    changes = features_of(block, host, x) - means
    parts = [changes @ (output_coef[:, None] * shares) for output_coef in coef.T]
    return np.stack(parts, axis=2), means @ coef


@attribute.register
def _attribute_trees(
    block: Forest, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    """Return parts and baseline, crediting each split to the input that it tests.

    A split's credit is the change that it makes in the expected value of the row's leaf.
    """
    parts = np.zeros((len(x), x.shape[1] * len(coef)))
    baseline = np.zeros(len(coef))
    trees = map(np.ascontiguousarray, (block.splits, block.values))
    host.explain_forest(block.thresholds, *trees, x, typical, parts, baseline)
    return parts.reshape(*x.shape, len(coef)) @ coef, baseline @ coef


@attribute.register
def _attribute_series(
    block: SeriesFilters, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    """Give each filter's part to the values under its taps, where it passes its threshold most.

    Its features are standardised, so their baseline is 0.
    """
    n_rows, n_outputs = len(x), coef.shape[1]
    by_pooling = (len(block.filters), POOLINGS, LANES)
    features = features_of(block, host, x).reshape(n_rows, *by_pooling)
    amounts = np.einsum("igpl,gplk->iglk", features, coef.reshape(*by_pooling, n_outputs))

    centre, scale = block.channels[..., None]
    series = (x.reshape(n_rows, len(centre), -1) - centre) / scale
    is_known = ~np.isnan(series)
    series[~is_known] = 0
    groups = block.filters, block.layouts, block.mixes
    parts = host.explain_series(series, is_known.any(axis=1), groups, amounts)
    parts *= is_known[..., None]
    return parts.reshape(*x.shape, n_outputs), np.zeros(n_outputs)


def through_prototypes(
    block: Prototypes, base: FeatureMap, host: CpuBackend, x: Array, coef: Array
) -> Array:
    """Return coefficients on the base block's features that give the prototypes' score.

    They differ by row, so their shape is (rows, features, outputs). A prototype is off at the
    embedding's centre, so its value is shared as its cosine is.
    """
    codes = base.encode(host, x, None)
    projection = block.embedding.projection
    weights = block.weights.astype(np.float32)
    sums = (codes - block.embedding.centre).astype(np.float32) @ projection.T @ weights.T
    values = features_of(block, host, codes)
    slopes = np.divide(values, sums, out=np.zeros_like(values), where=sums > 0).astype(np.float32)
    on_codes = [slopes @ (output_coef[:, None] * weights) @ projection for output_coef in coef.T]
    return np.stack(on_codes, axis=2) / base.step[:, None]
