"""What every solver takes and returns."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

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


class Solver(Protocol):
    """A loss and a way to minimise it."""

    kind: ClassVar[str]  # its name in a model file

    @property
    def needs_rows(self) -> bool:
        """Whether the statistics alone are not enough."""

    def plan(self, data: Dataset, extent: Extent, precision: str) -> object:
        """Raises MemoryError, before any work, if it cannot keep within the limit."""

    def solve(self, design: Design) -> Solution: ...

    def write(self) -> Fields: ...

    @classmethod
    def read(cls, record: Record) -> Self: ...
