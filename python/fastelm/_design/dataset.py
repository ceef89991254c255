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
    """The training rows, with their targets, their weights, and how they may be held out."""

    backend: Backend
    resources: Resources
    rows: Rows
    y: Array
    coding: Coding
    weights: Array | None = None
    groups: Array | None = None  # rows with one number are held out together, or not at all
    copies: Array | None = None  # the same for equal rows, once a split has looked for them
    ordered: bool = False  # whether the validation rows must be later than the training rows
    times: Array | None = None  # of each row, if it is not their order that says which are later
    date_column: int | None = None  # that gave those
    strata: list[Array] = field(default_factory=list)  # sets of rare rows, all to be validated on
    held: Array | None = None  # the only rows to validate on, once features have seen the others
    left_out: Array | None = None  # rows that weigh nothing, whatever `weights` says

    @property
    def nonzero_weight_count(self) -> int:
        """The number of rows whose entry in `weights` is not zero."""
        return self.rows.count if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def validation(self) -> str:
        """The way in which rows are held out: "time", "groups" or "random"."""
        if self.ordered:
            return "time"
        return "random" if self.groups is None else "groups"

    @property
    def per_row_state_bytes(self) -> int:
        """The bytes that a fit holds for all rows at once, with the indices for holding out."""
        bytes_per_row = 0
        if self.weights is not None:
            bytes_per_row += 16
        if self.groups is not None:
            bytes_per_row += 40
        if self.ordered:
            bytes_per_row += 64
        return self.rows.source.copied_bytes + bytes_per_row * self.rows.count

    def targets(self, index: Index) -> Array:
        """Return the coded targets of some rows, as (rows, outputs), with 0 for a weight of 0."""
        targets = self.coding.encode(self.y[index])
        if self.weights is not None:
            # They may be placeholders, large enough to swamp the rest.
            targets[self.weights[index] == 0] = 0
        return targets

    def device_targets(self, index: Index) -> DeviceArray:
        """Return the same as `targets`, but coded on the device, so that only y travels."""
        backend = self.backend
        if backend is backend.host:
            return self.targets(index)
        targets = self.coding.encode_on(backend, self.y[index])
        if self.weights is None:
            return targets
        return backend.xp.where(backend.to_device(self.weights[index][:, None] > 0), targets, 0.0)

    def target_range(self) -> Array | None:
        """Return each real target's lowest and highest value, as (2, outputs); None for labels."""
        if not isinstance(self.coding, Responses):
            return None
        y = self.y.reshape(len(self.y), -1)
        if self.nonzero_weight_count != len(y):
            y = y[self.row_weights(slice(None)) > 0]
        return np.array([y.min(axis=0), y.max(axis=0)], np.float64)

    def optional_weights(self, index: Index) -> Array | None:
        """Return the weights of some rows, with 0 for those left out, or None if unweighted."""
        weights = None if self.weights is None else self.weights[index]
        if self.left_out is None:
            return weights
        numbers = row_numbers(index, self.rows.count)
        weights = np.ones(len(numbers)) if weights is None else weights.copy()
        positions = _positions(self.left_out, numbers)
        weights[positions[positions >= 0]] = 0
        return weights

    def row_weights(self, index: Index) -> Array:
        """Return the weights of some rows, as an array even if all are 1."""
        weights = self.optional_weights(index)
        return np.ones(len(self.y[index])) if weights is None else weights

    @property
    def unheld_weights(self) -> Array:
        """Each row's weight, or 0 if it is held out for validation."""
        training = self if self.held is None else self.without(self.held)
        return training.row_weights(slice(None))

    def times_of(self, rows: Array) -> Array:
        """Return numbers that put some rows in time order."""
        return rows if self.times is None else self.times[rows]

    def sample_index(self, max_rows: int) -> Index:
        """Return the index of a sample of at most `max_rows` of the rows that have weight."""
        return sample_rows(self.rows.count, max_rows, self.weights)

    def subset(self, index: Index) -> "Dataset":
        """Return the dataset of some rising rows, with its strata and held rows renumbered."""

        def take(values: Array | None) -> Array | None:
            """Return the subset's part of an optional array with an entry for each row."""
            return None if values is None else values[index]

        def renumber(rows: Array) -> Array:
            """Return the positions in the subset of those rows that are in it."""
            positions = _positions(rows, row_numbers(index, self.rows.count))
            return positions[positions >= 0]

        held = None if self.held is None else renumber(self.held)
        return replace(
            self,
            rows=self.rows.subset(index),
            y=self.y[index],
            weights=take(self.weights),
            groups=take(self.groups),
            copies=take(self.copies),
            times=take(self.times),
            strata=[renumber(stratum) for stratum in self.strata],
            held=held if held is not None and len(held) else None,
        )

    def in_memory_subset(self, rows: Array, fill: Array) -> "Dataset":
        """Return the dataset of some rising rows, ready to be read many times.

        A small table is encoded once and kept in memory, with its gaps filled from `fill`.
        """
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
        """Return the data with no weight on these rows, so the others are still read in runs."""
        return replace(self, left_out=rows) if len(rows) else self

    def with_encoding(self, encoding: Encoding) -> "Dataset":
        """Return the same rows under another encoding."""
        return replace(self, rows=self.rows.with_encoding(encoding))

    def augmented(self) -> "Dataset":
        """Return the data with a row for each view of each image, in that image's group."""
        if self.rows.encoding.augment is None or self.rows.views > 1:
            return self
        rows = self.rows.augmented()
        strata = [stratum * rows.views for stratum in self.strata]
        groups = np.arange(self.rows.count) if self.groups is None else self.groups
        weights = None if self.weights is None else self.weights.repeat(rows.views)
        y = self.y.repeat(rows.views, axis=0)
        groups = groups.repeat(rows.views)
        data = replace(self, rows=rows, y=y, weights=weights, groups=groups, strata=strata)
        return replace(data, held=None, copies=None)

    def faded(self, factor: float) -> "Dataset":
        """Return the data with weights that fade by `factor` for each row from the last."""
        if factor == 1:
            return self
        fading = factor ** np.arange(self.rows.count - 1, -1, -1.0)
        return replace(self, weights=self.row_weights(slice(None)) * fading)


def _positions(rows: Array, among: Array) -> Array:
    """Return the position of each row `among` some rising ones, or -1 if it is not there."""
    positions = np.searchsorted(among, rows).clip(max=len(among) - 1)
    return np.where(among[positions] == rows, positions, -1)
