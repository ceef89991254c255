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
from .raw_rows import RawRows, most_held
from .statistics import Root, Statistics

NEVER_LEARNED = "forget was given rows that the model has not seen, or not with these weights"

NO_STATISTICS = (
    "This model has no statistics of the rows that it was fitted on, so it cannot go on from them. "
    "Fit it with keep_statistics=True, and save it with statistics=True."
)
_MIN_VALIDATION_ROWS = 32  # as few as a sample of the widest rows has
_SMALL_ROOT = 64 << 20  # bytes: kept as it is, even if the statistics would take fewer


@dataclass(frozen=True, eq=False)
class Summary:
    features: Concat
    coding: Coding | None = None  # None until the first rows
    statistics: Statistics | None = (
        None  # in host memory, but for a fit's, which stay on its device
    )
    sample: RawRows | None = None  # of the rows in the statistics, to judge a solve on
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
        """From a fit. Unless `with_rows`, None if that would need another pass over many rows."""
        data, rows, width = design.data, design.data.rows, design.features.width
        backend, memory, size = data.backend, data.resources.memory, 8 * rows.count * width
        summary = cls(
            design.features, data.coding, forgetting_factor=forgetting_factor, hash_cutoff=0.0
        )
        few = rows.partitions is None and rows.count <= width
        small = size <= max(_SMALL_ROOT, 4 * width**2) and memory.allows(4 * size)
        if Statistics not in design.sums and few and small and not with_rows:
            return replace(summary, root=design.summed(Root).matrix(backend))
        if Statistics not in design.sums and (root := design.sums.get(Root)):
            statistics = Statistics.of_root(backend, root.matrix(backend), width, root.count)
        elif (
            design.sums
            or with_rows
            or rows.folds
            or (rows.partitions is None and memory.allows(12 * width**2))
        ):
            statistics = design.statistics
        else:
            return None
        summary = replace(summary, statistics=statistics)
        if not with_rows or rows.partitions is not None:  # those must stay on the cluster
            return replace(summary, unsampled=float(statistics.totals[-1]))
        most = most_held(rows.size)
        whole = rows.count <= most and forgetting_factor == 1
        return replace(
            summary, sample=_raw(data, data.sample_index(most)), hash_cutoff=float(whole)
        )

    def resumed(self, backend: Backend) -> "Summary":
        """With statistics on the host, also in place of a root."""
        if self.root is None:
            return replace(self, statistics=self.statistics and self.statistics.on(backend.host))
        sums = Statistics.of_root(backend, self.root, self.features.width, len(self.root))
        return replace(
            self, statistics=sums.on(backend.host), root=None, unsampled=float(sums.totals[-1])
        )

    @property
    def is_mostly_sampled(self) -> bool:
        """Whether the sample stands for most of the weight, and is large enough to judge by."""
        if not self.sample or not self.statistics:
            return False
        return not self.unsampled or (
            2 * self.unsampled < self.statistics.totals[-1]
            and len(self.sample) >= _MIN_VALIDATION_ROWS
        )

    def has_room_for(self, data: Dataset) -> bool:
        """Return whether these rows can wait to be summed."""
        return self.n_waiting + data.rows.count <= most_held(data.rows.size)

    def added(self, data: Dataset) -> "Summary":
        """Return the summary with these rows. If it has room for them, they are not checked."""
        summary = self.recoded(data.coding)
        if not self.has_room_for(data):
            return summary.settled(data.backend, data.resources)._summed(data, 1)
        waiting = (*self.waiting, _raw(data, slice(None)))
        return copy_with(summary, waiting=waiting, n_waiting=self.n_waiting + data.rows.count)

    def without(self, data: Dataset) -> "Summary":
        summary = self.recoded(data.coding).settled(data.backend, data.resources)._summed(data, -1)
        assert summary.statistics and summary.coding
        totals = summary.statistics.totals
        rounding = 1e-9 * float(data.row_weights(slice(None)).sum())
        if totals[-1] < -rounding or (
            isinstance(summary.coding, Labels)
            and summary.coding.class_weights(totals).min() < -rounding
        ):
            raise ValueError(NEVER_LEARNED)
        return Summary(self.features) if totals[-1] <= rounding else summary

    def merged(self, other: "Summary", backend: Backend, resources: Resources) -> "Summary":
        if other.coding is None:
            return self
        if self.coding is None:
            return replace(other, forgetting_factor=self.forgetting_factor)
        ours = self.recoded(other.coding).settled(backend, resources)
        assert ours.coding and ours.statistics
        theirs = other.settled(backend, resources)._in_coding(ours.coding)
        assert theirs.statistics
        statistics = ours.statistics.copy()
        statistics += theirs.statistics
        samples = [each.sample for each in (ours, theirs) if each.sample]
        sample, hash_cutoff = RawRows.joined(samples).thinned() if samples else (None, 1.0)
        hash_cutoff = min(hash_cutoff, ours.hash_cutoff, theirs.hash_cutoff)
        unsampled = ours.unsampled + theirs.unsampled
        ours = replace(ours, approximate=ours.approximate or theirs.approximate)
        return replace(
            ours, statistics=statistics, sample=sample, unsampled=unsampled, hash_cutoff=hash_cutoff
        )

    def without_rows(self) -> "Summary":
        """Return the summary without its sample. No row may be waiting."""
        assert self.statistics and not self.waiting
        return replace(
            self, sample=None, unsampled=float(self.statistics.totals[-1]), hash_cutoff=0.0
        )

    def recoded(self, coding: Coding) -> "Summary":
        """With room for any classes that `coding` adds."""
        return self._in_coding(self.coding.union(coding) if self.coding else coding)

    def settled(self, backend: Backend, resources: Resources) -> "Summary":
        """With nothing waiting."""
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
        """What a solver needs. Classes with no rows left are dropped, unless they were declared."""
        summary = self.settled(backend, resources)
        assert summary.coding and summary.statistics
        sample, coding = summary.sample, summary.coding
        if isinstance(coding, Labels):
            if (
                sample and not coding.multilabel
            ):  # their weight may be too small to show in the sums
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
        design.sums[Statistics], design.streamed = statistics.on(backend), True
        multiples = np.minimum(MAX_COPIES / sample.counts, 1)  # a row's weight is all its copies'
        population = statistics.count / sample.counts.mean()
        design.holdout = Holdout(design.data, multiples=multiples, population=population)
        return design

    def _dataset(self, raw: RawRows, backend: Backend, resources: Resources) -> Dataset:
        assert self.coding
        return Dataset(backend, resources, Rows.of(raw.x), raw.y, self.coding, raw.weights)

    def _in_coding(self, coding: Coding) -> "Summary":
        if coding is self.coding:
            return self
        if self.statistics is None or self.coding is None:
            return replace(self, coding=coding)
        statistics = self.statistics.recoded(*coding.in_terms_of(self.coding))
        return replace(self, coding=coding, statistics=statistics)

    def _summed(self, data: Dataset, sign: int) -> "Summary":
        assert self.coding
        count, factor = data.rows.count, self.forgetting_factor
        data = replace(data, coding=self.coding).faded(factor)
        statistics = Design(data, self.features).statistics.on(data.backend.host)
        if factor < 1:
            statistics.count = min(statistics.count, (1 - factor**count) / (1 - factor))
        if sign < 0:
            statistics *= -1
        if earlier := self.statistics:
            if factor < 1:
                earlier = earlier.copy()
                earlier *= factor**count
            statistics += earlier

        sample, most = self.sample and self.sample.scaled(factor**count), most_held(data.rows.size)
        # Rows on a cluster or on disk are not read again whole.
        whole = data.rows.source.in_memory or count <= most
        hash_cutoff = self.hash_cutoff if whole and factor == 1 else 0.0
        for index in runs(count, 2 * most) if whole else [sample_rows(count, most)]:
            raw = _raw(data, index, copy=False)
            joined = RawRows.joined(
                [*([sample] if sample else []), raw if sign > 0 else raw.negated()]
            )
            # Compressed tails may round otherwise on another machine, and so change a row's key.
            if sign < 0 and not data.rows.encoding.tails and joined.is_overdrawn(hash_cutoff):
                raise ValueError(NEVER_LEARNED)
            sample, reached = joined.thinned(fading=factor < 1)
            hash_cutoff = min(hash_cutoff, reached)
        unsampled = self.unsampled * factor**count
        return replace(
            self, statistics=statistics, sample=sample, unsampled=unsampled, hash_cutoff=hash_cutoff
        )


def _raw(data: Dataset, index: Index, *, copy: bool = True) -> RawRows:
    x, y = data.backend.to_host(data.rows.take(index)), data.y[index]
    if copy and isinstance(index, slice):  # these may be views of the caller's arrays
        x, y = x.copy(), y.copy()
    counts = np.ones(len(x))
    weights = data.some_weights(index)
    return RawRows(x, y, counts if weights is None else weights, counts)
