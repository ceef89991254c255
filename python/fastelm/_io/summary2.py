"""A summary of rows in format versions 2 and 3: their sums, and those that are kept."""

import math
from typing import Any

import numpy as np

from .._backend import CpuBackend, Triangle
from .._backend.base import BLOCK
from .._design.raw_rows import RawRows
from .._design.statistics import Statistics
from .._design.summary import Summary
from .._features.concat import Concat
from .._input.targets import Coding, Labels
from .._record import Fields, Record
from .coding2 import read_coding, write_coding


def write_summary(summary: Summary) -> Fields:
    sums = summary.statistics and summary.statistics.on(CpuBackend(1))
    return {
        "coding": summary.coding and write_coding(summary.coding),
        "forgetting_factor": summary.forgetting_factor,
        "statistics": sums
        and {
            "gram": sums.gram.data,
            "cross": sums.cross,
            "totals": sums.totals,
            "squares": sums.squares,
            "count": float(sums.count),
        },
        "sample": _write_rows(summary.sample) if summary.sample else None,
        "waiting": list(map(_write_rows, summary.waiting)),
        # A root's rows are those of the features until they are rotated into one another.
        "root": None if summary.root is None else np.linalg.qr(summary.root, mode="r"),
        "unsampled": summary.unsampled,
        "horizon": summary.hash_cutoff,
        "approximate": summary.approximate,
    }


def read_summary(record: Record, features: Concat, task: str, n_inputs: int) -> Summary:
    factor, waiting = record.number("forgetting_factor"), record.records("waiting")
    record.require(0 < factor <= 1, "forgetting_factor")
    has_rows = bool(waiting) or "statistics" in record
    record.require(("coding" in record) == has_rows + ("root" in record), "coding")
    if "coding" not in record:
        return Summary(features, forgetting_factor=factor)
    coding, width, statistics = read_coding(record["coding"], task), features.width, None
    if "statistics" in record:
        sums, outputs = record["statistics"], coding.width
        gram = np.require(
            sums.array("gram", Triangle.elements(width, BLOCK)), requirements=["C", "W"]
        )
        statistics = Statistics(
            Triangle(gram, width, BLOCK),
            sums.array("cross", width, outputs + 1),
            sums.array("totals", outputs + 1),
            sums.array("squares", outputs),
            sums.number("count"),
        )
    sample = _read_rows(record["sample"], coding, n_inputs) if "sample" in record else None
    chunks = tuple(_read_rows(each, coding, n_inputs) for each in waiting)
    root = record.array("root", None, 1 + width + coding.width) if "root" in record else None
    unsampled, hash_cutoff = (record.number(name, least=0) for name in ("unsampled", "horizon"))
    return Summary(
        features,
        coding,
        statistics,
        sample,
        chunks,
        factor,
        root,
        unsampled,
        hash_cutoff,
        record.value("approximate", bool),
    )


def _write_rows(rows: RawRows) -> Fields:
    return {"x": rows.x, "y": rows.y, "weights": rows.weights, "counts": rows.counts}


def _read_rows(record: Record, coding: Coding, n_inputs: int) -> RawRows:
    x = record.any_array("x")
    y = record.any_array("y")
    counts = record.array("counts", None, positive=True)
    record.require(x.shape == (len(counts), n_inputs) and x.dtype.kind in "fu", "x")
    record.require(len(y) == len(x) and _can_code(coding, y), "y")
    return RawRows(x, y, record.array("weights", len(x)), counts)


def _can_code(coding: Coding, y: Any) -> bool:
    if isinstance(coding, Labels) and not coding.multilabel:
        is_alike = y.ndim == 1 and (y.dtype.kind in "fiub") == (coding.classes.dtype.kind in "fiub")
        return is_alike and coding.union(Labels(np.unique(y), multilabel=False)) is coding
    if y.dtype.kind not in "fiub" or y.ndim > 2 or math.prod(y.shape[1:]) != coding.width:
        return False
    is_valid = (y == 0) | (y == 1) if isinstance(coding, Labels) else np.isfinite(y)
    return bool(is_valid.all())
