"""Sparse columns themselves as the features of a linear model."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ..._onnx.graph import Tensor
from ..._record import Fields, Record
from ..._types import Array
from .identity import Identity


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseLinks(Identity):
    """No tile of them is ever made: a `Network` multiplies the sparse rows."""

    kind: ClassVar[str] = "sparse_links"

    squares: Array  # of each column and of a constant, over the rows of the fit
    hinged: bool = False  # whether the loss is the squared hinge

    @property
    def parameters(self) -> Fields:
        return {"n_neurons": 0, "direct_links": True}

    def to_onnx(self, x: Tensor) -> Tensor:
        return x.replaced(x.is_nan(), 0)

    def write(self) -> Fields:
        return {"squares": self.squares, "hinged": self.hinged}

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        squares = record.array("squares", int(np.prod(shape)) + 1)
        record.require(squares.min() >= 0, "squares")
        return cls(range(len(squares) - 1), squares=squares, hinged=record.value("hinged", bool))
