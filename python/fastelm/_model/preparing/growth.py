"""How many stages a cascade gets, and which of them it keeps from an earlier fit."""

from dataclasses import replace

import numpy as np

from ..._config import Config
from ..._design.dataset import Dataset
from ..._design.holdout import within_noise
from ..._features.blocks.dense import Dense
from ..._input.targets import Coding, Labels
from ..._solvers.cascade.solver import Cascade
from ..model import Model
from .workspace import Workspace

_MAX_STAGES = 128  # that "auto" grows to
_MAX_NEURONS = 4096  # that "auto" grows to: no more than the widest default ELM
_MAX_FED_OUTPUTS = 512  # into a stage of a full cascade, whose cost grows with their cube
_FIRST_STAGES = 8  # at least, in the first trial: a smaller one is no quicker
_FIRST_NEURONS = 64  # at least, in the first trial, for the same reason


def grow_cascade(workspace: Workspace) -> Workspace:
    """Return the workspace with a cascade's stages and alpha chosen, if `n_stages` is "auto".

    The stages on trial are doubled until the later half of them gains no more than noise.
    """
    config, data = workspace.config, workspace.data
    if not config.grows:
        return workspace
    cascade = config.solver
    stage_size = config.layer.stage_size(data.rows.size)
    assert isinstance(cascade, Cascade)
    min_stages = len(cascade.kept.coef) if cascade.kept else 1
    max_stages = min(_MAX_STAGES, _MAX_NEURONS // stage_size)
    if cascade.full:
        max_stages = min(max_stages, max(_MAX_FED_OUTPUTS // data.coding.width, _FIRST_STAGES))
    max_stages = max(max_stages, min_stages, 2)
    stages = min(max(_FIRST_NEURONS // stage_size, _FIRST_STAGES, 2 * min_stages), max_stages)
    while True:
        alpha, errors, _ = cascade.trial(
            workspace.with_layer(stages=stages).draw(), may_stop_early=True
        )
        best = errors[:, [np.argmin(errors.sum(axis=0))]]
        n_useful = int(np.argmax(within_noise(errors, best, standard_errors=1))) + 1
        if n_useful <= stages // 2 or stages == max_stages:
            cascade = replace(cascade, ridge=replace(cascade.ridge, alphas=[alpha]))
            config = replace(config.with_layer(stages=max(n_useful, min_stages)), solver=cascade)
            return workspace._replace(config=config)
        stages = min(2 * stages, max_stages)
        cascade = replace(cascade, near=alpha)


def continue_cascade(workspace: Workspace, model: Model) -> Workspace:
    """Return a workspace that keeps the model's neurons, scaling, stages and alpha."""
    config, data, sample = workspace
    cascade = config.solver
    block = model.features.blocks[0]
    assert isinstance(cascade, Cascade) and isinstance(block, Dense)
    _check_warm_start(config, data, model, block)
    if cascade.ridge.fixed_alpha is None:
        cascade = replace(cascade, ridge=replace(cascade.ridge, alphas=[model.solution.alpha]))
    config = config.with_layer(kept=block)
    cascade = replace(cascade, kept=model.stages)
    return Workspace(
        replace(config, solver=cascade, precision=block.precision),
        replace(data, coding=model.coding),
        replace(sample, fixed=block.scaling),
    )


def _check_warm_start(config: Config, data: Dataset, model: Model, block: Dense) -> None:
    """Raise ValueError unless these settings and targets can go on from the model's stages."""
    n_stages = len(model.stages.coef)
    width = config.layer.stage_size(data.rows.size) * n_stages
    same_neurons = width == block.extent.width and config.layer.activation == block.layer.activation
    if not same_neurons or config.precision not in ("auto", block.precision):
        raise ValueError("warm_start cannot change n_neurons, activation or precision")
    if not _same_outputs(model.coding, data.coding):
        raise ValueError("warm_start needs the classes or outputs that y had before")
    if not config.grows and config.layer.stages < n_stages:
        raise ValueError(
            f"warm_start cannot go from {n_stages} stages down to n_stages={config.layer.stages}"
        )


def _same_outputs(old: Coding, new: Coding) -> bool:
    """Return whether two codings have as many outputs, and the same classes if they have any."""
    if old.width != new.width:
        return False
    if isinstance(old, Labels) and isinstance(new, Labels):
        return np.array_equal(old.classes, new.classes)
    return True
