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
        """The extent of blocks side by side."""
        if len(extents) == 1:
            return extents[0]
        width, float64_width, weights, fan_in, operations, unit_width = zip(*extents, strict=True)
        sums = sum(width), sum(float64_width), sum(weights)
        return cls(*sums, max(fan_in), sum(operations), max(unit_width))

    @property
    def can_quantize(self) -> bool:
        return self.fan_in <= MAX_ROUNDED_INPUTS

    def row_bytes(self, precision: str) -> int:
        narrow = (self.width - self.float64_width) * np.dtype(precision).itemsize
        return narrow + 8 * self.float64_width

    def tile_rows(self, backend: Backend, precision: str, outputs: int) -> int:
        # The Gram matrix is read and written once for every 4,096 bytes of a column of codes.
        passes = max(backend.best_tile_bytes // (4096 * self.width), 1)
        best = passes * 4096 // np.dtype(precision).itemsize
        # Targets are held three times beside a tile that is held five times: see Sizes.
        most = backend.most_tile_bytes // (self.row_bytes(precision) + 5 * outputs)
        return max(min(best, most, backend.most_tile_rows), 1)


class FeatureMap(Protocol):
    """A block of features. Feature j of a row is ``offset[j] + step[j] * code[j]``."""

    kind: ClassVar[str]  # its name in a model file

    @property
    def offset(self) -> Array: ...

    @property
    def step(self) -> Array: ...

    @property
    def precision(self) -> str:
        """The type of the codes."""

    @property
    def extent(self) -> Extent: ...

    @property
    def fill(self) -> Array | None:
        """What a missing value of each input counts as, or None if gaps are refused."""

    @property
    def saturates(self) -> bool:
        """Whether a feature can be far above its highest code."""

    @property
    def parameters(self) -> Fields:
        """The estimator parameters that describe this block."""

    def encode(self, backend: Backend, x: DeviceArray, out: DeviceArray | None) -> DeviceArray:
        """The codes of each row of x. Raises NotFiniteError if an input is not finite."""

    def select(self, units: slice) -> tuple[Array, Self]:
        """The columns of some neurons or filters, and a block of those alone."""

    def dequantized(self, precision: str) -> "FeatureMap":
        """The same features in floating point."""

    def to_onnx(self, x: Tensor) -> Tensor:
        """The codes, as float64."""

    def write(self) -> Fields: ...

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        """The inverse of `write`, for inputs of this shape."""


class FeatureSpec(Protocol):
    """How to draw a block, for inputs of any shape."""

    def extent(self, shape: tuple[int, ...]) -> Extent: ...

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> FeatureMap: ...
