"""From what the caller gave to checked rows, targets and weights."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._config import Config
from .._design.dataset import Dataset
from .._input.encoding import Encoding
from .._input.rows import Rows
from .._input.source import Source
from .._input.targets import Coding, Responses, read_groups, read_labels, read_responses
from .._input.weights import read_sample_weight, weigh_classes

_NO_Y, _NO_CODING = np.zeros(0), Responses(np.zeros(1), flat=True)


class Data(NamedTuple):
    """The arguments of `fit`, as they were given."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    groups: Any = None


def read_unlabelled(config: Config, X: Any, encoding: Encoding | None = None) -> Dataset:
    """X through a fitted encoding, or through one that is learned from it."""
    backend, source = config.resources.open(X), Source(X, config.resources.memory)
    if encoding:
        encoding.check(source, config.owner)
    else:
        encoding = Encoding.learn(source)
        if config.augment not in (None, "auto"):
            encoding = replace(encoding, augment=config.augment)
    return Dataset(backend, config.resources, Rows(source, encoding), _NO_Y, _NO_CODING)


def read_dataset(
    config: Config, data: Data, encoding: Encoding | None = None, *, whole: bool = True
) -> Dataset:
    """`whole` says that these are all the rows, and not a chunk of a stream."""
    unlabelled = read_unlabelled(config, data.X, encoding)
    backend, rows = unlabelled.backend, unlabelled.rows
    weights = read_sample_weight(data.sample_weight, rows.count, whole=whole)
    coding: Coding
    if config.classifies:
        y, coding = read_labels(data.y, rows.count)
        weights = weigh_classes(weights, config.class_weight, y, coding, whole=whole)
    else:
        y, coding = read_responses(data.y, rows.count, weights, centre=config.fit_intercept)
    groups = read_groups(data.groups, rows.count)
    return Dataset(backend, config.resources, rows, y, coding, weights, groups)
