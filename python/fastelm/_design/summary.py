"""What a model knows of rows that it will not see again.

A summary is never changed: each update returns another. So an update that is refused or
interrupted leaves the model as it was.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._backend import Backend
from .._features.concat import Concat
from .._input.copies import MOST_COPIES
from .._input.resources import Resources
from .._input.rows import Rows
from .._input.sampling import runs, sample_rows
from .._input.targets import Coding, Labels
from .._types import Array, Index
from .dataset import Dataset
from .design import Design
from .holdout import Holdout
from .raw_rows import RawRows, most_held
from .statistics import Root, Statistics

_ALWAYS_HELD_BYTES = 64 << 20  # a fit's rows, when it had fewer than features and summed none


@dataclass(frozen=True, eq=False)
class Summary:
    features: Concat
    coding: Coding | None = None  # None until the first rows
    statistics: Statistics | None = None  # in host memory
    sample: RawRows | None = None  # of the rows in the statistics, to judge a solve on
    # Small chunks wait here, because an update reads and writes the whole Gram matrix.
    waiting: tuple[RawRows, ...] = ()
    forgetting_factor: float = 1.0

    @classmethod
    def after(cls, design: Design, forgetting_factor: float, *, insist: bool) -> "Summary | None":
        """From a fit. Unless `insist`, None if that would need another pass over many rows."""
        data, rows, width = design.data, design.data.rows, design.features.width
        summary = cls(design.features, data.coding, forgetting_factor=forgetting_factor)
        size, memory = rows.count * rows.row_bytes, data.resources.memory
        few = rows.partitions is None and size <= _ALWAYS_HELD_BYTES and memory.allows(8 * size)
        if Statistics not in design.sums and few and forgetting_factor == 1 and not insist:
            return replace(summary, waiting=(_raw(data, slice(None)),))
        if Statistics not in design.sums and (root := design.sums.get(Root)):
            statistics = Statistics.of_root(
                data.backend, root.matrix(data.backend), width, root.count
            )
        elif design.sums or insist or (few and memory.allows(12 * width**2)):
            statistics = design.statistics
        else:
            return None
        summary = replace(summary, statistics=statistics.on(data.backend.host))
        if rows.partitions is not None:  # its rows must stay on the cluster
            return summary
        return replace(summary, sample=_raw(data, data.sample_index(most_held(rows.size))))

    def added(self, data: Dataset) -> "Summary":
        summary = self.recoded(data.coding)
        if data.rows.count + sum(map(len, self.waiting)) > most_held(data.rows.size):
            return summary.settled(data.backend, data.resources)._summed(data, 1)
        self.features.encode(data.backend, data.rows, slice(None))  # refuses bad rows now
        return replace(summary, waiting=(*self.waiting, _raw(data, slice(None))))

    def without(self, data: Dataset) -> "Summary":
        summary = self.recoded(data.coding).settled(data.backend, data.resources)._summed(data, -1)
        assert summary.statistics and summary.coding
        totals = summary.statistics.totals
        rounding = 1e-9 * float(data.row_weights(slice(None)).sum())
        if totals[-1] < -rounding or (
            isinstance(summary.coding, Labels)
            and summary.coding.class_weights(totals).min() < -rounding
        ):
            raise ValueError("forget was given rows that the model has not seen")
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
        sample = RawRows.joined(samples).thinned() if samples else None
        return replace(ours, statistics=statistics, sample=sample)

    def recoded(self, coding: Coding) -> "Summary":
        """With room for any classes that `coding` adds."""
        return self._in_coding(self.coding.union(coding) if self.coding else coding)

    def settled(self, backend: Backend, resources: Resources) -> "Summary":
        """With nothing waiting."""
        if not self.waiting:
            return self
        data = self._dataset(RawRows.joined(self.waiting), backend, resources)
        return replace(self, waiting=())._summed(data, 1)

    def design(self, backend: Backend, resources: Resources, declared: Array | None) -> Design:
        """What a solver needs. Classes with no rows left are dropped, unless they were declared."""
        summary = self.settled(backend, resources)
        assert summary.coding and summary.statistics
        if isinstance(summary.coding, Labels):
            present = summary.coding.present(summary.statistics.totals, declared)
            summary = summary._in_coding(present)
        sample, statistics = summary.sample, summary.statistics
        if not sample or not statistics:
            raise ValueError(
                "the stream holds no rows to calibrate on: give partial_fit some first"
            )
        design = Design(summary._dataset(sample, backend, resources), self.features)
        design.sums[Statistics], design.streamed = statistics.on(backend), True
        multiples = np.minimum(MOST_COPIES / sample.counts, 1)  # a row's weight is all its copies'
        population = statistics.count / sample.counts.mean()
        design.holdout = Holdout(design.data, multiples=multiples, population=population)
        return design

    def _dataset(self, raw: RawRows, backend: Backend, resources: Resources) -> Dataset:
        assert self.coding
        return Dataset(backend, resources, Rows.of(raw.x), raw.y, self.coding, raw.weights)

    def _in_coding(self, coding: Coding) -> "Summary":
        if self.statistics is None or self.coding is None or coding is self.coding:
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
        in_memory = data.rows.source.in_memory
        for index in runs(count, 2 * most) if in_memory else [sample_rows(count, most)]:
            raw = _raw(data, index, copy=False)
            parts = [*([sample] if sample else []), raw if sign > 0 else raw.negated()]
            sample = RawRows.joined(parts).thinned(fading=factor < 1)
        return replace(self, statistics=statistics, sample=sample)


def _raw(data: Dataset, index: Index, *, copy: bool = True) -> RawRows:
    x, y = data.backend.to_host(data.rows.take(index)), data.y[index]
    if copy and isinstance(index, slice):  # these may be views of the caller's arrays
        x, y = x.copy(), y.copy()
    return RawRows(x, y, data.row_weights(index), np.ones(len(x)))
