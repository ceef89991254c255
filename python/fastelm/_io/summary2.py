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
    """Return the fields that store a summary."""
    sums = summary.statistics and summary.statistics.on(CpuBackend(1))
    return {
        "coding": summary.coding and write_coding(summary.coding),
        "forgetting_factor": summary.forgetting_factor,
        "statistics": sums and _write_statistics(sums),
        "sample": _write_rows(summary.sample) if summary.sample else None,
        "waiting": list(map(_write_rows, summary.waiting)),
        # A root's rows are those of the features until they are rotated into one another.
        "root": None if summary.root is None else np.linalg.qr(summary.root, mode="r"),
        "unsampled": summary.unsampled,
        "horizon": summary.hash_cutoff,
        "approximate": summary.approximate,
    }


def read_summary(record: Record, features: Concat, task: str, n_inputs: int) -> Summary:
    """Return the stored summary of rows that have `n_inputs` inputs and these features."""
    forgetting_factor = record.number("forgetting_factor")
    waiting = record.records("waiting")
    record.require(0 < forgetting_factor <= 1, "forgetting_factor")
    # A root stands in place of sums and rows, and a coding is stored with either.
    has_rows = bool(waiting) or "statistics" in record
    has_root = "root" in record
    record.require(not (has_rows and has_root), "coding")
    record.require(("coding" in record) == (has_rows or has_root), "coding")
    if "coding" not in record:
        return Summary(features, forgetting_factor=forgetting_factor)
    coding = read_coding(record["coding"], task)
    statistics = None
    if "statistics" in record:
        statistics = _read_statistics(record["statistics"], features.width, coding.width)
    return Summary(
        features,
        coding,
        statistics,
        sample=_read_rows(record["sample"], coding, n_inputs) if "sample" in record else None,
        waiting=tuple(_read_rows(chunk, coding, n_inputs) for chunk in waiting),
        forgetting_factor=forgetting_factor,
        root=record.array("root", None, 1 + features.width + coding.width) if has_root else None,
        unsampled=record.number("unsampled", minimum=0),
        hash_cutoff=record.number("horizon", minimum=0),
        approximate=record.value("approximate", bool),
    )


def _write_statistics(sums: Statistics) -> Fields:
    """Return the fields that store sums over rows, which must be on the host."""
    return {
        "gram": sums.gram.data,
        "cross": sums.cross,
        "totals": sums.totals,
        "squares": sums.squares,
        "count": float(sums.count),
    }


def _read_statistics(record: Record, n_features: int, n_outputs: int) -> Statistics:
    """Return the stored sums over rows, with a Gram matrix that is C-ordered and writable."""
    gram = record.array("gram", Triangle.elements(n_features, BLOCK))
    gram = np.require(gram, requirements=["C", "W"])
    return Statistics(
        Triangle(gram, n_features, BLOCK),
        record.array("cross", n_features, n_outputs + 1),
        record.array("totals", n_outputs + 1),
        record.array("squares", n_outputs),
        record.number("count"),
    )


def _write_rows(rows: RawRows) -> Fields:
    """Return the fields that store some rows' inputs, targets, weights and counts."""
    return {"x": rows.x, "y": rows.y, "weights": rows.weights, "counts": rows.counts}


def _read_rows(record: Record, coding: Coding, n_inputs: int) -> RawRows:
    """Return the stored rows, after checking their shape and that `coding` fits their targets."""
    x = record.any_array("x")
    y = record.any_array("y")
    counts = record.array("counts", None, positive=True)
    record.require(x.shape == (len(counts), n_inputs) and x.dtype.kind in "fu", "x")
    record.require(len(y) == len(x) and _can_code(coding, y), "y")
    return RawRows(x, y, record.array("weights", len(x)), counts)


def _can_code(coding: Coding, y: Any) -> bool:
    """Return whether `y` has the shape, type and values that `coding` can encode."""
    if isinstance(coding, Labels) and not coding.multilabel:
        is_alike = y.ndim == 1 and (y.dtype.kind in "fiub") == (coding.classes.dtype.kind in "fiub")
        return is_alike and coding.union(Labels(np.unique(y), multilabel=False)) is coding
    if y.dtype.kind not in "fiub" or y.ndim > 2 or math.prod(y.shape[1:]) != coding.width:
        return False
    is_valid = (y == 0) | (y == 1) if coding.classifies else np.isfinite(y)
    return bool(is_valid.all())
