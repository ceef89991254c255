"""The rows from which a feature map learns its scales."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._backend import Backend
from ..._input.rows import Rows
from ..._input.sampling import SAMPLE_ROWS, sample_rows
from ..._input.targets import Coding
from ..._types import Array, Index
from ..scales.scaling import ColumnSummary, Scaling, standardise
from ..scales.survey import Survey

_FEW_ROWS = 1024  # all of so few judge a fit, so none needs to be singled out
MIN_SAMPLED_ROWS = 32  # these give a deviation to an eighth, however wide the rows are
_MAX_BYTES = 32 << 20  # as float32, so that the sample is the same on every device and type


@dataclass(frozen=True, eq=False)
class InputSample:
    index: Index
    shape: tuple[int, ...]  # of a row
    x: Array  # all finite, but for the gaps of series
    sampled: ColumnSummary
    columns: ColumnSummary  # the same, with the range of all the rows where that was surveyed
    farthest: Array  # the rows that lie farthest out, the farthest first
    scaled: bool  # False if the inputs are to be used as they are
    y: Array | None = None  # with its coding, where the targets are known
    coding: Coding | None = None
    fixed: Scaling | None = None  # an earlier fit's, to be kept
    alike: bool = False  # whether the inputs are all in one unit

    @classmethod
    def of(
        cls,
        backend: Backend,
        rows: Rows,
        weights: Array | None = None,
        *,
        scaled: bool,
        surveyed: bool = False,
    ) -> "InputSample":
        """Images are surveyed only on request: pixels have no rare values."""
        fitting = min(backend.piece_bytes, _MAX_BYTES) // (4 * rows.size)
        most = min(max(fitting, MIN_SAMPLED_ROWS), SAMPLE_ROWS)
        index = sample_rows(rows.count, most, weights)
        x = backend.to_host(rows.take(index))
        shares = np.ones(len(x)) if weights is None else weights[index]
        summary = backend.host.summarise_columns(x, shares)
        if not np.isfinite(summary).all():
            if len(rows.shape) < 3 and not np.isinf(x).any():
                filled = with_means(x, shares)
                summary = backend.host.summarise_columns(filled, shares)
                x = filled if len(rows.shape) == 1 else x
                if np.isnan(x).all(axis=1).any():
                    raise rows.not_finite(index)
            if not np.isfinite(summary).all():
                raise rows.not_finite(index)
        columns = ColumnSummary(*summary)
        if rows.count <= min(most, _FEW_ROWS) or (len(rows.shape) > 1 and not surveyed):
            return cls(index, rows.shape, x, columns, columns, np.zeros(0, int), scaled)
        survey = Survey.of(backend, rows, weights, columns)
        whole = replace(columns, low=survey.ends[0], high=survey.ends[1])
        # The sample says nothing of the units of a column that is constant in it.
        low, high = np.where(columns.low == columns.high, survey.ends, [columns.low, columns.high])
        sampled = replace(columns, low=low, high=high)
        return cls(index, rows.shape, x, sampled, whole, survey.rows, scaled)

    @cached_property
    def scaling(self) -> Scaling:
        centre, scale, _ = self.standardised
        if self.scaled or self.fixed:
            return self.fixed or Scaling(centre, scale, centre)
        return Scaling(np.zeros(len(centre)), np.ones(len(centre)), centre)

    @property
    def deviation(self) -> Array:
        """The deviation of each scaled input. Inputs that are not scaled count as standardised."""
        scale = self.scaling.scale
        return self.standardised[2] / scale if self.scaled else np.ones(len(scale))

    @cached_property
    def standardised(self) -> tuple[Array, Array, Array]:
        if self.alike:
            mean, deviation = self.sampled.mean, self.sampled.deviation
            return mean, np.full(len(mean), float(np.sqrt(np.mean(deviation**2))) or 1.0), deviation
        return standardise(self.x, self.sampled)


def with_means(x: Array, weights: Array) -> Array:
    """Replaces NaN with its column's mean, or with 0 in a column that has nothing else."""
    gaps, filled = np.isnan(x), x.astype(np.float64)
    filled[gaps] = 0
    shares = weights / weights.sum()
    means = (shares @ filled) / np.einsum("i,ij->j", shares, ~gaps).clip(1e-300)
    np.copyto(filled, means, where=gaps)
    return filled
