"""What a model with trees or prototypes keeps of its rows, so that it can go on learning."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._design.dataset import Dataset
from .._design.design import Design
from .._design.statistics import Statistics
from .._features.concat import Concat
from .._input.targets import Coding
from .._solvers.losses import loss_named
from .._solvers.solution import Solution
from .._types import Array

_FEATURES = 256, 1024  # that go on learning, one for each row: their triangle takes up to 2 MiB
_ROWS_A_FEATURE = 16  # these give each direction's curvature to within a half
# Classes that seem separable have almost none, and one row could then move the model anywhere.
_MIN_LOSS_CURVATURE = 0.02


@dataclass(frozen=True, eq=False)
class Curvature:
    """The earlier rows' objective, as a quadratic about the present coefficients.

    With φ for a row's first features less `centre`, and then a 1, moving their coefficients and the
    intercept by Δ costs ``of_loss * Δᵀ (Σ w φ φᵀ + alpha I) Δ / 2``.
    """

    centre: Array
    packed: Array  # the lower triangle of Σ w φ φᵀ over the total weight, in float32
    weight: float
    of_loss: float

    @classmethod
    def of(cls, design: Design, solution: Solution, data: Dataset) -> Self:
        """From the design of the model's ridge, whose rows stand in for all of `data`."""
        columns, features = first_features(
            design.features, int(np.clip(data.rows.count, *_FEATURES))
        )
        if Statistics not in design.sums:
            some = design.data.sample_index(_ROWS_A_FEATURE * features.width)
            design, columns = Design(design.data.subset(some), features), np.arange(features.width)
        sums = design.statistics.on(design.backend.host)
        mean_codes = sums.cross[columns, -1] / sums.totals[-1]
        centre = features.offset + features.step * mean_codes
        of_loss = _mean_curvature(solution, data.coding)
        empty = cls(centre, np.zeros(0, np.float32), 0.0, of_loss)
        weight = float(data.row_weights(slice(None)).sum())
        return replace(empty.holding(empty.products(design, columns)), weight=weight)

    def products(self, design: Design, columns: Array | None = None) -> Array:
        """Return Σ w φ φᵀ over the design's rows. φ is some rising `columns`, or else all."""
        host, width = design.backend.host, len(self.centre)
        columns = np.arange(width) if columns is None else columns
        sums, step = design.statistics.on(host), design.features.step[columns]
        weight, shift = sums.totals[-1], design.features.offset[columns] - self.centre
        scaled = step * sums.cross[columns, -1]
        crossed = np.outer(shift, scaled + weight / 2 * shift)
        products = np.empty((width + 1, width + 1))
        gram = sums.gram.submatrix(columns) * step * step[:, None]
        products[:-1, :-1] = gram + crossed + crossed.T
        products[-1] = products[:, -1] = np.append(scaled + weight * shift, weight)
        return products

    def holding(self, products: Array) -> Self:
        """Return the curvature that has these sums in place of its own."""
        weight = float(products[-1, -1])
        packed = products[np.tri(len(products), dtype=bool)] / weight
        return replace(self, packed=packed.astype(np.float32), weight=weight)

    def unpacked(self) -> Array:
        """Return Σ w φ φᵀ."""
        lower = np.zeros((len(self.centre) + 1,) * 2)
        lower[np.tri(len(lower), dtype=bool)] = self.packed
        return self.weight * (lower + np.tril(lower, -1).T)


def _mean_curvature(solution: Solution, coding: Coding) -> float:
    """Return the loss's second derivative in a score, as a mean over the validation rows."""
    loss, held = loss_named(solution.loss, coding), solution.out_of_sample
    means = loss.evaluate(held.scores, loss.targets(held.targets))[1]
    if solution.loss == "log":  # the diagonal of a softmax's
        curvatures = means * (1 - means)
    else:
        curvatures = loss.curvature_times(means, np.ones_like(means))
    return max(float(curvatures.mean()), _MIN_LOSS_CURVATURE)


def first_features(features: Concat, count: int) -> tuple[Array, Concat]:
    """Return the columns of the first block's first neurons or filters, and those alone. They
    have at most so many features, unless one filter has more."""
    block = features.blocks[0]
    if block.extent.width <= count:
        return np.arange(block.extent.width), Concat((block,))
    columns, part = block.select(slice(0, max(count // block.extent.unit_width, 1)))
    return columns, Concat((part,))
