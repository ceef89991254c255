"""Format version 2. Each `_write` function has a `_read` that checks what it reads."""

import math
from typing import Any

import numpy as np

from .._backend import Triangle
from .._backend.cpu import BLOCK
from .._config import SOLVERS
from .._design.holdout import OutOfSample
from .._design.raw_rows import RawRows
from .._design.statistics import Statistics
from .._design.summary import Summary
from .._features.concat import BLOCKS, Concat
from .._features.network import Network
from .._input.encoding import Encoding
from .._input.tails import Tails
from .._input.targets import Coding, Labels, Responses
from .._input.views import AUGMENTS
from .._model.model import Mapping, Model
from .._model.stream import Stream
from .._record import Fields, Record
from .._solvers.solution import Solution, Stages
from .._types import Array

State = Mapping | Model | Stream


def write(state: State) -> Fields:
    fields: Fields = {
        "encoding": _write_encoding(state.encoding),
        "blocks": [{"kind": block.kind, **block.write()} for block in state.features.blocks],
    }
    if isinstance(state, Mapping):
        return fields
    fields |= {"summary": state.summary and _write_summary(state.summary)}
    fields |= {"extrapolates": state.extrapolates}
    if isinstance(state, Model):
        return fields | {
            "coding": _write_coding(state.coding),
            "solution": _write_solution(state.solution),
        }
    solver = {"kind": state.solver.kind, **state.solver.write()}
    return fields | {"solver": solver, "declared": state.declared, "saturation": state.saturation}


def read(record: Record, task: str | None) -> State:
    encoding = _read_encoding(record["encoding"])
    shape, blocks = encoding.input_shape, record.records("blocks")
    record.require(blocks, "blocks")
    features = Concat(
        tuple(BLOCKS[each.choice("kind", BLOCKS)].read(each, shape) for each in blocks)
    )
    if task is None:
        return Mapping(encoding, features)
    extrapolates, summary = record.value("extrapolates", bool), None
    if "summary" in record:
        summary = _read_summary(record["summary"], features, task, math.prod(shape))
    if "solution" in record or summary is None:
        coding = _read_coding(record["coding"], task)
        solution = _read_solution(record["solution"], features, coding.width)
        return Model(encoding, coding, solution, extrapolates, summary)
    solver = SOLVERS[record["solver"].choice("kind", SOLVERS)].read(record["solver"])
    declared = _read_classes(record, "declared") if "declared" in record else None
    return Stream(encoding, summary, solver, extrapolates, declared, record.number("saturation"))


def _write_encoding(encoding: Encoding) -> Fields:
    tails = encoding.tails
    return {
        "shape": list(encoding.shape),
        "names": encoding.names,
        "channel_axis": encoding.channel_axis,
        "categories": [
            {"levels": None if known is None else list(map(str, known))}
            for known in encoding.categories
        ],
        "flagged": list(encoding.flagged),
        "tails": tails
        and {
            "columns": list(tails.columns),
            "centres": np.array(tails.centres),
            "units": np.array(tails.units),
        },
        "augment": encoding.augment,
    }


def _read_encoding(record: Record) -> Encoding:
    shape, flagged = record.values("shape", int), record.values("flagged", int)
    record.require(len(shape) in (1, 3) and min(shape) > 0 and math.prod(shape) < 2**31, "shape")
    names = list(record.values("names", str, int, bool)) if "names" in record else None
    record.require(names is None or (len(names),) == shape, "names")
    categories = tuple(
        each.values("levels", str) if "levels" in each else None
        for each in record.records("categories")
    )
    record.require(not categories or (len(categories),) == shape, "categories")
    record.require(all(len(shape) == 1 and 0 <= j < shape[0] for j in flagged), "flagged")
    tails = None
    if "tails" in record:
        columns = record["tails"].values("columns", int)
        centres = record["tails"].array("centres", len(columns)).tolist()
        units = record["tails"].array("units", len(columns), positive=True).tolist()
        tails = Tails(columns, tuple(centres), tuple(units))
    augment = record.choice("augment", AUGMENTS if len(shape) == 3 else [None])
    channel_axis = record.value("channel_axis", bool)
    encoding = Encoding(shape, names, channel_axis, categories, flagged, tails, augment)
    for j in tails.columns if tails else ():
        record.require(len(shape) == 1 and 0 <= j < encoding.input_shape[0], "tails")
    return encoding


def _write_coding(coding: Coding) -> Fields:
    if isinstance(coding, Labels):
        return {"classes": coding.classes, "multilabel": coding.multilabel}
    return {"shift": coding.shift, "flat": coding.flat}


def _read_coding(record: Record, task: str) -> Coding:
    if task == "classification":
        return Labels(_read_classes(record, "classes"), record.value("multilabel", bool))
    return Responses(record.array("shift", None), record.value("flat", bool))


def _read_classes(record: Record, name: str) -> Array:
    classes = record.any_array(name)
    record.require(len(classes) and np.array_equal(np.unique(classes), classes), name)
    return classes


def _write_solution(solution: Solution) -> Fields:
    held, stages = solution.out_of_sample, solution.stages
    return {
        "coef": solution.network.coef,
        "intercept": solution.network.intercept,
        "alpha": solution.alpha,
        "route": solution.route,
        "out_of_sample": {"scores": held.scores, "targets": held.targets, "weights": held.weights},
        "stages": stages and {"coef": stages.coef, "intercept": stages.intercept},
    }


def _read_solution(record: Record, features: Concat, outputs: int) -> Solution:
    coef, held, stages = (
        record.array("coef", features.width, outputs),
        record["out_of_sample"],
        None,
    )
    weights = held.array("weights", None, positive=True)
    scores, targets = (held.array(name, len(weights), outputs) for name in ("scores", "targets"))
    if "stages" in record:
        staged = record["stages"].array("coef", None, *coef.shape)
        stages = Stages(staged, record["stages"].array("intercept", len(staged), outputs))
    return Solution(
        Network(features, coef, record.array("intercept", outputs)),
        record.number("alpha", least=0),
        record.value("route", str),
        OutOfSample(scores, targets, weights),
        stages,
    )


def _write_summary(summary: Summary) -> Fields:
    sums = summary.statistics
    return {
        "coding": summary.coding and _write_coding(summary.coding),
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
    }


def _read_summary(record: Record, features: Concat, task: str, n_inputs: int) -> Summary:
    factor, waiting = record.number("forgetting_factor"), record.records("waiting")
    record.require(0 < factor <= 1, "forgetting_factor")
    record.require(("coding" in record) == bool(waiting or "statistics" in record), "coding")
    if "coding" not in record:
        return Summary(features, forgetting_factor=factor)
    coding, width, statistics = _read_coding(record["coding"], task), features.width, None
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
    return Summary(features, coding, statistics, sample, chunks, factor)


def _write_rows(rows: RawRows) -> Fields:
    return {"x": rows.x, "y": rows.y, "weights": rows.weights, "counts": rows.counts}


def _read_rows(record: Record, coding: Coding, n_inputs: int) -> RawRows:
    x, y, counts = (
        record.any_array("x"),
        record.any_array("y"),
        record.array("counts", None, positive=True),
    )
    record.require(x.shape == (len(counts), n_inputs) and x.dtype.kind in "fu", "x")
    record.require(len(y) == len(x) and _can_code(coding, y), "y")
    return RawRows(x, y, record.array("weights", len(x)), counts)


def _can_code(coding: Coding, y: Any) -> bool:
    if isinstance(coding, Labels) and not coding.multilabel:
        return y.ndim == 1 and (y.dtype.kind in "fiub") == (coding.classes.dtype.kind in "fiub")
    return y.dtype.kind in "fiub" and y.ndim <= 2 and math.prod(y.shape[1:]) == coding.width
