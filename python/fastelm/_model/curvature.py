"""What a blend of a ridge and trees keeps of its rows, so that it can go on learning."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._design.design import Design
from .._design.statistics import Statistics
from .._features.concat import Concat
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
    def of(cls, design: Design, solution: Solution) -> Self:
        """From the design of a blend's ridge. A sample stands in for rows that were not summed."""
        data, held = design.data, solution.out_of_sample
        features = first_features(design.features, int(np.clip(data.rows.count, *_FEATURES)))
        if Statistics not in design.sums:
            design = Design(
                data.subset(data.sample_index(_ROWS_A_FEATURE * features.width)), features
            )
        sums = design.statistics.on(design.backend.host)
        mean_codes = sums.cross[: features.width, -1] / sums.totals[-1]
        centre = features.offset + features.step * mean_codes
        of_loss = 1.0
        if solution.loss == "log":
            loss = loss_named("log", data.coding)
            means = loss.evaluate(held.scores, loss.targets(held.targets))[1]
            of_loss = max(float(np.mean(means * (1 - means))), _MIN_LOSS_CURVATURE)
        empty = cls(centre, np.zeros(0, np.float32), 0.0, of_loss)
        weight = float(data.row_weights(slice(None)).sum())
        return replace(empty.holding(empty.products(design)), weight=weight)

    def products(self, design: Design) -> Array:
        """Return Σ w φ φᵀ over the design's rows."""
        host, width = design.backend.host, len(self.centre)
        sums, step = design.statistics.on(host), design.features.step[:width]
        weight, shift = sums.totals[-1], design.features.offset[:width] - self.centre
        scaled = step * sums.cross[:width, -1]
        crossed = np.outer(shift, scaled + weight / 2 * shift)
        products = np.empty((width + 1, width + 1))
        gram = host.rows_of(sums.gram, 0, width) * step * step[:, None]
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


def first_features(features: Concat, count: int) -> Concat:
    """Return at most so many features of the first block."""
    block = features.blocks[0]
    if block.extent.width > count:
        block = block.select(slice(0, count))[1]
    return Concat((block,))
