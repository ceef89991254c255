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
from .blocks.series import LANES, POOLINGS, TAPS, SeriesFilters
from .feature_map import FeatureMap

Attribution = tuple[Array, Array]

_MIN_RISE = 1e-4  # of a neuron's sum: over less, its slope would be float32's rounding


@singledispatch
def attribute(
    block: FeatureMap, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    """Return the inputs' parts and the baseline. `coef` may have a first axis for the rows, if the
    block is one that prototypes can read."""
    raise ValueError("predict_contributions is for models of tables and series, and not of images")


def features_of(block: FeatureMap, host: CpuBackend, x: Array) -> Array:
    """Return a block's features in float64."""
    return block.encode(host, x, None) * block.step + block.offset


@attribute.register
def _of_links(
    block: Identity | RoundedIdentity, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    means = features_of(block, host, typical).mean(axis=0)
    changes = features_of(block, host, x) - means
    return changes[..., None] * coef, means @ coef


@attribute.register
def _of_neurons(
    block: Dense, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    """A neuron's change from the mean row is shared as the change in its weighted sum is. That is
    the rescale rule of DeepLIFT (Shrikumar et al., 2017)."""
    exact, reference = block.dequantized("float32"), typical.mean(axis=0, keepdims=True)
    weights = block.layer.neuron_weights().astype(np.float32, copy=False)
    changes = ((x - reference) / block.layer.scale).astype(np.float32)
    start = exact.encode(host, reference, None)
    rises = changes @ weights.T
    rises[np.abs(rises) < _MIN_RISE] = np.inf
    slopes = exact.encode(host, x, None)
    slopes -= start
    slopes /= rises
    units = np.abs(coef).max(axis=0).clip(1e-300)  # so that any coefficients fit float32
    pulls = [slopes @ (own[:, None] * weights) for own in (coef / units).T.astype(np.float32)]
    return changes[..., None] * np.stack(pulls, axis=2) * units, start[0] @ coef


@attribute.register
def _of_thresholds(
    block: Additive | Rules, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    """A feature's change from its mean is shared equally among the inputs that it tests."""
    tested = block.tested_inputs
    counts = np.array(list(map(len, tested)))
    places = np.concatenate(tested), np.append(0, counts.cumsum())
    shares = csr_array(
        (np.repeat(1 / counts, counts), *places), (len(tested), x.shape[1])
    ).toarray()
    means = features_of(block, host, typical).mean(axis=0)
    changes = features_of(block, host, x) - means
    return np.stack([changes @ (own[:, None] * shares) for own in coef.T], axis=2), means @ coef


@attribute.register
def _of_trees(
    block: Forest, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    """Each split gets the change that it makes in the expected value of the row's leaf."""
    parts, baseline = np.zeros((len(x), x.shape[1] * len(coef))), np.zeros(len(coef))
    trees = map(np.ascontiguousarray, (block.splits, block.values))
    host.explain_forest(block.thresholds, *trees, x, typical, parts, baseline)
    return parts.reshape(*x.shape, len(coef)) @ coef, baseline @ coef


@attribute.register
def _of_series(
    block: SeriesFilters, host: CpuBackend, x: Array, typical: Array, coef: Array
) -> Attribution:
    """A filter's part goes to the values under its taps, where it passes its threshold most.

    Its features are standardised, so their baseline is 0.
    """
    amounts = features_of(block, host, x)[..., None] * coef
    amounts = amounts.reshape(len(x), len(block.filters), POOLINGS, LANES, -1).sum(axis=2)
    centre, scale = block.channels[..., None]
    series = (x.reshape(len(x), len(centre), -1) - centre) / scale
    is_known, length = ~np.isnan(series), series.shape[2]
    series[~is_known] = 0
    parts = np.zeros((*series.shape, amounts.shape[-1]))
    for group, (dilation, differenced, _) in enumerate(block.layouts.tolist()):
        mix, dilation = block.mixes[group], min(dilation, length)
        line = mix @ series
        if differenced:
            line = np.diff(line, append=line[:, -1:])
        is_step = is_known.any(axis=1)
        by_step = _of_steps(
            line * is_step, is_step, block.filters[group], dilation, amounts[:, group]
        )
        for channel in np.flatnonzero(mix):
            parts[:, channel] += mix[channel] ** 2 / (mix @ mix) * by_step
    parts *= is_known[..., None]
    return parts.reshape(*x.shape, -1), np.zeros(amounts.shape[-1])


def _of_steps(line: Array, is_step: Array, filters: Array, dilation: int, amounts: Array) -> Array:
    """Share the amounts of a group's filters, (rows, filters, outputs), among a line's steps."""
    weights, thresholds, reach = filters[:TAPS], filters[TAPS], TAPS // 2 * dilation
    padded = np.pad(line.astype(np.float32), [(0, 0), (reach, reach)])
    taps = [slice(k * dilation, k * dilation + line.shape[1]) for k in range(TAPS)]
    responses = np.stack([padded[:, tap] for tap in taps], axis=2) @ weights - thresholds
    # A filter that passes nowhere speaks of every step alike.
    strengths = (np.maximum(responses, 0) + 1e-6) * is_step[..., None]
    tap_shares = np.abs(weights) / np.abs(weights).sum(axis=0)
    per_strength = amounts / strengths.sum(axis=1)[..., None]
    by_tap = tap_shares.T[:, :, None] * per_strength[:, :, None]
    spread = strengths @ by_tap.reshape(len(line), LANES, -1).astype(np.float32)
    spread = spread.reshape(*line.shape, TAPS, -1)
    parts = np.zeros((*padded.shape, amounts.shape[2]))
    for k, tap in enumerate(taps):
        parts[:, tap] += spread[:, :, k]
    return parts[:, reach : reach + line.shape[1]]


def through_prototypes(
    block: Prototypes, base: FeatureMap, host: CpuBackend, x: Array, coef: Array
) -> Array:
    """Return the coefficients on the base's features, for each row, that do the prototypes' work.

    A prototype is off at the embedding's centre, so its value is shared as its cosine is.
    """
    codes = base.encode(host, x, None)
    projection, weights = block.embedding.projection, block.weights.astype(np.float32)
    sums = (codes - block.embedding.centre).astype(np.float32) @ projection.T @ weights.T
    values = features_of(block, host, codes)
    slopes = np.divide(values, sums, out=np.zeros_like(values), where=sums > 0).astype(np.float32)
    on_codes = [slopes @ (own[:, None] * weights) @ projection for own in coef.T]
    return np.stack(on_codes, axis=2) / base.step[:, None]
