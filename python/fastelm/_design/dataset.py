"""The rows of a fit with their targets and weights, before any features are drawn."""

from dataclasses import dataclass, replace

import numpy as np

from .._backend import Backend
from .._features.sample import InputSample
from .._input.encoding import Encoding
from .._input.resources import Resources
from .._input.rows import Rows
from .._input.sampling import sample_rows
from .._input.targets import Coding
from .._types import Array, Index


@dataclass(frozen=True, eq=False)
class Dataset:
    backend: Backend
    resources: Resources
    rows: Rows
    y: Array
    coding: Coding
    weights: Array | None = None
    groups: Array | None = None  # rows with one number are never split between fitting and judging

    def targets(self, index: Index) -> Array:
        """The coded targets, (rows, outputs)."""
        targets = self.coding.encode(self.y[index])
        if self.weights is not None:
            # They may be placeholders, large enough to swamp the rest.
            targets[self.weights[index] == 0] = 0
        return targets

    def row_weights(self, index: Index) -> Array:
        return np.ones(len(self.y[index])) if self.weights is None else self.weights[index]

    def sample_index(self, most: int) -> Index:
        return sample_rows(self.rows.count, most, self.weights)

    def input_sample(self, *, scaled: bool) -> InputSample:
        sample = InputSample.of(self.backend, self.rows, self.weights, scaled=scaled)
        return replace(sample, y=self.y[sample.index], coding=self.coding)

    def subset(self, index: Index) -> "Dataset":
        weights, groups = (None if a is None else a[index] for a in (self.weights, self.groups))
        rows = self.rows.subset(index)
        return replace(self, rows=rows, y=self.y[index], weights=weights, groups=groups)

    def without(self, index: Index) -> "Dataset":
        """With no weight on these rows, so that the others are still read in runs."""
        weights = self.row_weights(slice(None)).copy()
        weights[index] = 0
        return replace(self, weights=weights)

    def with_encoding(self, encoding: Encoding) -> "Dataset":
        return replace(self, rows=self.rows.with_encoding(encoding))

    def augmented(self) -> "Dataset":
        """With a row for each view of each image, in that image's group."""
        if self.rows.encoding.augment is None:
            return self
        rows = self.rows.augmented()
        groups = np.arange(self.rows.count) if self.groups is None else self.groups
        weights = None if self.weights is None else self.weights.repeat(rows.views)
        y, groups = self.y.repeat(rows.views, axis=0), groups.repeat(rows.views)
        return replace(self, rows=rows, y=y, weights=weights, groups=groups)

    def faded(self, factor: float) -> "Dataset":
        """With each row weighing `factor` times as much as the next."""
        if factor == 1:
            return self
        fading = factor ** np.arange(self.rows.count - 1, -1, -1.0)
        return replace(self, weights=self.row_weights(slice(None)) * fading)
