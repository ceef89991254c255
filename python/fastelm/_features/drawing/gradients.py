"""The average outer product of a fitted network's input gradients (Radhakrishnan et al., 2024)."""

from dataclasses import replace

import numpy as np

from ..._backend import Backend
from ..._backend.layers import DenseLayer
from ..._input.sampling import sample_rows
from ..._types import Array
from .anchored import Guide

_ROWS_PER_NEURON = 2  # at which to take gradients
_MAX_ROWS = 1024  # the product costs rows x neurons²
_MIN_ROWS = _MAX_ROWS // 4  # however few the neurons are
_MAX_MIXED_INPUTS = 256  # beyond this, only the diagonal is worth its cost
# The usual rule for a covariance. With so many rows, the matrix and its diagonal count alike.
_ROWS_PER_INPUT = 10
_IMPORTANCE_FLOOR = 0.02  # of the mean importance, so that no input is lost for good
_IMPORTANCE_POWER = 0.4  # a square root would follow the gradients in full, and their noise too
_BIAS_NUDGE = 0.05  # a finite difference gives the threshold activation a slope


def guide_from_gradients(
    backend: Backend, layer: DenseLayer, coef: Array, x: Array, n_rows: int, sparse: Array
) -> Guide:
    """Return a guide to the directions of the input along which a fitted network changes most.

    `layer` and its read-out `coef` were fitted on `n_rows` rows like x. `sparse` is a mask of the
    neurons that are wired to few inputs.
    """
    multiply = backend.host.product
    max_rows = min(max(_ROWS_PER_NEURON * len(coef), _MIN_ROWS), _MAX_ROWS)
    x = np.ascontiguousarray(x[sample_rows(len(x), max_rows)])
    above = backend.host.encode(replace(layer, bias=layer.bias + _BIAS_NUDGE), x)
    below = backend.host.encode(replace(layer, bias=layer.bias - _BIAS_NUDGE), x)
    slopes = above - below

    # A row's gradient is Wᵀ (slopes ∘ β), so the sum of outer products is Wᵀ (SᵀS ∘ ββᵀ) W.
    weights = layer.neuron_weights().astype(np.float64)
    coef = coef / (np.abs(coef).max() or 1.0)
    right_factor = multiply((slopes.T @ slopes) * (coef @ coef.T), weights)
    diagonal = np.einsum("ij,ij->j", weights, right_factor).clip(0)
    unit = diagonal.mean() or 1.0
    diagonal = diagonal / unit + _IMPORTANCE_FLOOR**2
    importance = diagonal**_IMPORTANCE_POWER

    sparse_share = _sparse_share(coef, sparse)
    if len(importance) > _MAX_MIXED_INPUTS:
        return Guide(importance, None, sparse_share)
    shrinkage = n_rows / (n_rows + _ROWS_PER_INPUT * len(importance))
    outer_product = shrinkage * multiply(weights.T, right_factor) / unit
    np.fill_diagonal(outer_product, diagonal)
    values, vectors = np.linalg.eigh(outer_product)
    mixing = multiply(vectors * values.clip(0) ** _IMPORTANCE_POWER, vectors.T)
    return Guide(importance, mixing, sparse_share)


def _sparse_share(coef: Array, sparse: Array) -> float:
    """Return the share of neurons to draw sparse, from how much the read-out uses each kind."""
    sizes = [np.linalg.norm(coef[kind]) * kind.mean() ** 0.5 + 1e-30 for kind in (sparse, ~sparse)]
    return float(np.clip(sizes[0] / sum(sizes), _IMPORTANCE_FLOOR, 1 - _IMPORTANCE_FLOOR))
