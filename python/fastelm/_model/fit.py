"""The whole story of a fit, from the caller's data to a `Model`.

- Read X, y and the weights into a `Dataset`.
- Prepare a `Workspace`: encode the rows, and mark those that a split must keep together.
- Draw the features and solve for their read-out, once or in stages.
- Add what predictions and later updates need: bounds, calibration, an error scale and sums.

A linear model of wide sparse input takes a shorter path once it is read.
"""

import warnings
from dataclasses import replace

import numpy as np

from .._backend.threads import serial_blas
from .._config import Config
from .._copying import copy_with
from .._design.dataset import Dataset
from .._design.design import Design
from .._features.concat import Concat
from .._features.drawing.sample import InputSample
from .._input.cluster import gathered_if_small
from .._input.targets import Labels
from .._input.task import guess_task
from .._solvers import precision
from .._solvers.losses import likelihood
from .._solvers.uncertainty import calibration
from .bounds import Bounds, linear_trend
from .dates.trend import DateTrend
from .error_scale import fit_error_scale
from .explaining.importances import ImportanceSample
from .history import Clock, StageRecord
from .learning.keeping import keep_from_fit
from .loop.finish import Grown, solve_once
from .loop.grow import grow
from .loop.rules import with_rules
from .model import Mapping, Model
from .preparing.growth import continue_cascade, grow_cascade
from .preparing.images import settle_images
from .preparing.reading import Data, in_canonical_order, read_dataset, read_unlabelled
from .preparing.splitting import mark_dependent_rows, mark_rare_rows, prepare
from .preparing.workspace import Workspace
from .sparse import fit_sparse_linear

_ROWS_TO_COMPARE = (8, 512)  # in the check for constant features: a few, and then more


def fit_model(config: Config, data: Data, previous: Model | None = None) -> Model:
    """Return a model fitted to the data, or the `previous` cascade with stages added to it."""
    clock = Clock(config.time_limit)
    config, dataset = _read(config, data, previous)
    with serial_blas():
        model = fit_sparse_linear(config, dataset)
        if model is None:
            model = _fit_dense(config, dataset, previous, clock)
    if model.history:
        return model

    # Stages record themselves, and watch the clock. One solve does neither.
    if config.time_limit and clock.elapsed > config.time_limit:
        warnings.warn("This model is one solve, which time_limit cannot cut short.", stacklevel=2)
    loss = float(model.solution.out_of_sample.mean_squares().mean())
    return copy_with(model, history=(StageRecord("one solve", loss, clock.elapsed),))


def _read(config: Config, data: Data, previous: Model | None) -> tuple[Config, Dataset]:
    """Read the caller's data. Return the config that suits it, and the dataset."""
    if config.is_staged:  # stages read their rows many times, on this one worker
        data = data._replace(X=gathered_if_small(data.X, config.resources.memory))
    encoding = previous.encoding if previous else None
    dataset = read_dataset(config, data, encoding, reads_text=True)
    if dataset.rows.partitions is not None:  # one solve sums the partitions where they lie
        config = replace(config, max_stages=0)
    dataset = dataset.faded(config.forgetting_factor)
    if config.optional_blocks and config.validation != "time":
        dataset = in_canonical_order(dataset)
    return config, dataset


def _fit_dense(config: Config, data: Dataset, previous: Model | None, clock: Clock) -> Model:
    """Prepare the rows, draw features, solve for their read-out, and return the model."""
    if previous:
        workspace, date_trend = _prepare_warm_start(config, data, previous)
    else:
        workspace, date_trend = prepare(config, data)
    validation = workspace.data.validation
    workspace = settle_images(workspace, clock)

    if config.is_staged:
        workspace.plan()  # refuses a fit that is too large, before any stage runs
        grown = grow(workspace, clock)
    else:
        grown = solve_once(grow_cascade(workspace))
    if config.bounded and not config.classifies and grown.trend is None:
        grown = grown._replace(trend=linear_trend(grown.workspace))
    _warn_if_constant(grown.design, grown.workspace.sample)

    return _assemble(config, grown, previous, date_trend, validation)


def _prepare_warm_start(
    config: Config, data: Dataset, previous: Model
) -> tuple[Workspace, DateTrend | None]:
    """Return the workspace in which a fitted cascade goes on growing, and any trend in the date."""
    date_trend = None
    if config.bounded and previous.bounds and previous.bounds.date_trend:
        data = previous.bounds.date_trend.removed_from(data)
        shape = (data.rows.count, data.coding.width)
        date_trend = previous.bounds.date_trend.refitted(data, errors=np.zeros(shape), fading=0)
    workspace = Workspace.of(config, mark_dependent_rows(config, data))
    return mark_rare_rows(continue_cascade(workspace, previous)), date_trend


def _assemble(
    config: Config,
    grown: Grown,
    previous: Model | None,
    date_trend: DateTrend | None,
    validation: str,
) -> Model:
    """Return the model of a solution, with all that predictions and later updates need."""
    data, design, solution = grown.workspace.data, grown.design, grown.solution
    is_blend = not solution.network.features.is_one_solve

    pieces, knots = None, None
    if solution.loss == "log" and is_blend:
        assert isinstance(data.coding, Labels)
        pieces = calibration.of_log_odds(data.coding)
    elif solution.loss == "log":
        knots = likelihood.KNOTS

    error_scale = None
    if config.searches_alpha:
        scored = data if config.is_staged else replace(design.data, copies=design.holdout.groups)
        input_fill = design.features.blocks[0].fill
        error_scale = fit_error_scale(scored, solution.out_of_sample, input_fill)

    asked_precision = grown.workspace.config.precision
    extrapolates = precision.extrapolates(asked_precision, classes=config.classifies)
    summary, curvature = keep_from_fit(config, design, solution, data, detrended=bool(date_trend))
    return Model(
        data.rows.encoding,
        data.coding,
        solution,
        extrapolates=extrapolates and not is_blend,  # a blend was validated as it saturates
        summary=summary,
        bounds=_bounds(grown, previous, date_trend),
        validation=validation,
        knots=knots,
        error_scale=error_scale,
        importance_sample=ImportanceSample.of(grown.workspace.sample, data.rows.encoding),
        calibration=pieces,
        curvature=curvature,
        history=grown.history,
    )


def fit_mapping(config: Config, data: Data) -> Mapping:
    """Draw a transformer's features and return it. Only rules and ``init="pairs"`` look at y."""
    needs_targets = getattr(config.layer, "init", None) == "pairs" or config.has_rules
    if data.y is not None and needs_targets:
        dataset = read_dataset(replace(config, task=guess_task(data.y)[0]), data)
    else:
        dataset = read_unlabelled(config, data.X)
    extent = config.extent(dataset.rows.shape)
    needed_bytes = 16 * extent.weights + 64 * extent.width  # the weights twice, and eight vectors
    config.resources.memory.require(needed_bytes, f"A layer of {extent.width:,} features")
    with serial_blas():
        workspace = Workspace.learn(config, dataset)
        blocks = with_rules(workspace, config.blocks)
        chosen_precision = precision.for_transformer(config.precision)
        features = Concat.draw(blocks, dataset.backend, workspace.sample, chosen_precision)
    return Mapping(workspace.data.rows.encoding, features)


def _warn_if_constant(design: Design, sample: InputSample) -> None:
    """Warn if every row has the same features, so that the model has learned only a mean."""
    if design.count < 2:
        return
    is_table = len(sample.shape) == 1
    if is_table and (sample.columns.low < sample.columns.high).any():
        return
    for count in _ROWS_TO_COMPARE:
        rows = design.data.sample_index(min(count, design.tile_rows))
        codes = design.backend.to_host(design.tile(rows).joined(design.backend))
        if (codes != codes[0]).any():
            return
    message = "The features are constant, so the model has learned only a mean."
    if len(sample.shape) == 3:
        message += " If X holds time series, pass model='series'."
    warnings.warn(message, stacklevel=2)


def _bounds(grown: Grown, previous: Model | None, date_trend: DateTrend | None) -> Bounds | None:
    """Return the range that predictions are held to, or None if nothing needs holding.

    A model that extrapolates freely holds only the inputs that have never varied.
    """
    config, data, sample = grown.workspace
    previous_bounds = previous.bounds if previous else None
    if config.bounded:
        bounds = Bounds.of_all(data, sample, grown.trend, smooth=grown.is_smooth)
        bounds = replace(bounds, date_trend=date_trend)
        if config.validation == "auto" and not data.ordered:
            bounds = replace(bounds, shuffled_dates=data.rows.encoding.date_inputs)
        return bounds.merged(previous_bounds) or bounds
    if previous is None:
        return Bounds.of_constants(sample)
    if previous_bounds is None:
        return None
    return replace(previous_bounds, warns=False).after(data).without_varied_inputs()
