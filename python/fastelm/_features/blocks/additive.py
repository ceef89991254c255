"""A curve for each input alone: ramps between its quantiles. An indicator is its own one ramp."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ... import _cpu
from ..._backend import Backend
from ..._input.names import InputNames
from ..._input.sampling import sample_rows
from ..._onnx.graph import Tensor
from ..._record import Fields, Record
from ..._types import Array
from ..drawing.sample import InputSample
from ..feature_map import Extent
from ..scales.distinct import real_steps
from .host_block import TOP_CODE, ThresholdBlock, extent_of

_MAX_RAMPS = 24  # of an input: each then has 4% of the rows
_RAMPS = 512  # in all, as far as each input can still have one
_ROWS = 2048  # that place the knots


@dataclass(frozen=True, eq=False)
class Additive(ThresholdBlock):
    kind: ClassVar[str] = "additive"

    ends: Array  # where each ramp leaves 0, and where it reaches its top

    @classmethod
    def of(
        cls, x: Array, fill: Array, room: int, ranges: tuple[Array, Array] | None = None
    ) -> Self:
        """At most `room` ramps of height 1, placed by some rows."""
        ordered = np.sort(x.T.astype(np.float64), axis=1)
        if ranges:
            ordered = np.column_stack([ranges[0], ordered[:, 1:-1], ranges[1]])
        is_new = np.column_stack([np.ones(len(ordered), bool), real_steps(ordered)])
        ordered = np.maximum.accumulate(np.where(is_new, ordered, -np.inf), axis=1)
        steps = np.count_nonzero(is_new, axis=1) - 1
        most = next(m for m in range(_MAX_RAMPS, 0, -1) if steps.clip(max=m).sum() <= room)
        # A third of the knots follow the values and not the rows, or a tail would be one ramp.
        spans = (ordered - ordered[:, :1]) / np.ptp(ordered, axis=1, keepdims=True).clip(1e-300)
        progress = (spans + np.linspace(0, 2, ordered.shape[1])) / 3
        marks = np.linspace(0, 1 - 1e-12, most + 1)
        knots = [
            np.unique(
                row if n <= most else row[np.searchsorted(along, marks).clip(max=len(row) - 1)]
            )
            for row, along, n in zip(ordered, progress, steps, strict=True)
        ]
        if not steps.any():
            knots[0] = knots[0] + [0, 1 + abs(knots[0][0])]
        inputs = np.repeat(np.arange(len(knots), dtype=np.int32), [len(each) - 1 for each in knots])
        ends = np.hstack([[each[:-1], each[1:]] for each in knots])
        return cls("float64", np.full(len(inputs), 1 / TOP_CODE), fill, inputs, ends)

    @property
    def parameters(self) -> Fields:
        return {"additive": True}

    @property
    def tested_inputs(self) -> list[list[int]]:
        """The one input of each ramp."""
        return self.inputs[:, None].tolist()

    def feature_names(self, inputs: InputNames) -> list[str]:
        """Return a name for each ramp, such as "age from 30 to 45"."""
        ramps = zip(self.inputs.tolist(), *self.ends.tolist(), strict=True)
        return [inputs.ramp(number, low, high) for number, low, high in ramps]

    def select(self, units: slice) -> tuple[Array, Self]:
        some = replace(
            self, inputs=self.inputs[units], step=self.step[units], ends=self.ends[:, units]
        )
        return np.arange(units.start, units.stop), some

    def to_onnx(self, x: Tensor) -> Tensor:
        rises = (x.along("Gather", self.inputs, axis=1) - self.ends[0]) * self._gain
        rises = rises.astype(np.float64 if self.precision == "float64" else np.float32)
        codes = rises.apply("Clip", 0, TOP_CODE)
        return (codes.apply("Round") if self.precision == "int8" else codes).astype(np.float64)

    def write(self) -> Fields:
        return {**self._write_shared(), "ends": self.ends}

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        shared = cls._read_shared(record, math.prod(shape))
        ends = record.array("ends", 2, len(shared[-1]))
        record.require((ends[1] > ends[0]).all(), "ends")
        return cls(*shared, ends)

    @property
    def _gain(self) -> Array:
        return TOP_CODE / (self.ends[1] - self.ends[0]).clip(1e-300)

    def _compile(self, code_bytes: int) -> _cpu.Layer:
        low = self.ends[0].copy()
        return _cpu.ramp_layer(code_bytes, len(self.fill), self.inputs, low, self._gain, TOP_CODE)


@dataclass(frozen=True)
class AdditiveSpec:
    gain: float = 1.0  # the height of a ramp
    room: int | None = None  # for ramps beyond each input's first; None for the default

    def extent(self, shape: tuple[int, ...]) -> Extent:
        """At most."""
        size = math.prod(shape)
        most = max(_RAMPS, size) if self.room is None else size + self.room
        return extent_of(min(_MAX_RAMPS * size, most))

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> Additive:
        x = sample.x[sample_rows(len(sample.x), _ROWS)]
        ends = (sample.columns.low, sample.columns.high)
        block = Additive.of(x, sample.scaling.fill, self.extent(sample.shape).width, ends)
        return block.dequantized(precision).scaled(self.gain)
