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
from .curvature import Curvature, FullCurvature
from .moving import DenseMovingFeatures, first_features
from .sketches import DenseSketch

_BLEND_FEATURES = 256, 1024  # that move beside trees or prototypes, one for each row: up to 2 MiB
_ROWS_A_FEATURE = 16  # these give each direction's curvature to within a half
_ROWS_A_SKETCH_ROW = 4  # more would take another pass over all the rows, and add little
_LIMIT_A_SKETCH_VALUE = 32  # bytes of a memory limit: the sketch then takes an eighth of it
# Classes that seem separable have almost none, and one row could then move the model anywhere.
_MIN_LOSS_CURVATURE = 0.02


def keep_from_fit(
    config: Config, design: Design, solution: Solution, data: Dataset, *, detrended: bool
) -> tuple[Summary | None, Curvature | None]:
    """Return the sums or the curvature that the config asks for. The design is that of the
    model's ridge, whose rows stand in for all of `data`."""
    keep = config.keep_statistics
    if not keep:
        return None, None
    of_loss = partial(mean_curvature, solution, data.coding)  # which exact sums do not need
    if not solution.network.features.is_one_solve:
        count = int(np.clip(data.rows.count, *_BLEND_FEATURES))
        curvature = _of_first_features(design, count, of_loss())
        weight = float(data.row_weights(slice(None)).sum())
        return None, curvature.scaled(weight / curvature.weight)
    if keeps_statistics(keep, design.features.width):
        sums = estimated_statistics(design) if keep == "approximate" else None
        if solution.loss != "squared":
            sums = design.statistics
        if sums:
            sums = sums.on(design.backend.host)
            return None, of_sums(sums, design.features, of_loss(), centred=config.fit_intercept)
        # With target means or a trend in the date, a row that comes again is encoded otherwise.
        is_approximate = detrended or bool(design.data.rows.folds)
        with_rows = keep is True and not is_approximate
        if summary := Summary.after(design, config.forgetting_factor, with_rows=with_rows):
            if is_approximate:
                summary = replace(summary, approximate=True, hash_cutoff=0.0)
            return summary, None
    # A model of series is nearly always too wide for its sums.
    if keep == "approximate" or config.time_axis:
        return None, _sketch(design, of_loss(), centred=config.fit_intercept)
    return None, None


def of_sums(sums: Statistics, features: Concat, of_loss: float, *, centred: bool) -> FullCurvature:
    """Return the curvature of all the features, from their sums on the host."""
    mean = features.offset + features.step * sums.cross[:, -1] / sums.totals[-1]
    centre = mean if centred else np.zeros_like(mean)
    return FullCurvature.of(sums, np.arange(features.width), features, centre, of_loss)


def mean_curvature(solution: Solution, coding: Coding) -> float:
    """Return the loss's second derivative in a score, as a mean over the validation rows."""
    loss, held = loss_named(solution.loss, coding), solution.out_of_sample
    means = loss.evaluate(held.scores, loss.targets(held.targets))[1]
    of_outputs = loss.curvatures(means).mean(axis=0)  # a class that has more also gets more rows
    return max(float(of_outputs @ of_outputs / of_outputs.sum().clip(1e-300)), _MIN_LOSS_CURVATURE)


def _of_first_features(design: Design, count: int, of_loss: float) -> FullCurvature:
    count = min(count, design.features.blocks[0].extent.width)
    columns, features = first_features(design.features, count)
    if Statistics not in design.sums:
        some = design.data.sample_index(_ROWS_A_FEATURE * features.width)
        design, columns = Design(design.data.subset(some), features), np.arange(features.width)
    sums = design.statistics.on(design.backend.host)
    centre = features.offset + features.step * sums.cross[columns, -1] / sums.totals[-1]
    return FullCurvature.of(sums, columns, features, centre, of_loss)


def _sketch(design: Design, of_loss: float, *, centred: bool) -> Curvature:
    data, features, backend = design.data, design.features, design.backend
    room = (data.resources.memory.given or math.inf) / (_LIMIT_A_SKETCH_VALUE * features.width)
    most = max(int(min(_ROWS_A_SKETCH_ROW * DenseSketch.capacity(features.width), room)), 1)
    some = data if data.rows.count <= most else data.subset(data.sample_index(most))
    centre = np.zeros(features.width)
    if centred:  # any point among the rows will do
        codes = backend.to_host(design.tile(data.sample_index(64)).joined(backend))
        centre = features.offset + features.step * codes.mean(axis=0)
    rows = DenseMovingFeatures(some, features, centre)
    if some is data:
        rows.design = design  # which may hold their codes
    sketch = DenseSketch.of(rows, of_loss)
    if some is data:
        return sketch
    share = sketch.weight / float(data.row_weights(slice(None)).sum())
    return replace(sketch, rows=sketch.rows / share**0.5, weight=sketch.weight / share)
