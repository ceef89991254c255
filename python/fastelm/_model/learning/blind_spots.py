"""A model's features are fixed by its first rows. This names what they miss in later rows."""

import warnings

import numpy as np

from ..._design.dataset import Dataset
from ..._features.concat import Concat
from ..._input.encoding import survey_sample
from ..._input.tables.columns import Date
from ..._types import Array, Index
from ..bounds import Bounds

_MIN_GAP_SHARE = 0.02  # of a chunk: rarer gaps cost little as means
_MIN_LEARNABLE_CHANGE = 0.1  # in units of an input's scale: a smaller change hardly shows
_MAX_LEARNABLE_CHANGE = 12  # in units of an input's scale: a larger change swamps the neurons


def warn_of_blind_spots(features: Concat, bounds: Bounds | None, chunk: Dataset) -> None:
    """Warn of each column in which these rows hold something that the model cannot learn."""
    rows, encoding = chunk.rows, chunk.rows.encoding
    if len(rows.shape) > 1 or encoding.sparse:
        return
    index = survey_sample(rows.count, rows.size)
    values = rows.source_values(index)
    problems = _new_cycles(chunk, values) | _new_gaps(chunk, values)
    if bounds:
        problems |= _new_variation(features, bounds, chunk, index)
    for j, problem in problems.items():
        warnings.warn(
            f"Column {rows.source.labels[j]!r} {problem}. To learn that, start again from rows "
            "that show it.",
            stacklevel=6,
        )


def _new_cycles(chunk: Dataset, values: Array) -> dict[int, str]:
    """Return a message for each date column that now covers a cycle that the features lack."""
    problems = {}
    for j, column in chunk.rows.encoding.expanded:
        if not isinstance(column, Date):
            continue
        cycles = column.missed_cycles(values[:, j])
        if cycles:
            problems[j] = f"now covers the cycle of the {cycles[0]}, which the first rows did not"
    return problems


def _new_gaps(chunk: Dataset, values: Array) -> dict[int, str]:
    """Return a message for each column that now has missing values, but no flag for them."""
    gaps = np.isnan(values)
    if not np.count_nonzero(gaps):
        return {}
    columns = set(np.flatnonzero(gaps.mean(axis=0) > _MIN_GAP_SHARE).tolist())
    problem = "has gaps, which the first rows had not, so they count as its mean and mean no more"
    return dict.fromkeys(sorted(columns - set(chunk.rows.encoding.flagged)), problem)


def _new_variation(
    features: Concat, bounds: Bounds, chunk: Dataset, index: Index
) -> dict[int, str]:
    """Return a message for each once constant column whose changes the model cannot learn.

    An input that was constant has only a guess for its scale. A fit that chose its features by the
    rows has none that read it.
    """
    is_constant = bounds.ends[0] == bounds.ends[1]
    if not is_constant.any():
        return {}
    encoding = chunk.rows.encoding
    inputs = bounds.inputs[is_constant]
    x = chunk.backend.to_host(chunk.rows.take(index))[:, inputs]
    changes = np.nan_to_num(np.abs(x - bounds.ends[0, is_constant])).max(axis=0)
    is_missed = changes > 0
    scaling = getattr(features.blocks[0], "scaling", None)
    if scaling and not bounds.warns:
        changes = changes / scaling.scale[inputs]
        is_missed &= changes != changes.clip(_MIN_LEARNABLE_CHANGE, _MAX_LEARNABLE_CHANGE)
    columns = set(encoding.origins[inputs[is_missed]].tolist())
    # Dates have their cycles named, and a level that is new has a warning of its own.
    columns -= {j for j, _ in encoding.expanded}
    return dict.fromkeys(sorted(columns), "now varies, but was constant or empty in the first rows")
