"""Neurons that are placed by the data: each has its bend near or between training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._backend import Backend
from ..._input.sampling import runs, sample_rows
from ..._types import Array
from .sample import InputSample

# These keep each kind of draw apart from the others.
_PICKS, _KINDS, _WIRES = 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x27D4EB2F165667C5
_MAX_WIRES = 4  # of a sparse neuron: a tree of this depth covers most interactions in tables
_ROWS_TO_NORMALISE = 256  # these give a deviation to 5%
_JITTER = 0.15  # of the step between two other rows: a fifth of a deviation
_CANDIDATES = 8  # pairs of rows for each neuron: with two even classes, 255 in 256 get a mixed pair


@dataclass(frozen=True, eq=False)
class Guide:
    """Which directions of the scaled input matter."""

    importance: Array  # of each input
    mixing: Array | None = None  # a symmetric matrix to use in place of `importance`
    sparse_share: float = 0.5  # of the neurons: these are wired to a few inputs only

    @classmethod
    def mean(cls, guides: "Sequence[Guide]") -> "Guide":
        """Return the average of guides for the same inputs."""
        mixings = [guide.mixing for guide in guides if guide.mixing is not None]
        return cls(
            np.mean([guide.importance for guide in guides], axis=0),
            np.mean(mixings, axis=0) if mixings else None,
            float(np.mean([guide.sparse_share for guide in guides])),
        )

    def mix(self, backend: Backend, vectors: Array) -> Array:
        """Stretches each row along the directions that matter."""
        if self.mixing is None:
            return vectors * self.importance
        return backend.host.product(vectors.astype(np.float64), self.mixing)


def guided_weights(backend: Backend, gaussian: Array, guide: Guide, seed: int) -> Array:
    """Dense neurons suit smooth, oblique functions, and sparse ones suit thresholds on columns."""
    weights = guide.mix(backend, gaussian)
    sparse = np.flatnonzero(sparse_neurons(backend, len(weights), guide, seed))
    draws = _uniform(backend, len(weights), 1 + _MAX_WIRES, seed ^ _WIRES)
    wires = 2 + draws[sparse, 0] * (_MAX_WIRES - 1)
    odds = np.cumsum(guide.importance)
    weights[sparse] = 0
    for k in range(_MAX_WIRES):
        neurons = sparse[wires >= k + 1]
        inputs = np.searchsorted(odds, draws[neurons, 1 + k] * odds[-1])
        weights[neurons, inputs] = gaussian[neurons, inputs]
    return weights


def anchor(backend: Backend, weights: Array, z: Array, seed: int) -> tuple[Array, Array]:
    """Weights whose sums over rows z have a deviation of 1, and biases that bend near a row."""
    some = z[sample_rows(len(z), _ROWS_TO_NORMALISE)]
    deviations = backend.host.product(weights, some.T).std(axis=1)
    # A neuron wired to inputs that seldom vary must not drown the rest when they do.
    lengths = np.sqrt(np.einsum("ij,ij->i", weights, weights))
    weights = weights / np.maximum(deviations, lengths / 10 + 1e-30)[:, None]
    rows = _picks(backend, len(weights), 3, len(z), seed).T
    sums = np.empty(rows.shape)
    for run in runs(len(weights), _ROWS_TO_NORMALISE):  # so that no copy is as large as the weights
        sums[:, run] = [np.einsum("ij,ij->i", weights[run], z[each[run]]) for each in rows]
    at, towards, away = sums[0], sums[1], sums[2]
    # The jitter comes from other rows. Noise could be drawn again from the seed, and taken off.
    return weights, -(at + _JITTER * (towards - away))


def from_pairs(
    backend: Backend, count: int, z: Array, sample: InputSample, seed: int
) -> tuple[Array, Array]:
    """Each neuron goes from -1 at one row to 1 at another, chosen in proportion to how steeply the
    targets change between them (SWIM: Bolager et al., 2023)."""
    assert sample.coding
    assert sample.y is not None
    picks = _picks(backend, count, 2 * _CANDIDATES, len(z), seed)
    firsts, seconds, slopes = picks[:, ::2], picks[:, 1::2], []
    for a, b in zip(firsts.T, seconds.T, strict=True):
        rise = np.abs(sample.coding.encode(sample.y[a]) - sample.coding.encode(sample.y[b]))
        run = np.linalg.norm(z[a] - z[b], axis=1)
        slopes.append(rise.max(axis=1) / np.where(run > 1e-6, run, np.inf))
    odds = np.cumsum(slopes, axis=0)
    drawn = _uniform(backend, count, 1, seed ^ _KINDS)[:, 0] * odds[-1]
    chosen = np.arange(count), (odds < drawn).sum(axis=0)
    a, b = z[firsts[chosen]], z[seconds[chosen]]
    weights = 2 * (b - a) / np.maximum(((b - a) ** 2).sum(axis=1, keepdims=True), 1e-12)
    return weights, -np.einsum("ij,ij->i", weights, (a + b) / 2)


def sparse_neurons(backend: Backend, count: int, guide: Guide, seed: int) -> Array:
    return _uniform(backend, count, 1, seed ^ _KINDS)[:, 0] < guide.sparse_share


def _uniform(backend: Backend, rows: int, cols: int, seed: int) -> Array:
    """In [0, 1)."""
    draws = backend.draw(rows, cols, seed, uniform=True).astype(np.float64)
    return (draws / 12**0.5 + 0.5).clip(0, 1 - 1e-9)


def _picks(backend: Backend, rows: int, cols: int, count: int, seed: int) -> Array:
    return (_uniform(backend, rows, cols, seed ^ _PICKS) * count).astype(int)
