"""What every solver returns."""

from dataclasses import dataclass
from typing import Protocol

from .._features.base import Extent
from .._features.network import Network
from .._statistics.training import Job, Training
from .._types import Array
from .system import OutOfSample


@dataclass(frozen=True, eq=False)
class Stages:
    """The read-out of each stage of a cascade, in terms of the features alone."""

    coef: Array  # (stages, features, outputs)
    intercept: Array  # (stages, outputs)


@dataclass(frozen=True, eq=False)
class Solution:
    network: Network
    alpha: float
    solver: str
    out_of_sample: OutOfSample
    stages: Stages | None = None


class Solver(Protocol):
    def plan(self, job: Job, extent: Extent, precision: str) -> object:
        """Raises MemoryError if it cannot keep within the job's limit."""

    def solve(self, training: Training) -> Solution: ...
