"""A fit that is about to begin."""

from typing import NamedTuple

from .._config import Config
from .._design.dataset import Dataset
from .._design.design import Design
from .._features.concat import Concat
from .._features.sample import InputSample
from .._solvers import precision


class Setup(NamedTuple):
    config: Config
    data: Dataset
    sample: InputSample  # that the features are drawn from

    @classmethod
    def of(cls, config: Config, data: Dataset) -> "Setup":
        return cls(config, data, data.input_sample(scaled=config.scale))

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
