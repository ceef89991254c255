"""The design matrix H: a dataset seen through features. It never has to exist whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from .._features.concat import Concat, Tile
from .._input.cluster import sum_partitions
from .._input.encoding import Encoding
from .._input.resources import Resources
from .._input.rows import Rows
from .._input.sampling import row_numbers, runs
from .._input.source import Source
from .._input.targets import Coding
from .._types import Array, Index
from .dataset import Dataset
from .holdout import Holdout
from .statistics import Batch, Root, Statistics

Sums = TypeVar("Sums", Statistics, Root)


class Design:
    def __init__(self, data: Dataset, features: Concat) -> None:
        self.data, self.features, self.backend = data, features, data.backend
        self.count, self.tile_rows = (
            data.rows.count,
            features.tile_rows(data.backend, data.coding.width),
        )
        self.streamed = False  # the statistics are a stream's, and the rows only a sample of it
        self.sums: dict[type, Any] = {}  # those that have been asked for, by kind
        self.shared: dict[str, Any] = {}  # what holds for these rows under any weights

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout.of(self.data, self.features.width)

    @property
    def statistics(self) -> Statistics:
        """HᵀH and HᵀY. The partitions of a Dask collection are summed where they lie."""
        data = self.data
        if data.rows.partitions is not None and Statistics not in self.sums:
            resources = data.resources._replace(device=self.backend.device, verbose=False)
            job = partial(_sum_partition, resources, data.rows.encoding, self.features, data.coding)
            total = sum_partitions(job, data.rows, data.y, data.some_weights(slice(None)))
            self.sums[Statistics] = total.on(self.backend)
        return self.summed(Statistics)

    def summed(self, kind: type[Sums]) -> Sums:
        if kind not in self.sums:
            total = kind.zeros(self.backend, self.features.width, self.data.coding.width)
            for index in self.passing("fitting"):
                total.add(self.backend, self.batch(index))
            self.sums[kind] = total
        return self.sums[kind]

    def passing(self, purpose: str) -> Iterator[slice]:
        """The rows of each tile in turn."""
        return self.data.resources.progress(runs(self.count, self.tile_rows), purpose)

    def cache(self, n_rows: int) -> None:
        """Keeps the codes of the first rows."""
        if n_rows > len(self.shared.get("codes", ())):
            self.shared["codes"] = self.features.encode(self.backend, self.data.rows, slice(n_rows))

    def tile(self, index: Index) -> Tile:
        if self.count <= self.tile_rows:
            self.cache(self.count)
        end = index.indices(self.count)[1] if isinstance(index, slice) else index[-1] + 1
        if end <= len(self.shared.get("codes", ())):
            return self.shared["codes"][index]
        return self.features.encode(self.backend, self.data.rows, index)

    def batch(self, index: Index) -> Batch:
        return Batch(self.tile(index), self.data.targets(index), self.data.some_weights(index))

    def times(self, index: Index, factors: Array) -> Array:
        """``codes[index] @ factors``."""
        if self.count <= max(self.tile_rows, len(self.shared.get("codes", ()))):
            return self.tile(index).times(self.backend, factors)
        pieces = self._pieces(row_numbers(index, self.count))
        return np.concatenate([self.tile(rows).times(self.backend, factors) for rows in pieces])

    def subset(self, index: Index) -> "Design":
        return Design(self.data.subset(index), self.features)

    @contextmanager
    def without(self, rows: Array) -> Iterator["Design"]:
        """The design of the other rows. Whatever is summed for it then gains these rows, and is
        not summed again."""
        rest = Design(self.data.without(rows), self.features)
        rest.shared = self.shared
        if self.streamed:
            rest.sums[Statistics] = self.statistics.copy()
            for piece in self._pieces(rows):
                rest.statistics.add(self.backend, self.batch(piece), sign=-1)
        yield rest
        for kind in rest.sums.keys() - self.sums.keys():
            for piece in self._pieces(rows):
                rest.sums[kind].add(self.backend, self.batch(piece))
            self.sums[kind] = rest.sums[kind]

    def _pieces(self, rows: Array) -> list[Array]:
        return [rows[run] for run in runs(len(rows), self.tile_rows)]


def _sum_partition(
    resources: Resources,
    encoding: Encoding,
    features: Concat,
    coding: Coding,
    source: Source,
    y: Array,
    weights: Array | None,
) -> Statistics:
    backend, rows = resources.open(), Rows(source, encoding).augmented()
    design = Design(Dataset(backend, resources, rows, y, coding, weights), features)
    return design.statistics.on(backend.host)
