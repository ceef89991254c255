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
from ..._input.rows import Rows
from ..._input.sampling import SAMPLE_ROWS, row_numbers
from ..._input.tables.columns import Category, Date
from ..._input.tables.cycles import DAY, covered_cycles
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
from .saved_validation import SavedValidation
from .tracking import Tracker

_STAGES = 16  # for n_stages="auto": the neurons are fixed first, and so many equal a default ELM
_TRIANGLES = 3  # the statistics, their update, and a factor
_ROWS_TO_SCALE = 8  # with fewer, a deviation is not known to within a quarter
_WATCHED_ROWS, _SATURATION_MEMORY = 64, 256  # of a chunk, and of the stream: a few rows cannot warn
_MAX_WAITING = 256  # chunks of a tracked stream: each update goes through the list of them
_SPREAD_DAYS, _SPREAD_ROWS = 730, 256  # for the scale of the dates that a stream may come to see
_SPANS_TO_COME = 256  # times that of the first rows' dates
_OFTEN = 0.01  # of the features: calibration leaves under a tenth of that beyond their range


class _Solved(NamedTuple):
    """What solving a stream has found, for its next update to go on from."""

    model: Model
    tracker: Tracker | None
    summary: Summary


@dataclass(frozen=True, eq=False)
class Stream:
    """A model whose solve waits until a result is asked for. Each update returns another."""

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
    _solved: list[_Solved] = field(default_factory=list, init=False, repr=False)  # once it is

    @classmethod
    def prepare(cls, config: Config, first: Data) -> "Stream":
        """Only rules look at the targets of the first rows."""
        if need := _needs_second_pass(config):
            raise ValueError(f"{need} needs a second pass over the rows, which a stream has not")
        config = config.with_layer(stages=_STAGES) if config.grows else config
        unlabelled = read_unlabelled(config, first.X)
        rows = unlabelled.rows
        extent, drifts = config.extent(rows.shape), config.forgetting_factor < 1
        chosen = precision.for_stream(
            config.precision, rows.count, extent, classes=config.classifies, drifts=drifts
        )
        needed = Sizes(unlabelled, extent, chosen).gram_bytes(_TRIANGLES)
        config.resources.memory.require(needed, f"A stream of {extent.width:,} features")
        _warn_of_thin_rows(config, rows)
        with serial_blas():
            workspace = Workspace.learn(config, _with_years_of_dates(unlabelled))
            (_, data, sample), encoding = workspace, workspace.data.rows.encoding
            if config.has_rules and first.y is not None:
                workspace = workspace._replace(
                    data=read_dataset(config, first, encoding, whole=False)
                )
            features = Concat.draw(
                with_rules(workspace, config.blocks), data.backend, sample, chosen
            )
        bounds, importance_sample = (
            Bounds.of_constants(sample),
            ImportanceSample.of(sample, encoding),
        )
        return cls(
            encoding,
            Summary(features),
            *_settings(config),
            bounds=bounds,
            importance_sample=importance_sample,
        )

    @classmethod
    def resume(cls, config: Config, state: "Model | Stream") -> "Stream":
        """A fitted model or a stream, to be updated under `config`."""
        if isinstance(state, Stream):
            solver, extrapolates, balances = settings = _settings(config)
            if settings == (state.solver, state.extrapolates, state.balances_classes):
                return state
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
        needed = _TRIANGLES * backend.triangle_bytes(width)
        config.resources.memory.require(needed, f"A stream of {width:,} features")
        with serial_blas():
            summary, fitted = state.summary.resumed(backend), state.solution
        found = Validation(fitted.alpha, fitted.alphas, fitted.out_of_sample)
        stream = cls(state.encoding, summary, *_settings(config), bounds=state.bounds)
        saved_validation = SavedValidation(state.coding, found, state.validation, state.error_scale)
        return replace(
            stream, saved_validation=saved_validation, importance_sample=state.importance_sample
        )

    @property
    def features(self) -> Concat:
        return self.summary.features

    @property
    def known_model(self) -> Model | None:
        """The model of all the rows so far, if that takes no solve."""
        if self.tracker and not self._solved:
            model, spare_rows, online, rotations, _ = self.tracker
            if self.bounds:
                model = copy_with(model, bounds=self.bounds.still_needed())
            tracker = Tracker(model, spare_rows, online, rotations)
            self._solved.append(_Solved(model, tracker, self.summary))
        return self._solved[0].model if self._solved else None

    def solved(self, resources: Resources) -> Model:
        """Return the model of all the rows so far, which is found when it is first asked for."""
        if self.known_model is None:
            self._solved.append(self._solved_afresh(resources))
        return self._solved[0].model

    def _solved_afresh(self, resources: Resources) -> _Solved:
        with serial_blas():
            summary = self.summary.settled(resources.open(), resources)
            model = self._solve(summary, resources)
        assert summary.statistics
        if self.balances_classes:  # each new row changes the weight of all the others
            return _Solved(model, None, summary)
        return _Solved(model, Tracker.of(model, self.solver, summary.statistics.count), summary)

    def learned(self, config: Config, chunk: Dataset, classes: Array | None) -> "Stream":
        """Return the stream with this chunk, and with room for these classes."""
        declared = _union(self.declared, classes)
        if declared is not None:
            chunk = replace(chunk, coding=chunk.coding.union(Labels(declared, multilabel=False)))
        if not chunk.weighed_count:
            return self if classes is None else replace(self, declared=declared, tracker=None)
        tracker = self._tracker_for(chunk)
        summary = self._solved[0].summary if tracker and self._solved else self.summary
        if config.forgetting_factor != summary.forgetting_factor:
            summary = summary.settled(chunk.backend, chunk.resources)
            summary, tracker = replace(summary, forgetting_factor=config.forgetting_factor), None
        # A chunk that waits to be summed is encoded now, so that it is refused now if it is bad.
        is_encoded = tracker or summary.has_room_for(chunk)
        tile = self.features.encode(chunk.backend, chunk.rows, slice(None)) if is_encoded else None
        summary, saturation = summary.added(chunk), self._watch_saturation(chunk, tile)
        bounds = self.bounds and self.bounds.after(chunk)
        if tracker and tile:
            summary, tracker = self._tracked(tracker, summary, chunk, tile, 1)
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
        earlier = self.summary.recoded(chunk.coding).settled(chunk.backend, chunk.resources)
        summary = earlier.without(chunk)
        if summary.coding is None:
            return replace(self, summary=summary, saved_validation=None, tracker=None)
        tracker = None if _loses_a_class(summary) else self._tracker_for(chunk)
        if tracker:
            tile = self.features.encode(chunk.backend, chunk.rows, slice(None))
            summary, tracker = self._tracked(tracker, summary, chunk, tile, -1)
        if tracker and tracker.rotations:  # the rows could be rotated out, so the sums are possible
            return replace(self, summary=summary, tracker=tracker)
        if (
            summary.hash_cutoff == 1 and not self.encoding.tails
        ):  # the sample has vouched for every row
            return replace(self, summary=summary, tracker=tracker)
        with serial_blas():
            design = self._design(
                summary, config.resources, getattr(summary.coding, "classes", None)
            )
            assert earlier.statistics
            before = Primal(design, True, earlier.statistics.on(design.backend))
            if not Primal(design, True).is_possible(before) and before.is_possible(before):
                raise ValueError(NEVER_LEARNED)
        return replace(self, summary=summary, tracker=tracker)

    def without_rows(self, resources: Resources) -> "Stream":
        """Return the stream with its rows summed, and what validation found in their place."""
        if self.summary.coding is None:
            return replace(self, importance_sample=None)
        model = self.solved(resources)
        with serial_blas():
            summary = self.summary.settled(resources.open(), resources).without_rows()
        solution = model.solution
        found = Validation(solution.alpha, solution.alphas, solution.out_of_sample)
        saved_validation = SavedValidation(model.coding, found, model.validation)
        return replace(
            self,
            summary=summary,
            saved_validation=saved_validation,
            importance_sample=None,
            tracker=None,
        )

    def merged(self, other: "Stream", resources: Resources) -> "Stream":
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
        """Return the latest tracker, if it is to learn this chunk."""
        tracker = self._solved[0].tracker if self._solved else self.tracker
        return tracker if tracker and tracker.takes(chunk) else None

    def _tracked(
        self, tracker: Tracker, summary: Summary, chunk: Dataset, tile: Tile, sign: int
    ) -> tuple[Summary, Tracker | None]:
        """Return the summary and the tracker, with the chunk added or taken out. The summary has
        that already, and comes back settled if a new factor needed its sums."""
        fading = summary.forgetting_factor
        if len(summary.waiting) < _MAX_WAITING:
            updated = tracker.updated(chunk, tile.joined(chunk.backend), sign, fading)
            if updated:
                return summary, updated
        assert isinstance(self.solver, Ridge)
        with serial_blas():
            summary = summary.settled(chunk.backend, chunk.resources)
            design = self._design(summary, chunk.resources, self.declared)
            return summary, tracker.refactored(design, self.solver, fading, chunk.rows.count)

    def _solve(self, summary: Summary, resources: Resources) -> Model:
        """A fit's judges stand while most rows are its own, or if a random sample won't do."""
        saved_validation = self.saved_validation
        design = self._design(summary, resources, self.declared, balanced=self.balances_classes)
        known = None
        coding, validation = (
            design.data.coding,
            saved_validation.validation if saved_validation else "random",
        )
        if saved_validation and (validation != "random" or not summary.is_mostly_sampled):
            known = saved_validation.in_coding(coding, self.solver.fixed_alpha)
        elif not summary.sample:
            raise ValueError(
                "the stream holds no rows to calibrate on: give partial_fit some first"
            )
        solution = self.solver.solve(design, known)
        bounds = self.bounds and self.bounds.still_needed()
        model = Model(self.encoding, coding, solution, self.extrapolates, None, bounds, validation)
        error_scale = saved_validation.error_scale if saved_validation and known else None
        if not known and self.solver.fixed_alpha is None:
            error_scale = fit_error_scale(
                design.data, solution.out_of_sample, self.features.blocks[0].fill
            )
        return replace(model, importance_sample=self.importance_sample, error_scale=error_scale)

    def _design(
        self,
        summary: Summary,
        resources: Resources,
        classes: Array | None,
        *,
        balanced: bool = False,
    ) -> Design:
        n_inputs = math.prod(self.encoding.input_shape)
        return summary.design(resources.open(), resources, classes, n_inputs, balanced=balanced)

    def _watch_saturation(self, chunk: Dataset, tile: Tile | None) -> float:
        """Return the share of recent codes that saturate, and warn as it grows large."""
        if not self.features.blocks[0].saturates:
            return 0.0
        watched = chunk.sample_index(_WATCHED_ROWS)
        tile = tile[watched] if tile else self.features.encode(chunk.backend, chunk.rows, watched)
        share = float(np.mean(chunk.backend.to_host(tile.parts[0]) == HIGHEST_CODE))
        pull = min(chunk.rows.count / _SATURATION_MEMORY, 1)
        saturation = self.saturation + pull * (share - self.saturation)
        if saturation > _OFTEN >= self.saturation:
            warnings.warn(
                f"{saturation:.0%} of recent 8-bit features are beyond their prepared range: "
                "the stream has drifted. Prepare on rows like these, or use precision='float32'.",
                stacklevel=4,
            )
        return saturation


def _settings(config: Config) -> tuple[Solver, bool, bool]:
    """Under loss="auto", a fit that kept its sums has taken the squared loss."""
    solver = config.ridge if isinstance(config.solver, Likelihood) else config.solver
    extrapolates = precision.extrapolates(config.precision, classes=config.classifies)
    return solver, extrapolates, config.balances_classes


def _needs_second_pass(config: Config) -> str | None:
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


def _with_years_of_dates(data: Dataset) -> Dataset:
    """Return a sample of the first rows with their dates spread over the years to come, so that
    the features have every cycle, each at its true scale."""
    encoding = data.rows.encoding
    dates = {j: column for j, column in encoding.expanded if isinstance(column, Date)}
    brief = {j: date for j, date in dates.items() if date.span and "year" not in date.cycles}
    if not brief:
        return data
    index = row_numbers(data.sample_index(SAMPLE_ROWS), data.rows.count)
    index = index.repeat(math.ceil(_SPREAD_ROWS / len(index)))
    values, columns = data.rows.source_values(index), list(encoding.columns)
    random, trends = np.random.default_rng(0), {}
    for j, date in brief.items():
        has_times = "day" in date.cycles or bool(np.nanmax(values[:, j] % DAY, initial=0))
        days = random.uniform(0, _SPREAD_DAYS, len(index))
        # The trend itself keeps a scale on which the next chunks differ from this one.
        expected = min(
            _SPANS_TO_COME * (date.span[1] - date.span[0]) or math.inf, _SPREAD_DAYS * DAY
        )
        trends[j] = (values[:, j] + random.uniform(0, expected, len(index))) / DAY
        values[:, j] += DAY * (days if has_times else np.floor(days))
        columns[j] = replace(date, cycles=covered_cycles(math.inf, has_times_of_day=has_times))
    encoding = replace(encoding, columns=tuple(columns))
    inputs = encoding.apply(np, values, {})
    for j, trend in trends.items():
        inputs[:, np.argmax(encoding.origins == j)] = trend
    return replace(data, rows=data.rows.with_encoding(encoding).holding(index, inputs))


def _warn_of_thin_rows(config: Config, rows: Rows) -> None:
    if rows.count < _ROWS_TO_SCALE and config.scale:
        message = f"Only {rows.count} row(s) fix the inputs' scale: call prepare(X) with more."
        warnings.warn(message, stacklevel=4)
    for j, column in rows.encoding.expanded:
        if isinstance(column, Category) and (
            not column.levels or column.shown < len(column.levels)
        ):
            name = rows.source.labels[j]
            message = f"A stream knows only {column.shown} levels of column {name!r}: the commonest"
            warnings.warn(f"{message} of those that repeat in these rows.", stacklevel=4)


def _loses_a_class(summary: Summary) -> bool:
    coding, sums = summary.coding, summary.statistics
    return (
        isinstance(coding, Labels)
        and sums is not None
        and coding.present(sums.totals, None) is not coding
    )


def _union(first: Array | None, second: Array | None) -> Array | None:
    return first if second is None else second if first is None else np.union1d(first, second)
