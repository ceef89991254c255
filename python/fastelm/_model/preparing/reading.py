"""From what the caller gave to checked rows, targets and weights."""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._backend.arrays import on_host
from ..._backend.layers import MAX_ROUNDED_INPUTS
from ..._config import Config
from ..._design.dataset import Dataset
from ..._features.blocks.forest import MAX_INPUTS
from ..._features.blocks.rules import RulesSpec
from ..._input.encoding import Encoding
from ..._input.rows import Rows
from ..._input.source import Source
from ..._input.sparse import MAX_DENSE_COLUMNS, N_HASH_BUCKETS, SparseInput
from ..._input.target_checks import read_counts, read_groups, read_labels, read_responses
from ..._input.targets import Coding, Responses
from ..._input.text import Vocabulary, is_text, read_texts
from ..._input.weights import apply_class_weight, read_sample_weight

_FEW_ROWS = 100  # too few to be told to be a sequence
_SERIES_SURVEY_BYTES = 192  # for each value of a series: four are read in float64, with five copies
_NO_Y = np.zeros(0)  # the targets of unlabelled rows
_NO_CODING = Responses(np.zeros(1), flat=True)  # and their coding


class Data(NamedTuple):
    """Holds the arguments of `fit`, as they were given."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    groups: Any = None


def read_unlabelled(
    config: Config, X: Any, encoding: Encoding | None = None, *, reads_text: bool = False
) -> Dataset:
    """Return a dataset of X with no targets, through this encoding or one learned from X."""
    backend, memory = config.resources.open(X), config.resources.memory
    if encoding:
        source = encoding.open(X, memory, config.owner, learning=True)
    else:
        vocabulary = None
        if not config.time_axis and is_text(X):
            texts = read_texts(X)
            vocabulary = Vocabulary.learn(texts)
            X = vocabulary.transform(texts)
        source = Source(X, memory, time_axis=config.time_axis)
        encoding = _learn_encoding(config, source, reads_text)
        if vocabulary:
            encoding = replace(encoding, vocabulary=vocabulary)
        _check_limits(config, encoding.input_shape)
    return Dataset(
        backend, config.resources.within(backend), Rows(source, encoding), _NO_Y, _NO_CODING
    )


def read_dataset(
    config: Config,
    data: Data,
    encoding: Encoding | None = None,
    *,
    whole: bool = True,
    reads_text: bool = False,
) -> Dataset:
    """Check X, y, the weights and the groups, and return them as a dataset.

    `whole` says that these are all the rows, and not a chunk of a stream. `reads_text` says that
    the caller will fit the scores of any column of free text.
    """
    unlabelled = read_unlabelled(config, data.X, encoding, reads_text=reads_text)
    backend, rows = unlabelled.backend, unlabelled.rows
    _check_indexes(data)
    weights = read_sample_weight(data.sample_weight, rows.count, whole=whole)
    coding: Coding
    if config.classifies:
        y, coding = read_labels(data.y, rows.count)
        weights = apply_class_weight(weights, config.class_weight, y, coding, whole=whole)
    else:
        read = read_counts if config.fits_counts else read_responses
        y, coding = read(data.y, rows.count, weights, centre=config.fit_intercept)
    groups = read_groups(data.groups, rows.count)
    return Dataset(backend, unlabelled.resources, rows, y, coding, weights, groups)


def read_chunk(config: Config, data: Data, encoding: Encoding) -> Dataset:
    """Return a dataset of more rows, with their views, for a model that is fitted or prepared."""
    if config.balances_classes:  # a stream does that when it is solved
        config = replace(config, class_weight=None)
    return read_dataset(config, data, encoding, whole=False).augmented()


def in_canonical_order(data: Dataset) -> Dataset:
    """Return a small table sorted, with copies as one heavier row, and any other data as it is.

    Choices that rest on so few rows would otherwise depend on their order, and on whether a row is
    repeated or weighted.
    """
    rows = data.rows
    is_plain_table = len(rows.shape) == 1 and not (rows.encoding.columns or rows.encoding.sparse)
    if rows.count >= _FEW_ROWS or not is_plain_table or data.groups is not None:
        return data
    x, weights = on_host(rows.source.read(slice(None))), data.row_weights(slice(None))
    if not (np.abs(x) < 1e30).all():  # errors must name the caller's rows
        return data
    kept = np.flatnonzero(weights)
    keys = np.column_stack([x, data.targets(slice(None))])[kept]
    _, first, copies = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    first = kept[first]
    weights = np.bincount(copies.ravel(), weights[kept])
    rows = Rows(Source(x[first]), rows.encoding)
    return replace(
        data, rows=rows, y=data.y[first], weights=None if (weights == 1).all() else weights
    )


def _learn_encoding(config: Config, source: Source, reads_text: bool) -> Encoding:
    """Return the encoding that makes inputs of this source's columns."""
    if source.is_sparse and source.shape[0] > MAX_DENSE_COLUMNS:
        return Encoding(
            source.shape, sparse=SparseInput.learn(source, N_HASH_BUCKETS, scaled=config.scale)
        )
    if config.time_axis:
        size = _SERIES_SURVEY_BYTES * math.prod(source.shape)
        config.resources.memory.require(size, f"Reading series of shape {source.shape}")
    encoding = Encoding.learn(source, config.resources.memory, reads_text=reads_text)
    if config.reorders_columns:
        encoding = replace(encoding, by_name=True)
    if config.augment not in (None, "auto"):
        encoding = replace(encoding, augment=config.augment)
    return encoding


def _check_limits(config: Config, shape: tuple[int, ...]) -> None:
    """Refuse rows that are too wide for the caller's settings, before any work on them."""
    if config.precision == "int8" and not config.extent(shape).can_quantize:
        raise ValueError(
            f"precision='int8' takes at most {MAX_ROUNDED_INPUTS:,} inputs to a neuron"
        )
    insists_on_rules = any(isinstance(block, RulesSpec) for block in config.required_blocks)
    if insists_on_rules and math.prod(shape) > MAX_INPUTS:
        raise ValueError(f"n_rules takes at most {MAX_INPUTS:,} inputs, not {math.prod(shape):,}")


def _check_indexes(data: Data) -> None:
    """Warn if X and another pandas argument have the same index in different orders.

    Rows are paired by position, which pandas's users may not expect.
    """
    if not hasattr(type(data.X), "iat"):
        return
    for name, value in zip(data._fields[1:], data[1:], strict=True):
        if not hasattr(type(value), "iat") or len(value) != len(data.X):
            continue
        x_index, index = data.X.index, value.index
        if not x_index.equals(index) and x_index.isin(index).all() and index.isin(x_index).all():
            warnings.warn(
                f"X and {name} have the same index in different orders, but their rows are "
                f"paired by position. To pair them by label, pass {name}.loc[X.index].",
                stacklevel=2,
            )
