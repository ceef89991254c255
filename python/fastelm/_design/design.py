"""The design matrix H: a dataset seen through features. It never has to exist whole."""

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from .._features.concat import Concat, Tile
from .._input.cluster import sum_partitions
from .._input.rows import Rows
from .._input.sampling import row_numbers, runs
from .._input.targets import Coding
from .._settings.resources import Resources
from .._types import Array, DeviceArray, Index
from .dataset import Dataset
from .holdout import Holdout
from .statistics import Batch, Moments, Root, Statistics

Sums = TypeVar("Sums", Statistics, Root)

_GATHERED_RUNS = 32  # in a tile, so that the copy of each needs no fresh memory
_MAX_CREDIT_SECONDS = 0.01  # that caching may carry over: the first pages are often the cheapest


@dataclass
class Reusable:
    """The work on a design's rows that holds under any weights, which later solves reuse."""

    codes: Tile = field(default_factory=lambda: Tile([]))  # of the first rows
    moments: Moments | None = None
    tile_buffer: Tile | None = None
    sketch: Any = None  # the iterative route's
    kernel: Any = None  # the dual route's

    def clear(self) -> None:
        """Free it all."""
        vars(self).update(vars(Reusable()))


class Design:
    """A dataset seen through features, whose codes are made a tile of rows at a time.

    The codes are the features' values as they are stored. Sums over the rows are computed on first
    use, and kept.
    """

    def __init__(self, data: Dataset, features: Concat) -> None:
        self.data = data
        self.features = features
        self.backend = data.backend
        self.count = data.rows.count
        self.tile_rows = features.tile_rows(data.backend, data.coding.width)
        self.streamed = False  # the statistics are a stream's, and the rows only a sample of it
        self.sums: dict[type, Any] = {}  # those that have been asked for, by kind
        self.reusable = Reusable()

    @cached_property
    def holdout(self) -> Holdout:
        """The rule by which rows are held out to validate a fit of this design."""
        return Holdout.of(self.data, self.features.width)

    @property
    def statistics(self) -> Statistics:
        """The sums HᵀH and HᵀY. The partitions of a Dask collection are summed where they lie."""
        data = self.data
        if data.rows.partitions is not None and Statistics not in self.sums:
            resources = data.resources._replace(device=self.backend.device, verbose=False)
            job = partial(_sum_partition, resources, self.features, data.coding)
            total = sum_partitions(job, data.rows, data.y, data.optional_weights(slice(None)))
            self.sums[Statistics] = total.on(self.backend)
        return self.summed(Statistics)

    def summed(self, kind: type[Sums]) -> Sums:
        """Return the `Statistics` or the `Root` of all the rows, summing them on first use."""

        def total() -> Sums:
            """Return the sums from one pass over the rows."""
            zeros = kind.zeros(self.backend, self.features.width, self.data.coding.width)
            return zeros.add(self.backend, map(self.batch, self.passing("fitting")))

        if kind not in self.sums:
            self.sums[kind] = self.backend.queued(total)
        return self.sums[kind]

    def passing(self, purpose: str) -> Iterator[slice]:
        """Return an iterator over each tile's rows, which shows its progress as `purpose`."""
        return self.data.resources.progress(runs(self.count, self.tile_rows), purpose)

    @property
    def cached(self) -> int:
        """The number of rows, from the first, whose codes are cached."""
        return len(self.reusable.codes) if self.reusable.codes.parts else 0

    def cache(self, n_rows: int) -> None:
        """Compute and keep the codes of the first `n_rows` rows, unless they are cached."""
        if n_rows > self.cached:
            encode = partial(self.features.encode, self.backend, self.data.rows, slice(n_rows))
            self.reusable.codes = self.backend.queued(encode)

    def moments(self, max_cached: int = 0, rereads: float = 0) -> Moments:
        """Return the weighted sums and sums of squares of the codes and targets, from one pass.

        The pass caches the codes of up to `max_cached` rows, while that takes less time than making
        them `rereads` times more.
        """
        if self.reusable.moments is None:
            codes, targets = self.backend.queued(partial(self._sum_moments, max_cached, rereads))
            weights = self.data.weights
            totals = np.append(targets[0], self.count if weights is None else weights.sum())
            self.reusable.moments = Moments(codes[0], codes[1], totals, targets[1])
        return self.reusable.moments

    def _sum_moments(self, max_cached: int, rereads: float) -> list[Array]:
        """Return the moments of the codes and of the targets, and cache codes while that pays.

        Fresh memory takes from 0.1 to 4 s a GB, even on one virtual machine, so it is timed. The
        codes are the same either way.
        """
        backend, data, width = self.backend, self.data, self.features.width
        sums = backend.xp.zeros((2, width + data.coding.width))
        cache = self.features.empty(backend, max_cached, mapped=False)
        n_cached = 0
        seconds_saved = 0.0
        for index in self.passing("encoding"):
            if n_cached == index.start and index.stop <= max_cached and seconds_saved >= 0:
                tile = cache[index]
                n_cached = index.stop
                seconds_saved = min(seconds_saved, _MAX_CREDIT_SECONDS)
                seconds_saved -= sum(backend.map_memory(part) for part in tile.parts)
                start = time.perf_counter()
                self.features.encode(backend, data.rows, index, tile)
                seconds_saved += rereads * (time.perf_counter() - start)
            else:
                tile = self.transient_tile(index)
            weights = data.optional_weights(index)
            for columns, part in tile.columns():
                sums[:, columns] += backend.moments(part, weights)
            sums[:, width:] += backend.moments(data.device_targets(index), weights)
        self.reusable.codes = cache[:n_cached]
        return np.hsplit(backend.to_host(sums), [width])

    def sweep(self, factors: Array, rows: Array | None = None, *, with_targets: bool) -> Array:
        """Return the total of `Backend.sweep` over some `rows`, or over all of them.

        If `with_targets`, the targets are its offsets. The result is (features + 2, outputs).
        """
        backend, data = self.backend, self.data
        factors = backend.to_device(factors)

        def swept() -> DeviceArray:
            """Return the total of the tiles' sweeps."""
            total = backend.xp.zeros((self.features.width + 2, factors.shape[1]))
            tiles = self.passing("iterating") if rows is None else self.pieces(rows)
            for index in tiles:
                offsets = data.device_targets(index) if with_targets else None
                tile = self.transient_tile(index)
                weights = data.optional_weights(index)
                total += tile.sweep(backend, factors, offsets, weights)
            return total

        return backend.to_host(backend.queued(swept))

    def tile(self, index: Index) -> Tile:
        """Return the codes of some rising rows."""
        if self._is_cached(index):
            return self.reusable.codes[index]
        return self.features.encode(self.backend, self.data.rows, index)

    def transient_tile(self, index: Index) -> Tile:
        """Return the codes of up to a tile of rising rows, in memory that the next call reuses."""
        is_cached = self._is_cached(index)
        if is_cached and (isinstance(index, slice) or self.count <= self.tile_rows):
            return self.reusable.codes[index]
        if self.reusable.tile_buffer is None:
            self.reusable.tile_buffer = self.features.empty(self.backend, self.tile_rows)
        buffer = self.reusable.tile_buffer[: len(self.data.y[index])]
        if not is_cached:
            return self.features.encode(self.backend, self.data.rows, index, buffer)
        for run in runs(len(buffer), self.tile_rows // _GATHERED_RUNS):
            for part, cached in zip(buffer.parts, self.reusable.codes.parts, strict=True):
                part[run] = cached[row_numbers(index, self.count)[run]]
        return buffer

    def _is_cached(self, index: Index) -> bool:
        """Return whether these rows' codes are cached. A design of one tile is cached first."""
        if self.count <= self.tile_rows:
            self.cache(self.count)
        end = index.indices(self.count)[1] if isinstance(index, slice) else index[-1] + 1
        return bool(end <= self.cached)

    def batch(self, index: Index) -> Batch:
        """Return the codes, targets and weights of up to a tile of rows, to be summed at once."""
        return Batch(
            self.transient_tile(index),
            self.data.device_targets(index),
            self.data.optional_weights(index),
        )

    def times(self, index: Index, factors: Array) -> Array:
        """Return ``codes[index] @ factors``, on the host."""
        if self.count <= max(self.tile_rows, self.cached):
            return self.tile(index).times(self.backend, factors)
        backend = self.backend
        rows = row_numbers(index, self.count)
        factors = backend.to_device(factors)

        def product() -> DeviceArray:
            """Return the product, made a tile at a time."""
            total = backend.xp.zeros((len(rows), factors.shape[1]))
            for run in runs(len(rows), self.tile_rows):
                self.transient_tile(rows[run]).add_product(backend, factors, total[run])
            return total

        return backend.to_host(backend.queued(product))

    def rescaled(self, features: Concat) -> "Design":
        """Return the design with other features that have the same codes, sharing its sums."""
        design = copy.copy(self)
        design.features = features
        return design

    def subset(self, index: Index) -> "Design":
        """Return the design of some of the rows, through the same features."""
        return Design(self.data.subset(index), self.features)

    @contextmanager
    def without(self, rows: Array) -> Iterator["Design"]:
        """Yield the design in which these rows have no weight.

        On exit, whatever was summed for it gains these rows and becomes this design's, so that it
        is not summed again.
        """
        rest = Design(self.data.without(rows), self.features)
        rest.reusable = self.reusable
        if Statistics in self.sums:
            rest.sums[Statistics] = self._add_rows(self.statistics.copy(), rows, sign=-1)
        yield rest
        for kind in rest.sums.keys() - self.sums.keys():
            self.sums[kind] = self._add_rows(rest.sums[kind], rows)

    def _add_rows(self, sums: Sums, rows: Array, **sign: int) -> Sums:
        """Add some rows to the sums in place, or with ``sign=-1`` remove them; return the sums."""
        pieces = self.pieces(rows)
        return self.backend.queued(lambda: sums.add(self.backend, map(self.batch, pieces), **sign))

    def pieces(self, rows: Array) -> list[Array]:
        """Return the row numbers, split into pieces of at most a tile."""
        return [rows[run] for run in runs(len(rows), self.tile_rows)]


def _sum_partition(
    resources: Resources,
    features: Concat,
    coding: Coding,
    rows: Rows,
    y: Array,
    weights: Array | None,
) -> Statistics:
    """Return the statistics of one partition of a Dask collection, in host memory."""
    backend = resources.open()
    rows = rows.augmented()
    design = Design(Dataset(backend, resources, rows, y, coding, weights), features)
    return design.statistics.on(backend.host)
