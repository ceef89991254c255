"""The inputs themselves as features: an RVFL network's direct links, or the caller's own H."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from .._backend import Backend, NotFiniteError
from .._onnx.graph import Tensor
from .._record import Fields, Record
from .._types import Array, DeviceArray
from .feature_map import Extent
from .sample import InputSample
from .scaling import Scaling


@dataclass(frozen=True, eq=False)
class Identity:
    """``(x - centre) / scale`` in float64, or with no scaling, x in its own precision."""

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

    def encode(self, backend: Backend, x: DeviceArray) -> DeviceArray:
        own = slice(self.columns.start, self.columns.stop)
        x = x[:, own]
        if self.scaling:
            centre, scale = self.scaling.centre[own], self.scaling.scale[own]
            x = (x - backend.to_device(centre)) / backend.to_device(scale)
        if self.precision != "int8" and not backend.xp.isfinite(x).all():
            raise NotFiniteError
        return x if x.dtype == self.precision else x.astype(self.precision)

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


@dataclass(frozen=True)
class DirectLinks:
    gain: float = 1.0  # it divides their penalty by its square

    def extent(self, shape: tuple[int, ...]) -> Extent:
        return Extent(math.prod(shape), math.prod(shape))

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> Identity:
        scaling = sample.scaling._replace(scale=sample.scaling.scale / self.gain)
        return Identity(range(sample.x.shape[1]), scaling=scaling)
