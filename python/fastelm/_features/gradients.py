"""The average outer product of a fitted network's input gradients (Radhakrishnan et al., 2024)."""

from dataclasses import replace

import numpy as np

from .._backend import Backend
from .._backend.layers import DenseLayer
from .._types import Array
from .anchored import Guide
from .network import Network

_MOST_ROWS = 1024
_MOST_MIXED = 256  # inputs: beyond this, only the diagonal is worth its cost
_ROWS_AN_INPUT = 10  # with this many, the full matrix and its diagonal are trusted alike
_FLOOR = 0.02  # of the mean importance, so that no input is lost for good
_POWER = 0.4  # a square root would follow the gradients in full, and their noise too
_NUDGE = 0.05  # of a neuron's sum, to find its slope. A step has none, but for this


def guide_from(backend: Backend, network: Network, x: Array, n_rows: int, sparse: Array) -> Guide:
    """From a network that was fitted on `n_rows` rows like x, whose `sparse` neurons are known."""
    layer, times = network.features.unrounded("float32").layer, backend.host.product
    assert isinstance(layer, DenseLayer)
    x = np.ascontiguousarray(x[:: -(-len(x) // _MOST_ROWS)])
    above, below = (
        backend.host.encode(replace(layer, bias=layer.bias + nudge), x)
        for nudge in (_NUDGE, -_NUDGE)
    )
    # A row's gradient is Wᵀ (slopes ∘ β), so the sum of outer products is Wᵀ (SᵀS ∘ ββᵀ) W.
    slopes, weights = above - below, layer.weights.astype(np.float64)
    coef = network.coef / (np.abs(network.coef).max() or 1.0)
    pulled = times(times(slopes.T, slopes.astype(np.float64)) * times(coef, coef.T), weights)
    diagonal = np.einsum("ij,ij->j", weights, pulled).clip(0)
    unit = diagonal.mean() or 1.0
    diagonal = diagonal / unit + _FLOOR**2
    importance = diagonal**_POWER

    sizes = [np.linalg.norm(coef[kind]) * kind.mean() ** 0.5 + 1e-30 for kind in (sparse, ~sparse)]
    share = float(np.clip(sizes[0] / sum(sizes), _FLOOR, 1 - _FLOOR))
    if len(importance) > _MOST_MIXED:
        return Guide(importance, None, share)
    trust = n_rows / (n_rows + _ROWS_AN_INPUT * len(importance))
    product = trust * times(weights.T, pulled) / unit
    np.fill_diagonal(product, diagonal)
    values, vectors = np.linalg.eigh(product)
    return Guide(importance, times(vectors * values.clip(0) ** _POWER, vectors.T), share)
