"""Neurons that are placed by the data: each has its bend near or between training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._backend import Backend
from ..._input.sampling import runs, sample_rows
from ..._types import Array
from .sample import InputSample

# XORed with the seed, these keep each kind of draw apart from the others.
_ROW_STREAM = 0xC2B2AE3D27D4EB4F
_KIND_STREAM = 0x165667B19E3779F9
_WIRE_STREAM = 0x27D4EB2F165667C5

_MAX_WIRES = 4  # of a sparse neuron: a tree of this depth covers most interactions in tables
_ROWS_TO_NORMALISE = 256  # these give a deviation to 5%
_JITTER = 0.15  # of the step between two other rows: a fifth of a deviation
_CANDIDATE_PAIRS = 8  # for each neuron: with two even classes, 255 in 256 get a mixed pair


@dataclass(frozen=True, eq=False)
class Guide:
    """A measure of which directions of the scaled input matter, for drawing neurons along them."""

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
        """Return the rows of `vectors`, stretched along the directions that matter."""
        if self.mixing is None:
            return vectors * self.importance
        return backend.host.product(vectors.astype(np.float64), self.mixing)


def guided_weights(backend: Backend, gaussian: Array, guide: Guide, seed: int) -> Array:
    """Return Gaussian weights shaped by the guide, with some neurons wired to few inputs.

    Dense neurons suit smooth, oblique functions, and sparse ones suit thresholds on columns.
    """
    weights = guide.mix(backend, gaussian)
    sparse = np.flatnonzero(sparse_neurons(backend, len(weights), guide, seed))
    draws = _uniform(backend, len(weights), 1 + _MAX_WIRES, seed ^ _WIRE_STREAM)
    n_wires = 2 + draws[sparse, 0] * (_MAX_WIRES - 1)
    cumulative_importance = np.cumsum(guide.importance)
    weights[sparse] = 0
    for wire in range(_MAX_WIRES):
        neurons = sparse[n_wires >= wire + 1]
        inputs = np.searchsorted(
            cumulative_importance, draws[neurons, 1 + wire] * cumulative_importance[-1]
        )
        weights[neurons, inputs] = gaussian[neurons, inputs]
    return weights


def anchor(backend: Backend, weights: Array, z: Array, seed: int) -> tuple[Array, Array]:
    """Return the weights, rescaled, and biases that put each neuron's bend near a row of z.

    z holds scaled inputs. Each neuron's sum over them gets a deviation of 1.
    """
    subsample = z[sample_rows(len(z), _ROWS_TO_NORMALISE)]
    deviations = backend.host.product(weights, subsample.T).std(axis=1)
    # A neuron wired to inputs that seldom vary must not drown the rest when they do.
    lengths = np.sqrt(np.einsum("ij,ij->i", weights, weights))
    weights = weights / np.maximum(deviations, lengths / 10 + 1e-30)[:, None]
    rows = _pick_rows(backend, len(weights), 3, len(z), seed).T
    sums = np.empty(rows.shape)
    for run in runs(len(weights), _ROWS_TO_NORMALISE):  # so that no copy is as large as the weights
        sums[:, run] = [np.einsum("ij,ij->i", weights[run], z[picked[run]]) for picked in rows]
    at, towards, away = sums[0], sums[1], sums[2]  # at the anchor row, and at two others
    # The jitter comes from other rows. Noise could be drawn again from the seed, and taken off.
    return weights, -(at + _JITTER * (towards - away))


def from_pairs(
    backend: Backend, count: int, z: Array, sample: InputSample, seed: int
) -> tuple[Array, Array]:
    """Return weights and biases of neurons that each go from -1 at one row of z to 1 at another.

    A pair is chosen in proportion to how steeply the targets change between its rows (SWIM: Bolager
    et al., 2023).
    """
    assert sample.coding
    assert sample.y is not None
    picks = _pick_rows(backend, count, 2 * _CANDIDATE_PAIRS, len(z), seed)
    firsts, seconds = picks[:, ::2], picks[:, 1::2]
    slopes = []
    for first, second in zip(firsts.T, seconds.T, strict=True):
        rise = np.abs(
            sample.coding.encode(sample.y[first]) - sample.coding.encode(sample.y[second])
        )
        distance = np.linalg.norm(z[first] - z[second], axis=1)
        slopes.append(rise.max(axis=1) / np.where(distance > 1e-6, distance, np.inf))
    cumulative_slopes = np.cumsum(slopes, axis=0)
    drawn = _uniform(backend, count, 1, seed ^ _KIND_STREAM)[:, 0] * cumulative_slopes[-1]
    chosen = np.arange(count), (cumulative_slopes < drawn).sum(axis=0)
    start, end = z[firsts[chosen]], z[seconds[chosen]]
    squared_distances = ((end - start) ** 2).sum(axis=1, keepdims=True)
    weights = 2 * (end - start) / np.maximum(squared_distances, 1e-12)
    return weights, -np.einsum("ij,ij->i", weights, (start + end) / 2)


def sparse_neurons(backend: Backend, count: int, guide: Guide, seed: int) -> Array:
    """Return a mask of the neurons that `guided_weights` wires to few inputs with this seed."""
    return _uniform(backend, count, 1, seed ^ _KIND_STREAM)[:, 0] < guide.sparse_share


def _uniform(backend: Backend, rows: int, cols: int, seed: int) -> Array:
    """Return a (rows, cols) array of uniform draws in [0, 1)."""
    draws = backend.draw(rows, cols, seed, uniform=True).astype(np.float64)
    return (draws / 12**0.5 + 0.5).clip(0, 1 - 1e-9)


def _pick_rows(backend: Backend, rows: int, cols: int, count: int, seed: int) -> Array:
    """Return a (rows, cols) array of random row numbers below `count`."""
    return (_uniform(backend, rows, cols, seed ^ _ROW_STREAM) * count).astype(int)
