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
from ..scales.distinct import are_distinct_steps
from .host_block import TOP_CODE, ThresholdBlock, extent_of

_MAX_RAMPS_PER_INPUT = 24  # each ramp then has 4% of the rows
_DEFAULT_TOTAL_RAMPS = 512  # exceeded only so that every input can have one
_KNOT_SAMPLE_ROWS = 2048  # the rows that place the knots


@dataclass(frozen=True, eq=False)
class Additive(ThresholdBlock):
    """A block of ramps, each of which rises from 0 to its top as one input passes two knots."""

    kind: ClassVar[str] = "additive"

    ends: Array  # where each ramp leaves 0, and where it reaches its top

    @classmethod
    def of(
        cls, x: Array, fill: Array, room: int, ranges: tuple[Array, Array] | None = None
    ) -> Self:
        """Return at most `room` ramps of height 1, with knots placed by the rows x.

        `ranges` holds each input's lowest and highest value, to use in place of those in x.
        """
        knots = _place_knots(x, room, ranges)
        ramp_counts = [len(input_knots) - 1 for input_knots in knots]
        inputs = np.repeat(np.arange(len(knots), dtype=np.int32), ramp_counts)
        ends = np.hstack([[input_knots[:-1], input_knots[1:]] for input_knots in knots])
        return cls("float64", np.full(len(inputs), 1 / TOP_CODE), fill, inputs, ends)

    @property
    def parameters(self) -> Fields:
        return {"additive": True}

    @property
    def tested_inputs(self) -> list[list[int]]:
        """Return, for each ramp, a list of the one input that it reads."""
        return self.inputs[:, None].tolist()

    def feature_names(self, inputs: InputNames) -> list[str]:
        """Return a name for each ramp, such as "age from 30 to 45"."""
        ramps = zip(self.inputs.tolist(), *self.ends.tolist(), strict=True)
        return [inputs.ramp(number, low, high) for number, low, high in ramps]

    def select(self, units: slice) -> tuple[Array, Self]:
        block = replace(
            self, inputs=self.inputs[units], step=self.step[units], ends=self.ends[:, units]
        )
        return np.arange(units.start, units.stop), block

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
        """Return each ramp's slope, in codes per unit of its input."""
        return TOP_CODE / (self.ends[1] - self.ends[0]).clip(1e-300)

    def _compile(self, code_bytes: int) -> _cpu.Layer:
        low = self.ends[0].copy()
        return _cpu.ramp_layer(code_bytes, len(self.fill), self.inputs, low, self._gain, TOP_CODE)


def _place_knots(x: Array, max_ramps: int, ranges: tuple[Array, Array] | None) -> list[Array]:
    """Return each input's knots in rising order, with at most `max_ramps` intervals in all."""
    ordered = np.sort(x.T.astype(np.float64), axis=1)
    if ranges:
        ordered = np.column_stack([ranges[0], ordered[:, 1:-1], ranges[1]])
    # Values that differ only by rounding are merged.
    is_new = np.column_stack([np.ones(len(ordered), bool), are_distinct_steps(ordered)])
    ordered = np.maximum.accumulate(np.where(is_new, ordered, -np.inf), axis=1)
    step_counts = np.count_nonzero(is_new, axis=1) - 1
    limits = range(_MAX_RAMPS_PER_INPUT, 0, -1)
    per_input = next(limit for limit in limits if step_counts.clip(max=limit).sum() <= max_ramps)

    # A third of the knots follow the values and not the rows, or a tail would be one ramp.
    spans = (ordered - ordered[:, :1]) / np.ptp(ordered, axis=1, keepdims=True).clip(1e-300)
    progress = (spans + np.linspace(0, 2, ordered.shape[1])) / 3
    marks = np.linspace(0, 1 - 1e-12, per_input + 1)
    knots = []
    for values, input_progress, n_steps in zip(ordered, progress, step_counts, strict=True):
        if n_steps <= per_input:
            knots.append(np.unique(values))
        else:
            at_marks = np.searchsorted(input_progress, marks).clip(max=len(values) - 1)
            knots.append(np.unique(values[at_marks]))
    if not step_counts.any():  # every input is constant, but a block needs a feature
        knots[0] = knots[0] + [0, 1 + abs(knots[0][0])]
    return knots


@dataclass(frozen=True)
class AdditiveSpec:
    """The settings from which an `Additive` block is drawn."""

    gain: float = 1.0  # the height of a ramp
    room: int | None = None  # for ramps beyond each input's first; None for the default

    def extent(self, shape: tuple[int, ...]) -> Extent:
        """Return the size of the largest block that could be drawn for inputs of this shape."""
        n_inputs = math.prod(shape)
        if self.room is None:
            max_ramps = max(_DEFAULT_TOTAL_RAMPS, n_inputs)
        else:
            max_ramps = n_inputs + self.room
        return extent_of(min(_MAX_RAMPS_PER_INPUT * n_inputs, max_ramps))

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> Additive:
        x = sample.x[sample_rows(len(sample.x), _KNOT_SAMPLE_ROWS)]
        ranges = (sample.columns.low, sample.columns.high)
        block = Additive.of(x, sample.scaling.fill, self.extent(sample.shape).width, ranges)
        return block.dequantized(precision).scaled(self.gain)
