"""The rows of a fit, encoded once, with the sample that its features are drawn from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..._config import Config
from ..._copying import copy_with
from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._features.concat import Concat
from ..._features.drawing.sample import InputSample
from ..._features.feature_map import Extent, FeatureSpec
from ..._features.scales.outliers import find_limits
from ..._input.encoding import survey_sample
from ..._input.tails import Tails
from ..._solvers import precision
from ..._solvers.ridge import Ridge
from ..._solvers.solution import Solution

PROBE_WIDTH = 512  # features: a fit of so many takes a twentieth of the narrowest that it guides
_MAX_DIAGONALISED = 300  # above this, trying alphas on held-out rows is the quicker search


class Workspace(NamedTuple):
    """Holds what every step of a fit works from: the config, the rows, and a sample of them."""

    config: Config
    data: Dataset
    sample: InputSample

    @classmethod
    def of(cls, config: Config, data: Dataset) -> "Workspace":
        """Return the workspace of the data with its encoding as it is."""
        data = copy_with(data, rows=data.rows.kept(data.backend.piece_bytes))
        sample = InputSample.of(
            data.backend, data.rows, data.weights, scaled=config.scale, surveyed=config.bounded
        )
        if data.rows.encoding.sparse:
            sample = replace(sample, alike=True)
        if len(data.y):
            sample = copy_with(sample, y=data.y[sample.index], coding=data.coding)
        return cls(config, data, sample)

    @classmethod
    def learn(cls, config: Config, data: Dataset) -> "Workspace":
        """Return a workspace in which outliers are clipped and heavy tails are compressed.

        Outliers are clipped only where there are targets to tell them by.
        """
        workspace = cls.of(config, data)
        rows = workspace.data.rows
        if len(rows.shape) > 1 or rows.encoding.sparse:
            return workspace
        if config.task and config.scale and len(data.y):
            y = None if config.classifies else data.y
            if limits := find_limits(rows, workspace.sample, y):
                rows = rows.tamed(limits=limits)
        if config.compress_tails:
            sample_inputs = data.backend.to_host(rows.take(survey_sample(rows.count, rows.size)))
            if tails := Tails.of(sample_inputs, workspace.sample.columns.within_shared_range):
                rows = rows.tamed(tails=tails)
        if rows is workspace.data.rows:
            return workspace
        return cls.of(config, replace(data, rows=rows))

    def without_tails(self) -> "Workspace":
        """Return the workspace of the same rows, with no column compressed."""
        encoding = self.data.rows.encoding
        if not encoding.tails:
            return self
        return self.of(self.config, self.data.with_encoding(replace(encoding, tails=None)))

    def plan(self, blocks: Sequence[FeatureSpec] = ()) -> tuple[Dataset, str]:
        """Return the rows to fit and the precision to start in, or raise MemoryError."""
        return plan(self.config, self.data, blocks)

    def draw(self, blocks: Sequence[FeatureSpec] = ()) -> Design:
        """Return all the rows seen through these blocks, or else the config's."""
        data, chosen_precision = self.plan(blocks)
        specs = blocks or self.config.blocks
        return Design(data, Concat.draw(specs, data.backend, self.sample, chosen_precision))

    def probe(
        self, layer: FeatureSpec, ridge: Ridge | None = None, precision: str = "auto"
    ) -> Solution:
        """Return the solution of a quiet ridge solve on one layer, to learn about the rows."""
        ridge = ridge or Ridge(max_diagonalised_width=_MAX_DIAGONALISED)
        config = replace(self.config, solver=ridge, precision=precision)
        return ridge.solve(Workspace(config, self.data.quiet(), self.sample).draw([layer]))

    def with_layer(self, **changes: object) -> "Workspace":
        """Return the workspace with these fields of its hidden layer's spec changed."""
        return self._replace(config=self.config.with_layer(**changes))


def plan(config: Config, data: Dataset, blocks: Sequence[FeatureSpec] = ()) -> tuple[Dataset, str]:
    """Return the rows to fit, and the precision to start in, for these blocks or the config's.

    Raise MemoryError if their solve cannot keep within the limit.
    """
    data = data.augmented()
    extent = Extent.total([block.extent(data.rows.shape) for block in blocks or config.blocks])
    chosen_precision = precision.for_fit(config.precision, data, extent)
    config.solver.plan(data, extent, chosen_precision)
    return data, chosen_precision
