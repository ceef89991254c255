"""From what the caller gave to checked rows, targets and weights."""

from dataclasses import replace
from typing import Any, NamedTuple

from .._backend import Backend
from .._config import Config
from .._design.dataset import Dataset
from .._input.encoding import Encoding
from .._input.rows import Rows
from .._input.source import Source
from .._input.targets import Coding, read_labels, read_responses
from .._input.weights import read_sample_weight, weigh_classes


class Data(NamedTuple):
    """The arguments of `fit`, as they were given."""

    X: Any
    y: Any = None
    sample_weight: Any = None


def read_rows(config: Config, X: Any, encoding: Encoding | None = None) -> tuple[Backend, Rows]:
    """X through a fitted encoding, or through one that is learned from it."""
    backend, source = config.resources.open(X), Source(X)
    if encoding:
        encoding.check(source, config.owner)
    else:
        encoding = Encoding.learn(source, compress_tails=config.compress_tails)
        if config.augment not in (None, "auto"):
            encoding = replace(encoding, augment=config.augment)
    return backend, Rows(source, encoding)


def read_dataset(
    config: Config, data: Data, encoding: Encoding | None = None, *, whole: bool = True
) -> Dataset:
    """`whole` says that these are all the rows, and not a chunk of a stream."""
    backend, rows = read_rows(config, data.X, encoding)
    weights = read_sample_weight(data.sample_weight, rows.count, whole=whole)
    coding: Coding
    if config.classifies:
        y, coding = read_labels(data.y, rows.count)
        weights = weigh_classes(weights, config.class_weight, y, coding, whole=whole)
    else:
        y, coding = read_responses(data.y, rows.count, weights, centre=config.fit_intercept)
    return Dataset(backend, config.resources, rows, y, coding, weights)
