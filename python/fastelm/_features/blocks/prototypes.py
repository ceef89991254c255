"""Neurons on an earlier block's codes. Each fires for rows that resemble one training row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from ..._backend import Backend
from ..._backend.layers import BYTE_LEVELS, SMALL_WEIGHT, DenseLayer
from ..._onnx.graph import Tensor
from ..._onnx.layers import dense_codes
from ..._record import Fields, Record
from ..._types import Array, DeviceArray
from ..feature_map import Extent
from .dense import dense_extent

_FIRING_SHARE = 0.15  # of the pairs of rows, whose cosine passes the threshold
_CODE_STEP = 0.5 / 255  # codes then level off at a cosine of 0.8: few rows are nearer
_WEIGHT_DEVIATION = SMALL_WEIGHT / 2.7  # so that under one weight in a hundred is clipped


@dataclass(frozen=True, eq=False)
class Embedding:
    """A linear map of a block's codes: ``projection @ (codes - centre)``, rounded to 8 bits."""

    centre: Array
    projection: Array  # (dimensions, codes), in float32

    @cached_property
    def layer(self) -> DenseLayer:
        """Return the layer with which a backend computes the embedding."""
        dimensions, n_codes = self.projection.shape
        return DenseLayer(
            precision="int8",
            offset=np.zeros(dimensions),
            step=np.ones(dimensions),
            centre=self.centre,
            scale=np.ones(n_codes),
            weights=self.projection,
            bias=np.zeros(dimensions),
            activation="identity",
            input_digits=1,
            weight_levels=BYTE_LEVELS,
        )


@dataclass(frozen=True, eq=False)
class Prototypes:
    """A feature is ``max(weights @ e / (length |e|) - threshold, 0)²``, for a row's embedding e.

    A row of weights is about `length` long, so the first term is a cosine.
    """

    kind: ClassVar[str] = "prototypes"
    precision: ClassVar[str] = "int8"
    fill: ClassVar[None] = None
    saturates: ClassVar[bool] = False

    embedding: Embedding
    weights: Array  # (neurons, dimensions), in int8
    length: float
    threshold: float
    code_step: float

    @classmethod
    def of(cls, embedding: Embedding, embedded: Array, threshold: float) -> Self:
        """Return a neuron for each of some embedded rows."""
        length = _WEIGHT_DEVIATION * embedded.shape[1] ** 0.5
        weights = np.rint(length * _directions(embedded)).clip(-SMALL_WEIGHT, SMALL_WEIGHT)
        return cls(embedding, weights.astype(np.int8), length, threshold, _CODE_STEP)

    @classmethod
    def joined(cls, blocks: list[Self]) -> Self:
        """Return one block with the neurons of several, which share their embedding."""
        return replace(blocks[0], weights=np.concatenate([block.weights for block in blocks]))

    @cached_property
    def layer(self) -> DenseLayer:
        """Return the layer with which a backend computes the neurons from the embedding."""
        count, dimensions = self.weights.shape
        return DenseLayer(
            precision="int8",
            offset=self.offset * self.length**2,
            step=self.step * self.length**2,
            centre=np.zeros(dimensions),
            scale=np.ones(dimensions),
            weights=self.weights,
            bias=np.full(count, -self.threshold * self.length),
            activation="squared_relu",
            input_digits=1,
            normalises=True,
            weight_levels=SMALL_WEIGHT,
        )

    @property
    def offset(self) -> Array:
        return 128 * self.step

    @property
    def step(self) -> Array:
        return np.full(len(self.weights), self.code_step)

    @property
    def extent(self) -> Extent:
        count, dimensions = self.weights.shape
        n_codes = len(self.embedding.centre)
        both = Extent.total([dense_extent(n_codes, dimensions), dense_extent(dimensions, count)])
        return both._replace(width=count)

    @property
    def parameters(self) -> Fields:
        return {}

    def encode(self, backend: Backend, x: DeviceArray, out: DeviceArray | None) -> DeviceArray:
        """Return the codes of each row, from those of the block before."""
        return backend.encode(self.layer, backend.encode(self.embedding.layer, x), out)

    def select(self, units: slice) -> tuple[Array, Self]:
        return np.arange(units.start, units.stop), replace(self, weights=self.weights[units])

    def dequantized(self, precision: str) -> Self:
        """Return the block unchanged, since its read-out was fitted to these very roundings."""
        return self

    def to_onnx(self, x: Tensor) -> Tensor:
        return dense_codes(dense_codes(x, self.embedding.layer), self.layer)

    def write(self) -> Fields:
        return {
            "centre": self.embedding.centre,
            "projection": self.embedding.projection,
            "weights": self.weights,
            "length": self.length,
            "threshold": self.threshold,
            "code_step": self.code_step,
        }

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        """Return the block that `write` stored. `shape` is that of the earlier block's codes."""
        projection = record.array("projection", None, *shape, dtype=np.float32)
        return cls(
            Embedding(record.array("centre", *shape), projection),
            record.array("weights", None, len(projection), dtype=np.int8),
            record.number("length", minimum=1),
            record.number("threshold"),
            record.number("code_step", minimum=1e-30),
        )


def firing_threshold(embedded: Array) -> float:
    """Return the cosine that only the more alike pairs of some embedded rows pass."""
    directions = _directions(embedded)
    return float(np.quantile(directions @ directions.T, 1 - _FIRING_SHARE))


def _directions(embedded: Array) -> Array:
    """Return embedded rows as float32 vectors of length 1. A row of zeros stays as it is."""
    rows = embedded.astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1)
