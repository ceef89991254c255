"""Threshold neurons. Each is on for the rows that take the smaller side of a tree's split."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from ... import _cpu
from ..._backend import Backend
from ..._input.names import InputNames
from ..._onnx.graph import Tensor
from ..._record import Fields, Record
from ..._types import Array, DeviceArray
from ..drawing.sample import InputSample
from ..feature_map import Extent
from .host_block import TOP_CODE, ThresholdBlock, extent_of


@dataclass(frozen=True, eq=False)
class Rules(ThresholdBlock):
    """A block of indicators, each of which is on if a row passes every test on a tree's path."""

    kind: ClassVar[str] = "rules"

    thresholds: Array
    parents: Array  # 2 * an earlier rule + the side of its split that leads here; -1 for a root
    sides: Array  # whether it is on to the right of its threshold

    @property
    def n_rules(self) -> int:
        """Return the number of rules."""
        return len(self.step)

    @property
    def parameters(self) -> Fields:
        return {"n_rules": len(self.step)}

    @cached_property
    def paths(self) -> list[list[tuple[int, bool]]]:
        """Return each rule's tests from its root to itself, as (split, whether to be above)."""
        ancestor_paths: list[list[tuple[int, bool]]] = []
        for parent in self.parents.tolist():
            split, side = divmod(parent, 2)
            ancestor_paths.append(
                [] if parent < 0 else [*ancestor_paths[split], (split, bool(side))]
            )
        return [[*path, (rule, bool(self.sides[rule]))] for rule, path in enumerate(ancestor_paths)]

    @cached_property
    def tested_inputs(self) -> list[list[int]]:
        """Return the distinct inputs that each rule depends on, in rising order."""
        return [sorted({int(self.inputs[split]) for split, _ in path}) for path in self.paths]

    def feature_names(self, inputs: InputNames) -> list[str]:
        """Return a name for each rule, such as "age > 60 and city = Oslo"."""
        names = []
        for path in self.paths:
            # A later test of one input on one side is the stricter, so it replaces the earlier.
            tests = {(int(self.inputs[j]), above): float(self.thresholds[j]) for j, above in path}
            conditions = (
                inputs.condition(number, cut, above) for (number, above), cut in tests.items()
            )
            names.append(" and ".join(conditions))
        return names

    def select(self, units: slice) -> tuple[Array, Self]:
        block = _RuleSlice.of(self, units)
        return np.arange(units.start, units.stop), block  # type: ignore[return-value]

    def subset(self, kept: Array) -> "Rules":
        """Return the rules that the mask `kept` marks. It must mark all their ancestors too."""
        new_numbers = np.cumsum(kept) - 1
        parents = self.parents[kept]
        parents = np.where(parents < 0, -1, 2 * new_numbers[parents // 2] + parents % 2)
        return Rules(
            precision=self.precision,
            step=self.step[kept],
            fill=self.fill,
            inputs=self.inputs[kept],
            thresholds=self.thresholds[kept],
            parents=parents.astype(np.int32),
            sides=self.sides[kept],
        )

    def to_onnx(self, x: Tensor) -> Tensor:
        right = (x.along("Gather", self.inputs, axis=1) > self.thresholds).astype(np.float32)
        turns = right.along("Gather", self.parents.clip(0) // 2, axis=1)
        is_root = self.parents < 0
        parent_sides = self.parents % 2
        # This is 1 at a root, and where the row takes the side of the parent that leads here.
        signs = np.where(is_root, 0, 2 * parent_sides - 1)
        reached = turns * signs + np.where(is_root, 1, 1 - parent_sides)
        ancestors = np.where(is_root, np.arange(len(is_root)), self.parents // 2)
        while not is_root[ancestors].all():  # each step takes in twice as many ancestors
            reached = reached * reached.along("Gather", ancestors, axis=1)
            ancestors = ancestors[ancestors]
        on = right * np.where(self.sides, 1, -1) + np.where(self.sides, 0, 1)
        return (on * reached * TOP_CODE).astype(np.float64)

    def write(self) -> Fields:
        trees = {"thresholds": self.thresholds, "parents": self.parents, "sides": self.sides}
        return self._write_shared() | trees

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        shared = cls._read_shared(record, math.prod(shape))
        count = len(shared[-1])
        parents = record.array("parents", count, dtype=np.int32)
        record.require(((parents >= -1) & (parents < 2 * np.arange(count))).all(), "parents")
        children = parents[parents >= 0]
        record.require(len(np.unique(children)) == len(children), "parents")
        sides = record.array("sides", count, dtype=np.bool_)
        return cls(*shared, record.array("thresholds", count), parents, sides)

    def _compile(self, code_bytes: int) -> _cpu.Layer:
        trees = self.inputs, self.thresholds, self.parents, self.sides
        return _cpu.rule_layer(code_bytes, len(self.fill), *trees, TOP_CODE)


@dataclass(frozen=True, eq=False)
class _RuleSlice(Rules):
    """A run of rules, computed with the ancestors that lie before it."""

    whole: Rules

    @classmethod
    def of(cls, rules: Rules, units: slice) -> "_RuleSlice":
        """Return a block that gives the codes of the rules in `units` alone."""
        needed = np.zeros(len(rules.step), bool)
        root = np.flatnonzero(rules.parents[: units.start + 1] < 0)[-1]  # of the first rule's tree
        needed[root : units.stop] = True
        shared = rules.precision, rules.step[units], rules.fill, rules.inputs[units]
        return cls(*shared, rules.thresholds, rules.parents, rules.sides, rules.subset(needed))

    def encode(self, backend: Backend, x: DeviceArray, out: DeviceArray | None) -> DeviceArray:
        codes = self.whole.encode(backend, x, None)[:, -len(self.step) :]
        if out is None:
            return codes
        out[...] = codes
        return out


@dataclass(frozen=True)
class RulesSpec:
    """The settings of a `Rules` block, and its rules once they have been grown."""

    count: int | None  # None to choose it on the validation rows
    grown: Rules | None = None  # they need the targets, so a step of the fit grows them
    gain: float = 0.3  # the height of a typical rule

    def extent(self, shape: tuple[int, ...]) -> Extent:
        return self.grown.extent if self.grown else extent_of(self.count or 0)

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> Rules:
        assert self.grown
        return self.grown.dequantized(precision).scaled(self.gain)
