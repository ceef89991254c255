"""What the blocks that are computed on the host, whatever the device, have in common."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from ... import _cpu
from ..._backend import Backend
from ..._backend.arrays import aligned
from ..._backend.layers import PRECISIONS
from ..._record import Fields, Record
from ..._types import Array, DeviceArray
from ..feature_map import Extent

TOP_CODE = 124  # short of a saturated one, and a multiple of 4, as coarse codes need
_CODE_COST = 400  # the int8 operations that take as long as one code


@dataclass(frozen=True, eq=False)
class HostBlock:
    """The base of blocks that a native CPU layer computes. `FeatureMap` documents its methods."""

    saturates: ClassVar[bool] = False

    precision: str
    step: Array
    _compiled: list[_cpu.Layer] = field(default_factory=list, init=False, repr=False)

    @property
    def offset(self) -> Array:
        return np.zeros(len(self.step))

    @property
    def extent(self) -> Extent:
        return extent_of(len(self.step))

    def encode(self, backend: Backend, x: DeviceArray, out: DeviceArray | None) -> DeviceArray:
        """Compute the rows' codes on the CPU, and return them on the backend's device."""
        if not self._compiled:
            self._compiled.append(self._compile(np.dtype(self.precision).itemsize))
        in_place = out is not None and backend is backend.host
        codes = out if in_place else np.empty((len(x), len(self.step)), self.precision)
        backend.host.run_layer(self._compiled[0], backend.to_host(x), codes)
        if out is None or in_place:
            return backend.to_device(codes)
        out[...] = backend.to_device(codes)
        return out

    def dequantized(self, precision: str) -> Self:
        return replace(self, precision=precision)

    def scaled(self, gain: float) -> Self:
        """Return a copy with features `gain` times as large, and the same codes.

        That divides the block's penalty by the square of `gain`.
        """
        return replace(self, step=gain * self.step)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_compiled": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({name: aligned(value) for name, value in state.items()})

    def _compile(self, code_bytes: int) -> _cpu.Layer:
        """Return the native layer that computes this block, as codes of `code_bytes` bytes."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class ThresholdBlock(HostBlock):
    """The base of blocks in which each feature compares one input with thresholds."""

    fill: Array
    inputs: Array

    def _write_shared(self) -> Fields:
        """Return the stored fields that all threshold blocks have."""
        return {name: getattr(self, name) for name in ("precision", "fill", "inputs", "step")}

    @staticmethod
    def _read_shared(record: Record, n_inputs: int) -> tuple[str, Array, Array, Array]:
        """Return the checked precision, step, fill and inputs, in the constructor's order."""
        inputs = record.array("inputs", None, dtype=np.int32)
        record.require(inputs.min() >= 0 and inputs.max() < n_inputs, "inputs")
        step = record.array("step", len(inputs), positive=True)
        return record.choice("precision", PRECISIONS), step, record.array("fill", n_inputs), inputs


def extent_of(width: int) -> Extent:
    """Return the size of a host block of `width` features."""
    return Extent(width, operations=_CODE_COST * width)
