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
    """Return parts and baseline, giving each filter's part to the values under its taps.

    Most goes to the places where the filter passes its threshold most. The features are
    standardised, so the baseline is 0.
    """
    amounts = features_of(block, host, x)[..., None] * coef
    amounts = amounts.reshape(len(x), len(block.filters), POOLINGS, LANES, -1).sum(axis=2)
    centre, scale = block.channels[..., None]
    series = (x.reshape(len(x), len(centre), -1) - centre) / scale
    has_value = ~np.isnan(series)
    length = series.shape[2]
    series[~has_value] = 0
    parts = np.zeros((*series.shape, amounts.shape[-1]))
    for group, (dilation, differenced, _) in enumerate(block.layouts.tolist()):
        mix = block.mixes[group]
        dilation = min(dilation, length)
        mixed = mix @ series
        if differenced:
            mixed = np.diff(mixed, append=mixed[:, -1:])
        is_step = has_value.any(axis=1)
        by_step = _share_among_steps(
            mixed * is_step, is_step, block.filters[group], dilation, amounts[:, group]
        )
        for channel in np.flatnonzero(mix):
            parts[:, channel] += mix[channel] ** 2 / (mix @ mix) * by_step
    parts *= has_value[..., None]
    return parts.reshape(*x.shape, -1), np.zeros(amounts.shape[-1])


def _share_among_steps(
    mixed: Array, is_step: Array, filters: Array, dilation: int, amounts: Array
) -> Array:
    """Return each time step's share of one group's `amounts`, as (rows, steps, outputs).

    `mixed` is the group's input, (rows, steps), and `is_step` marks its steps that have a value.
    `amounts` is each filter's part of the score, (rows, filters, outputs).
    """
    weights, thresholds = filters[:TAPS], filters[TAPS]
    reach = TAPS // 2 * dilation
    padded = np.pad(mixed.astype(np.float32), [(0, 0), (reach, reach)])
    taps = [slice(k * dilation, k * dilation + mixed.shape[1]) for k in range(TAPS)]
    responses = np.stack([padded[:, tap] for tap in taps], axis=2) @ weights - thresholds
    # The small constant makes a filter that passes nowhere share its amount evenly.
    strengths = (np.maximum(responses, 0) + 1e-6) * is_step[..., None]
    tap_shares = np.abs(weights) / np.abs(weights).sum(axis=0)
    per_strength = amounts / strengths.sum(axis=1)[..., None]
    by_tap = tap_shares.T[:, :, None] * per_strength[:, :, None]
    by_step_and_tap = strengths @ by_tap.reshape(len(mixed), LANES, -1).astype(np.float32)
    by_step_and_tap = by_step_and_tap.reshape(*mixed.shape, TAPS, -1)
    parts = np.zeros((*padded.shape, amounts.shape[2]))
    for k, tap in enumerate(taps):
        parts[:, tap] += by_step_and_tap[:, :, k]
    return parts[:, reach : reach + mixed.shape[1]]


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
