"""The whole story of a fit."""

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
from .._input.targets import Labels, guess_task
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
from .preparing.splitting import mark_dependence, mark_rare_rows, prepare
from .preparing.workspace import Workspace
from .sparse import fit_sparse_linear


def fit_model(config: Config, data: Data, previous: Model | None = None) -> Model:
    """Fit a model, or with a `previous` cascade, add stages to it."""
    clock = Clock(config.time_limit)
    if config.is_staged:  # stages read their rows many times, on this one worker
        data = data._replace(X=gathered_if_small(data.X, config.resources.memory))
    dataset = read_dataset(config, data, previous.encoding if previous else None, reads_text=True)
    if dataset.rows.partitions is not None:  # one solve sums them where they lie
        config = replace(config, max_stages=0)
    dataset = dataset.faded(config.forgetting_factor)
    if config.optional_blocks and config.validation != "time":
        dataset = in_canonical_order(dataset)
    with serial_blas():
        model = fit_sparse_linear(config, dataset) or _fit_dense(config, dataset, previous, clock)
    if model.history:
        return model
    if config.time_limit and clock.elapsed > config.time_limit:
        warnings.warn("This model is one solve, which time_limit cannot cut short.", stacklevel=2)
    loss = float(model.solution.out_of_sample.mean_squares().mean())
    return copy_with(model, history=(StageRecord("one solve", loss, clock.elapsed),))


def _fit_dense(config: Config, data: Dataset, previous: Model | None, clock: Clock) -> Model:
    if previous:
        date_trend = previous.bounds.date_trend if previous.bounds and config.bounded else None
        if date_trend:
            data = date_trend.removed_from(data)
            date_trend = date_trend.refitted(
                data, np.zeros((data.rows.count, data.coding.width)), 0
            )
        workspace = Workspace.of(config, mark_dependence(config, data))
        workspace = mark_rare_rows(continue_cascade(workspace, previous))
    else:
        workspace, date_trend = prepare(config, data)
    validation = workspace.data.validation
    workspace = settle_images(workspace, clock)
    if config.is_staged:
        workspace.plan()
        grown = grow(workspace, clock)
    else:
        grown = solve_once(grow_cascade(workspace))
    if config.bounded and not config.classifies and grown.trend is None:
        grown = grown._replace(trend=linear_trend(grown.workspace))

    (_, data, sample), design, solution = grown.workspace, grown.design, grown.solution
    is_blend = not solution.network.features.is_one_solve
    _warn_if_constant(design, sample)
    pieces, error_scale = None, None
    if is_blend and solution.loss == "log":
        assert isinstance(data.coding, Labels)
        pieces = calibration.of_log_odds(data.coding)
    if config.searches_alpha:
        scored = data if config.is_staged else replace(design.data, copies=design.holdout.groups)
        error_scale = fit_error_scale(
            scored, solution.out_of_sample, design.features.blocks[0].fill
        )
    asked = grown.workspace.config.precision
    extrapolates = precision.extrapolates(asked, classes=config.classifies)
    summary, curvature = keep_from_fit(config, design, solution, data, detrended=bool(date_trend))
    return Model(
        data.rows.encoding,
        data.coding,
        solution,
        extrapolates=extrapolates and not is_blend,  # a blend was validated as it saturates
        summary=summary,
        bounds=_bounds(grown, previous, date_trend),
        validation=validation,
        knots=likelihood.KNOTS if solution.loss == "log" and not is_blend else None,
        error_scale=error_scale,
        importance_sample=ImportanceSample.of(sample, data.rows.encoding),
        calibration=pieces,
        curvature=curvature,
        history=grown.history,
    )


def fit_mapping(config: Config, data: Data) -> Mapping:
    """Draws a transformer's features. Only rules and ``init="pairs"`` look at y."""
    if data.y is not None and (getattr(config.layer, "init", None) == "pairs" or config.has_rules):
        dataset = read_dataset(replace(config, task=guess_task(data.y)[0]), data)
    else:
        dataset = read_unlabelled(config, data.X)
    extent = config.extent(dataset.rows.shape)
    needed = 16 * extent.weights + 64 * extent.width  # the weights twice, and eight vectors
    config.resources.memory.require(needed, f"A layer of {extent.width:,} features")
    with serial_blas():
        workspace = Workspace.learn(config, dataset)
        blocks = with_rules(workspace, config.blocks)
        chosen = precision.for_transformer(config.precision)
        features = Concat.draw(blocks, dataset.backend, workspace.sample, chosen)
    return Mapping(workspace.data.rows.encoding, features)


def _warn_if_constant(design: Design, sample: InputSample) -> None:
    if design.count < 2 or (
        len(sample.shape) == 1 and (sample.columns.low < sample.columns.high).any()
    ):
        return
    for count in (8, 512):
        rows = design.data.sample_index(min(count, design.tile_rows))
        codes = design.backend.to_host(design.tile(rows).joined(design.backend))
        if (codes != codes[0]).any():
            return
    hint = " If X holds time series, pass model='series'." * (len(sample.shape) == 3)
    warnings.warn(
        f"The features are constant, so the model has learned only a mean.{hint}", stacklevel=2
    )


def _bounds(grown: Grown, previous: Model | None, date_trend: DateTrend | None) -> Bounds | None:
    (config, data, sample), earlier = grown.workspace, previous.bounds if previous else None
    if config.bounded:
        bounds = Bounds.of_all(data, sample, grown.trend, smooth=grown.is_smooth)
        bounds = replace(bounds, date_trend=date_trend)
        if config.validation == "auto" and not data.ordered:
            bounds = replace(bounds, shuffled_dates=data.rows.encoding.date_inputs)
        return bounds.merged(earlier) or bounds
    if previous is None:
        return Bounds.of_constants(sample)
    return earlier and replace(earlier, warns=False).after(data).still_needed()
