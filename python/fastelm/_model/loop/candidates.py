"""One stage of neurons: a ridge that is fitted to a sample of the rows, without each fold."""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._design.holdout import Holdout, OutOfSample, Split
from ..._features.blocks.dense import Dense, DenseSpec
from ..._features.concat import Concat
from ..._features.drawing.anchored import Guide, sparse_neurons
from ..._features.drawing.gradients import guide_from_gradients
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

_ROWS_PER_FEATURE = 32  # of a stage: with more rows, its error falls by under 2%
_MIN_ROWS = 6000  # of a stage, however narrow it is
_BASE_ROWS_PER_FEATURE = 16  # of a base for prototypes: later stages make up for the rows left out
_MIN_BASE_ROWS = 16_384  # of a base, however narrow it is
_MAX_BASE_BYTES = 512 << 20  # so that a default fit stays well under 2 GiB
_MAX_BASE_WIDTH = 12_288  # the Gram matrix and its factor then take over a GiB
_ROUND_SEED_STEP = 0xD6E8FEB86659FD93  # gives each round other neurons
_REFERENCE_WIDTH = 512  # the neurons beside which an offered block has its own height
_FEATURE_NOUNS = {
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
        layer = self.layer
        growth = 1.0
        if self.guides:
            guide = Guide.mean(self.guides) if fold is None else self.guides[fold]
            layer = replace(layer, guide=guide)
        if isinstance(layer, DenseSpec) and layer.n_neurons:
            # More neurons take a larger penalty, so the offered blocks grow to keep theirs.
            growth = (layer.n_neurons / _REFERENCE_WIDTH) ** 0.5
        offered = (replace(spec, gain=spec.gain * growth) for spec in self.offered)
        return (layer, *self.required, *offered)

    def extent(self, shape: tuple[int, ...]) -> Extent:
        """Return the total size of the blocks, for rows of this shape."""
        return Extent.total([block.extent(shape) for block in self.blocks(0)])

    def with_width(self, width: int) -> "Layout":
        """Return the same layout with `width` neurons."""
        return self._replace(layer=self.layer.with_width(width))


class Candidate(NamedTuple):
    """A layout that has been fitted and validated, with the time that this took."""

    layout: Layout
    designs: list[Design]  # for each fold, of one sample of the rows
    rows: Array  # that sample
    networks: list[Network]  # each fitted without one fold
    validation: Validation  # the alpha that was chosen
    held: OutOfSample  # the validation rows' scores
    error: float
    seconds: float

    @property
    def design(self) -> Design:
        """The design of the first fold."""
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

    def fit(
        self, layout: Layout, start_alpha: float | None = None, *, is_base: bool = False
    ) -> Candidate:
        """Fit a layout to a sample of the rows, validate it, and return the candidate.

        The search for alpha begins at `start_alpha`, if that is given. A base for prototypes
        (`is_base`) needs fewer rows, and keeps their codes if there is room.
        """
        start = time.perf_counter()
        config, data, _ = self.workspace
        extent = layout.extent(data.rows.shape)
        n_rows = max(_ROWS_PER_FEATURE * extent.width, _MIN_ROWS)
        if is_base:
            n_rows = _base_rows(data, extent, precision.for_stage(config.precision, data, extent))
        rows = self._folds.with_sample(data, n_rows)
        subset = self._sampled(rows)
        folds = self._folds.ridge_splits(rows)
        stage_precision = precision.for_stage(config.precision, subset, extent)
        needed_bytes = _stage_bytes(Sizes(subset, extent, stage_precision))
        data.resources.memory.require(needed_bytes, f"A stage of {extent.width:,} features")

        designs = self._draw_designs(layout, subset, folds, stage_precision)
        if is_base:
            code_bytes = len(rows) * extent.row_bytes(stage_precision)
            if data.resources.memory.allows(needed_bytes + code_bytes):
                designs[0].cache(len(rows))
        validation, networks = fit_folds(designs, folds, config.fit_intercept, start_alpha)
        assert validation.held
        held = replace(validation.held, rows=self._folds.scored)
        validation = validation._replace(held=held)
        seconds = time.perf_counter() - start
        error = held.error(data.coding)
        if config.classifies:
            error += 4 / len(held.scores)  # so that a gain of less than one mistake is none
        return Candidate(layout, designs, rows, networks, validation, held, error, seconds)

    def _draw_designs(
        self, layout: Layout, data: Dataset, folds: list[Split], stage_precision: str
    ) -> list[Design]:
        """Draw a layout, and return a design for each fold. With no guides, the folds share one."""
        sample = self.workspace.sample

        def draw(fold: int) -> Design:
            """Return the design for the fit without this fold."""
            features = Concat.draw(layout.blocks(fold), data.backend, sample, stage_precision)
            design = Design(data, features)
            design.holdout = Holdout(data, settled=None if self._folds.crossed else folds[0])
            return design

        if layout.guides:
            return [draw(fold) for fold in range(len(folds))]
        return [draw(0)] * len(folds)

    def affords(self, layout: Layout) -> bool:
        """Return whether a limit that the caller gave has room for a stage of this layout."""
        config, data, _ = self.workspace
        extent = layout.extent(data.rows.shape)
        sizes = Sizes(data, extent, precision.for_stage(config.precision, data, extent))
        return data.resources.memory.permits(
            2 * _stage_bytes(sizes)
        )  # the best so far takes room too

    def guided(self, fitted: Candidate) -> Layout:
        """Return a candidate's layout, with new neurons along the directions its fit depends on."""
        config, data, sample = self.workspace
        layout, width = fitted.layout, fitted.width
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
                guide_from_gradients(
                    data.backend, block.layer, slopes, sample.x, design.count, sparse
                )
            )
        init = "anchored" if layout.layer.init == "gaussian" else layout.layer.init
        layer = replace(
            layout.layer, init=init, seed=(layout.layer.seed + _ROUND_SEED_STEP) % 2**64
        )
        return layout._replace(layer=layer, guides=tuple(guides))

    def _sampled(self, rows: Array) -> Dataset:
        """Return the dataset of these rows, reusing the last one if it has as many.

        Stages of one size follow one another, and share their rows.
        """
        if self._last_sample is None or self._last_sample.rows.count != len(rows):
            fill = self.workspace.sample.scaling.fill
            self._last_sample = self.workspace.data.quiet().in_memory_subset(rows, fill)
        return self._last_sample


def can_host_prototypes(workspace: Workspace) -> bool:
    """Return whether the layer can be a base for prototypes, which needs its Gram matrix.

    That matrix must be affordable. One solve can do without it.
    """
    config, data = workspace.config, workspace.data.augmented()
    extent = config.extent(data.rows.shape)
    sizes = Sizes(data, extent, precision.for_stage(config.precision, data, extent))
    return extent.width <= _MAX_BASE_WIDTH and data.resources.memory.permits(
        2 * _stage_bytes(sizes)
    )


def _stage_bytes(sizes: Sizes) -> float:
    """Return the memory for a stage's solve, which is in the dual if its rows are the fewer."""
    if sizes.rows < sizes.width:
        in_the_dual = dual_bytes(sizes, sizes.rows) + sizes.rows * sizes.row_bytes
        return min(in_the_dual, sizes.gram_bytes(2))
    return sizes.gram_bytes(2)


def _base_rows(data: Dataset, extent: Extent, precision: str) -> int:
    """Return how many rows a base learns from. Their codes take a quarter of a given limit."""
    budget = min(_MAX_BASE_BYTES, (data.resources.memory.given or math.inf) / 4)
    wanted = max(_BASE_ROWS_PER_FEATURE * extent.width, _MIN_BASE_ROWS)
    return max(int(min(wanted, budget // extent.row_bytes(precision))), extent.width)


def describe(features: Concat) -> str:
    """Return how many features there are of each kind, in words."""
    counts = (
        f"{len(block.step):,} {_FEATURE_NOUNS.get(block.kind, 'direct links')}"
        for block in features.blocks
    )
    return " and ".join(counts)
