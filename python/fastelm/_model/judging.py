"""Finds which rows are not independent, and which are rare, before any of them judges a fit."""

from dataclasses import replace

import numpy as np

from .._design.dataset import Dataset
from .._design.holdout import Holdout, most_judges
from .._input.near_copies import find_near_copies
from .._input.sampling import runs, sample_rows
from .._input.target_means import wide_columns, with_target_means
from .._input.targets import Labels
from .._types import Array
from .setup import Setup
from .trials import TRIAL_WIDTH, fit_trial

_FAR_SHARE = 0.02  # of the rows: in a Gaussian column, those beyond 2.3 deviations
_ENOUGH_OF_A_CLASS = 100  # judges, which give its probability to a tenth
_MOST_RARE_CLASSES = 16  # so that each can have 64 judges
_MOST_COMPARED, _PROJECTED = 50_000, 16  # rows and columns for near-copies: it takes under a second
_LEAST_WIDTH = 128  # with a given alpha and fewer features, looking costs as much as the fit
_RUN, _LEAST_RUN = 3000, 100  # neighbouring rows: the least give a correlation to within 0.1
_DEPENDENT = 0.7  # a correlation at which each row's error is half explained by its neighbour's
_NEGLIGIBLE = 0.01  # of the variance: errors this small are the smooth ones of a close fit


def choose_judges(setup: Setup) -> Setup:
    config, data, sample = setup.config, setup.data, setup.sample
    small = config.extent(data.rows.shape).width < _LEAST_WIDTH and not config.searches_alpha
    if not small:
        setup.plan()
    if data.groups is None and not small and (groups := _near_copies(setup)) is not None:
        data = replace(data, groups=groups)
    noticed = (
        config.validation == "auto" and data.groups is None and not small and _in_sequence(setup)
    )
    ordered, strata = config.validation == "time" or noticed, _strata(data, sample.farthest)
    if ordered or strata:
        data = replace(data, ordered=ordered, strata=strata)
    return setup._replace(data=data)


def _strata(data: Dataset, farthest: Array) -> list[Array]:
    """The rows of each class that a sample would hardly see, and those of high leverage."""
    strata, count, most = [], data.weighed_count, most_judges(data.coding.width)
    if isinstance(data.coding, Labels) and count > most and _may_have_rare_classes(data, most):
        sizes = data.coding.sizes(data.y)
        rare = np.flatnonzero((sizes > 0) & (sizes * most < _ENOUGH_OF_A_CLASS * count))
        if len(rare) <= _MOST_RARE_CLASSES:
            strata = [data.coding.rows_of(data.y, k) for k in rare[np.argsort(sizes[rare])]]
    if far := min(int(_FAR_SHARE * count), len(farthest)):
        strata.append(np.sort(farthest[:far]))
    for i, stratum in enumerate(strata):
        for earlier in strata[:i]:
            stratum = np.setdiff1d(stratum, earlier, assume_unique=True)
        strata[i] = stratum[data.row_weights(stratum) > 0]
    return strata


def _may_have_rare_classes(data: Dataset, n_judges: int) -> bool:
    """A class with twice enough rows in a sample is not rare, so all of y need not be counted."""
    assert isinstance(data.coding, Labels)
    sizes = data.coding.sizes(data.y[sample_rows(data.rows.count, n_judges)])
    return bool(sizes.min() < 2 * _ENOUGH_OF_A_CLASS)


def _near_copies(setup: Setup) -> Array | None:
    data, rows, host = setup.data, setup.data.rows, setup.data.backend.host
    affordable = data.resources.memory.allows(4096 * rows.count) and rows.source.in_memory
    if len(rows.shape) > 1 or rows.count > _MOST_COMPARED or not affordable:
        return None
    centre, scale, _ = setup.sample.standardised
    mix = host.probes(rows.size, _PROJECTED) if rows.size > _PROJECTED else np.eye(rows.size)
    points = np.empty((rows.count, mix.shape[1]))
    for index in runs(rows.count, data.backend.piece_bytes // (8 * rows.size)):
        z = (host.to_host(rows.take(index)) - centre) / scale
        # Rows that weigh nothing may hold anything.
        points[index] = host.product(np.nan_to_num(z, copy=False).clip(-1e6, 1e6, out=z), mix)
    return find_near_copies(points, data.targets)


def _in_sequence(setup: Setup) -> bool:
    """Whether a row's error tells that of the next, and not merely because the rows are sorted."""
    data = setup.data
    run = slice(max(data.rows.count - _RUN, 0), data.rows.count)
    if data.rows.count < _LEAST_RUN or data.coding.width > TRIAL_WIDTH:
        return False
    targets, classes = data.targets(run), isinstance(data.coding, Labels)
    if _correlation(targets - targets.mean(axis=0)) < _DEPENDENT or _is_sorted(data, run):
        return False
    if not data.row_weights(run).any():
        return False
    trial = setup.with_blocks(setup.config.layer.with_width(TRIAL_WIDTH))
    try:
        held = fit_trial(trial._replace(data=data.subset(run))).out_of_sample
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


def reserve_judges(setup: Setup) -> Setup:
    """For features that learn from targets, which no leave-one-out formula can judge."""
    width = setup.config.extent(setup.data.rows.shape).width
    return setup._replace(data=Holdout.of(setup.data, width).reserved())


def add_target_means(setup: Setup) -> Setup:
    rows = setup.data.rows
    if not wide_columns(rows.encoding) or rows.partitions is not None or setup.continues:
        return setup
    data = reserve_judges(setup).data
    if data.held is None:
        return setup
    rows = rows.with_encoding(replace(rows.encoding, limits=None, tails=None))
    groups = Holdout.of(setup.data, setup.config.extent(rows.shape).width).groups
    rows = with_target_means(rows, data.targets, data.row_weights(slice(None)), groups, data.held)
    return Setup.learn(setup.config, replace(data, rows=rows))
