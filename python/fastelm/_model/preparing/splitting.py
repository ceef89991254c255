"""Finds which rows are not independent, and which are rare, before any are held out."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._config import Config
from ..._design.dataset import Dataset
from ..._design.holdout import Holdout, max_validation_rows
from ..._design.near_copies import find_near_copies
from ..._features.drawing.sample import with_means
from ..._features.scales.scaling import ColumnSummary, standardise
from ..._input.sampling import runs, sample_rows
from ..._input.tables.columns import Category
from ..._input.target_means import wide_columns, with_target_means
from ..._input.targets import Labels
from ..._types import Array, Index
from ..dates.order import mark_date_order
from ..dates.trend import DateTrend
from ..dates.use import DateUse, choose_date_use, without_the_date
from .text_scores import score_texts
from .workspace import PROBE_WIDTH, Workspace, plan

_FAR_SHARE = 0.02  # of the rows: in a Gaussian column, those beyond 2.3 deviations
_ENOUGH_OF_A_CLASS = 100  # judges, which give its probability to a tenth
_MAX_RARE_CLASSES = 16  # so that each can have 64 judges
_MAX_COMPARED, _PROJECTED = 50_000, 16  # rows and columns for near-copies: it takes under a second
_ROWS_TO_SCALE, _CACHED_VALUES = 1024, 1 << 17
_GOLDEN_RATIO = 0.6180339887498949  # its multiples fill the unit interval most evenly
_MIN_WIDTH = 128  # with a given alpha and fewer features, looking costs as much as the fit
_RUN, _MIN_RUN = 3000, 100  # neighbouring rows: the least give a correlation to within 0.1
_DEPENDENT = 0.7  # a correlation at which each row's error is half explained by its neighbour's
_LAG_ROWS, _MAX_LAG, _MAX_LAG_COLUMNS = 32, 7, 1024  # windows and tables of lags have a short one
_MIN_DIFFERENT_STEPS = 4  # a counter takes one step, a cycle two, and a flag three
_NEGLIGIBLE = 0.01  # of the variance: errors this small are the smooth ones of a close fit


def prepare(config: Config, data: Dataset) -> tuple[Workspace, DateTrend | None]:
    """Return the workspace of a new fit, with its rows encoded and marked for splitting; and any
    trend in the date that has been taken off its targets."""
    data = mark_dependence(config, data)
    if not config.bounded or data.date_column is None:
        return mark_rare_rows(_encoded(config, data)), None
    data = without_the_date(data)
    workspace = _encoded(config, data)
    use = choose_date_use(workspace)
    if use != DateUse():
        workspace = _encoded(config, use.applied_to(data))
    return mark_rare_rows(workspace), use.trend


def _encoded(config: Config, data: Dataset) -> Workspace:
    if wide_columns(data.rows.encoding) or data.rows.encoding.text_columns:
        data = _with_target_means(data)
    return Workspace.learn(config, data)


def mark_dependence(config: Config, data: Dataset) -> Dataset:
    """Return the data with the near-copies and the order in time that a split must respect."""
    is_narrow = config.extent(data.rows.shape).width < _MIN_WIDTH
    if not is_narrow:
        plan(config, data)  # refuses a fit that is too large, before any work on it
    data = mark_date_order(config, data)
    if data.ordered:
        return data
    if is_narrow and not config.searches_alpha:
        return replace(data, ordered=True) if config.validation == "time" else data
    if data.groups is None:
        data = replace(data, groups=_near_copies(data))
    noticed = config.validation == "auto" and data.groups is None and _in_sequence(config, data)
    return replace(data, ordered=config.validation == "time" or noticed)


def mark_rare_rows(workspace: Workspace) -> Workspace:
    """Mark the rows of each class that a sample would hardly see, and those of high leverage."""
    data, farthest, strata = workspace.data, workspace.sample.farthest, []
    count, most = data.weighed_count, max_validation_rows(data.coding.width)
    if isinstance(data.coding, Labels) and count > most and _may_have_rare_classes(data, most):
        sizes = data.coding.sizes(data.y)
        rare = np.flatnonzero((sizes > 0) & (sizes * most < _ENOUGH_OF_A_CLASS * count))
        if len(rare) <= _MAX_RARE_CLASSES:
            strata = [data.coding.rows_of(data.y, k) for k in rare[np.argsort(sizes[rare])]]
    if far := min(int(_FAR_SHARE * count), len(farthest)):
        strata.append(np.sort(farthest[:far]))
    for i, stratum in enumerate(strata):
        for earlier in strata[:i]:
            stratum = np.setdiff1d(stratum, earlier, assume_unique=True)
        strata[i] = stratum[data.row_weights(stratum) > 0]
    return workspace._replace(data=replace(data, strata=strata)) if strata else workspace


def _with_target_means(data: Dataset) -> Dataset:
    """Give each column of many categories its target means, which no validation row goes into."""
    holdout = Holdout.of(data, data.rows.count)
    data = holdout.reserved()
    if data.held is None:
        return data
    weights = data.row_weights(slice(None))
    scorer = partial(score_texts, data.backend.host)
    rows = with_target_means(data.rows, data.targets, weights, holdout.groups, data.held, scorer)
    return replace(data, rows=rows)


def _may_have_rare_classes(data: Dataset, n_validation_rows: int) -> bool:
    """A class with twice enough rows in a sample is not rare, so all of y need not be counted."""
    assert isinstance(data.coding, Labels)
    sizes = data.coding.sizes(data.y[sample_rows(data.rows.count, n_validation_rows)])
    return bool(sizes.min() < 2 * _ENOUGH_OF_A_CLASS)


def _near_copies(data: Dataset) -> Array | None:
    rows, host = data.rows, data.backend.host
    affordable = data.resources.memory.permits(4096 * rows.count)
    if len(rows.shape) > 1 or rows.count > _MAX_COMPARED or not affordable:
        return None
    if not rows.source.in_memory:
        return None
    categories = [j for j, column in rows.encoding.expanded if isinstance(column, Category)]

    def columns(index: Index) -> Array:
        x = rows.columns(index)
        if categories:  # scattered, so that neighbouring codes are no nearer than others
            x = x.copy()
            x[:, categories] = np.nan_to_num(x[:, categories], nan=-1) * _GOLDEN_RATIO % 1
        return x

    some = np.array(columns(data.sample_index(_ROWS_TO_SCALE)), np.float64)
    some[~np.isfinite(some)] = np.nan
    some = with_means(some, np.ones(len(some)))
    summary = ColumnSummary(*host.summarise_columns(some, np.ones(len(some))))
    (centre, scale, _), width = standardise(some, summary), some.shape[1]
    mix = host.probes(width, _PROJECTED) if width > _PROJECTED else None
    points = np.empty((rows.count, min(width, _PROJECTED)))
    for index in runs(rows.count, _CACHED_VALUES // width):
        z = columns(index) - centre
        z /= scale
        z[np.isnan(z)] = 0
        z.clip(-1e6, 1e6, out=z)  # rows that weigh nothing may hold anything
        points[index] = z if mix is None else host.product(z, mix)
    return find_near_copies(points, data.targets)


def _in_sequence(config: Config, data: Dataset) -> bool:
    """Whether a row's error tells that of the next, and not merely because the rows are sorted."""
    run = slice(max(data.rows.count - _RUN, 0), data.rows.count)
    if data.rows.count < _MIN_RUN or data.coding.width > PROBE_WIDTH:
        return False
    if _has_lags(data):
        return True
    targets, classes = data.targets(run), isinstance(data.coding, Labels)
    if _correlation(targets - targets.mean(axis=0)) < _DEPENDENT or _is_sorted(data, run):
        return False
    if not data.row_weights(run).any():
        return False
    layer = config.required_blocks[0]
    if hasattr(layer, "with_width"):
        layer = layer.with_width(PROBE_WIDTH)
    try:
        held = Workspace.learn(config, data.subset(run)).probe(layer).out_of_sample
    except MemoryError:  # a narrower fit may still keep within the limit
        return False
    errors = held.targets - held.scores
    if classes:  # rows of one class err to one side, in whatever order they come
        for sign in (-1, 1):
            own = held.targets == sign
            errors -= own * (errors * own).sum(axis=0) / own.sum(axis=0).clip(1)
    noticeable = errors.var(axis=0) > _NEGLIGIBLE * targets.var(axis=0)
    changes = (np.diff(held.targets, axis=0) != 0).any(axis=1) | classes
    return bool(noticeable.any()) and _correlation(errors[:, noticeable], changes) > _DEPENDENT


def _has_lags(data: Dataset) -> bool:
    """Return whether a column or target repeats another a few rows later, as in sliding windows."""
    if len(data.rows.shape) > 1 or data.rows.source.is_sparse:
        return False
    run = slice(data.rows.count - _LAG_ROWS - _MAX_LAG, data.rows.count)
    columns = data.rows.source_values(run)[:, :_MAX_LAG_COLUMNS]
    if not isinstance(data.coding, Labels):
        columns = np.column_stack([columns, data.y[run]])
    # In single precision, since the targets may have more digits than their lags.
    columns = np.nan_to_num(columns.T.astype(np.float64)).clip(-1e30, 1e30).astype(np.float32)
    # Counters, cycles and flags repeat one another by chance, and take few different steps.
    steps = np.sort(np.diff(columns[:, -_LAG_ROWS:]))
    columns = columns[np.count_nonzero(np.diff(steps), axis=1) >= _MIN_DIFFERENT_STEPS]
    latest = {column[-_LAG_ROWS:].tobytes() for column in columns}
    for column in columns:
        earlier = {column[-_LAG_ROWS - lag : -lag].tobytes() for lag in range(1, _MAX_LAG + 1)}
        if column[-_LAG_ROWS:].tobytes() not in earlier and earlier & latest:
            return True
    return False


def _is_sorted(data: Dataset, run: slice) -> bool:
    """By the targets; or, in up to three dimensions, along an axis, as points on a grid are."""
    if isinstance(data.coding, Labels):
        changes = (data.y[1:] != data.y[:-1]).reshape(len(data.y) - 1, -1).any(axis=1)
        return int(changes.sum()) < 10 * len(data.coding.classes)  # each must come again
    columns = data.targets(run)
    if data.rows.size <= 3:
        columns = np.hstack([columns, data.backend.to_host(data.rows.take(run))])
    steps = np.diff(columns, axis=0)
    return bool((((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)) & steps.any(axis=0)).any())


def _correlation(values: Array, pairs: Array | slice = slice(None)) -> float:
    """Of each row with the next, as a mean over the columns that vary."""
    values = values / np.abs(values).max(axis=0).clip(1e-300)
    now, then = values[:-1][pairs], values[1:][pairs]
    squares = (now * now + then * then).sum(axis=0) / 2
    return (
        float(np.mean((now * then).sum(axis=0)[squares > 0] / squares[squares > 0]))
        if squares.any()
        else 0.0
    )
