"""The record of a fit's stages, and the clock that stops them."""

import math
import time
from typing import NamedTuple

from .._types import Array


class Stage(NamedTuple):
    """What a branch reports after each stage."""

    description: str
    losses: Array  # on the validation rows, of each output that is a problem of its own


class StageRecord(NamedTuple):
    stage: str
    validation_loss: float
    seconds: float  # since the fit began


class Clock:
    def __init__(self, time_limit: float | None) -> None:
        self._start, self.limit = time.perf_counter(), time_limit or math.inf

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    def allows(self, seconds: float) -> bool:
        """Return whether work that takes so long would end within the limit."""
        return self.elapsed + seconds <= self.limit
