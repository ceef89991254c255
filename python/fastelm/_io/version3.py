"""Format version 3. Each `_write` function has a `_read` that checks what it reads."""

import math
from dataclasses import asdict

import numpy as np

from .._config import SOLVERS
from .._design.holdout import OutOfSample
from .._features.blocks.additive import Additive
from .._features.blocks.prototypes import Prototypes
from .._features.concat import BLOCKS, Concat
from .._features.feature_map import FeatureMap
from .._features.network import Network
from .._input.encoding import Encoding
from .._input.tables.columns import Date
from .._input.targets import Coding, Counts, Labels
from .._model.bounds import Bounds
from .._model.dates.trend import DateTrend
from .._model.error_scale import ErrorScaleModel
from .._model.explaining.importances import ImportanceSample
from .._model.history import StageRecord
from .._model.learning.curvature import Curvature, FullCurvature
from .._model.learning.saved_validation import SavedValidation
from .._model.learning.sketches import DenseSketch, SparseSketch
from .._model.learning.stream import Stream
from .._model.model import Mapping, Model
from .._record import Fields, Record
from .._solvers.losses.functions import LOSSES
from .._solvers.solution import Solution, Stages, Validation
from .._solvers.uncertainty.calibration import Pieces
from .coding2 import read_classes, read_coding, write_coding
from .encoding2 import read_encoding, read_inputs, write_encoding
from .summary2 import read_summary, write_summary

State = Mapping | Model | Stream

_VALIDATIONS = ("random", "time", "groups")
_CURVATURES: dict[str, type[Curvature]] = {
    form.kind: form for form in (FullCurvature, DenseSketch, SparseSketch)
}


def write(state: State) -> Fields:
    fields: Fields = {
        "encoding": write_encoding(state.encoding),
        "blocks": [{"kind": block.kind, **block.write()} for block in state.features.blocks],
    }
    if isinstance(state, Mapping):
        return fields
    fields |= {"summary": state.summary and write_summary(state.summary)}
    fields |= {"extrapolates": state.extrapolates}
    fields |= {"bounds": state.bounds and _write_bounds(state.bounds)}
    fields |= {"profile": state.importance_sample and state.importance_sample.inputs}
    fields |= {"profile_shares": state.importance_sample and state.importance_sample.shares}
    if isinstance(state, Model):
        return fields | {
            "spread": state.error_scale and _write_error_scale(state.error_scale),
            "coding": write_coding(state.coding),
            "solution": _write_solution(state.solution),
            "validation": state.validation,
            "knots": state.knots,
            "calibration": _write_calibration(state),
            "curvature": state.curvature
            and {"kind": state.curvature.kind, **state.curvature.write()},
            "is_updated": state.is_updated,
            "history": [record._asdict() for record in state.history],
        }
    solver = {"kind": state.solver.kind, **state.solver.write()}
    saved_validation = state.saved_validation and _write_saved_validation(state.saved_validation)
    return fields | {
        "solver": solver,
        "balances_classes": state.balances_classes,
        "declared": state.declared,
        "saturation": state.saturation,
        "prior": saved_validation,
    }


def write_read_out(model: Model) -> Fields:
    """Return a stream's present solution, for those who read its file without fastelm."""
    network = model.solution.network
    return {
        "coding": write_coding(model.coding),
        "coef": network.coef,
        "intercept": network.intercept,
    }


def read(record: Record, task: str | None) -> State:
    encoding = read_encoding(record["encoding"])
    shape = encoding.input_shape
    features = _read_features(record, shape)
    if task is None:
        return Mapping(encoding, features)
    extrapolates, summary = record.value("extrapolates", bool), None
    importance_sample = None
    if "profile" in record:
        inputs = record.any_array("profile")
        record.require(inputs.dtype.kind in "fu" and len(shape) == 1, "profile")
        inputs, shares = record.array("profile", None, *shape, dtype=inputs.dtype.type), None
        if "profile_shares" in record:
            shares = record.array("profile_shares", len(inputs), positive=True)
        importance_sample = ImportanceSample(
            inputs, np.ones(len(inputs)) if shares is None else shares
        )
    if "summary" in record:
        summary = read_summary(record["summary"], features, task, math.prod(shape))
    if "solution" in record or summary is None:
        coding = read_coding(record["coding"], task)
        solution = _read_solution(record["solution"], features, coding.width)
        record.require(LOSSES[solution.loss].is_for_counts == isinstance(coding, Counts), "coding")
        bounds = _read_bounds(record, encoding, coding)
        validation = record.choice("validation", _VALIDATIONS)
        knots = record.array("knots", None) if "knots" in record else None
        record.require(knots is None or (len(knots) < 64 and (np.diff(knots) > 0).all()), "knots")
        error_scale = _read_error_scale(record, shape, solution.out_of_sample)
        parts = summary, bounds, validation, knots, error_scale, importance_sample
        return Model(
            encoding,
            coding,
            solution,
            extrapolates,
            *parts,
            calibration=_read_calibration(record["calibration"])
            if "calibration" in record
            else None,
            curvature=_read_curvature(record["curvature"], features)
            if "curvature" in record
            else None,
            history=tuple(map(_read_stage, record.records("history")))
            if "history" in record
            else (),
            is_updated="is_updated" in record and record.value("is_updated", bool),
        )
    record.require(summary.root is None, "root")
    record.require(features.is_one_solve, "blocks")
    solver = SOLVERS[record["solver"].choice("kind", SOLVERS)].read(record["solver"])
    declared = read_classes(record, "declared") if "declared" in record else None
    bounds, saturation = _read_bounds(record, encoding, summary.coding), record.number("saturation")
    saved_validation = (
        _read_saved_validation(record["prior"], task, shape) if "prior" in record else None
    )
    if saved_validation and summary.coding:
        summary.coding.union(saved_validation.coding)  # raises if they are not alike
    balances = "balances_classes" in record and record.value("balances_classes", bool)
    return Stream(
        encoding,
        summary,
        solver,
        extrapolates,
        balances,
        declared,
        saturation,
        bounds,
        saved_validation,
        importance_sample,
    )


def _read_features(record: Record, shape: tuple[int, ...]) -> Concat:
    records = record.records("blocks")
    record.require(0 < len(records) <= len(BLOCKS), "blocks")
    blocks: list[FeatureMap] = []
    for each in records:
        kind = BLOCKS[each.choice("kind", BLOCKS)]
        if kind is Prototypes:
            record.require(len(blocks) == 1 and len(records) == 2, "blocks")
            shape = blocks[0].step.shape
        blocks.append(kind.read(each, shape))
    return Concat(tuple(blocks))


def _write_calibration(model: Model) -> Fields | None:
    if not isinstance(model.coding, Labels):
        return None
    slopes, _, ends = zip(*model.pieces, strict=True)
    return {"slopes": np.array(slopes), "knots": np.array(ends[:-1]) if len(ends) > 1 else None}


def _read_calibration(record: Record) -> Pieces:
    slopes = record.array("slopes", None, positive=True).tolist()
    knots = record.array("knots", len(slopes) - 1).tolist() if len(slopes) > 1 else []
    record.require(len(knots) < 64 and knots == sorted(set(knots)), "knots")
    return list(zip(slopes, [-math.inf, *knots], [*knots, math.inf], strict=True))


def _read_curvature(record: Record, features: Concat) -> Curvature:
    return _CURVATURES[record.choice("kind", _CURVATURES)].read(record, features)


def _read_stage(record: Record) -> StageRecord:
    loss = record.value("validation_loss", float)
    return StageRecord(record.value("stage", str), loss, record.number("seconds", least=0))


def _write_error_scale(error_scale: ErrorScaleModel) -> Fields:
    return {
        **error_scale.ramps.write(),
        "coef": error_scale.coef,
        "range": error_scale.ends,
        "judges": error_scale.validation_rows,
        "judged": error_scale.judged,
    }


def _read_error_scale(
    owner: Record, shape: tuple[int, ...], held: OutOfSample
) -> ErrorScaleModel | None:
    if "spread" not in owner:
        return None
    record = owner["spread"]
    (validation_rows, outputs), size = held.scores.shape, len(record.array("fill", None))
    record.require(size in (outputs, outputs + math.prod(shape)), "fill")
    ramps = Additive.read(record, (size,))
    coef, ends = record.array("coef", len(ramps.step), outputs), record.array("range", 2, outputs)
    some = record.array("judges", None, dtype=np.int32)
    record.require(some.min() >= 0 and some.max() < validation_rows, "judges")
    return ErrorScaleModel(
        ramps, coef, ends, some, record.array("judged", len(some), outputs, positive=True)
    )


def _write_bounds(bounds: Bounds) -> Fields:
    return {
        "inputs": bounds.inputs.tolist(),
        "ends": bounds.ends,
        "warns": bounds.warns,
        "trend": bounds.trend,
        "targets": bounds.targets,
        "date_trend": bounds.date_trend and asdict(bounds.date_trend),
        "shuffled_dates": list(bounds.shuffled_dates),
    }


def _read_bounds(state: Record, encoding: Encoding, coding: Coding | None) -> Bounds | None:
    if "bounds" not in state:
        return None
    record, outputs = state["bounds"], coding.width if coding else None
    inputs, warns = read_inputs(record, "inputs", encoding), record.value("warns", bool)
    record.require(not warns or len(inputs) == math.prod(encoding.input_shape), "inputs")
    record.require("targets" not in record or not isinstance(coding, Labels), "targets")
    dates = record.values("shuffled_dates", int) if "shuffled_dates" in record else ()
    record.require(not dates or (warns and dates == encoding.date_inputs), "shuffled_dates")
    record.require("date_trend" not in record or "targets" in record, "date_trend")
    return Bounds(
        np.array(inputs),
        record.array("ends", 2, len(inputs)),
        warns,
        record.array("trend", len(inputs), outputs) if warns and "trend" in record else None,
        record.array("targets", 2, outputs) if "targets" in record else None,
        _read_date_trend(record["date_trend"], encoding, outputs)
        if "date_trend" in record
        else None,
        dates,
    )


def _read_date_trend(record: Record, encoding: Encoding, outputs: int | None) -> DateTrend:
    dates = [j for j, column in encoding.expanded if isinstance(column, Date)]
    column, ends = record.choice("column", dates), record.array("ends", 2)
    record.require(ends[0] <= ends[1], "ends")
    levels, slopes = record.array("levels", outputs), record.array("slopes", outputs)
    weight, scatter = (record.number(name, least=1e-300) for name in ("weight", "scatter"))
    return DateTrend(column, record.number("centre"), levels, slopes, ends, weight, scatter)


def _write_saved_validation(saved_validation: SavedValidation) -> Fields:
    return {
        **_write_validation(saved_validation.found),
        "coding": write_coding(saved_validation.coding),
        "validation": saved_validation.validation,
        "spread": saved_validation.error_scale and _write_error_scale(saved_validation.error_scale),
    }


def _read_saved_validation(record: Record, task: str, shape: tuple[int, ...]) -> SavedValidation:
    coding = read_coding(record["coding"], task)
    found = _read_validation(record, coding.width)
    assert found.held
    error_scale = _read_error_scale(record, shape, found.held)
    return SavedValidation(coding, found, record.choice("validation", _VALIDATIONS), error_scale)


def _write_validation(found: Validation) -> Fields:
    alpha, alphas, held = found
    assert held
    scores = {"scores": held.scores, "targets": held.targets, "weights": held.weights}
    return {"alpha": alpha, "alphas": alphas, "out_of_sample": scores}


def _read_validation(record: Record, outputs: int) -> Validation:
    held = record["out_of_sample"]
    weights = held.array("weights", None, positive=True)
    scores, targets = (held.array(name, len(weights), outputs) for name in ("scores", "targets"))
    alphas = record.array("alphas", outputs, positive=True) if "alphas" in record else None
    return Validation(
        record.number("alpha", least=0), alphas, OutOfSample(scores, targets, weights)
    )


def _write_solution(solution: Solution) -> Fields:
    stages = solution.stages
    return {
        **_write_validation(Validation(solution.alpha, solution.alphas, solution.out_of_sample)),
        "coef": solution.network.coef,
        "intercept": solution.network.intercept,
        "route": solution.route,
        "loss": solution.loss,
        "stages": stages and {"coef": stages.coef, "intercept": stages.intercept},
    }


def _read_solution(record: Record, features: Concat, outputs: int) -> Solution:
    coef, stages = record.array("coef", features.width, outputs), None
    alpha, alphas, held = _read_validation(record, outputs)
    assert held
    if "stages" in record:
        staged = record["stages"].array("coef", None, *coef.shape)
        stages = Stages(staged, record["stages"].array("intercept", len(staged), outputs))
    network = Network(features, coef, record.array("intercept", outputs))
    route, loss = record.value("route", str), record.choice("loss", LOSSES)
    return Solution(network, alpha, route, held, stages, alphas, loss)
