"""Projects every row's codes, once, on the few directions in which prototypes compare rows."""

from typing import NamedTuple

import numpy as np

from ..._design.design import Design
from ..._features.blocks.prototypes import Embedding
from ..._features.network import Network
from ..._features.scales.quantization import HIGHEST_CODE
from ..._input.sampling import row_numbers
from ..._types import Array, DeviceArray

_ROWS_PER_DIMENSION = 8  # for the principal axes, which need not be exact
_MIN_ROWS = 2048  # for those axes, however few they are
_LENGTH_ROWS = 256  # these give the typical length of a projection to within a few percent
_SPARE_AXES = 32  # so that one round of subspace iteration finds the wanted ones
# The variances of the axes are made to fall as this power of their rank. With 0, the weakest would
# count for as much as the strongest; and those of pixels fall so fast that a few would decide.
_VARIANCE_DECAY = 0.5
_SCORES_LENGTH = 0.3  # beside principal components of length 1
_CODE_DEVIATION = 127 / 6  # a row may be twice as long as most, and still seldom saturate
_MIN_RELATIVE_VARIANCE = 1e-9  # of the largest variance: a weaker axis is mere rounding


class Embedded(NamedTuple):
    """The rows' coordinates in the embedding, and their scores under some networks."""

    codes: DeviceArray  # (rows, dimensions), in int8
    scores: list[Array]  # of each network


def fit_embedding(design: Design, ridge: Network, dimensions: int, seed: int) -> Embedding:
    """Return a projection on partly whitened principal axes, and on the scores of a ridge.

    A random rotation then gives all the dimensions one variance, so that one step rounds them all.
    """
    backend = design.backend
    random = np.random.default_rng(seed)
    n_rows = min(max(_ROWS_PER_DIMENSION * dimensions, _MIN_ROWS), 2 * design.tile_rows)
    index = row_numbers(design.data.sample_index(n_rows), design.count)
    sample = _CentredCodes(design, index)
    axes = _principal_axes(sample, dimensions, random)
    principal = _scaled_to_length(sample, design.features.step[:, None] * axes, 1)

    on_scores = ridge.for_codes[0] / np.abs(ridge.for_codes[0]).max(axis=0).clip(1e-300)
    on_scores /= sample.times(on_scores).std(axis=0).clip(1e-150)
    directions = np.hstack([principal, _scaled_to_length(sample, on_scores, _SCORES_LENGTH)])

    # With very many outputs, this also brings the directions to a number that is affordable.
    count = min(directions.shape[1], 2 * dimensions)
    rotation = np.linalg.qr(random.standard_normal((directions.shape[1], count)))[0]
    projection = backend.host.product(directions, rotation)
    projection = _scaled_to_length(sample, projection, _CODE_DEVIATION * count**0.5)
    return Embedding(sample.centre, np.ascontiguousarray(projection.T, np.float32))


def embed(designs: list[Design], embedding: Embedding, networks: list[Network]) -> Embedded:
    """Return the embedding and the scores of the designs' rows, from one pass over their codes."""
    backend = designs[0].backend
    n_rows = sum(design.count for design in designs)
    coefs, intercepts = zip(*(network.for_codes for network in networks), strict=True)
    coef, intercept = np.hstack(coefs), np.concatenate(intercepts)
    codes = backend.xp.empty((n_rows, len(embedding.projection)), np.int8)
    scores = np.empty((n_rows, len(intercept)))
    start = 0
    for design in designs:
        for index in design.passing("embedding"):
            tile = design.tile(index)
            rows = slice(start, start + len(tile))
            backend.encode(embedding.layer, tile.parts[0], codes[rows])
            scores[rows] = tile.times(backend, coef) + intercept
            start = rows.stop
    return Embedded(codes, [part.copy() for part in np.hsplit(scores, len(networks))])


class _CentredCodes:
    """The codes of some rows less their mean, as an operator, so that they are never widened."""

    def __init__(self, design: Design, index: Array) -> None:
        self.backend = design.backend
        self.step = design.features.step[:, None]
        self.codes = design.tile(index).parts[0]
        self.centre = self.backend.to_host(self.backend.moments(self.codes, None)[0]) / len(index)

    def times(self, factors: Array, rows: slice = slice(None)) -> Array:
        """Return ``(codes[rows] - centre) @ factors``, with the factors rounded to 8 bits."""
        whole, units = _rounded_to_bytes(factors)
        return (self.backend.product(self.codes[rows], whole) - self.centre @ whole) * units

    def transposed_times(self, factors: Array) -> Array:
        """Return ``(codes - centre).T @ factors``, with the factors rounded to 8 bits."""
        whole, units = _rounded_to_bytes(factors)
        product = self.backend.product(self.codes.T, whole)
        product -= np.outer(self.centre, whole.sum(axis=0))
        product *= units
        return product


def _rounded_to_bytes(factors: Array) -> tuple[Array, Array]:
    """Return the factors as whole numbers that fit a byte, and the unit of each column.

    A product with those is four times as quick. The axes need no more digits, since any directions
    near them do as well.
    """
    largest = np.maximum(factors.max(axis=0), -factors.min(axis=0))
    units = largest.clip(1e-300) / HIGHEST_CODE
    whole = np.divide(factors, units, order="C")
    return np.rint(whole, out=whole), units


def _principal_axes(sample: _CentredCodes, count: int, random: np.random.Generator) -> Array:
    """Return at most `count` principal axes, partly whitened, as (features, axes)."""
    n_rows, n_features = sample.codes.shape
    picks = random.permutation(n_rows)[: min(count + _SPARE_AXES, n_features)]
    rows = (sample.backend.to_host(sample.codes[picks]) - sample.centre).T * sample.step
    # Rows already lean toward the principal axes, so they save half a round of the iteration.
    projected = _orthonormal(sample, sample.times(sample.step * rows))
    basis = _orthonormal(sample, sample.step * sample.transposed_times(projected))
    variances, rotation = _spectrum(sample, sample.times(sample.step * basis))
    return sample.backend.host.product(basis, rotation[:, :count] * _whitening(variances[:count]))


def _whitening(variances: Array) -> Array:
    """Return a factor for each axis, which slows the variances' fall to `_VARIANCE_DECAY`."""
    if len(variances) == 1:
        return np.ones(1)
    ranks = np.arange(1, len(variances) + 1)
    # With these weights, each doubling of the rank counts alike.
    decay = -np.polyfit(np.log(ranks), np.log(variances), 1, w=ranks**-0.5)[0]
    return variances ** ((_VARIANCE_DECAY / max(decay, _VARIANCE_DECAY) - 1) / 2)


def _spectrum(sample: _CentredCodes, columns: Array) -> tuple[Array, Array]:
    """Return the eigenvalues of ``columnsᵀ columns``, largest first, and their eigenvectors.

    Those that are mere rounding are dropped.
    """
    values, vectors = np.linalg.eigh(sample.backend.host.product(columns.T, columns))
    count = max(np.count_nonzero(values > _MIN_RELATIVE_VARIANCE * values[-1]), 1)
    return values[::-1][:count].clip(1e-300), vectors[:, ::-1][:, :count]


def _orthonormal(sample: _CentredCodes, columns: Array) -> Array:
    """Return an orthonormal basis for the span of the columns."""
    values, vectors = _spectrum(sample, columns)
    return sample.backend.host.product(columns, vectors / values**0.5)


def _scaled_to_length(sample: _CentredCodes, directions: Array, length: float) -> Array:
    """Return the directions, scaled so that a row's projection typically has this length."""
    stride = max(len(sample.codes) // _LENGTH_ROWS, 1)
    projected = sample.times(directions, slice(None, None, stride))
    return directions * (length / max(float(projected.var(axis=0).sum()) ** 0.5, 1e-20))
