"""One stage of neurons: a ridge that is fitted to a sample of the rows, without each fold."""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._design.holdout import Holdout, OutOfSample
from ..._features.blocks.dense import Dense, DenseSpec
from ..._features.concat import Concat
from ..._features.drawing.anchored import Guide, sparse_neurons
from ..._features.drawing.gradients import guide_from
from ..._features.feature_map import Extent, FeatureSpec
from ..._features.network import Network
from ..._solvers import precision
from ..._solvers.penalty.folds import fit_folds
from ..._solvers.routes.route import Sizes
from ..._solvers.solution import Validation
from ..._solvers.systems.dual import dual_bytes
from ..._types import Array
from ..preparing.workspace import Workspace
from .validation import Folds

_ROWS_A_FEATURE, _MIN_ROWS = 32, 6000  # of a stage: with more rows, its error falls by under 2%
_BASE_ROWS_A_FEATURE, _MIN_BASE_ROWS = 16, 16_384  # later stages make up for the rows left out
_MAX_BASE_BYTES = 512 << 20  # so that a default fit stays well under 2 GiB
_MAX_BASE_WIDTH = 12_288  # the Gram matrix and its factor then take over a GiB
_ROUND_STREAM = 0xD6E8FEB86659FD93  # gives each round other neurons
_HEIGHTS_WIDTH = 512  # the neurons beside which an offered block has its own height
_NOUNS = {
    "dense": "neurons",
    "additive": "ramps",
    "rules": "rules",
    "convolution": "pooled features",
    "series": "pooled features",
    "prototypes": "prototypes",
}


class Layout(NamedTuple):
    """The blocks of a ridge, before they are drawn."""

    layer: Any  # the neurons, unless the model has none
    required: tuple[FeatureSpec, ...] = ()  # the caller's other blocks
    offered: tuple[Any, ...] = ()  # those that validation has added
    guides: tuple[Guide, ...] = ()  # of the neurons: one for each fold, which it has not seen

    def blocks(self, fold: int | None = None) -> tuple[FeatureSpec, ...]:
        """Return the blocks for the fit without a fold, or for the fit to all the rows."""
        layer, growth = self.layer, 1.0
        if self.guides:
            guide = Guide.mean(self.guides) if fold is None else self.guides[fold]
            layer = replace(layer, guide=guide)
        if isinstance(layer, DenseSpec) and layer.n_neurons:
            # More neurons take a larger penalty, so the offered blocks grow to keep theirs.
            growth = (layer.n_neurons / _HEIGHTS_WIDTH) ** 0.5
        offered = (replace(spec, gain=spec.gain * growth) for spec in self.offered)
        return (layer, *self.required, *offered)

    def extent(self, shape: tuple[int, ...]) -> Extent:
        return Extent.total([block.extent(shape) for block in self.blocks(0)])

    def with_width(self, width: int) -> "Layout":
        return self._replace(layer=self.layer.with_width(width))


class Candidate(NamedTuple):
    layout: Layout
    designs: list[Design]  # for each fold, of one sample of the rows
    rows: Array  # that sample
    networks: list[Network]
    found: Validation
    held: OutOfSample  # the validation rows' scores
    error: float
    seconds: float

    @property
    def design(self) -> Design:
        return self.designs[0]

    @property
    def width(self) -> int:
        """The number of its neurons."""
        return self.design.features.blocks[0].extent.width


class Candidates:
    """Fits layouts to the rows of a workspace."""

    def __init__(self, workspace: Workspace, folds: Folds) -> None:
        self.workspace, self._folds = workspace, folds
        self._last_sample: Dataset | None = None

    def fit(self, layout: Layout, near: float | None = None, *, is_base: bool = False) -> Candidate:
        """Fit a layout, with a search for alpha that starts `near` one that is given. A base for
        prototypes needs fewer rows, and keeps their codes if there is room."""
        start, (config, data, sample) = time.perf_counter(), self.workspace
        extent = layout.extent(data.rows.shape)
        n_rows = max(_ROWS_A_FEATURE * extent.width, _MIN_ROWS)
        if is_base:
            n_rows = _base_rows(data, extent, precision.for_stage(config.precision, data, extent))
        rows = self._folds.with_sample(data, n_rows)
        some, folds = self._sampled(rows), self._folds.for_a_ridge(rows)
        chosen = precision.for_stage(config.precision, some, extent)
        needed = _bytes(Sizes(some, extent, chosen))
        data.resources.memory.require(needed, f"A stage of {extent.width:,} features")

        def draw(fold: int) -> Design:
            design = Design(some, Concat.draw(layout.blocks(fold), data.backend, sample, chosen))
            design.holdout = Holdout(some, settled=None if self._folds.crossed else folds[0])
            return design

        designs = list(map(draw, range(len(folds)))) if layout.guides else [draw(0)] * len(folds)
        if is_base and data.resources.memory.allows(needed + len(rows) * extent.row_bytes(chosen)):
            designs[0].cache(len(rows))
        found, networks = fit_folds(designs, folds, config.fit_intercept, near)
        assert found.held
        held = replace(found.held, rows=self._folds.scored)
        found, seconds = found._replace(held=held), time.perf_counter() - start
        # Among classes, a gain of less than one mistake is none.
        error = held.error(data.coding) + (4 / len(held.scores) if config.classifies else 0)
        return Candidate(layout, designs, rows, networks, found, held, error, seconds)

    def affords(self, layout: Layout) -> bool:
        """Return whether a limit that the caller gave has room for a stage of this layout."""
        config, data, _ = self.workspace
        extent = layout.extent(data.rows.shape)
        sizes = Sizes(data, extent, precision.for_stage(config.precision, data, extent))
        return data.resources.memory.permits(2 * _bytes(sizes))  # the best so far takes room too

    def guided(self, fitted: Candidate) -> Layout:
        """Return its layout, with new neurons along the directions that its fit depends on."""
        (config, data, sample), layout, width = self.workspace, fitted.layout, fitted.width
        # In units of its own error, an output counts for as much as can be learned of it.
        units = 1 if config.classifies else fitted.held.mean_squares().clip(1e-300) ** 0.5
        guides = []
        for fold, (design, network) in enumerate(zip(fitted.designs, fitted.networks, strict=True)):
            block = design.features.blocks[0].dequantized("float32")
            assert isinstance(block, Dense)
            earlier = layout.guides[fold] if layout.guides else Guide(np.ones(0))
            sparse = sparse_neurons(data.backend, width, earlier, layout.layer.seed)
            slopes = network.coef[:width] / units
            guides.append(
                guide_from(data.backend, block.layer, slopes, sample.x, design.count, sparse)
            )
        init = "anchored" if layout.layer.init == "gaussian" else layout.layer.init
        layer = replace(layout.layer, init=init, seed=(layout.layer.seed + _ROUND_STREAM) % 2**64)
        return layout._replace(layer=layer, guides=tuple(guides))

    def _sampled(self, rows: Array) -> Dataset:
        """Stages of one size follow one another, and share their rows."""
        if self._last_sample is None or self._last_sample.rows.count != len(rows):
            fill = self.workspace.sample.scaling.fill
            self._last_sample = self.workspace.data.quiet().held_ready(rows, fill)
        return self._last_sample


def can_be_a_base(workspace: Workspace) -> bool:
    """Return whether the layer's Gram matrix is affordable. One solve can do without it."""
    config, data = workspace.config, workspace.data.augmented()
    extent = config.extent(data.rows.shape)
    sizes = Sizes(data, extent, precision.for_stage(config.precision, data, extent))
    return extent.width <= _MAX_BASE_WIDTH and data.resources.memory.permits(2 * _bytes(sizes))


def _bytes(sizes: Sizes) -> float:
    """Return the memory for a stage's solve, which is in the dual if its rows are the fewer."""
    if sizes.rows < sizes.width:
        return min(
            dual_bytes(sizes, sizes.rows) + sizes.rows * sizes.row_bytes, sizes.gram_bytes(2)
        )
    return sizes.gram_bytes(2)


def _base_rows(data: Dataset, extent: Extent, precision: str) -> int:
    """Return how many rows a base learns from. Their codes take a quarter of a given limit."""
    budget = min(_MAX_BASE_BYTES, (data.resources.memory.given or math.inf) / 4)
    wanted = max(_BASE_ROWS_A_FEATURE * extent.width, _MIN_BASE_ROWS)
    return max(int(min(wanted, budget // extent.row_bytes(precision))), extent.width)


def describe(features: Concat) -> str:
    """Return how many features there are of each kind, in words."""
    counts = (f"{len(b.step):,} {_NOUNS.get(b.kind, 'direct links')}" for b in features.blocks)
    return " and ".join(counts)
