"""The average outer product of a fitted network's input gradients (Radhakrishnan et al., 2024)."""

from dataclasses import replace

import numpy as np

from ..._backend import Backend
from ..._backend.layers import DenseLayer
from ..._input.sampling import sample_rows
from ..._types import Array
from .anchored import Guide

_ROWS_A_NEURON, _MAX_ROWS = 2, 1024  # the product costs rows x neurons²
_MAX_MIXED = 256  # inputs: beyond this, only the diagonal is worth its cost
_ROWS_AN_INPUT = 10  # the usual rule for a covariance: the matrix and its diagonal then count alike
_FLOOR = 0.02  # of the mean importance, so that no input is lost for good
_POWER = 0.4  # a square root would follow the gradients in full, and their noise too
_NUDGE = 0.05  # of a neuron's sum: a finite difference gives the threshold activation a slope


def guide_from(
    backend: Backend, layer: DenseLayer, coef: Array, x: Array, n_rows: int, sparse: Array
) -> Guide:
    """From a layer and read-out fitted on `n_rows` rows like x. `sparse` marks such neurons."""
    most = min(max(_ROWS_A_NEURON * len(coef), _MAX_ROWS // 4), _MAX_ROWS)
    times, x = backend.host.product, np.ascontiguousarray(x[sample_rows(len(x), most)])
    above, below = (
        backend.host.encode(replace(layer, bias=layer.bias + nudge), x)
        for nudge in (_NUDGE, -_NUDGE)
    )
    # A row's gradient is Wᵀ (slopes ∘ β), so the sum of outer products is Wᵀ (SᵀS ∘ ββᵀ) W.
    slopes, weights = above - below, layer.neuron_weights().astype(np.float64)
    coef = coef / (np.abs(coef).max() or 1.0)
    pulled = times((slopes.T @ slopes) * (coef @ coef.T), weights)
    diagonal = np.einsum("ij,ij->j", weights, pulled).clip(0)
    unit = diagonal.mean() or 1.0
    diagonal = diagonal / unit + _FLOOR**2
    importance = diagonal**_POWER

    sizes = [np.linalg.norm(coef[kind]) * kind.mean() ** 0.5 + 1e-30 for kind in (sparse, ~sparse)]
    share = float(np.clip(sizes[0] / sum(sizes), _FLOOR, 1 - _FLOOR))
    if len(importance) > _MAX_MIXED:
        return Guide(importance, None, share)
    shrinkage = n_rows / (n_rows + _ROWS_AN_INPUT * len(importance))
    product = shrinkage * times(weights.T, pulled) / unit
    np.fill_diagonal(product, diagonal)
    values, vectors = np.linalg.eigh(product)
    return Guide(importance, times(vectors * values.clip(0) ** _POWER, vectors.T), share)
