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

# So few rows are all used in validation, so none needs to be singled out.
_MAX_UNSURVEYED_ROWS = 1024
MIN_SAMPLED_ROWS = 32  # these give a deviation to an eighth, however wide the rows are
_MAX_BYTES = 32 << 20  # as float32, so that the sample is the same on every device and type


@dataclass(frozen=True, eq=False)
class InputSample:
    """A sample of the training rows, with summaries of their columns, for drawing features."""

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
        """Sample the rows and summarise their columns. Return the sample.

        Unless the rows are few, all of them are also surveyed for each column's range and for the
        farthest rows. Images are surveyed only if `surveyed`, since pixels have no rare values.
        """
        rows_that_fit = min(backend.piece_bytes, _MAX_BYTES) // (4 * rows.size)
        max_rows = min(max(rows_that_fit, MIN_SAMPLED_ROWS), SAMPLE_ROWS)
        index = sample_rows(rows.count, max_rows, weights)
        x, columns = _read_and_summarise(backend, rows, index, weights)
        is_small = rows.count <= min(max_rows, _MAX_UNSURVEYED_ROWS)
        if is_small or (len(rows.shape) > 1 and not surveyed):
            return cls(index, rows.shape, x, columns, columns, np.zeros(0, int), scaled)
        survey = Survey.of(backend, rows, weights, columns)
        whole = replace(columns, low=survey.ends[0], high=survey.ends[1])
        # The sample says nothing of the units of a column that is constant in it.
        low, high = np.where(columns.low == columns.high, survey.ends, [columns.low, columns.high])
        sampled = replace(columns, low=low, high=high)
        return cls(index, rows.shape, x, sampled, whole, survey.rows, scaled)

    @cached_property
    def scaling(self) -> Scaling:
        """Return the scaling to apply to the inputs. If not `scaled`, it only fills gaps."""
        centre, scale, _ = self.standardised
        if self.fixed:
            return self.fixed
        if self.scaled:
            return Scaling(centre, scale, centre)
        return Scaling(np.zeros(len(centre)), np.ones(len(centre)), centre)

    @property
    def deviation(self) -> Array:
        """Return each scaled input's deviation. Inputs that are not scaled count as having 1."""
        scale = self.scaling.scale
        return self.standardised[2] / scale if self.scaled else np.ones(len(scale))

    @cached_property
    def standardised(self) -> tuple[Array, Array, Array]:
        """Return each input's centre, scale and deviation. If `alike`, they share one scale."""
        if self.alike:
            mean, deviation = self.sampled.mean, self.sampled.deviation
            shared_scale = float(np.sqrt(np.mean(deviation**2))) or 1.0
            return mean, np.full(len(mean), shared_scale), deviation
        return standardise(self.x, self.sampled)


def _read_and_summarise(
    backend: Backend, rows: Rows, index: Index, weights: Array | None
) -> tuple[Array, ColumnSummary]:
    """Return the rows at `index`, with a table's gaps filled, and the summary of their columns.

    Raise an error for an infinity, a gap in an image, or a series that has nothing but gaps.
    """
    x = backend.to_host(rows.take(index))
    row_weights = np.ones(len(x)) if weights is None else weights[index]
    summary = backend.host.summarise_columns(x, row_weights)
    if np.isfinite(summary).all():
        return x, ColumnSummary(*summary)
    if len(rows.shape) >= 3 or np.isinf(x).any():
        raise rows.non_finite_error(index)
    filled = fill_with_means(x, row_weights)
    summary = backend.host.summarise_columns(filled, row_weights)
    if len(rows.shape) == 1:  # series keep their gaps
        x = filled
    if np.isnan(x).all(axis=1).any() or not np.isfinite(summary).all():
        raise rows.non_finite_error(index)
    return x, ColumnSummary(*summary)


def fill_with_means(x: Array, weights: Array) -> Array:
    """Return x in float64, with each NaN replaced by its column's weighted mean.

    A column that has nothing but NaN becomes 0.
    """
    gaps = np.isnan(x)
    filled = x.astype(np.float64)
    filled[gaps] = 0
    shares = weights / weights.sum()
    means = (shares @ filled) / np.einsum("i,ij->j", shares, ~gaps).clip(1e-300)
    np.copyto(filled, means, where=gaps)
    return filled
