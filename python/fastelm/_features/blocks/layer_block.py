"""What the blocks that a backend computes from a layer of weights have in common."""

from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from ..._backend import Backend
from ..._backend.layers import BYTE_LEVELS, PRECISIONS, SMALL_WEIGHT, Layer
from ..._record import Fields, Record
from ..._types import Array, DeviceArray

AnyLayer = TypeVar("AnyLayer", bound=Layer)


@dataclass(frozen=True, eq=False)
class LayerBlock(Generic[AnyLayer]):
    """The base of blocks that wrap a backend's `Layer`. `FeatureMap` documents its methods."""

    layer: AnyLayer

    @property
    def offset(self) -> Array:
        return self.layer.offset

    @property
    def step(self) -> Array:
        return self.layer.step

    @property
    def precision(self) -> str:
        return self.layer.precision

    def encode(self, backend: Backend, x: DeviceArray, out: DeviceArray | None) -> DeviceArray:
        return backend.encode(self.layer, x, out)

    def dequantized(self, precision: str) -> Self:
        step = np.ones_like(self.step)
        return self._changed(precision=precision, offset=0 * step, step=step)

    def _changed(self, **fields: Any) -> Self:
        """Return a copy of the block with these fields of its layer replaced."""
        return replace(self, layer=replace(self.layer, **fields))

    def _write_codes(self) -> Fields:
        """Return the stored fields that say how the layer rounds, and what its codes stand for."""
        return {
            "precision": self.precision,
            "offset": self.offset,
            "step": self.step,
            "weight_levels": self.layer.weight_levels,
        }

    @staticmethod
    def _read_codes(record: Record, width: int) -> Fields:
        """Return the checked fields of `_write_codes`, as keyword arguments for a `Layer`."""
        return {
            "precision": record.choice("precision", PRECISIONS),
            "offset": record.array("offset", width),
            "step": record.array("step", width, positive=True),
            "weight_levels": record.choice("weight_levels", (SMALL_WEIGHT, BYTE_LEVELS)),
        }
