"""The training rows, as batches of features and targets that can be gone through again."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from .._backend import Backend
from .._features.base import FeatureMap
from .._features.sample import InputSample
from .._input.memory import MemoryLimit
from .._input.repeats import count_copies
from .._input.rows import Rows, spread
from .._input.targets import Coding
from .._input.views import Views
from .._types import Array, Index
from .batch import Batch, Targets
from .sums import Statistics


@dataclass(eq=False)
class Job:
    """What was asked for, before any features are drawn."""

    backend: Backend
    rows: Rows
    y: Array
    coding: Coding
    weights: Array | None
    verbose: bool | str = False
    memory: MemoryLimit = field(default_factory=MemoryLimit)

    @cached_property
    def inputs(self) -> InputSample:
        sample = InputSample.of(self.backend, self.rows, self.weights)
        return replace(sample, y=self.y[sample.index], coding=self.coding)

    def sample_index(self, most: int) -> Index:
        return spread(self.rows.count, most, self.weights)

    def subset(self, index: Index) -> Self:
        weights = None if self.weights is None else self.weights[index]
        return replace(self, rows=self.rows.subset(index), y=self.y[index], weights=weights)

    def augmented(self, augment: str | None) -> Self:
        """With a row for each view of each image."""
        if augment is None:
            return self
        rows = Views(self.rows, augment)
        weights = None if self.weights is None else self.weights.repeat(rows.views)
        return replace(self, rows=rows, y=self.y.repeat(rows.views, axis=0), weights=weights)

    def through(self, features: FeatureMap) -> "Training":
        asked = (
            self.backend,
            self.rows,
            self.y,
            self.coding,
            self.weights,
            self.verbose,
            self.memory,
        )
        return Training(*asked, features=features)


@dataclass(eq=False, kw_only=True)
class Training(Job):
    features: FeatureMap
    summed: Statistics | None = None  # filled in by `statistics`, unless a stream gave them
    streamed: bool = False  # the statistics are a stream's, and the rows may be only a sample of it

    def statistics(self) -> Statistics:
        if self.summed is None and self.rows.partitions is not None:
            from .cluster import sum_on_cluster

            self.summed = sum_on_cluster(self)
        if self.summed is None:
            statistics = Statistics.zeros(self.backend, self.features.width, self.coding.width)
            for batch in self.batches("fitting"):
                statistics.add(self.backend, batch)
                del batch  # so that the next tile takes its place in memory, and in the cache
            self.summed = statistics
        return self.summed

    @cached_property
    def copies(self) -> Array | None:
        if self.rows.augment:  # views are left out by held_out.py, an image at a time
            return None
        return count_copies(self.rows, self.y, self.features.width)

    @cached_property
    def has_all_rows(self) -> bool:
        if not self.streamed:
            return True
        weight = self.targets(slice(None)).row_weights.sum()
        return bool(weight >= (1 - 1e-9) * self.statistics().totals[-1])

    def targets(self, index: Index) -> Targets:
        targets = self.coding.encode(self.y[index])
        weights = None if self.weights is None else self.weights[index]
        if weights is not None:
            targets[weights == 0] = 0  # they may be placeholders, large enough to swamp the rest
        return Targets(targets, weights, None if self.copies is None else self.copies[index])

    def batch(self, index: Index) -> Batch:
        tile = self.features.encode(self.backend, self.rows, index)
        return Batch(**vars(self.targets(index)), tile=tile)

    def batches(self, purpose: str) -> Iterator[Batch]:
        step = self.features.tile_rows(self.backend, self.rows)
        if self.rows.count <= step:
            yield self._only_batch
            return
        for index in self.progress(self.rows.slices(step), self.rows.count, purpose):
            yield self.batch(index)

    def sample(self, most: int) -> Batch:
        """No more than a tile."""
        index = self.sample_index(
            min(most, max(self.features.tile_rows(self.backend, self.rows), 1))
        )
        return self._only_batch if isinstance(index, slice) else self.batch(index)

    def subset(self, index: Index) -> Self:
        return replace(super().subset(index), summed=None)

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

    @cached_property
    def _only_batch(self) -> Batch:
        return self.batch(slice(None))
