"""What a model knows of rows that it will not see again.

A summary is never changed: each update returns another. So an update that is refused or
interrupted leaves the model as it was.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._backend import Backend
from .._copying import copy_with
from .._features.concat import Concat
from .._input.rows import Rows
from .._input.sampling import runs, sample_rows
from .._input.targets import Coding, Labels
from .._settings.resources import Resources
from .._types import Array, Index
from .balance import balanced_classes
from .copies import MAX_COPIES
from .dataset import Dataset
from .design import Design
from .holdout import Holdout
from .raw_rows import RawRows, max_raw_rows
from .statistics import Root, Statistics

NEVER_LEARNED = "forget was given rows that the model has not seen, or not with these weights"

NO_STATISTICS = (
    "This model has no statistics of the rows that it was fitted on, so it cannot go on from them. "
    "Fit it with keep_statistics=True, and save it with statistics=True."
)
_MIN_VALIDATION_ROWS = 32  # as few as a sample of the widest rows has
_SMALL_ROOT_BYTES = 64 << 20  # such a root is kept, even if the statistics would take fewer


@dataclass(frozen=True, eq=False)
class Summary:
    """The sums over the rows that a model has learned, and a sample of them to validate on."""

    features: Concat
    coding: Coding | None = None  # None until the first rows
    # These are in host memory, but for a fit's, which stay on its device.
    statistics: Statistics | None = None
    sample: RawRows | None = None  # of the rows in the statistics, to validate a solve on
    # Small chunks wait here, because an update reads and writes the whole Gram matrix.
    waiting: tuple[RawRows, ...] = ()
    forgetting_factor: float = 1.0
    root: Array | None = None  # in place of the statistics, after a fit that had no need of them
    unsampled: float = 0.0  # the weight of the rows that the sample does not stand for
    hash_cutoff: float = 1.0  # every row that was learned and has a lower key is in the sample
    approximate: bool = False  # whether `forget` would see other features than were summed

    @cached_property
    def n_waiting(self) -> int:
        """The number of rows that wait to be summed."""
        return sum(map(len, self.waiting))

    @classmethod
    def after(
        cls, design: Design, forgetting_factor: float, *, with_rows: bool
    ) -> "Summary | None":
        """Return the summary of a fit, with a sample of its rows if `with_rows`.

        Without `with_rows`, return None if the sums would need another pass over many rows.
        """
        data, rows = design.data, design.data.rows
        summary = cls(
            design.features, data.coding, forgetting_factor=forgetting_factor, hash_cutoff=0.0
        )
        if _suits_a_root(design) and not with_rows:
            return replace(summary, root=design.summed(Root).matrix(data.backend))
        statistics = _statistics_of_fit(design, required=with_rows)
        if statistics is None:
            return None
        summary = replace(summary, statistics=statistics)
        if not with_rows or rows.partitions is not None:  # those must stay on the cluster
            return replace(summary, unsampled=float(statistics.totals[-1]))
        max_rows = max_raw_rows(rows.size)
        is_complete = rows.count <= max_rows and forgetting_factor == 1
        sample = _raw_rows(data, data.sample_index(max_rows))
        return replace(summary, sample=sample, hash_cutoff=1.0 if is_complete else 0.0)

    def resumed(self, backend: Backend) -> "Summary":
        """Return the summary with its statistics on the host, made from its root if it has one."""
        if self.root is None:
            on_host = self.statistics.on(backend.host) if self.statistics else None
            return replace(self, statistics=on_host)
        sums = Statistics.of_root(backend, self.root, self.features.width, len(self.root))
        return replace(
            self, statistics=sums.on(backend.host), root=None, unsampled=float(sums.totals[-1])
        )

    @property
    def is_mostly_sampled(self) -> bool:
        """Whether the sample stands for most of the weight, and is large enough to validate on."""
        if not self.sample or not self.statistics:
            return False
        if not self.unsampled:
            return True
        covers_most = 2 * self.unsampled < self.statistics.totals[-1]
        return covers_most and len(self.sample) >= _MIN_VALIDATION_ROWS

    def has_room_for(self, data: Dataset) -> bool:
        """Return whether these rows can wait to be summed."""
        return self.n_waiting + data.rows.count <= max_raw_rows(data.rows.size)

    def added(self, data: Dataset) -> "Summary":
        """Return the summary with these rows. If it has room for them, they are not checked."""
        summary = self.recoded(data.coding)
        if not self.has_room_for(data):
            return summary.settled(data.backend, data.resources)._summed(data, 1)
        waiting = (*self.waiting, _raw_rows(data, slice(None)))
        return copy_with(summary, waiting=waiting, n_waiting=self.n_waiting + data.rows.count)

    def without(self, data: Dataset) -> "Summary":
        """Return the summary with these rows taken out.

        Raise ValueError if that leaves a negative weight, since they cannot have been learned.
        """
        summary = self.recoded(data.coding).settled(data.backend, data.resources)._summed(data, -1)
        assert summary.statistics and summary.coding
        totals = summary.statistics.totals
        rounding = 1e-9 * float(data.row_weights(slice(None)).sum())
        if totals[-1] < -rounding:
            raise ValueError(NEVER_LEARNED)
        coding = summary.coding
        if isinstance(coding, Labels) and coding.class_weights(totals).min() < -rounding:
            raise ValueError(NEVER_LEARNED)
        return Summary(self.features) if totals[-1] <= rounding else summary

    def merged(self, other: "Summary", backend: Backend, resources: Resources) -> "Summary":
        """Return the summary of the rows of both this summary and another."""
        if other.coding is None:
            return self
        if self.coding is None:
            return replace(other, forgetting_factor=self.forgetting_factor)
        left = self.recoded(other.coding).settled(backend, resources)
        assert left.coding and left.statistics
        right = other.settled(backend, resources)._in_coding(left.coding)
        assert right.statistics
        statistics = left.statistics.copy()
        statistics += right.statistics
        samples = [part.sample for part in (left, right) if part.sample]
        sample, hash_cutoff = RawRows.joined(samples).thinned() if samples else (None, 1.0)
        hash_cutoff = min(hash_cutoff, left.hash_cutoff, right.hash_cutoff)
        unsampled = left.unsampled + right.unsampled
        left = replace(left, approximate=left.approximate or right.approximate)
        return replace(
            left, statistics=statistics, sample=sample, unsampled=unsampled, hash_cutoff=hash_cutoff
        )

    def without_rows(self) -> "Summary":
        """Return the summary without its sample. No row may be waiting."""
        assert self.statistics and not self.waiting
        return replace(
            self, sample=None, unsampled=float(self.statistics.totals[-1]), hash_cutoff=0.0
        )

    def recoded(self, coding: Coding) -> "Summary":
        """Return the summary with room for any classes that `coding` adds."""
        return self._in_coding(self.coding.union(coding) if self.coding else coding)

    def settled(self, backend: Backend, resources: Resources) -> "Summary":
        """Return the summary with its waiting rows added to the statistics."""
        if not self.waiting:
            return self
        data = self._dataset(RawRows.joined(self.waiting), backend, resources)
        return replace(self, waiting=())._summed(data, 1)

    def design(
        self,
        backend: Backend,
        resources: Resources,
        declared: Array | None,
        n_inputs: int,
        *,
        balanced: bool,
    ) -> Design:
        """Return a design for a solver, with the summary's statistics and its sample as rows.

        Classes with no rows left are dropped, unless they were `declared`. If `balanced`, every
        class gets the same weight.
        """
        summary = self.settled(backend, resources)
        assert summary.coding and summary.statistics
        sample, coding = summary.sample, summary.coding
        if isinstance(coding, Labels):
            if sample and not coding.multilabel:
                # The sampled classes count too: their weight may be too small to show in the sums.
                declared = np.union1d(sample.y, sample.y if declared is None else declared)
            coding = coding.present(summary.statistics.totals, declared)
            summary = summary._in_coding(coding)
        if not sample:  # a solve that is told alpha looks at no row
            y = coding.decode(np.zeros((1, coding.width)))
            sample = RawRows(np.zeros((1, n_inputs)), y, np.ones(1), np.ones(1))
        statistics = summary.statistics
        assert statistics
        if balanced and isinstance(coding, Labels):
            statistics = balanced_classes(statistics, coding, backend.host)
        design = Design(summary._dataset(sample, backend, resources), self.features)
        design.sums[Statistics] = statistics.on(backend)
        design.streamed = True
        multiples = np.minimum(MAX_COPIES / sample.counts, 1)  # a row's weight is all its copies'
        population = statistics.count / sample.counts.mean()
        design.holdout = Holdout(design.data, multiples=multiples, population=population)
        return design

    def _dataset(self, raw: RawRows, backend: Backend, resources: Resources) -> Dataset:
        """Return the dataset of some raw rows, in the summary's coding."""
        assert self.coding
        return Dataset(backend, resources, Rows.of(raw.x), raw.y, self.coding, raw.weights)

    def _in_coding(self, coding: Coding) -> "Summary":
        """Return the summary with its statistics converted to another coding of the targets."""
        if coding is self.coding:
            return self
        if self.statistics is None or self.coding is None:
            return replace(self, coding=coding)
        statistics = self.statistics.recoded(*coding.conversion_from(self.coding))
        return replace(self, coding=coding, statistics=statistics)

    def _summed(self, data: Dataset, sign: int) -> "Summary":
        """Return the summary with these rows summed in, or with a sign of -1 taken out.

        Earlier rows fade by the forgetting factor, once for each of these.
        """
        assert self.coding
        count, factor = data.rows.count, self.forgetting_factor
        data = replace(data, coding=self.coding).faded(factor)
        statistics = Design(data, self.features).statistics.on(data.backend.host)
        if factor < 1:
            statistics.count = min(statistics.count, (1 - factor**count) / (1 - factor))
        if sign < 0:
            statistics *= -1
        earlier = self.statistics
        if earlier:
            if factor < 1:
                earlier = earlier.copy()
                earlier *= factor**count
            statistics += earlier

        sample, hash_cutoff = self._updated_sample(data, sign)
        unsampled = self.unsampled * factor**count
        return replace(
            self, statistics=statistics, sample=sample, unsampled=unsampled, hash_cutoff=hash_cutoff
        )

    def _updated_sample(self, data: Dataset, sign: int) -> tuple[RawRows | None, float]:
        """Return the sample and its hash cutoff, once these rows are added or taken out.

        Raise ValueError if the sample shows that a row to take out was never learned.
        """
        count, factor = data.rows.count, self.forgetting_factor
        sample = self.sample.scaled(factor**count) if self.sample else self.sample
        max_rows = max_raw_rows(data.rows.size)
        # Rows on a cluster or on disk are not read again whole.
        reads_all = data.rows.source.in_memory or count <= max_rows
        hash_cutoff = self.hash_cutoff if reads_all and factor == 1 else 0.0
        pieces = runs(count, 2 * max_rows) if reads_all else [sample_rows(count, max_rows)]
        for index in pieces:
            raw = _raw_rows(data, index, copy=False)
            if sign < 0:
                raw = raw.negated()
            joined = RawRows.joined([sample, raw] if sample else [raw])
            # Compressed tails may round otherwise on another machine, and so change a row's key.
            if sign < 0 and not data.rows.encoding.tails and joined.is_overdrawn(hash_cutoff):
                raise ValueError(NEVER_LEARNED)
            sample, first_dropped_key = joined.thinned(fading=factor < 1)
            hash_cutoff = min(hash_cutoff, first_dropped_key)
        return sample, hash_cutoff


def _suits_a_root(design: Design) -> bool:
    """Return whether a fit made no statistics, and has so few rows that a root can stand in."""
    rows, width = design.data.rows, design.features.width
    n_bytes = 8 * rows.count * width
    is_few = rows.partitions is None and rows.count <= width
    is_small = n_bytes <= max(_SMALL_ROOT_BYTES, 4 * width**2)
    is_affordable = is_small and design.data.resources.memory.allows(4 * n_bytes)
    return Statistics not in design.sums and is_few and is_affordable


def _statistics_of_fit(design: Design, *, required: bool) -> Statistics | None:
    """Return a fit's statistics, or None if they are costly to sum now and not `required`."""
    data, width = design.data, design.features.width
    root = design.sums.get(Root)
    if Statistics not in design.sums and root:
        return Statistics.of_root(data.backend, root.matrix(data.backend), width, root.count)
    if design.sums or required or data.rows.folds:
        return design.statistics
    if data.rows.partitions is None and data.resources.memory.allows(12 * width**2):
        return design.statistics
    return None


def _raw_rows(data: Dataset, index: Index, *, copy: bool = True) -> RawRows:
    """Return some of a dataset's rows on the host. If `copy`, they are never views of it."""
    x = data.backend.to_host(data.rows.take(index))
    y = data.y[index]
    if copy and isinstance(index, slice):  # these may be views of the caller's arrays
        x, y = x.copy(), y.copy()
    counts = np.ones(len(x))
    weights = data.optional_weights(index)
    return RawRows(x, y, counts if weights is None else weights, counts)
