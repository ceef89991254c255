"""The record of a fit's stages, and the clock that stops them."""

import math
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .._backend import Backend
from .._types import Array


class Stage(NamedTuple):
    """What a branch reports after each stage."""

    description: str
    losses: Array  # on the validation rows, of each output that is a problem of its own


# Runs some stages to their end, and records each.
Follow = Callable[[Iterable[Stage]], None]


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

    def operations_left(self, backend: Backend) -> float:
        """Return how many int8 operations would end within the limit, by timing a Gram matrix."""
        if self.limit == math.inf:
            return math.inf
        codes = backend.to_device(np.full((2048, 512), 100, np.int8))
        gram, seconds = backend.triangle(512), math.inf
        for _ in range(3):
            start = time.perf_counter()
            backend.add_gram(codes, 1, gram)
            backend.diagonal(gram)  # a device may not have finished until it is read
            seconds = min(seconds, time.perf_counter() - start)
        return max(self.limit - self.elapsed, 0) * 2048 * 512**2 / seconds
