"""What a fit keeps of its rows, so that it can go on learning.

Under the squared loss, a model that is one solve can keep the sums over its rows, and go on
exactly. Every other model keeps a curvature.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..._config import Config
from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._design.statistics import Statistics
from ..._design.summary import Summary
from ..._features.concat import Concat
from ..._input.targets import Coding
from ..._solvers.losses.functions import loss_named
from ..._solvers.routes.iterative import estimated_statistics
from ..._solvers.routes.route import keeps_statistics
from ..._solvers.solution import Solution
from ..._types import Array
from .curvature import Curvature, FullCurvature
from .moving import DenseMovingFeatures, first_features
from .sketches import DenseSketch

# Beside trees or prototypes, one feature may move for each training row, within these limits.
_MIN_MOVING_FEATURES = 256
_MAX_MOVING_FEATURES = 1024  # whose curvature takes 2 MiB
_ROWS_PER_FEATURE = 16  # this many give each direction's curvature to within a half
_ROWS_PER_SKETCH_ROW = 4  # more would take another pass over all the rows, and add little
_LIMIT_BYTES_PER_SKETCH_VALUE = 32  # the sketch then takes an eighth of a memory limit
_CENTRE_SAMPLE_ROWS = 64  # a sketch is centred on their mean: any point among the rows will do
# Classes that seem separable have almost no curvature, so one row could move the model anywhere.
_MIN_LOSS_CURVATURE = 0.02


def keep_from_fit(
    config: Config, design: Design, solution: Solution, data: Dataset, *, detrended: bool
) -> tuple[Summary | None, Curvature | None]:
    """Return (summary, curvature) for later updates, as the config asks. At most one is set.

    `design` is that of the model's ridge, whose rows stand in for all of `data`.
    """
    keep = config.keep_statistics
    if not keep:
        return None, None
    # Deferred, since exact sums do not need it.
    of_loss = partial(mean_curvature, solution, data.coding)
    if not solution.network.features.is_one_solve:
        count = int(np.clip(data.rows.count, _MIN_MOVING_FEATURES, _MAX_MOVING_FEATURES))
        curvature = _curvature_of_first_features(design, count, of_loss())
        weight = float(data.row_weights(slice(None)).sum())
        return None, curvature.scaled(weight / curvature.weight)
    if keeps_statistics(keep, design.features.width):
        sums = estimated_statistics(design) if keep == "approximate" else None
        if solution.loss != "squared":
            sums = design.statistics
        if sums:
            sums = sums.on(design.backend.host)
            centred = config.fit_intercept
            return None, curvature_of_sums(sums, design.features, of_loss(), centred=centred)
        # With target means or a trend in the date, a row that comes again is encoded otherwise.
        is_approximate = detrended or bool(design.data.rows.folds)
        with_rows = keep is True and not is_approximate
        summary = Summary.after(design, config.forgetting_factor, with_rows=with_rows)
        if summary:
            if is_approximate:
                summary = replace(summary, approximate=True, hash_cutoff=0.0)
            return summary, None
    # A model of series is nearly always too wide for its sums.
    if keep == "approximate" or config.time_axis:
        return None, _sketch(design, of_loss(), centred=config.fit_intercept)
    return None, None


def curvature_of_sums(
    sums: Statistics, features: Concat, of_loss: float, *, centred: bool
) -> FullCurvature:
    """Return the curvature of all the features, from their sums on the host."""
    mean = features.offset + features.step * sums.cross[:, -1] / sums.totals[-1]
    centre = mean if centred else np.zeros_like(mean)
    return FullCurvature.of(sums, np.arange(features.width), features, centre, of_loss)


def mean_curvature(solution: Solution, coding: Coding) -> float:
    """Return the loss's second derivative in a score, as a mean over the validation rows."""
    loss = loss_named(solution.loss, coding)
    held = solution.out_of_sample
    _, means = loss.evaluate(held.scores, loss.targets(held.targets))
    return pooled_curvature(loss.curvatures(means).mean(axis=0))


def pooled_curvature(per_output: Array) -> float:
    """Return one second derivative that stands for those of all the outputs."""
    # Each output is weighted by its own curvature, since a class that has more also gets more rows.
    weighted_mean = float(per_output @ per_output / per_output.sum().clip(1e-300))
    return max(weighted_mean, _MIN_LOSS_CURVATURE)


def _curvature_of_first_features(design: Design, count: int, of_loss: float) -> FullCurvature:
    """Return the curvature of at most `count` features of the design's first block."""
    count = min(count, design.features.blocks[0].extent.width)
    columns, features = first_features(design.features, count)
    if Statistics not in design.sums:
        index = design.data.sample_index(_ROWS_PER_FEATURE * features.width)
        design = Design(design.data.subset(index), features)
        columns = np.arange(features.width)
    sums = design.statistics.on(design.backend.host)
    centre = features.offset + features.step * sums.cross[columns, -1] / sums.totals[-1]
    return FullCurvature.of(sums, columns, features, centre, of_loss)


def _sketch(design: Design, of_loss: float, *, centred: bool) -> Curvature:
    """Return a dense sketch of the design's rows, from a sample of them if they are many."""
    data, features, backend = design.data, design.features, design.backend
    memory_limit = data.resources.memory.given or math.inf
    affordable_rows = memory_limit / (_LIMIT_BYTES_PER_SKETCH_VALUE * features.width)
    useful_rows = _ROWS_PER_SKETCH_ROW * DenseSketch.capacity(features.width)
    max_rows = max(int(min(useful_rows, affordable_rows)), 1)
    sample = data if data.rows.count <= max_rows else data.subset(data.sample_index(max_rows))
    centre = np.zeros(features.width)
    if centred:
        index = data.sample_index(_CENTRE_SAMPLE_ROWS)
        codes = backend.to_host(design.tile(index).joined(backend))
        centre = features.offset + features.step * codes.mean(axis=0)
    rows = DenseMovingFeatures(sample, features, centre)
    if sample is data:
        rows.design = design  # which may have their codes cached
        return DenseSketch.of(rows, of_loss)
    sketch = DenseSketch.of(rows, of_loss)
    share = sketch.weight / float(data.row_weights(slice(None)).sum())
    return replace(sketch, rows=sketch.rows / share**0.5, weight=sketch.weight / share)
