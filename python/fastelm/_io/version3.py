"""Format version 3. Each `_write` function has a `_read` that checks what it reads."""

import math
from dataclasses import asdict

import numpy as np

from .._config import SOLVERS
from .._design.holdout import OutOfSample
from .._design.summary import Summary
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
from .._solvers.solution import Solution, Solver, Stages, Validation
from .._solvers.uncertainty.calibration import Pieces
from .coding2 import read_classes, read_coding, write_coding
from .encoding2 import read_encoding, read_inputs, write_encoding
from .summary2 import read_summary, write_summary

State = Mapping | Model | Stream

_MAX_KNOTS = 63  # that a file may hold for a calibration
_VALIDATIONS = ("random", "time", "groups")
_CURVATURES: dict[str, type[Curvature]] = {
    form.kind: form for form in (FullCurvature, DenseSketch, SparseSketch)
}


def write(state: State) -> Fields:
    """Return the fields that store a mapping, a model or a stream."""
    fields: Fields = {
        "encoding": write_encoding(state.encoding),
        "blocks": [_write_with_kind(block) for block in state.features.blocks],
    }
    if isinstance(state, Mapping):
        return fields
    fields |= {
        "summary": state.summary and write_summary(state.summary),
        "extrapolates": state.extrapolates,
        "bounds": state.bounds and _write_bounds(state.bounds),
        "profile": state.importance_sample and state.importance_sample.inputs,
        "profile_shares": state.importance_sample and state.importance_sample.shares,
    }
    if isinstance(state, Model):
        return fields | _write_model(state)
    return fields | _write_stream(state)


def write_read_out(model: Model) -> Fields:
    """Return a stream's present solution, for those who read its file without fastelm."""
    network = model.solution.network
    return {
        "coding": write_coding(model.coding),
        "coef": network.coef,
        "intercept": network.intercept,
    }


def read(record: Record, task: str | None) -> State:
    """Return the state that `write` stored. `task` is None for a mapping, which has no targets."""
    encoding = read_encoding(record["encoding"])
    shape = encoding.input_shape
    features = _read_features(record, shape)
    if task is None:
        return Mapping(encoding, features)
    extrapolates = record.value("extrapolates", bool)
    importance_sample = _read_importance_sample(record, shape)
    summary = None
    if "summary" in record:
        summary = read_summary(record["summary"], features, task, math.prod(shape))
    if "solution" in record or summary is None:
        return _read_model(
            record, task, encoding, features, summary, extrapolates, importance_sample
        )
    return _read_stream(record, task, encoding, summary, extrapolates, importance_sample)


def _write_with_kind(part: FeatureMap | Curvature | Solver) -> Fields:
    """Return a part's own fields, with the `kind` that says which class reads them."""
    return {"kind": part.kind, **part.write()}


def _write_model(model: Model) -> Fields:
    """Return the fields that a model has and a stream has not."""
    return {
        "spread": model.error_scale and _write_error_scale(model.error_scale),
        "coding": write_coding(model.coding),
        "solution": _write_solution(model.solution),
        "validation": model.validation,
        "knots": model.knots,
        "calibration": _write_calibration(model),
        "curvature": model.curvature and _write_with_kind(model.curvature),
        "is_updated": model.is_updated,
        "history": [stage._asdict() for stage in model.history],
    }


def _read_model(
    record: Record,
    task: str,
    encoding: Encoding,
    features: Concat,
    summary: Summary | None,
    extrapolates: bool,
    importance_sample: ImportanceSample | None,
) -> Model:
    """Return the stored model, given the parts that `read` reads for a model or a stream."""
    coding = read_coding(record["coding"], task)
    solution = _read_solution(record["solution"], features, coding.width)
    record.require(LOSSES[solution.loss].is_for_counts == isinstance(coding, Counts), "coding")
    bounds = _read_bounds(record, encoding, coding)
    validation = record.choice("validation", _VALIDATIONS)
    knots = None
    if "knots" in record:
        knots = record.array("knots", None)
        record.require(len(knots) <= _MAX_KNOTS and (np.diff(knots) > 0).all(), "knots")
    error_scale = _read_error_scale(record, encoding.input_shape, solution.out_of_sample)
    calibration = _read_calibration(record["calibration"]) if "calibration" in record else None
    curvature = _read_curvature(record["curvature"], features) if "curvature" in record else None
    history = tuple(map(_read_stage, record.records("history"))) if "history" in record else ()
    return Model(
        encoding,
        coding,
        solution,
        extrapolates,
        summary=summary,
        bounds=bounds,
        validation=validation,
        knots=knots,
        error_scale=error_scale,
        importance_sample=importance_sample,
        calibration=calibration,
        curvature=curvature,
        history=history,
        is_updated="is_updated" in record and record.value("is_updated", bool),
    )


def _write_stream(stream: Stream) -> Fields:
    """Return the fields that a stream has and a model has not."""
    return {
        "solver": _write_with_kind(stream.solver),
        "balances_classes": stream.balances_classes,
        "declared": stream.declared,
        "saturation": stream.saturation,
        "prior": stream.saved_validation and _write_saved_validation(stream.saved_validation),
    }


def _read_stream(
    record: Record,
    task: str,
    encoding: Encoding,
    summary: Summary,
    extrapolates: bool,
    importance_sample: ImportanceSample | None,
) -> Stream:
    """Return the stored stream, given the parts that `read` reads for a model or a stream."""
    record.require(summary.root is None, "root")
    record.require(summary.features.is_one_solve, "blocks")
    solver_class = SOLVERS[record["solver"].choice("kind", SOLVERS)]
    solver = solver_class.read(record["solver"])
    declared = read_classes(record, "declared") if "declared" in record else None
    bounds = _read_bounds(record, encoding, summary.coding)
    saturation = record.number("saturation")
    saved_validation = None
    if "prior" in record:
        saved_validation = _read_saved_validation(record["prior"], task, encoding.input_shape)
        if summary.coding:
            summary.coding.union(saved_validation.coding)  # raises if they are not alike
    return Stream(
        encoding,
        summary,
        solver,
        extrapolates,
        balances_classes="balances_classes" in record and record.value("balances_classes", bool),
        declared=declared,
        saturation=saturation,
        bounds=bounds,
        saved_validation=saved_validation,
        importance_sample=importance_sample,
    )


def _read_importance_sample(record: Record, shape: tuple[int, ...]) -> ImportanceSample | None:
    """Return the rows on which importances are measured, or None if none were stored."""
    if "profile" not in record:
        return None
    dtype = record.any_array("profile").dtype
    record.require(dtype.kind in "fu" and len(shape) == 1, "profile")
    inputs = record.array("profile", None, *shape, dtype=dtype.type)
    if "profile_shares" not in record:
        return ImportanceSample(inputs, np.ones(len(inputs)))
    return ImportanceSample(inputs, record.array("profile_shares", len(inputs), positive=True))


def _read_features(record: Record, shape: tuple[int, ...]) -> Concat:
    """Return the feature map of the stored blocks, for inputs of this shape."""
    records = record.records("blocks")
    record.require(0 < len(records) <= len(BLOCKS), "blocks")
    blocks: list[FeatureMap] = []
    for block in records:
        kind = BLOCKS[block.choice("kind", BLOCKS)]
        if kind is Prototypes:
            record.require(len(blocks) == 1 and len(records) == 2, "blocks")
            shape = blocks[0].step.shape  # prototypes take the first block's features as inputs
        blocks.append(kind.read(block, shape))
    return Concat(tuple(blocks))


def _write_calibration(model: Model) -> Fields | None:
    """Return the slopes and knots of a classifier's calibration, or None for a regressor."""
    if not isinstance(model.coding, Labels):
        return None
    slopes, _, ends = zip(*model.pieces, strict=True)
    return {"slopes": np.array(slopes), "knots": np.array(ends[:-1]) if len(ends) > 1 else None}


def _read_calibration(record: Record) -> Pieces:
    """Return the stored calibration, as the (slope, start, end) of each piece."""
    slopes = record.array("slopes", None, positive=True).tolist()
    knots = record.array("knots", len(slopes) - 1).tolist() if len(slopes) > 1 else []
    record.require(len(knots) <= _MAX_KNOTS and knots == sorted(set(knots)), "knots")
    return list(zip(slopes, [-math.inf, *knots], [*knots, math.inf], strict=True))


def _read_curvature(record: Record, features: Concat) -> Curvature:
    """Return the stored curvature, as the class that its kind names."""
    return _CURVATURES[record.choice("kind", _CURVATURES)].read(record, features)


def _read_stage(record: Record) -> StageRecord:
    """Return one stage of a model's stored history."""
    loss = record.value("validation_loss", float)
    return StageRecord(record.value("stage", str), loss, record.number("seconds", minimum=0))


def _write_error_scale(error_scale: ErrorScaleModel) -> Fields:
    """Return the fields that store a model of the error's size."""
    return {
        **error_scale.ramps.write(),
        "coef": error_scale.coef,
        "range": error_scale.ends,
        "judges": error_scale.validation_rows,
        "judged": error_scale.validation_scales,
    }


def _read_error_scale(
    owner: Record, shape: tuple[int, ...], held: OutOfSample
) -> ErrorScaleModel | None:
    """Return the model of the error's size that `owner` holds, or None if it holds none."""
    if "spread" not in owner:
        return None
    record = owner["spread"]
    n_held, n_outputs = held.scores.shape
    n_inputs = len(record.array("fill", None))
    record.require(n_inputs in (n_outputs, n_outputs + math.prod(shape)), "fill")
    ramps = Additive.read(record, (n_inputs,))
    coef = record.array("coef", len(ramps.step), n_outputs)
    ends = record.array("range", 2, n_outputs)
    validation_rows = record.array("judges", None, dtype=np.int32)
    record.require(validation_rows.min() >= 0 and validation_rows.max() < n_held, "judges")
    scales = record.array("judged", len(validation_rows), n_outputs, positive=True)
    return ErrorScaleModel(ramps, coef, ends, validation_rows, scales)


def _write_bounds(bounds: Bounds) -> Fields:
    """Return the fields that store the bounds of the inputs and targets, and their trends."""
    return {
        "inputs": bounds.inputs.tolist(),
        "ends": bounds.ends,
        "warns": bounds.warns,
        "trend": bounds.trend,
        "targets": bounds.targets,
        "date_trend": bounds.date_trend and asdict(bounds.date_trend),
        "shuffled_dates": list(bounds.shuffled_dates),
    }


def _read_bounds(owner: Record, encoding: Encoding, coding: Coding | None) -> Bounds | None:
    """Return the bounds that `owner` holds, or None if it holds none."""
    if "bounds" not in owner:
        return None
    record = owner["bounds"]
    n_outputs = coding.width if coding else None
    inputs = read_inputs(record, "inputs", encoding)
    warns = record.value("warns", bool)
    record.require(not warns or len(inputs) == math.prod(encoding.input_shape), "inputs")
    record.require("targets" not in record or not isinstance(coding, Labels), "targets")
    dates = record.values("shuffled_dates", int) if "shuffled_dates" in record else ()
    record.require(not dates or (warns and dates == encoding.date_inputs), "shuffled_dates")
    record.require("date_trend" not in record or "targets" in record, "date_trend")
    ends = record.array("ends", 2, len(inputs))
    trend = record.array("trend", len(inputs), n_outputs) if warns and "trend" in record else None
    targets = record.array("targets", 2, n_outputs) if "targets" in record else None
    date_trend = None
    if "date_trend" in record:
        date_trend = _read_date_trend(record["date_trend"], encoding, n_outputs)
    return Bounds(np.array(inputs), ends, warns, trend, targets, date_trend, dates)


def _read_date_trend(record: Record, encoding: Encoding, n_outputs: int | None) -> DateTrend:
    """Return the stored trend of the targets in one of the encoding's date columns."""
    dates = [j for j, column in encoding.expanded if isinstance(column, Date)]
    column = record.choice("column", dates)
    ends = record.array("ends", 2)
    record.require(ends[0] <= ends[1], "ends")
    levels = record.array("levels", n_outputs)
    slopes = record.array("slopes", n_outputs)
    weight = record.number("weight", minimum=1e-300)
    scatter = record.number("scatter", minimum=1e-300)
    return DateTrend(column, record.number("centre"), levels, slopes, ends, weight, scatter)


def _write_saved_validation(saved_validation: SavedValidation) -> Fields:
    """Return the fields that store the validation results which a stream keeps from a fit."""
    return {
        **_write_validation(saved_validation.found),
        "coding": write_coding(saved_validation.coding),
        "validation": saved_validation.validation,
        "spread": saved_validation.error_scale and _write_error_scale(saved_validation.error_scale),
    }


def _read_saved_validation(record: Record, task: str, shape: tuple[int, ...]) -> SavedValidation:
    """Return the validation results that a stored stream keeps from a fit."""
    coding = read_coding(record["coding"], task)
    result = _read_validation(record, coding.width)
    assert result.held
    error_scale = _read_error_scale(record, shape, result.held)
    return SavedValidation(coding, result, record.choice("validation", _VALIDATIONS), error_scale)


def _write_validation(result: Validation) -> Fields:
    """Return the fields that store the chosen alpha and the out-of-sample scores."""
    alpha, alphas, held = result
    assert held
    scores = {"scores": held.scores, "targets": held.targets, "weights": held.weights}
    return {"alpha": alpha, "alphas": alphas, "out_of_sample": scores}


def _read_validation(record: Record, n_outputs: int) -> Validation:
    """Return the stored alpha, any alphas for each output, and the out-of-sample scores."""
    held = record["out_of_sample"]
    weights = held.array("weights", None, positive=True)
    scores = held.array("scores", len(weights), n_outputs)
    targets = held.array("targets", len(weights), n_outputs)
    alphas = record.array("alphas", n_outputs, positive=True) if "alphas" in record else None
    alpha = record.number("alpha", minimum=0)
    return Validation(alpha, alphas, OutOfSample(scores, targets, weights))


def _write_solution(solution: Solution) -> Fields:
    """Return the fields that store a solution's coefficients and how they were found."""
    stages = solution.stages
    return {
        **_write_validation(Validation(solution.alpha, solution.alphas, solution.out_of_sample)),
        "coef": solution.network.coef,
        "intercept": solution.network.intercept,
        "route": solution.route,
        "loss": solution.loss,
        "stages": stages and {"coef": stages.coef, "intercept": stages.intercept},
    }


def _read_solution(record: Record, features: Concat, n_outputs: int) -> Solution:
    """Return the stored solution, as a network on these features."""
    coef = record.array("coef", features.width, n_outputs)
    alpha, alphas, held = _read_validation(record, n_outputs)
    assert held
    stages = None
    if "stages" in record:
        stage_coefs = record["stages"].array("coef", None, *coef.shape)
        stage_intercepts = record["stages"].array("intercept", len(stage_coefs), n_outputs)
        stages = Stages(stage_coefs, stage_intercepts)
    network = Network(features, coef, record.array("intercept", n_outputs))
    route = record.value("route", str)
    loss = record.choice("loss", LOSSES)
    return Solution(network, alpha, route, held, stages, alphas, loss)
