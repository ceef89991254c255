"""An encoding in format versions 2 and 3."""

import math
from dataclasses import replace

import numpy as np

from .._input.encoding import Encoding
from .._input.series_guard import SeriesGuard
from .._input.sparse import BUCKETS, SparseInput
from .._input.tables.columns import KINDS, Date
from .._input.tails import Limits, Tails
from .._input.text import Vocabulary
from .._input.views import AUGMENTS
from .._record import Fields, Record


def write_encoding(encoding: Encoding) -> Fields:
    limits, tails = encoding.limits, encoding.tails
    return {
        "shape": list(encoding.shape),
        "names": encoding.names,
        "channel_axis": encoding.channel_axis,
        "columns": [{"kind": column.kind, **column.write()} for column in encoding.columns],
        "time_axis": encoding.time_axis,
        "sparse": encoding.sparse
        and {
            "buckets": encoding.sparse.buckets,
            "outsize": list(encoding.sparse.outsize),
            "factors": list(encoding.sparse.factors),
            "centres": list(encoding.sparse.centres),
        },
        "series": encoding.series and encoding.series.write(),
        "vocabulary": encoding.vocabulary and encoding.vocabulary.write(),
        "by_name": encoding.by_name,
        "brightest": encoding.brightest,
        "flagged": list(encoding.flagged),
        "limits": limits
        and {
            "columns": list(limits.columns),
            "ends": np.array([limits.lows, limits.highs, limits.slacks]),
        },
        "tails": tails
        and {
            "columns": list(tails.columns),
            "centres": np.array(tails.centres),
            "units": np.array(tails.units),
        },
        "augment": encoding.augment,
    }


def read_encoding(record: Record) -> Encoding:
    shape, flagged = record.values("shape", int), record.values("flagged", int)
    record.require(len(shape) in (1, 2, 3) and min(shape) > 0 and math.prod(shape) < 2**31, "shape")
    names = list(record.values("names", str, int, bool)) if "names" in record else None
    record.require(names is None or (len(names),) == shape, "names")
    kinds = tuple(
        KINDS[each.choice("kind", KINDS)].read(each) for each in record.records("columns")
    )
    record.require(not kinds or (len(kinds),) == shape, "columns")
    dates = {j for j, kind in enumerate(kinds) if isinstance(kind, Date)}
    followed = {kind.follows for kind in kinds if isinstance(kind, Date)}
    record.require(followed <= {None, *dates}, "columns")
    record.require(all(len(shape) == 1 and 0 <= j < shape[0] for j in flagged), "flagged")
    augment = record.choice("augment", AUGMENTS if len(shape) == 3 else [None])
    channel_axis = record.value("channel_axis", bool)
    encoding = Encoding(shape, names, channel_axis, kinds, flagged, augment=augment)
    brightest = record.number("brightest") if "brightest" in record else None
    encoding = replace(encoding, by_name=record.value("by_name", bool), brightest=brightest)
    encoding = replace(
        encoding, time_axis=record.choice("time_axis", (1, 2) if len(shape) == 2 else [None])
    )
    if "series" in record:
        record.require(encoding.time_axis, "series")
        encoding = replace(encoding, series=SeriesGuard.read(record["series"], shape[0]))
    if "vocabulary" in record:
        vocabulary = Vocabulary.read(record["vocabulary"])
        record.require(vocabulary.hashes.shape == shape and not kinds, "vocabulary")
        encoding = replace(encoding, vocabulary=vocabulary)
    if "sparse" in record:
        part = record["sparse"]
        outsize, factors = part.values("outsize", int), part.values("factors", float)
        part.require(len(outsize) == len(factors) and len(shape) == 1, "factors")
        centres = part.values("centres", float) if "centres" in part else ()
        part.require(all(0 < factor < math.inf for factor in factors), "factors")
        part.require(len(centres) in (0, len(outsize)) and np.isfinite(centres).all(), "centres")
        part.require(not outsize or read_inputs(part, "outsize", Encoding(shape)), "outsize")
        encoding = replace(
            encoding,
            sparse=SparseInput(part.choice("buckets", (0, BUCKETS)), outsize, factors, centres),
        )
    record.require(len(shape) == 1 or not ("limits" in record or "tails" in record), "shape")
    if "limits" in record:
        columns = read_inputs(record["limits"], "columns", encoding)
        ends = record["limits"].array("ends", 3, len(columns)).tolist()
        encoding = replace(encoding, limits=Limits(columns, *map(tuple, ends)))
    if "tails" in record:
        columns = read_inputs(record["tails"], "columns", encoding)
        centres = record["tails"].array("centres", len(columns)).tolist()
        units = record["tails"].array("units", len(columns), positive=True).tolist()
        encoding = replace(encoding, tails=Tails(columns, tuple(centres), tuple(units)))
    return encoding


def read_inputs(record: Record, name: str, encoding: Encoding) -> tuple[int, ...]:
    inputs, count = record.values(name, int), math.prod(encoding.input_shape)
    record.require(inputs and list(inputs) == sorted(set(inputs)), name)
    record.require(inputs[0] >= 0 and inputs[-1] < count, name)
    return inputs
