"""The design matrix H: a dataset seen through features. It never has to exist whole."""

import copy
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
from .statistics import Batch, Moments, Root, Statistics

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

    @property
    def cached(self) -> int:
        return len(self.shared.get("codes", ()))

    def cache(self, n_rows: int) -> None:
        """Keeps the codes of the first rows."""
        if n_rows > self.cached:
            self.shared["codes"] = self.features.encode(self.backend, self.data.rows, slice(n_rows))

    def moments(self, n_cached: int = 0) -> Moments:
        """From one pass, which also keeps the codes of so many rows."""
        if "moments" not in self.shared:
            backend, data, cache = (
                self.backend,
                self.data,
                self.features.empty(self.backend, n_cached),
            )
            codes, targets = np.zeros((2, self.features.width)), np.zeros((2, data.coding.width))
            for index in self.passing("encoding"):
                room = cache[index] if index.stop <= n_cached else None
                tile, weights = (
                    self.features.encode(backend, data.rows, index, room),
                    data.some_weights(index),
                )
                codes += np.hstack([backend.moments(part, weights) for part in tile.parts])
                y = data.targets(index)
                weighted = y if weights is None else y * weights[:, None]
                targets += np.einsum("ik->k", weighted), np.einsum("ik,ik->k", weighted, y)
            weight = self.count if data.weights is None else data.weights.sum()
            self.shared["moments"] = Moments(
                codes[0], codes[1], np.append(targets[0], weight), targets[1]
            )
            self.shared["codes"] = (
                cache if n_cached == self.count else cache[: n_cached - n_cached % self.tile_rows]
            )
        return self.shared["moments"]

    def sweep(self, factors: Array, rows: Array | None = None, *, with_targets: bool) -> Array:
        """Backend.sweep over all the rows, or over some, with their targets as offsets or none."""
        total = np.zeros((self.features.width + 2, factors.shape[1]))
        for index in self._long_runs() if rows is None else self.pieces(rows):
            offsets, weights = (
                self.data.targets(index) if with_targets else None,
                self.data.some_weights(index),
            )
            total += self.tile(index).sweep(self.backend, factors, offsets, weights)
        return total

    def _long_runs(self) -> Iterator[slice]:
        """Cached 8-bit codes need no scratch memory, so only their targets limit a run."""
        in_place = (
            self.cached == self.count
            and self.features.extent.row_bytes(self.features.precision) == self.features.width
        )
        if not in_place or self.backend is not self.backend.host:
            return self.passing("iterating")
        step = max(self.backend.most_tile_bytes // (64 * self.data.coding.width), self.tile_rows)
        return self.data.resources.progress(runs(self.count, step), "iterating")

    def tile(self, index: Index) -> Tile:
        if self.count <= self.tile_rows:
            self.cache(self.count)
        end = index.indices(self.count)[1] if isinstance(index, slice) else index[-1] + 1
        if end <= self.cached:
            return self.shared["codes"][index]
        return self.features.encode(self.backend, self.data.rows, index)

    def batch(self, index: Index) -> Batch:
        return Batch(self.tile(index), self.data.targets(index), self.data.some_weights(index))

    def times(self, index: Index, factors: Array) -> Array:
        """``codes[index] @ factors``."""
        if self.count <= max(self.tile_rows, self.cached):
            return self.tile(index).times(self.backend, factors)
        pieces = self.pieces(row_numbers(index, self.count))
        return np.concatenate([self.tile(rows).times(self.backend, factors) for rows in pieces])

    def rescaled(self, features: Concat) -> "Design":
        """Through features that have the same codes, so that all sums hold."""
        design = copy.copy(self)
        design.features = features
        return design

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
            for piece in self.pieces(rows):
                rest.statistics.add(self.backend, self.batch(piece), sign=-1)
        yield rest
        for kind in rest.sums.keys() - self.sums.keys():
            for piece in self.pieces(rows):
                rest.sums[kind].add(self.backend, self.batch(piece))
            self.sums[kind] = rest.sums[kind]

    def pieces(self, rows: Array) -> list[Array]:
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
