"""The inputs themselves as features: an RVFL network's direct links, or the caller's own H."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ..._backend import Backend
from ..._onnx.graph import Tensor
from ..._record import Fields, Record
from ..._types import Array, DeviceArray
from ..drawing.sample import InputSample
from ..feature_map import Extent
from ..scales.scaling import Scaling

# In float64 a link costs as much as eight neurons, and this many are a small part of the whole.
_MAX_UNROUNDED_LINKS = 64


@dataclass(frozen=True, eq=False)
class Identity:
    """A block of the inputs: ``(x - centre) / scale`` in float64, or with no scaling, x itself.

    Inputs that are not scaled keep their own precision.
    """

    kind: ClassVar[str] = "identity"
    saturates: ClassVar[bool] = False

    columns: range
    precision: str = "float64"
    scaling: Scaling | None = None  # of all the inputs

    @property
    def offset(self) -> Array:
        return np.zeros(len(self.columns))

    @property
    def step(self) -> Array:
        return np.ones(len(self.columns))

    @property
    def extent(self) -> Extent:
        return Extent(len(self.columns), len(self.columns) if self.scaling else 0)

    @property
    def fill(self) -> Array | None:
        return self.scaling.fill if self.scaling else None

    @property
    def parameters(self) -> Fields:
        return {"direct_links": True}

    def encode(self, backend: Backend, x: DeviceArray, out: DeviceArray | None) -> DeviceArray:
        columns = slice(self.columns.start, self.columns.stop)
        x = x[:, columns]
        if self.scaling:
            centre, scale = self.scaling.centre[columns], self.scaling.scale[columns]
            x = (x - backend.to_device(centre)) / backend.to_device(scale)
        if self.precision != "int8":
            backend.require_finite(x)
        if out is None:
            return x if x.dtype == self.precision else x.astype(self.precision)
        out[...] = x
        return out

    def select(self, units: slice) -> tuple[Array, Self]:
        return np.arange(units.start, units.stop), replace(self, columns=self.columns[units])

    def dequantized(self, precision: str) -> Self:
        return self if self.scaling else replace(self, precision=precision)

    def to_onnx(self, x: Tensor) -> Tensor:
        return (x - self.scaling.centre) / self.scaling.scale if self.scaling else x

    def write(self) -> Fields:
        assert self.scaling
        return self.scaling.write()

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        return cls(range(math.prod(shape)), scaling=Scaling.read(record, math.prod(shape)))


@dataclass(frozen=True, eq=False)
class RoundedIdentity:
    """A block of the scaled inputs, rounded to 8-bit codes that saturate."""

    kind: ClassVar[str] = "rounded_identity"
    precision: ClassVar[str] = "int8"
    saturates: ClassVar[bool] = True

    exact: Identity
    offset: Array
    step: Array

    @property
    def extent(self) -> Extent:
        return Extent(len(self.step))

    @property
    def fill(self) -> Array | None:
        return self.exact.fill

    @property
    def parameters(self) -> Fields:
        return self.exact.parameters

    def encode(self, backend: Backend, x: DeviceArray, out: DeviceArray | None) -> DeviceArray:
        out = backend.xp.empty((len(x), len(self.step)), np.int8) if out is None else out
        assert self.exact.scaling
        columns = slice(self.exact.columns.start, self.exact.columns.stop)
        centre, scale, _ = self.exact.scaling
        terms = np.array([centre[columns], scale[columns], self.offset, 1 / self.step])
        backend.round_columns(x[:, columns], terms, out)
        return out

    def select(self, units: slice) -> tuple[Array, Self]:
        columns, exact = self.exact.select(units)
        return columns, replace(self, exact=exact, offset=self.offset[units], step=self.step[units])

    def dequantized(self, precision: str) -> Identity:
        return self.exact

    def to_onnx(self, x: Tensor) -> Tensor:
        codes = (self.exact.to_onnx(x) - self.offset) * (1 / self.step)
        return codes.apply("Round").apply("Clip", -128, 127)

    def write(self) -> Fields:
        return {**self.exact.write(), "offset": self.offset, "step": self.step}

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        size = math.prod(shape)
        return cls(
            Identity.read(record, shape),
            record.array("offset", size),
            record.array("step", size, positive=True),
        )


@dataclass(frozen=True)
class DirectLinks:
    """The settings from which a block of the scaled inputs is drawn."""

    gain: float = 1.0  # it divides their penalty by its square
    may_round: bool = False  # to 8 bits with the neurons, if the inputs are many

    def extent(self, shape: tuple[int, ...]) -> Extent:
        return Extent(math.prod(shape), math.prod(shape))

    def draw(
        self, backend: Backend, sample: InputSample, precision: str
    ) -> Identity | RoundedIdentity:
        scaling = sample.scaling._replace(scale=sample.scaling.scale / self.gain)
        exact = Identity(range(sample.x.shape[1]), scaling=scaling)
        if not self.may_round or precision != "int8" or len(exact.columns) <= _MAX_UNROUNDED_LINKS:
            return exact
        ranges = np.array([sample.columns.low, sample.columns.high])
        low, high = (ranges - scaling.centre) / scaling.scale
        # About a quarter of the range is spare at each end, as for neurons.
        spans = 1.5 * np.maximum(high - low, 1)
        # Steps are powers of √2, as for neurons, so that H Hᵀ is a sum of a few integer matrices.
        spans = 2 ** (np.round(2 * np.log2(spans)) / 2)
        return RoundedIdentity(exact, (low + high) / 2, spans / 255)
