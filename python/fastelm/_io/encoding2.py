"""An encoding in format versions 2 and 3."""

import math
from dataclasses import replace

import numpy as np

from .._input.encoding import Encoding
from .._input.series_guard import SeriesGuard
from .._input.sparse import N_HASH_BUCKETS, SparseInput
from .._input.tables.columns import KINDS, Column, Date
from .._input.tails import Limits, Tails
from .._input.text import Vocabulary
from .._input.views import AUGMENTS
from .._record import Fields, Record


def write_encoding(encoding: Encoding) -> Fields:
    """Return the fields that store an encoding."""
    return {
        "shape": list(encoding.shape),
        "names": encoding.names,
        "channel_axis": encoding.channel_axis,
        "columns": [{"kind": column.kind, **column.write()} for column in encoding.columns],
        "time_axis": encoding.time_axis,
        "sparse": encoding.sparse and _write_sparse(encoding.sparse),
        "series": encoding.series and encoding.series.write(),
        "vocabulary": encoding.vocabulary and encoding.vocabulary.write(),
        "by_name": encoding.by_name,
        "brightest": encoding.brightest,
        "flagged": list(encoding.flagged),
        "limits": encoding.limits and _write_limits(encoding.limits),
        "tails": encoding.tails and _write_tails(encoding.tails),
        "augment": encoding.augment,
    }


def read_encoding(record: Record) -> Encoding:
    """Return the stored encoding, after checking that its parts agree with its shape."""
    shape = record.values("shape", int)
    flagged = record.values("flagged", int)
    record.require(len(shape) in (1, 2, 3) and min(shape) > 0 and math.prod(shape) < 2**31, "shape")
    names = list(record.values("names", str, int, bool)) if "names" in record else None
    record.require(names is None or (len(names),) == shape, "names")
    columns = _read_columns(record, shape)
    record.require(all(len(shape) == 1 and 0 <= j < shape[0] for j in flagged), "flagged")
    augment = record.choice("augment", AUGMENTS if len(shape) == 3 else [None])
    channel_axis = record.value("channel_axis", bool)
    encoding = Encoding(shape, names, channel_axis, columns, flagged, augment=augment)
    brightest = record.number("brightest") if "brightest" in record else None
    by_name = record.value("by_name", bool)
    time_axis = record.choice("time_axis", (1, 2) if len(shape) == 2 else [None])
    encoding = replace(encoding, brightest=brightest, by_name=by_name, time_axis=time_axis)
    if "series" in record:
        record.require(time_axis, "series")
        encoding = replace(encoding, series=SeriesGuard.read(record["series"], shape[0]))
    if "vocabulary" in record:
        vocabulary = Vocabulary.read(record["vocabulary"])
        record.require(vocabulary.hashes.shape == shape and not columns, "vocabulary")
        encoding = replace(encoding, vocabulary=vocabulary)
    if "sparse" in record:
        encoding = replace(encoding, sparse=_read_sparse(record["sparse"], shape))
    record.require(len(shape) == 1 or not ("limits" in record or "tails" in record), "shape")
    if "limits" in record:
        encoding = replace(encoding, limits=_read_limits(record["limits"], encoding))
    if "tails" in record:
        encoding = replace(encoding, tails=_read_tails(record["tails"], encoding))
    return encoding


def read_inputs(record: Record, name: str, encoding: Encoding) -> tuple[int, ...]:
    """Return the field `name`, which must be one or more increasing indices of inputs."""
    inputs = record.values(name, int)
    n_inputs = math.prod(encoding.input_shape)
    record.require(inputs and list(inputs) == sorted(set(inputs)), name)
    record.require(inputs[0] >= 0 and inputs[-1] < n_inputs, name)
    return inputs


def _read_columns(record: Record, shape: tuple[int, ...]) -> tuple[Column, ...]:
    """Return how each column of a table is encoded, or an empty tuple if none was stored."""
    columns = tuple(
        KINDS[column.choice("kind", KINDS)].read(column) for column in record.records("columns")
    )
    record.require(not columns or (len(columns),) == shape, "columns")
    dates = {j for j, column in enumerate(columns) if isinstance(column, Date)}
    followed = {column.follows for column in columns if isinstance(column, Date)}
    record.require(followed <= {None, *dates}, "columns")
    return columns


def _write_sparse(sparse: SparseInput) -> Fields:
    """Return the fields that store how sparse input is hashed and rescaled."""
    return {
        "buckets": sparse.buckets,
        "outsize": list(sparse.outsize),
        "factors": list(sparse.factors),
        "centres": list(sparse.centres),
    }


def _read_sparse(record: Record, shape: tuple[int, ...]) -> SparseInput:
    """Return the stored hashing and rescaling of sparse input of this shape."""
    outsize = record.values("outsize", int)
    factors = record.values("factors", float)
    record.require(len(outsize) == len(factors) and len(shape) == 1, "factors")
    centres = record.values("centres", float) if "centres" in record else ()
    record.require(all(0 < factor < math.inf for factor in factors), "factors")
    record.require(len(centres) in (0, len(outsize)) and np.isfinite(centres).all(), "centres")
    record.require(not outsize or read_inputs(record, "outsize", Encoding(shape)), "outsize")
    return SparseInput(record.choice("buckets", (0, N_HASH_BUCKETS)), outsize, factors, centres)


def _write_limits(limits: Limits) -> Fields:
    """Return the fields that store the limits on some inputs' outliers."""
    return {
        "columns": list(limits.columns),
        "ends": np.array([limits.lows, limits.highs, limits.slacks]),
    }


def _read_limits(record: Record, encoding: Encoding) -> Limits:
    """Return the stored limits on the outliers of some of the encoding's inputs."""
    columns = read_inputs(record, "columns", encoding)
    lows, highs, slacks = record.array("ends", 3, len(columns)).tolist()
    return Limits(columns, tuple(lows), tuple(highs), tuple(slacks))


def _write_tails(tails: Tails) -> Fields:
    """Return the fields that store how some inputs' heavy tails are compressed."""
    return {
        "columns": list(tails.columns),
        "centres": np.array(tails.centres),
        "units": np.array(tails.units),
    }


def _read_tails(record: Record, encoding: Encoding) -> Tails:
    """Return the stored compression of the heavy tails of some of the encoding's inputs."""
    columns = read_inputs(record, "columns", encoding)
    centres = record.array("centres", len(columns)).tolist()
    units = record.array("units", len(columns), positive=True).tolist()
    return Tails(columns, tuple(centres), tuple(units))
