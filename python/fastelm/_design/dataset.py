"""The rows of a fit with their targets and weights, before any features are drawn."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._backend import Backend
from .._input.encoding import Encoding
from .._input.rows import Rows
from .._input.sampling import row_numbers, sample_rows
from .._input.targets import Coding, Responses
from .._settings.resources import Resources
from .._types import Array, DeviceArray, Index


@dataclass(frozen=True, eq=False)
class Dataset:
    backend: Backend
    resources: Resources
    rows: Rows
    y: Array
    coding: Coding
    weights: Array | None = None
    groups: Array | None = None  # rows with one number are never split between fitting and judging
    copies: Array | None = None  # the same for equal rows, once a split has looked for them
    ordered: bool = False  # whether later rows must judge earlier ones
    times: Array | None = None  # of each row, if it is not their order that says which are later
    date_column: int | None = None  # that gave those
    strata: list[Array] = field(default_factory=list)  # sets of rare rows, which must all judge
    held: Array | None = None  # the only rows that may judge, once features have seen the others
    left_out: Array | None = None  # rows that weigh nothing, whatever `weights` says

    @property
    def weighed_count(self) -> int:
        return self.rows.count if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def validation(self) -> str:
        """How rows are held out."""
        return "time" if self.ordered else "random" if self.groups is None else "groups"

    @property
    def own_bytes(self) -> int:
        """What the fit holds for all rows at once, with the indices for holding out groups."""
        each = 16 * (self.weights is not None) + 40 * (self.groups is not None) + 64 * self.ordered
        return self.rows.source.copied_bytes + each * self.rows.count

    def targets(self, index: Index) -> Array:
        """The coded targets, (rows, outputs)."""
        targets = self.coding.encode(self.y[index])
        if self.weights is not None:
            # They may be placeholders, large enough to swamp the rest.
            targets[self.weights[index] == 0] = 0
        return targets

    def device_targets(self, index: Index) -> DeviceArray:
        """The same, coded on the device, so that only y travels."""
        backend = self.backend
        if backend is backend.host:
            return self.targets(index)
        targets = self.coding.encode_on(backend, self.y[index])
        if self.weights is None:
            return targets
        return backend.xp.where(backend.to_device(self.weights[index][:, None] > 0), targets, 0.0)

    def target_range(self) -> Array | None:
        """The lowest and highest value of each real target."""
        if not isinstance(self.coding, Responses):
            return None
        y = self.y.reshape(len(self.y), -1)
        y = y if self.weighed_count == len(y) else y[self.row_weights(slice(None)) > 0]
        return np.array([y.min(axis=0), y.max(axis=0)], np.float64)

    def some_weights(self, index: Index) -> Array | None:
        """None if all rows weigh 1."""
        weights = None if self.weights is None else self.weights[index]
        if self.left_out is None:
            return weights
        numbers = row_numbers(index, self.rows.count)
        weights = np.ones(len(numbers)) if weights is None else weights.copy()
        found = _positions(self.left_out, numbers)
        weights[found[found >= 0]] = 0
        return weights

    def row_weights(self, index: Index) -> Array:
        weights = self.some_weights(index)
        return np.ones(len(self.y[index])) if weights is None else weights

    @property
    def unheld_weights(self) -> Array:
        """Each row's weight, or 0 if it is held to judge."""
        return (self if self.held is None else self.without(self.held)).row_weights(slice(None))

    def times_of(self, rows: Array) -> Array:
        """Return numbers that put some rows in time order."""
        return rows if self.times is None else self.times[rows]

    def sample_index(self, most: int) -> Index:
        return sample_rows(self.rows.count, most, self.weights)

    def subset(self, index: Index) -> "Dataset":
        weights, groups = (None if a is None else a[index] for a in (self.weights, self.groups))
        found = (_positions(each, row_numbers(index, self.rows.count)) for each in self.strata)
        strata, rows = [each[each >= 0] for each in found], self.rows.subset(index)
        data = replace(self, rows=rows, y=self.y[index], weights=weights, groups=groups)
        copies, times = (None if a is None else a[index] for a in (self.copies, self.times))
        data = replace(data, copies=copies, times=times)
        held = (
            None
            if self.held is None
            else _positions(self.held, row_numbers(index, self.rows.count))
        )
        held = held[held >= 0] if held is not None and (held >= 0).any() else None
        return replace(data, strata=strata, held=held)

    def held_ready(self, rows: Array, fill: Array) -> "Dataset":
        """Return some rising rows. A small table is held, with its gaps filled."""
        data = self if len(rows) == self.rows.count else self.subset(rows)
        is_table = len(data.rows.shape) == 1
        if not is_table or len(rows) * data.rows.row_bytes > self.backend.piece_bytes:
            return data
        x = data.rows.take(slice(None))
        xp = data.rows.xp
        if xp.isnan(x).any():
            x = xp.where(xp.isnan(x), xp.asarray(fill), x)
        return replace(data, rows=data.rows.holding(slice(None), x))

    def quiet(self) -> "Dataset":
        """Return the same rows, for work that shows no progress of its own."""
        return replace(self, resources=self.resources._replace(verbose=False))

    def without(self, rows: Array) -> "Dataset":
        """With no weight on these rows, so that the others are still read in runs."""
        return replace(self, left_out=rows) if len(rows) else self

    def with_encoding(self, encoding: Encoding) -> "Dataset":
        return replace(self, rows=self.rows.with_encoding(encoding))

    def augmented(self) -> "Dataset":
        """With a row for each view of each image, in that image's group."""
        if self.rows.encoding.augment is None or self.rows.views > 1:
            return self
        rows = self.rows.augmented()
        strata = [stratum * rows.views for stratum in self.strata]
        groups = np.arange(self.rows.count) if self.groups is None else self.groups
        weights = None if self.weights is None else self.weights.repeat(rows.views)
        y, groups = self.y.repeat(rows.views, axis=0), groups.repeat(rows.views)
        data = replace(self, rows=rows, y=y, weights=weights, groups=groups, strata=strata)
        return replace(data, held=None, copies=None)

    def faded(self, factor: float) -> "Dataset":
        """With each row weighing `factor` times as much as the next."""
        if factor == 1:
            return self
        fading = factor ** np.arange(self.rows.count - 1, -1, -1.0)
        return replace(self, weights=self.row_weights(slice(None)) * fading)


def _positions(rows: Array, among: Array) -> Array:
    """Where each row is among some rising ones, or -1."""
    positions = np.searchsorted(among, rows).clip(max=len(among) - 1)
    return np.where(among[positions] == rows, positions, -1)
