"""The training rows, as batches of features and targets that can be gone through again."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backend import Backend
from .._features.base import FeatureMap, Tile
from .._features.sample import InputSample
from .._input.repeats import count_copies
from .._input.rows import Rows, spread
from .._input.targets import Coding
from .._types import Array, Index


@dataclass(frozen=True, eq=False)
class Batch:
    tile: Tile
    targets: Array  # (rows, outputs)
    weights: Array | None = None
    copies: Array | None = None  # see _input/repeats.py

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def distinct(self) -> float:
        """How many different rows count."""
        if self.weights is None and self.copies is None:
            return len(self)
        return float(((self.row_weights > 0) / (1 if self.copies is None else self.copies)).sum())


@dataclass(frozen=True, eq=False)
class Job:
    """What was asked for, before any features are drawn."""

    backend: Backend
    rows: Rows
    y: Array
    coding: Coding
    weights: Array | None
    verbose: bool | str

    @cached_property
    def inputs(self) -> InputSample:
        return InputSample.of(self.backend, self.rows, self.weights)

    def through(self, features: FeatureMap) -> "Training":
        return Training(
            self.backend, self.rows, self.y, self.coding, self.weights, self.verbose, features
        )


@dataclass(frozen=True, eq=False)
class Training(Job):
    features: FeatureMap

    def batch(self, index: Index) -> Batch:
        return self._with_targets(self.features.encode(self.backend, self.rows, index), index)

    def _with_targets(self, tile: Tile, index: Index) -> Batch:
        targets = self.coding.encode(self.y[index])
        weights = None if self.weights is None else self.weights[index]
        if weights is not None:
            targets[weights == 0] = 0  # they may be placeholders, large enough to swamp the rest
        return Batch(tile, targets, weights, None if self._copies is None else self._copies[index])

    @cached_property
    def _copies(self) -> Array | None:
        return count_copies(self.rows, self.y, self.features.width)

    def batches(self, purpose: str) -> Iterator[Batch]:
        step = self.features.tile_rows(self.backend, self.rows)
        if self.rows.count <= step:
            yield self.whole
            return
        for index in self.progress(self.rows.slices(step), self.rows.count, purpose):
            yield self.batch(index)

    @cached_property
    def whole(self) -> Batch:
        """For when the rows are few: a tile's worth, or fewer than the features."""
        return self.batch(slice(None))

    def sample_index(self, most: int) -> Index:
        return spread(self.rows.count, most, self.weights)

    def sample(self, most: int) -> Batch:
        index = self.sample_index(most)
        return self.whole if isinstance(index, slice) else self.batch(index)

    def progress(self, slices: Iterable[slice], total: int, purpose: str) -> Iterator[slice]:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        automatic = self.verbose == "auto"
        if not (watched if automatic else self.verbose):
            yield from slices
            return
        from tqdm import tqdm

        with tqdm(
            desc=purpose, total=total, unit_scale=True, delay=2 * automatic, leave=not automatic
        ) as bar:
            for index in slices:
                yield index
                bar.update(index.stop - index.start)
