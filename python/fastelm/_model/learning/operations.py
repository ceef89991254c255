"""`partial_fit`, `forget` and `merge`, for any model.

A model goes on from a quadratic that stands for its earlier rows. Where that is exact, it is the
sums of a `Stream`; otherwise it is the curvature that `Updates` works with.
"""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from ..._backend.threads import serial_blas
from ..._config import Config
from ..._design.dataset import Dataset
from ..._design.summary import NO_STATISTICS
from ..._features.blocks.sparse_links import SparseLinks
from ..._input.target_checks import read_labels
from ..._input.targets import Labels
from ..._settings.resources import Resources
from ..._types import Array
from ..model import Model
from ..preparing.reading import Data, read_chunk
from .blind_spots import warn_of_blind_spots
from .curvature import FullCurvature
from .keeping import curvature_of_sums, mean_curvature
from .sketches import SparseSketch
from .stream import Stream
from .updates import Updates

State = Model | Stream


def learn(config: Config, state: State, data: Data, classes: Any) -> State:
    """Return the state after learning these rows, with an output for each of `classes`."""
    chunk = read_chunk(config, data, state.encoding)
    _check_balance(config, state, chunk)
    declared = _declared_classes(config, chunk, classes)
    if chunk.nonzero_weight_count:
        state, chunk = _detrended(config, state, chunk)
        warn_of_blind_spots(state.features, state.bounds, chunk)
    elif isinstance(state, Model) and _has_classes(state, declared):
        return state
    if _has_sums(state):
        return Stream.resume(config, state).learned(config, chunk, declared)
    return _updates(config, state).learned(chunk, declared)


def forget(config: Config, state: State, data: Data) -> State:
    """Return the state without these rows."""
    faded = state.summary is not None and state.summary.forgetting_factor != 1
    if faded or config.forgetting_factor != 1:
        raise ValueError("forget cannot know what weight a row has left under a forgetting_factor")
    chunk = read_chunk(config, data, state.encoding)
    _check_balance(config, state, chunk)
    if config.balances_classes and (isinstance(state, Model) or state.saved_validation):
        raise ValueError(
            "forget cannot know what weight a row had in a fit with class_weight='balanced'"
        )
    if not chunk.nonzero_weight_count:
        return state
    chunk = state.bounds.detrended(chunk) if state.bounds else chunk
    if _has_sums(state) and not (state.summary and state.summary.approximate):
        return Stream.resume(config, state).without(config, chunk)
    return _updates(config, state).without(chunk)


def merge(config: Config, state: State, other: State) -> State:
    """Return the state with all that `other` has learned. Both must have the same features."""
    both_sparse = state.features.is_sparse and other.features.is_sparse
    same_features = both_sparse or state.features.equals(other.features)
    same_use_of_dates = _has_trend(state) == _has_trend(other)
    if state.encoding != other.encoding or not (same_features and same_use_of_dates):
        raise ValueError(
            "These models have different feature maps, so their statistics do not add. "
            "Prepare or fit one model, and give each part of the data a copy of it."
        )
    if _has_sums(state) and _has_sums(other):
        return Stream.resume(config, state).merged(Stream.resume(config, other), config.resources)
    updates, other_updates = _updates(config, state), _updates(config, other)
    same_loss = updates.model.loss == other_updates.model.loss
    same_kind = updates.curvature.kind == other_updates.curvature.kind
    if not (same_loss and same_kind):
        raise ValueError("These models have different losses or statistics, which do not add.")
    return updates.merged(other_updates)


def without_row_inputs(state: State, resources: Resources) -> State:
    """Return the state with its sums over the rows, but with no row's inputs."""
    if isinstance(state, Stream):
        return state.without_rows(resources)
    if state.summary:
        summary = state.summary.resumed(resources.open()).without_rows()
        return replace(state, summary=summary, importance_sample=None, error_scale=None)
    if isinstance(state.curvature, FullCurvature) and not state.features.has_prototypes:
        return replace(state, importance_sample=None, error_scale=None)
    raise ValueError(
        "This model has no sums to save: it keeps a sketch of its rows, prototypes of them, or "
        "nothing. Fit it with keep_statistics=True."
    )


def fingerprint(state: Any) -> str | None:
    """Return a hash that only states with the same learned rows share, or None if it has none."""
    if isinstance(state, Model):
        arrays = [state.solution.network.coef, state.solution.network.intercept]
    elif isinstance(state, Stream) and state.summary.coding:
        sums = state.summary.statistics
        arrays = [sums.cross, sums.totals] if sums else []
        for rows in state.summary.waiting:
            arrays += [rows.x, state.summary.coding.encode(rows.y), rows.weights]
    else:
        return None
    digest = hashlib.blake2b(digest_size=12)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _check_balance(config: Config, state: State, chunk: Dataset) -> None:
    """Raise a ValueError if class_weight="balanced" is set and this update cannot honour it."""
    if not config.balances_classes:
        return
    if chunk.coding.multilabel:
        raise ValueError("class_weight does not apply to multi-label y: use sample_weight")
    if not _has_sums(state):
        raise ValueError(
            "class_weight='balanced' goes on only from exact sums. Give a dict of weights, or fit "
            "with keep_statistics=True."
        )


def _has_trend(state: State) -> bool:
    """Return whether the state takes a trend in a date off its targets."""
    return state.bounds is not None and state.bounds.date_trend is not None


def _detrended(config: Config, state: State, chunk: Dataset) -> tuple[State, Dataset]:
    """Update any trend in the date from the chunk. Return the state, and the chunk less it."""
    if state.bounds is None or state.bounds.date_trend is None:
        return state, chunk
    trend = state.bounds.date_trend
    model = state if isinstance(state, Model) else state.solved(config.resources)
    detrended = trend.removed_from(chunk).faded(config.forgetting_factor)
    with serial_blas():
        scores = model.solution.network.scores(chunk.backend, chunk.rows)
    errors = model.responses.errors(scores, model.coding.encode(detrended.y))
    trend = trend.refitted(detrended, errors, config.forgetting_factor**chunk.rows.count)
    state = replace(state, bounds=replace(state.bounds, date_trend=trend))
    return state, trend.removed_from(chunk)


def _declared_classes(config: Config, chunk: Dataset, classes: Any) -> Array | None:
    """Check the `classes` argument and return it sorted, or None if absent or y is multi-label."""
    if classes is None:
        return None
    if not config.classifies:
        raise ValueError("classes is for classifiers: give sample_weight by name")
    assert isinstance(chunk.coding, Labels)
    if chunk.coding.multilabel:
        return None
    _, labels = read_labels(list(classes), len(classes))
    return labels.classes


def _has_classes(model: Model, classes: Array | None) -> bool:
    """Return whether the model already has all these classes, which holds if they are None."""
    return classes is None or model.coding.union(Labels(classes, multilabel=False)) is model.coding


def _has_sums(state: State) -> bool:
    """Return whether the state can go on from sums over its rows, rather than a curvature."""
    return isinstance(state, Stream) or (state.summary is not None and state.loss == "squared")


def _updates(config: Config, state: State) -> Updates:
    """Return a state's updates, with a curvature from whatever it has kept."""
    if isinstance(state, Model) and state.curvature:
        return Updates(config, state, state.curvature)
    model = state if isinstance(state, Model) else state.solved(config.resources)
    of_loss = mean_curvature(model.solution, model.coding)
    first_block = model.features.blocks[0]
    if isinstance(first_block, SparseLinks):
        return Updates(config, model, SparseSketch.of_squares(first_block.squares, of_loss))
    if state.summary is None:
        raise ValueError(NO_STATISTICS)
    backend = config.resources.open()
    with serial_blas():
        sums = state.summary.resumed(backend).settled(backend, config.resources).statistics
    assert sums
    curvature = curvature_of_sums(sums, model.features, of_loss, centred=config.fit_intercept)
    return Updates(config, model, curvature)
