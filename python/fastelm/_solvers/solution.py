"""What every solver takes and returns."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from .._design.dataset import Dataset
from .._design.design import Design
from .._design.holdout import OutOfSample
from .._features.feature_map import Extent
from .._features.network import Network
from .._record import Fields, Record
from .._types import Array


@dataclass(frozen=True, eq=False)
class Stages:
    """The read-out of each stage of a cascade, in terms of the features alone."""

    coef: Array  # (stages, features, outputs)
    intercept: Array  # (stages, outputs)


@dataclass(frozen=True, eq=False)
class Solution:
    network: Network
    alpha: float
    route: str
    out_of_sample: OutOfSample
    stages: Stages | None = None
    alphas: Array | None = None  # of each output, if some did not take `alpha`
    loss: str = "squared"


class Validation(NamedTuple):
    """What the judges found."""

    alpha: float
    alphas: Array | None = None  # of each output, if `alpha` does not suit them all
    held: OutOfSample | None = None  # None if the solve is to find these itself

    def by_alpha(self) -> list[tuple[float, Array | slice]]:
        """Each alpha with its outputs. The first is for all, and the others then override it."""
        if self.alphas is None:
            return [(self.alpha, slice(None))]
        others = set(self.alphas.tolist()) - {self.alpha}
        return [(self.alpha, slice(None)), *((a, np.flatnonzero(self.alphas == a)) for a in others)]


class Solver(Protocol):
    """A loss and a way to minimise it."""

    kind: ClassVar[str]  # its name in a model file

    @property
    def needs_rows(self) -> bool:
        """Whether the statistics alone are not enough."""

    def plan(self, data: Dataset, extent: Extent, precision: str) -> object:
        """Raises MemoryError, before any work, if it cannot keep within the limit."""

    @property
    def fixed_alpha(self) -> float | None: ...

    def solve(self, design: Design, known: Validation | None = None) -> Solution:
        """With `known`, no rows are asked to judge."""

    def write(self) -> Fields: ...

    @classmethod
    def read(cls, record: Record) -> Self: ...
