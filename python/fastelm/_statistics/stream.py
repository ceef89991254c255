"""What a model knows of rows that it will not see again.

A stream is never changed: each update returns another. So an update that is refused or interrupted
leaves the model as it was.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._backend import Backend
from .._features.base import FeatureMap
from .._input.repeats import MOST_COPIES
from .._input.rows import Rows, spread
from .._input.targets import Coding, Labels
from .._types import Array, Index
from .raw_rows import RawRows, most_held
from .sums import Statistics
from .training import Job, Training

_ALWAYS_HELD_BYTES = 64 << 20  # a fit's rows, when it had fewer than features and summed none


@dataclass(frozen=True, eq=False)
class Stream:
    features: FeatureMap
    coding: Coding | None = None  # None until the first rows
    statistics: Statistics | None = None  # in host memory
    sample: RawRows | None = None  # of the rows in the statistics, to calibrate on
    # Small chunks wait here, because an update reads and writes the whole Gram matrix.
    waiting: tuple[RawRows, ...] = ()
    forgetting_factor: float = 1.0

    @classmethod
    def after(
        cls, training: Training, forgetting_factor: float, *, insist: bool
    ) -> "Stream | None":
        """From a fit. Unless `insist`, None if that would need another pass over many rows."""
        rows = training.rows
        stream = cls(training.features, training.coding, forgetting_factor=forgetting_factor)
        size = rows.count * rows.row_bytes
        few = (
            rows.partitions is None
            and size <= _ALWAYS_HELD_BYTES
            and training.memory.allows(8 * size)
        )
        if training.summed is None and few and forgetting_factor == 1:
            return replace(stream, waiting=(_raw(training, slice(None)),))
        cheap = few and training.memory.allows(12 * training.features.width**2)
        if training.summed is None and not (insist or cheap):
            return None
        stream = replace(stream, statistics=training.statistics().on(training.backend.host))
        if rows.partitions is not None:  # its rows must stay on the cluster
            return stream
        return replace(stream, sample=_raw(training, training.sample_index(most_held(rows.size))))

    def added(self, job: Job) -> "Stream":
        """With the job's rows, which have passed through the features once, as a check."""
        stream = self.recoded(job.coding)
        if job.rows.count + sum(map(len, self.waiting)) > most_held(job.rows.size):
            return stream.settled(job.backend)._summed(job, 1)
        self.features.encode(job.backend, job.rows, slice(None))
        return replace(stream, waiting=(*self.waiting, _raw(job, slice(None))))

    def without(self, job: Job) -> "Stream":
        stream = self.recoded(job.coding).settled(job.backend)._summed(job, -1)
        assert stream.statistics and stream.coding
        statistics = stream.statistics
        slack = 1e-9 * float(job.rows.count if job.weights is None else job.weights.sum())
        if statistics.totals[-1] < -slack or (
            isinstance(stream.coding, Labels)
            and stream.coding.class_weights(statistics.totals).min() < -slack
        ):
            raise ValueError("forget was given rows that the model has not seen")
        return Stream(self.features) if statistics.totals[-1] <= slack else stream

    def merged(self, other: "Stream", backend: Backend) -> "Stream":
        if other.coding is None or self.coding is None:
            return (
                replace(other, forgetting_factor=self.forgetting_factor) if other.coding else self
            )
        ours = self.recoded(other.coding).settled(backend)
        assert ours.coding and ours.statistics
        theirs = other.settled(backend)._in_coding(ours.coding)
        assert theirs.statistics
        statistics = ours.statistics.copy()
        statistics += theirs.statistics
        samples = [each.sample for each in (ours, theirs) if each.sample]
        return replace(
            ours,
            statistics=statistics,
            sample=RawRows.joined(samples).thinned() if samples else None,
        )

    def recoded(self, coding: Coding) -> "Stream":
        """With room for any classes that `coding` adds."""
        return self._in_coding(self.coding.union(coding) if self.coding else coding)

    def settled(self, backend: Backend) -> "Stream":
        """With nothing waiting."""
        if not self.waiting:
            return self
        assert self.coding
        raw = RawRows.joined(self.waiting)
        weights = None if (raw.weights == 1).all() else raw.weights
        job = Job(backend, Rows(raw.x), raw.y, self.coding, weights)
        return replace(self, waiting=())._summed(job, 1)

    def training(self, backend: Backend, declared: Array | None) -> Training:
        """What a solver needs. Classes with no rows left are dropped, unless they were declared."""
        stream = self.settled(backend)
        assert stream.coding and stream.statistics
        if isinstance(stream.coding, Labels):
            stream = stream._in_coding(stream.coding.present(stream.statistics.totals, declared))
        if not stream.sample:
            raise ValueError(
                "the stream holds no rows to calibrate on: give partial_fit some first"
            )
        assert stream.coding and stream.statistics
        raw = stream.sample
        training = Job(backend, Rows(raw.x), raw.y, stream.coding, raw.weights).through(
            self.features
        )
        training.summed, training.streamed = stream.statistics.on(backend), True
        training.copies = np.minimum(MOST_COPIES / raw.counts, 1)
        return training

    def _in_coding(self, coding: Coding) -> "Stream":
        if self.statistics is None or self.coding is None or coding is self.coding:
            return replace(self, coding=coding)
        statistics = self.statistics.recoded(*coding.in_terms_of(self.coding))
        return replace(self, coding=coding, statistics=statistics)

    def _summed(self, job: Job, sign: int) -> "Stream":
        assert self.coding
        backend, count, factor = job.backend, job.rows.count, self.forgetting_factor
        training = replace(
            job, coding=self.coding, weights=faded(job.weights, count, factor)
        ).through(self.features)
        training.copies = None
        statistics = training.statistics().on(backend.host)
        if factor < 1:
            statistics.count = min(statistics.count, (1 - factor**count) / (1 - factor))
        if sign < 0:
            statistics *= -1
        if self.statistics:
            earlier = self.statistics
            if factor < 1:
                earlier = earlier.copy()
                earlier *= factor**count
            statistics += earlier

        sample = self.sample and self.sample.scaled(factor**count)
        # Of rows that are held on a cluster or on disk, a spread is sample enough.
        most = most_held(job.rows.size)
        for index in job.rows.slices(2 * most) if job.rows.in_memory else [spread(count, most)]:
            raw = _raw(training, index, copy=False)
            parts = [sample] if sample else []
            sample = RawRows.joined([*parts, raw if sign > 0 else raw.negated()]).thinned(
                fading=factor < 1
            )
        return replace(self, statistics=statistics, sample=sample)


def faded(weights: Array | None, count: int, factor: float) -> Array | None:
    """Each row weighs `factor` times as much as the next."""
    if factor == 1:
        return weights
    fading = factor ** np.arange(count - 1, -1, -1.0)
    return fading if weights is None else weights * fading


def _raw(job: Job, index: Index, *, copy: bool = True) -> RawRows:
    x, y = job.backend.to_host(job.rows.take(index)), job.y[index]
    weights = np.ones(len(x)) if job.weights is None else job.weights[index]
    if copy and isinstance(index, slice):  # these may be views of the caller's arrays
        x, y = x.copy(), y.copy()
    return RawRows(x, y, weights, np.ones(len(x)))
