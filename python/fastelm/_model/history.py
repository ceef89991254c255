"""The record of a fit's stages, and the clock that stops them."""

import math
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .._backend import Backend
from .._types import Array

_TIMED_ROWS = 2048  # of the codes whose Gram matrix is timed
_TIMED_WIDTH = 512  # of the same codes
_TIMINGS = 3  # of which the quickest counts


class Stage(NamedTuple):
    """Holds what a branch of the loop reports after each stage."""

    description: str
    losses: Array  # on the validation rows, of each output that is a problem of its own


# Runs some stages to their end, and records each.
Follow = Callable[[Iterable[Stage]], None]


class StageRecord(NamedTuple):
    """Holds one line of a fit's history: a stage, its loss, and when it ended."""

    stage: str
    validation_loss: float
    seconds: float  # since the fit began


class Clock:
    """Times a fit from its start, and says how much work its time limit still allows."""

    def __init__(self, time_limit: float | None) -> None:
        self._start = time.perf_counter()
        self.limit = time_limit or math.inf

    @property
    def elapsed(self) -> float:
        """Return the seconds since the fit began."""
        return time.perf_counter() - self._start

    def allows(self, seconds: float) -> bool:
        """Return whether work that takes so long would end within the limit."""
        return self.elapsed + seconds <= self.limit

    def operations_left(self, backend: Backend) -> float:
        """Return how many int8 operations would end within the limit, by timing a Gram matrix."""
        if self.limit == math.inf:
            return math.inf
        codes = backend.to_device(np.full((_TIMED_ROWS, _TIMED_WIDTH), 100, np.int8))
        gram = backend.triangle(_TIMED_WIDTH)
        seconds = math.inf
        for _ in range(_TIMINGS):
            start = time.perf_counter()
            backend.add_gram(codes, 1, gram)
            backend.diagonal(gram)  # a device may not have finished until it is read
            seconds = min(seconds, time.perf_counter() - start)
        seconds_left = max(self.limit - self.elapsed, 0)
        return seconds_left * _TIMED_ROWS * _TIMED_WIDTH**2 / seconds
