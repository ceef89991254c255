"""A fit that is about to begin."""

from dataclasses import replace
from typing import NamedTuple

from .._config import Config
from .._design.dataset import Dataset
from .._design.design import Design
from .._design.holdout import OutOfSample
from .._features.concat import Concat
from .._features.feature_map import FeatureSpec
from .._features.outliers import find_limits
from .._features.sample import InputSample
from .._input.encoding import small_sample
from .._input.tails import Tails
from .._solvers import precision
from .._solvers.solution import Solution, Validation
from .._types import Array


class Setup(NamedTuple):
    config: Config
    data: Dataset
    sample: InputSample  # that the features are drawn from
    trial: tuple[OutOfSample, float] | None = None  # of this hidden layer, and its optimism
    first_trial: Solution | None = None  # of the layer before it is refined
    unexplained: float = 0.2  # the share of the targets' variance that is noise, as far as is known
    begun: tuple[Design, Validation] | None = None  # a trial that turned out to be the fit itself
    trend: Array | None = None  # the slopes of a linear model, if one has been fitted

    @classmethod
    def of(cls, config: Config, data: Dataset) -> "Setup":
        """With the data's encoding as it is."""
        data = replace(data, rows=data.rows.kept(data.backend.piece_bytes))
        sample = InputSample.of(
            data.backend, data.rows, data.weights, scaled=config.scale, surveyed=config.bounded
        )
        if data.rows.encoding.sparse:
            sample = replace(sample, alike=True)
        if len(data.y):
            sample = replace(sample, y=data.y[sample.index], coding=data.coding)
        return cls(config, data, sample)

    @classmethod
    def learn(cls, config: Config, data: Dataset) -> "Setup":
        """With outliers clipped, where there are targets to tell them by, and tails compressed."""
        setup = cls.of(config, data)
        rows = setup.data.rows
        if len(rows.shape) > 1 or rows.encoding.sparse:
            return setup
        if config.task and config.scale and len(data.y):
            y = None if config.classifies else data.y
            if limits := find_limits(rows, setup.sample, y):
                rows = rows.with_encoding(replace(rows.encoding, limits=limits))
        if config.compress_tails:
            some = data.backend.to_host(rows.take(small_sample(rows.count, rows.size)))
            if tails := Tails.of(some):
                rows = rows.with_encoding(replace(rows.encoding, tails=tails))
        return setup if rows is setup.data.rows else cls.of(config, replace(data, rows=rows))

    @property
    def continues(self) -> bool:
        """Whether an earlier fit has fixed the encoding."""
        return self.sample.fixed is not None

    def plan(self) -> tuple[Dataset, str]:
        """The rows to fit, and the precision to start in. Raises MemoryError if it cannot fit."""
        data = self.data.augmented()
        extent = self.config.extent(data.rows.shape)
        chosen = precision.for_fit(self.config.precision, data, extent)
        self.config.solver.plan(data, extent, chosen)
        return data, chosen

    def draw(self) -> Design:
        data, chosen = self.plan()
        return Design(data, Concat.draw(self.config.blocks, data.backend, self.sample, chosen))

    def with_layer(self, **changes: object) -> "Setup":
        return self._replace(config=self.config.with_layer(**changes))

    def with_blocks(self, *blocks: FeatureSpec) -> "Setup":
        return self._replace(config=replace(self.config, blocks=blocks))
