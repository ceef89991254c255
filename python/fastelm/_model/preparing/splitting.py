"""Finds which rows are not independent, and which are rare, before any are held out."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._config import Config
from ..._design.dataset import Dataset
from ..._design.holdout import Holdout, max_validation_rows
from ..._design.near_copies import find_near_copies
from ..._features.drawing.sample import fill_with_means
from ..._features.scales.scaling import ColumnSummary, standardise
from ..._input.sampling import runs, sample_rows
from ..._input.tables.columns import Category
from ..._input.target_means import columns_needing_means, with_target_means
from ..._input.targets import Labels
from ..._types import Array, Index
from ..dates.order import mark_date_order
from ..dates.trend import DateTrend
from ..dates.use import DateUse, choose_date_use, hide_main_date
from .text_scores import score_texts
from .workspace import PROBE_WIDTH, Workspace, plan

# Rare rows.
_HIGH_LEVERAGE_SHARE = 0.02  # of the rows: in a Gaussian column, those beyond 2.3 deviations
_MIN_CLASS_ROWS = 100  # among the validation rows: so many give a class's probability to a tenth
_MAX_RARE_CLASSES = 16  # so that each can have 64 validation rows

# Near-copies.
_MAX_COMPARED_ROWS = 50_000  # comparing so many takes under a second
_MAX_COMPARED_COLUMNS = 16  # more are projected onto so many, for the same reason
_ROWS_TO_SCALE = 1024  # in the sample that gives each column its centre and scale
_CACHED_VALUES = 1 << 17  # standardised at a time
_GOLDEN_RATIO = 0.6180339887498949  # its multiples fill the unit interval most evenly
_MIN_WIDTH = 128  # with a given alpha and fewer features, looking costs as much as the fit

# Rows in sequence.
_MAX_SEQUENCE_ROWS = 3000  # the last rows, in which neighbours are compared
_MIN_SEQUENCE_ROWS = 100  # so many give a correlation to within 0.1
_MIN_CORRELATION = 0.7  # at this, each row's error is half explained by its neighbour's
_MIN_ERROR_VARIANCE = 0.01  # of the targets': smaller errors are the smooth ones of a close fit
_LAG_ROWS = 32  # over which a column must repeat another
_MAX_LAG = 7  # windows and tables of lags have a short one
_MAX_LAG_COLUMNS = 1024  # that are searched for lags
_MIN_DIFFERENT_STEPS = 4  # a counter takes one step, a cycle two, and a flag three


def prepare(config: Config, data: Dataset) -> tuple[Workspace, DateTrend | None]:
    """Return the workspace of a new fit, with its rows encoded and marked for splitting; and any
    trend in the date that has been taken off its targets."""
    data = mark_dependent_rows(config, data)
    if not config.bounded or data.date_column is None:
        return mark_rare_rows(_encoded(config, data)), None
    data = hide_main_date(data)
    workspace = _encoded(config, data)
    use = choose_date_use(workspace)
    if use != DateUse():
        workspace = _encoded(config, use.applied_to(data))
    return mark_rare_rows(workspace), use.trend


def _encoded(config: Config, data: Dataset) -> Workspace:
    """Return the data's workspace, with target means and text scores where columns need them."""
    if columns_needing_means(data.rows.encoding) or data.rows.encoding.text_columns:
        data = _with_target_means(data)
    return Workspace.learn(config, data)


def mark_dependent_rows(config: Config, data: Dataset) -> Dataset:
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
    is_left_open = config.validation == "auto" and data.groups is None
    seems_ordered = is_left_open and _in_sequence(config, data)
    return replace(data, ordered=config.validation == "time" or seems_ordered)


def mark_rare_rows(workspace: Workspace) -> Workspace:
    """Return the workspace with strata for rare classes and for rows of high leverage.

    A class is rare if a sample would hardly see it. No row is in two strata.
    """
    data, farthest = workspace.data, workspace.sample.farthest
    strata = _rows_of_rare_classes(data)
    n_far_rows = min(int(_HIGH_LEVERAGE_SHARE * data.nonzero_weight_count), len(farthest))
    if n_far_rows:
        strata.append(np.sort(farthest[:n_far_rows]))
    for i, stratum in enumerate(strata):
        for earlier in strata[:i]:
            stratum = np.setdiff1d(stratum, earlier, assume_unique=True)
        strata[i] = stratum[data.row_weights(stratum) > 0]
    return workspace._replace(data=replace(data, strata=strata)) if strata else workspace


def _rows_of_rare_classes(data: Dataset) -> list[Array]:
    """Return the rows of each class that the validation rows would hardly see, rarest first."""
    n_rows = data.nonzero_weight_count
    n_validation_rows = max_validation_rows(data.coding.width)
    if not isinstance(data.coding, Labels) or n_rows <= n_validation_rows:
        return []
    if not _may_have_rare_classes(data, n_validation_rows):
        return []
    sizes = data.coding.sizes(data.y)
    rare = np.flatnonzero((sizes > 0) & (sizes * n_validation_rows < _MIN_CLASS_ROWS * n_rows))
    if len(rare) > _MAX_RARE_CLASSES:
        return []
    return [data.coding.rows_of(data.y, k) for k in rare[np.argsort(sizes[rare])]]


def _with_target_means(data: Dataset) -> Dataset:
    """Return the data with target means for each column of many categories, and scores for each
    of free text. No validation row goes into those."""
    holdout = Holdout.of(data, data.rows.count)
    data = holdout.reserved()
    if data.held is None:
        return data
    weights = data.row_weights(slice(None))
    scorer = partial(score_texts, data.backend.host)
    rows = with_target_means(data.rows, data.targets, weights, holdout.groups, data.held, scorer)
    return replace(data, rows=rows)


def _may_have_rare_classes(data: Dataset, n_validation_rows: int) -> bool:
    """Return whether a sample of y leaves it possible that a class is rare.

    A class with twice enough rows in the sample is not, so all of y need not be counted.
    """
    assert isinstance(data.coding, Labels)
    sizes = data.coding.sizes(data.y[sample_rows(data.rows.count, n_validation_rows)])
    return bool(sizes.min() < 2 * _MIN_CLASS_ROWS)


def _near_copies(data: Dataset) -> Array | None:
    """Return a group number for each row, which its near-copies share.

    Return None if there are none, or if the rows are not a table small enough to compare.
    """
    rows, host = data.rows, data.backend.host
    affordable = data.resources.memory.permits(4096 * rows.count)
    if len(rows.shape) > 1 or rows.count > _MAX_COMPARED_ROWS or not affordable:
        return None
    if not rows.source.in_memory:
        return None
    categories = [j for j, column in rows.encoding.expanded if isinstance(column, Category)]

    def columns(index: Index) -> Array:
        """Return these rows' columns, with the codes of categories spread over [0, 1)."""
        x = rows.columns(index)
        if categories:  # scattered, so that neighbouring codes are no nearer than others
            x = x.copy()
            x[:, categories] = np.nan_to_num(x[:, categories], nan=-1) * _GOLDEN_RATIO % 1
        return x

    sample = np.array(columns(data.sample_index(_ROWS_TO_SCALE)), np.float64)
    sample[~np.isfinite(sample)] = np.nan
    sample = fill_with_means(sample, np.ones(len(sample)))
    summary = ColumnSummary(*host.summarise_columns(sample, np.ones(len(sample))))
    centre, scale, _ = standardise(sample, summary)
    width = sample.shape[1]
    projection = (
        host.probes(width, _MAX_COMPARED_COLUMNS) if width > _MAX_COMPARED_COLUMNS else None
    )
    points = np.empty((rows.count, min(width, _MAX_COMPARED_COLUMNS)))
    for index in runs(rows.count, _CACHED_VALUES // width):
        z = columns(index) - centre
        z /= scale
        z[np.isnan(z)] = 0
        z.clip(-1e6, 1e6, out=z)  # rows that weigh nothing may hold anything
        points[index] = z if projection is None else host.product(z, projection)
    return find_near_copies(points, data.targets)


def _in_sequence(config: Config, data: Dataset) -> bool:
    """Return whether a row's error predicts the next one's, and not merely because the rows are
    sorted."""
    run = slice(max(data.rows.count - _MAX_SEQUENCE_ROWS, 0), data.rows.count)
    if data.rows.count < _MIN_SEQUENCE_ROWS or data.coding.width > PROBE_WIDTH:
        return False
    if _has_lags(data):
        return True
    targets = data.targets(run)
    has_classes = data.coding.classifies
    if _correlation(targets - targets.mean(axis=0)) < _MIN_CORRELATION or _is_sorted(data, run):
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
    if has_classes:  # rows of one class err to one side, in whatever order they come
        for sign in (-1, 1):
            in_class = held.targets == sign
            errors -= in_class * (errors * in_class).sum(axis=0) / in_class.sum(axis=0).clip(1)
    is_noticeable = errors.var(axis=0) > _MIN_ERROR_VARIANCE * targets.var(axis=0)
    if not is_noticeable.any():
        return False
    # For a regressor, neighbours with the same targets are left out.
    pairs = (np.diff(held.targets, axis=0) != 0).any(axis=1) | has_classes
    return _correlation(errors[:, is_noticeable], pairs) > _MIN_CORRELATION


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
    """Return whether the rows are sorted by their targets or, in up to three dimensions, along
    an axis, as points on a grid are."""
    if isinstance(data.coding, Labels):
        changes = (data.y[1:] != data.y[:-1]).reshape(len(data.y) - 1, -1).any(axis=1)
        return int(changes.sum()) < 10 * len(data.coding.classes)  # each must come again
    columns = data.targets(run)
    if data.rows.size <= 3:
        columns = np.hstack([columns, data.backend.to_host(data.rows.take(run))])
    steps = np.diff(columns, axis=0)
    is_monotonic = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    return bool((is_monotonic & steps.any(axis=0)).any())


def _correlation(values: Array, pairs: Array | slice = slice(None)) -> float:
    """Return the correlation of each row with the next, as a mean over the columns that vary.

    The values are not centred here. `pairs` picks the pairs of neighbours that count.
    """
    values = values / np.abs(values).max(axis=0).clip(1e-300)
    current, following = values[:-1][pairs], values[1:][pairs]
    squares = (current * current + following * following).sum(axis=0) / 2
    if not squares.any():
        return 0.0
    products = (current * following).sum(axis=0)
    varies = squares > 0
    return float(np.mean(products[varies] / squares[varies]))
