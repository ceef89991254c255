"""What the rest of the pipeline knows of a block of features."""

from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from .._backend import Backend
from .._backend.layers import MAX_ROUNDED_INPUTS
from .._onnx.graph import Tensor
from .._record import Fields, Record
from .._types import Array, DeviceArray
from .drawing.sample import InputSample


class Extent(NamedTuple):
    """The size of some features, which is known before they are drawn."""

    width: int
    float64_width: int = 0  # of those, the ones that are float64 in every precision
    weights: int = 0
    fan_in: int = 0  # inputs to one neuron or filter
    operations: float = 0  # to compute one row
    unit_width: int = 1  # features from one neuron or filter

    @classmethod
    def total(cls, extents: list["Extent"]) -> "Extent":
        """Return the extent of blocks side by side."""
        if len(extents) == 1:
            return extents[0]
        width, float64_width, weights, fan_in, operations, unit_width = zip(*extents, strict=True)
        return cls(
            width=sum(width),
            float64_width=sum(float64_width),
            weights=sum(weights),
            fan_in=max(fan_in),
            operations=sum(operations),
            unit_width=max(unit_width),
        )

    @property
    def can_quantize(self) -> bool:
        """Return whether a neuron has few enough inputs for its sum to be taken in 8 bits."""
        return self.fan_in <= MAX_ROUNDED_INPUTS

    def row_bytes(self, precision: str) -> int:
        """Return the bytes that one row's codes take in this precision."""
        narrow = (self.width - self.float64_width) * np.dtype(precision).itemsize
        return narrow + 8 * self.float64_width

    def tile_rows(self, backend: Backend, precision: str, outputs: int) -> int:
        """Return the quickest number of rows for a tile, within the backend's limits."""
        # The Gram matrix is read and written once for every 4,096 bytes of a column of codes.
        passes = max(backend.best_tile_bytes // (4096 * self.width), 1)
        best_rows = passes * 4096 // np.dtype(precision).itemsize
        # Targets are held three times beside a tile that is held five times: see Sizes.
        rows_that_fit = backend.max_tile_bytes // (self.row_bytes(precision) + 5 * outputs)
        return max(min(best_rows, rows_that_fit, backend.max_tile_rows), 1)


class FeatureMap(Protocol):
    """A block of features. Feature j of a row is ``offset[j] + step[j] * code[j]``."""

    kind: ClassVar[str]  # its name in a model file

    @property
    def offset(self) -> Array:
        """Return the value of each feature when its code is 0."""

    @property
    def step(self) -> Array:
        """Return how much each feature rises when its code rises by 1."""

    @property
    def precision(self) -> str:
        """Return the type of the codes: "int8", "float32" or "float64"."""

    @property
    def extent(self) -> Extent:
        """Return the block's size, and the cost of computing it."""

    @property
    def fill(self) -> Array | None:
        """Return what a missing value of each input counts as, or None if gaps are not filled."""

    @property
    def saturates(self) -> bool:
        """Return whether a feature can be far above what its highest code stands for."""

    @property
    def parameters(self) -> Fields:
        """Return the estimator parameters that describe this block."""

    def encode(self, backend: Backend, x: DeviceArray, out: DeviceArray | None) -> DeviceArray:
        """Return the codes of each row of x, written to `out` if it is given.

        Raise NotFiniteError if an input is not finite.
        """

    def select(self, units: slice) -> tuple[Array, Self]:
        """Return the columns of some neurons or filters, and a block of those alone."""

    def dequantized(self, precision: str) -> "FeatureMap":
        """Return a block that gives the same features in floating point."""

    def to_onnx(self, x: Tensor) -> Tensor:
        """Add the block to the ONNX graph of x, and return its codes as float64."""

    def write(self) -> Fields:
        """Return the fields that store the block in a model file."""

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        """Return the block that `write` stored, for inputs of this shape."""


class FeatureSpec(Protocol):
    """The settings from which a block is drawn, for inputs of any shape."""

    def extent(self, shape: tuple[int, ...]) -> Extent:
        """Return the size of the block that would be drawn for inputs of this shape."""

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> FeatureMap:
        """Draw a block with codes in `precision` for inputs like the sample, and return it."""
