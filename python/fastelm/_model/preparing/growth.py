"""How many stages a cascade gets, and which of them it keeps from an earlier fit."""

from dataclasses import replace

import numpy as np

from ..._design.holdout import within_noise
from ..._features.blocks.dense import Dense
from ..._input.targets import Labels
from ..._solvers.cascade.solver import Cascade
from ..model import Model
from .workspace import Workspace

_MAX_STAGES, _MAX_NEURONS = 128, 4096  # that "auto" grows to: no more than the widest default ELM
_MAX_FED = 512  # outputs into a stage of a full cascade, whose cost grows with their cube
_FIRST_STAGES, _FIRST_NEURONS = 8, 64  # of the first trial: a smaller one is no quicker


def grow_cascade(workspace: Workspace) -> Workspace:
    """Doubles the stages on trial until the later half of them gains no more than noise."""
    config, data = workspace.config, workspace.data
    if not config.grows:
        return workspace
    cascade, size = config.solver, config.layer.stage_size(data.rows.size)
    assert isinstance(cascade, Cascade)
    least = len(cascade.kept.coef) if cascade.kept else 1
    most = min(_MAX_STAGES, _MAX_NEURONS // size)
    if cascade.full:
        most = min(most, max(_MAX_FED // data.coding.width, _FIRST_STAGES))
    most = max(most, least, 2)
    stages = min(max(_FIRST_NEURONS // size, _FIRST_STAGES, 2 * least), most)
    while True:
        alpha, errors, _ = cascade.trial(
            workspace.with_layer(stages=stages).draw(), may_stop_early=True
        )
        best = errors[:, [np.argmin(errors.sum(axis=0))]]
        useful = int(np.argmax(within_noise(errors, best, standard_errors=1))) + 1
        if useful <= stages // 2 or stages == most:
            cascade = replace(cascade, ridge=replace(cascade.ridge, alphas=[alpha]))
            config = replace(config.with_layer(stages=max(useful, least)), solver=cascade)
            return workspace._replace(config=config)
        stages, cascade = min(2 * stages, most), replace(cascade, near=alpha)


def continue_cascade(workspace: Workspace, model: Model) -> Workspace:
    """With the model's neurons, scaling, stages and alpha kept as they are."""
    config, data, sample = workspace
    cascade = config.solver
    block = model.features.blocks[0]
    coding = model.coding
    fitted = model.stages
    assert isinstance(cascade, Cascade) and isinstance(block, Dense)
    n_stages = len(fitted.coef)
    asked = config.layer.stage_size(data.rows.size) * n_stages, config.layer.activation
    same_neurons = asked == (block.extent.width, block.layer.activation)
    if not same_neurons or config.precision not in ("auto", block.precision):
        raise ValueError("warm_start cannot change n_neurons, activation or precision")
    if coding.width != data.coding.width or (
        isinstance(coding, Labels)
        and isinstance(data.coding, Labels)
        and not np.array_equal(coding.classes, data.coding.classes)
    ):
        raise ValueError("warm_start needs the classes or outputs that y had before")
    if not config.grows and config.layer.stages < n_stages:
        raise ValueError(
            f"warm_start cannot go from {n_stages} stages down to n_stages={config.layer.stages}"
        )
    if cascade.ridge.fixed_alpha is None:
        cascade = replace(cascade, ridge=replace(cascade.ridge, alphas=[model.solution.alpha]))
    config, cascade = config.with_layer(kept=block), replace(cascade, kept=fitted)
    return Workspace(
        replace(config, solver=cascade, precision=block.precision),
        replace(data, coding=coding),
        replace(sample, fixed=block.scaling),
    )
