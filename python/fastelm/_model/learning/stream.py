"""Learning from rows that come a chunk at a time, or on other machines."""

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..._backend.threads import serial_blas
from ..._config import Config
from ..._copying import copy_with
from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._design.summary import NEVER_LEARNED, Summary
from ..._features.concat import Concat, Tile
from ..._features.scales.quantization import HIGHEST_CODE
from ..._input.encoding import Encoding
from ..._input.targets import Labels
from ..._settings.resources import Resources
from ..._solvers import precision
from ..._solvers.losses.likelihood import Likelihood
from ..._solvers.ridge import Ridge
from ..._solvers.routes.route import Sizes
from ..._solvers.solution import Solver, Validation
from ..._solvers.systems.primal import Primal
from ..._types import Array
from ..bounds import Bounds
from ..error_scale import fit_error_scale
from ..explaining.importances import ImportanceSample
from ..loop.rules import with_rules
from ..model import Model
from ..preparing.reading import Data, read_dataset, read_unlabelled
from ..preparing.workspace import Workspace
from .first_rows import warn_of_thin_rows, with_years_of_dates
from .saved_validation import SavedValidation
from .tracking import Tracker

# For n_stages="auto": a stream's neurons are fixed first, and this many stages equal a default ELM.
_AUTO_STAGES = 16
_GRAM_COPIES = 3  # triangles held at once: the statistics, their update, and a factor
_SATURATION_SAMPLE_ROWS = 64  # rows of each chunk whose codes are checked for saturation
_SATURATION_WINDOW_ROWS = 256  # of the running mean, so that a few rows cannot cause a warning
_MAX_SATURATION = 0.01  # share of the codes: calibration leaves under a tenth of that saturated
_MAX_WAITING_CHUNKS = 256  # in a tracked stream, since each update goes through the list of them


class _Solved(NamedTuple):
    """The result of solving a stream, from which its next update continues."""

    model: Model
    tracker: Tracker | None
    summary: Summary


@dataclass(frozen=True, eq=False)
class Stream:
    """A summary of rows, solved only when a result is needed. Updates return a new stream."""

    encoding: Encoding
    summary: Summary
    solver: Solver  # this and the next two are as the parameters were at the last update
    extrapolates: bool
    balances_classes: bool
    declared: Array | None = None  # classes that stay even if no row has them
    saturation: float = 0.0  # the share of recent features that were beyond their range
    bounds: Bounds | None = None
    saved_validation: SavedValidation | None = None  # if it goes on from a fit
    importance_sample: ImportanceSample | None = None
    tracker: Tracker | None = None  # never saved
    _solved: list[_Solved] = field(default_factory=list, init=False, repr=False)  # a cache

    @classmethod
    def prepare(cls, config: Config, first: Data) -> "Stream":
        """Return an empty stream whose encoding and features are fixed by the `first` rows.

        Their targets are used only to choose rules.
        """
        setting = _setting_needing_second_pass(config)
        if setting:
            raise ValueError(f"{setting} needs a second pass over the rows, which a stream has not")
        if config.grows:
            config = config.with_layer(stages=_AUTO_STAGES)
        unlabelled = read_unlabelled(config, first.X)
        rows = unlabelled.rows
        extent = config.extent(rows.shape)
        drifts = config.forgetting_factor < 1
        stream_precision = precision.for_stream(
            config.precision, rows.count, extent, classes=config.classifies, drifts=drifts
        )
        needed = Sizes(unlabelled, extent, stream_precision).gram_bytes(_GRAM_COPIES)
        config.resources.memory.require(needed, f"A stream of {extent.width:,} features")
        warn_of_thin_rows(config, rows)
        with serial_blas():
            workspace = Workspace.learn(config, with_years_of_dates(unlabelled))
            _, data, sample = workspace
            encoding = data.rows.encoding
            if config.has_rules and first.y is not None:
                labelled = read_dataset(config, first, encoding, whole=False)
                workspace = workspace._replace(data=labelled)
            blocks = with_rules(workspace, config.blocks)
            features = Concat.draw(blocks, data.backend, sample, stream_precision)
        return cls(
            encoding,
            Summary(features),
            *_settings(config),
            bounds=Bounds.of_constants(sample),
            importance_sample=ImportanceSample.of(sample, encoding),
        )

    @classmethod
    def resume(cls, config: Config, state: "Model | Stream") -> "Stream":
        """Return a stream that continues from a fitted model or a stream, under `config`."""
        if isinstance(state, Stream):
            settings = _settings(config)
            if settings == (state.solver, state.extrapolates, state.balances_classes):
                return state
            solver, extrapolates, balances = settings
            return replace(
                state,
                solver=solver,
                extrapolates=extrapolates,
                balances_classes=balances,
                tracker=None,
            )
        assert state.summary
        width = state.features.width  # a fit of few rows has needed no Gram matrix so far
        backend = config.resources.open()
        needed = _GRAM_COPIES * backend.triangle_bytes(width)
        config.resources.memory.require(needed, f"A stream of {width:,} features")
        with serial_blas():
            summary = state.summary.resumed(backend)
        fitted = state.solution
        result = Validation(fitted.alpha, fitted.alphas, fitted.out_of_sample)
        saved = SavedValidation(state.coding, result, state.validation, state.error_scale)
        return cls(
            state.encoding,
            summary,
            *_settings(config),
            bounds=state.bounds,
            saved_validation=saved,
            importance_sample=state.importance_sample,
        )

    @property
    def features(self) -> Concat:
        """The feature map whose outputs the stream sums."""
        return self.summary.features

    @property
    def model_if_solved(self) -> Model | None:
        """The model of all the rows so far, or None if finding it would take a solve."""
        if self.tracker and not self._solved:
            model, spare_rows, online, rotations, _ = self.tracker
            if self.bounds:
                model = copy_with(model, bounds=self.bounds.without_varied_inputs())
            tracker = Tracker(model, spare_rows, online, rotations)
            self._solved.append(_Solved(model, tracker, self.summary))
        return self._solved[0].model if self._solved else None

    def solved(self, resources: Resources) -> Model:
        """Return the model of all the rows so far, solving for it on the first call."""
        if self.model_if_solved is None:
            self._solved.append(self._solved_afresh(resources))
        return self._solved[0].model

    def _solved_afresh(self, resources: Resources) -> _Solved:
        """Sum any waiting rows and solve in full. Return the model, its tracker and the summary."""
        with serial_blas():
            summary = self.summary.settled(resources.open(), resources)
            model = self._solve(summary, resources)
        assert summary.statistics
        if self.balances_classes:  # each new row changes the weight of all the others
            return _Solved(model, None, summary)
        return _Solved(model, Tracker.of(model, self.solver, summary.statistics.count), summary)

    def learned(self, config: Config, chunk: Dataset, classes: Array | None) -> "Stream":
        """Return the stream with this chunk added, and with an output for each of `classes`."""
        declared = _union(self.declared, classes)
        if declared is not None:
            chunk = replace(chunk, coding=chunk.coding.union(Labels(declared, multilabel=False)))
        if not chunk.nonzero_weight_count:
            return self if classes is None else replace(self, declared=declared, tracker=None)
        tracker = self._tracker_for(chunk)
        summary = self._solved[0].summary if tracker and self._solved else self.summary
        if config.forgetting_factor != summary.forgetting_factor:
            summary = summary.settled(chunk.backend, chunk.resources)
            summary = replace(summary, forgetting_factor=config.forgetting_factor)
            tracker = None
        # A chunk that waits to be summed is encoded now, so that it is refused now if it is bad.
        tile = None
        if tracker or summary.has_room_for(chunk):
            tile = self.features.encode(chunk.backend, chunk.rows, slice(None))
        summary = summary.added(chunk)
        saturation = self._watch_saturation(chunk, tile)
        bounds = self.bounds and self.bounds.after(chunk)
        if tracker and tile:
            summary, tracker = self._tracked(tracker, summary, chunk, tile, sign=1)
        return copy_with(
            self,
            summary=summary,
            tracker=tracker,
            declared=declared,
            saturation=saturation,
            bounds=bounds,
            _solved=[],
        )

    def without(self, config: Config, chunk: Dataset) -> "Stream":
        """Return the stream with this chunk subtracted.

        Raise a ValueError if what is left shows that the chunk was never learned.
        """
        earlier = self.summary.recoded(chunk.coding).settled(chunk.backend, chunk.resources)
        summary = earlier.without(chunk)
        if summary.coding is None:
            return replace(self, summary=summary, saved_validation=None, tracker=None)
        tracker = None if _loses_a_class(summary) else self._tracker_for(chunk)
        if tracker:
            tile = self.features.encode(chunk.backend, chunk.rows, slice(None))
            summary, tracker = self._tracked(tracker, summary, chunk, tile, sign=-1)
        # Either of these already shows that the remaining sums are possible.
        was_rotated_out = tracker and tracker.rotations
        sample_has_every_row = summary.hash_cutoff == 1 and not self.encoding.tails
        if was_rotated_out or sample_has_every_row:
            return replace(self, summary=summary, tracker=tracker)
        with serial_blas():
            classes = getattr(summary.coding, "classes", None)
            design = self._design(summary, config.resources, classes)
            assert earlier.statistics
            before = Primal(design, True, earlier.statistics.on(design.backend))
            if not Primal(design, True).is_possible(before) and before.is_possible(before):
                raise ValueError(NEVER_LEARNED)
        return replace(self, summary=summary, tracker=tracker)

    def without_rows(self, resources: Resources) -> "Stream":
        """Return the stream with sums and validation results in place of any stored rows."""
        if self.summary.coding is None:
            return replace(self, importance_sample=None)
        model = self.solved(resources)
        with serial_blas():
            summary = self.summary.settled(resources.open(), resources).without_rows()
        solution = model.solution
        result = Validation(solution.alpha, solution.alphas, solution.out_of_sample)
        saved_validation = SavedValidation(model.coding, result, model.validation)
        return replace(
            self,
            summary=summary,
            saved_validation=saved_validation,
            importance_sample=None,
            tracker=None,
        )

    def merged(self, other: "Stream", resources: Resources) -> "Stream":
        """Return a stream of the rows of both this stream and `other`."""
        summary = self.summary.merged(other.summary, resources.open(), resources)
        declared = _union(self.declared, other.declared)
        bounds = self.bounds and self.bounds.merged(other.bounds)
        return replace(
            self,
            summary=summary,
            declared=declared,
            bounds=bounds,
            saved_validation=self.saved_validation or other.saved_validation,
            tracker=None,
        )

    def _tracker_for(self, chunk: Dataset) -> Tracker | None:
        """Return the latest tracker, or None if this chunk is not to be learned row by row."""
        tracker = self._solved[0].tracker if self._solved else self.tracker
        return tracker if tracker and tracker.takes(chunk) else None

    def _tracked(
        self, tracker: Tracker, summary: Summary, chunk: Dataset, tile: Tile, sign: int
    ) -> tuple[Summary, Tracker | None]:
        """Return the summary, and the tracker with the chunk added (`sign` 1) or removed (-1).

        `summary` already reflects the chunk. It comes back settled if a new factor needed its sums.
        """
        fading = summary.forgetting_factor
        if len(summary.waiting) < _MAX_WAITING_CHUNKS:
            updated = tracker.updated(chunk, tile.joined(chunk.backend), sign, fading)
            if updated:
                return summary, updated
        assert isinstance(self.solver, Ridge)
        with serial_blas():
            summary = summary.settled(chunk.backend, chunk.resources)
            design = self._design(summary, chunk.resources, self.declared)
            return summary, tracker.refactored(design, self.solver, fading, chunk.rows.count)

    def _solve(self, summary: Summary, resources: Resources) -> Model:
        """Return the model that a settled summary gives.

        The saved validation of a fit is reused while most rows are that fit's own, or if a random
        sample cannot validate the model. Otherwise the stream's sample of rows validates it.
        """
        saved = self.saved_validation
        design = self._design(summary, resources, self.declared, balanced=self.balances_classes)
        coding = design.data.coding
        validation = saved.validation if saved else "random"
        reused = None
        error_scale = None
        if saved and (validation != "random" or not summary.is_mostly_sampled):
            reused = saved.in_coding(coding, self.solver.fixed_alpha)
            error_scale = saved.error_scale
        elif not summary.sample:
            raise ValueError(
                "the stream holds no rows to calibrate on: give partial_fit some first"
            )
        solution = self.solver.solve(design, reused)
        bounds = self.bounds and self.bounds.without_varied_inputs()
        model = Model(self.encoding, coding, solution, self.extrapolates, None, bounds, validation)
        if reused is None and self.solver.fixed_alpha is None:
            fill = self.features.blocks[0].fill
            error_scale = fit_error_scale(design.data, solution.out_of_sample, fill)
        return replace(model, importance_sample=self.importance_sample, error_scale=error_scale)

    def _design(
        self,
        summary: Summary,
        resources: Resources,
        classes: Array | None,
        *,
        balanced: bool = False,
    ) -> Design:
        """Return the design that a solver needs, made from a summary's sums and sample."""
        n_inputs = math.prod(self.encoding.input_shape)
        return summary.design(resources.open(), resources, classes, n_inputs, balanced=balanced)

    def _watch_saturation(self, chunk: Dataset, tile: Tile | None) -> float:
        """Return the running share of codes that saturate, and warn when it passes the limit."""
        if not self.features.blocks[0].saturates:
            return 0.0
        watched = chunk.sample_index(_SATURATION_SAMPLE_ROWS)
        tile = tile[watched] if tile else self.features.encode(chunk.backend, chunk.rows, watched)
        share = float(np.mean(chunk.backend.to_host(tile.parts[0]) == HIGHEST_CODE))
        chunk_weight = min(chunk.rows.count / _SATURATION_WINDOW_ROWS, 1)
        saturation = self.saturation + chunk_weight * (share - self.saturation)
        if saturation > _MAX_SATURATION >= self.saturation:
            warnings.warn(
                f"{saturation:.0%} of recent 8-bit features are beyond their prepared range: "
                "the stream has drifted. Prepare on rows like these, or use precision='float32'.",
                stacklevel=4,
            )
        return saturation


def _settings(config: Config) -> tuple[Solver, bool, bool]:
    """Return a stream's `solver`, `extrapolates` and `balances_classes` under this config."""
    # Under loss="auto", a fit that kept its sums has taken the squared loss.
    solver = config.ridge if isinstance(config.solver, Likelihood) else config.solver
    extrapolates = precision.extrapolates(config.precision, classes=config.classifies)
    return solver, extrapolates, config.balances_classes


def _setting_needing_second_pass(config: Config) -> str | None:
    """Name a setting that needs a second pass over the rows. Return None if there is none."""
    if config.validation == "time":
        return "validation='time'"
    if config.bounded:
        return "extrapolation='bounded'"
    if config.chooses_links:
        return "direct_links='auto'"
    if config.optional_blocks:
        return "'auto' for n_rules or additive"
    if isinstance(config.solver, Likelihood):
        return "a loss other than 'squared'"
    if config.n_refine:
        return f"n_refine={config.n_refine}"
    if config.augment == "auto":
        return "augment='auto'"
    return "this solver" if config.solver.needs_rows else None


def _loses_a_class(summary: Summary) -> bool:
    """Return whether some class of the summary's coding has no rows left in its sums."""
    coding, sums = summary.coding, summary.statistics
    if not isinstance(coding, Labels) or sums is None:
        return False
    return coding.present(sums.totals, None) is not coding


def _union(first: Array | None, second: Array | None) -> Array | None:
    """Return the union of two arrays of classes, either of which may be None."""
    if second is None:
        return first
    if first is None:
        return second
    return np.union1d(first, second)
