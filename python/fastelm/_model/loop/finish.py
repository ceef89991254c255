"""Makes the model from the loop's branches, once they have stopped growing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._design.design import Design
from ..._features.blocks.forest import Forest
from ..._features.concat import Concat
from ..._features.feature_map import FeatureSpec
from ..._features.network import Network
from ..._solvers import precision
from ..._solvers.losses.likelihood import Likelihood
from ..._solvers.solution import Solution, Solver
from ..._types import Array
from ..history import StageRecord
from ..preparing.workspace import Workspace
from .blend import Blend
from .candidates import describe
from .prototypes import PrototypeBranch
from .ridge import NEARLY_LINEAR, RidgeBranch
from .smooth import smooth_layer
from .validation import Scorer

_MAX_LOSS_RATIO_WITH_TREES = 0.997  # to the ridge's loss: for less gain, the simpler model wins
_MIN_SHARE_FOR_LIKELIHOOD = 0.3  # the ridge's share of a blend, from which it may get that loss
_MIN_SHARE_FOR_DIGITS = 0.8  # the ridge's share, from which it may get more digits than its stages
_LIKELIHOOD_COST = 4  # stages that take as long as the descent on that loss
_SMOOTH_COST = 8  # stages that take as long as trying sine neurons
_MAX_TREND_RESIDUAL = 0.05  # of the variance: a trend that explains the rest is beyond doubt


class Grown(NamedTuple):
    """A solved model, with the workspace and design that it was solved on."""

    workspace: Workspace  # with the encoding that was chosen
    design: Design  # of the ridge
    solution: Solution
    trend: Array | None = None  # the slopes of a linear model, if one was fitted
    is_smooth: bool = False  # whether the targets seem to have no noise
    history: tuple[StageRecord, ...] = ()


def solve_once(workspace: Workspace, blocks: tuple[FeatureSpec, ...] = ()) -> Grown:
    """Draw these blocks, or else the config's, and solve for their read-out."""
    config = workspace.config
    solved = precision.solve_precisely(config.solver, workspace.draw(blocks), config.precision)
    return Grown(workspace, *solved)


def finish(ridge: RidgeBranch, forest: Forest | None) -> Grown:
    """Solve the best ridge on all the rows, and return it with the trees if they help.

    Targets with no noise may get a layer of sine neurons instead.
    """
    workspace, scorer = ridge.workspace, ridge.blender.scorer
    config, say = workspace.config, workspace.data.resources.say
    if config.chooses_activation and ridge.has_time(_SMOOTH_COST):
        smooth = smooth_layer(workspace, ridge.best.held, ridge.asked)
        if smooth:
            return solve_once(smooth)._replace(is_smooth=True)

    alone = ridge.blender(ridge.best.held, alone=True)
    if forest is None or not _trees_help(ridge, alone):
        design, solution = ridge.solve(config.solver, config.precision)
        why = ", since trees added nothing on the validation rows" if forest else ""
        say(f"Took {describe(design.features)}{why}.")
        return Grown(workspace, design, solution, ridge.trend)

    design, solution, mixed = _solve_beside_trees(ridge)
    rise = scorer.overall(alone.losses / mixed.losses) - 1
    say(
        f"Took {forest.n_rules:,} rules in {len(forest.splits):,} trees, and "
        f"{describe(design.features)} with {mixed.ridge_share:.0%} of the weight. Without the "
        f"trees, the validation loss is {rise:.1%} higher."
    )
    solution = _with_forest(solution, forest, mixed, scorer)
    return Grown(workspace, design, solution, _trend(ridge, mixed))


def finish_prototypes(ridge: RidgeBranch, prototypes: PrototypeBranch) -> Grown:
    """Return the model of a ridge with prototypes on its features."""
    workspace = ridge.workspace
    solution = prototypes.finish()
    workspace.data.resources.say(f"Took {describe(solution.network.features)}.")
    return Grown(workspace, prototypes.design, solution, ridge.trend)


def _trees_help(ridge: RidgeBranch, alone: Blend) -> bool:
    """Return whether the blend is better than the ridge `alone`, for any output."""
    mixed = ridge.blend
    if ridge.folds.in_time and ridge.blender.scorer.separate:
        return ridge.holds_up_against(alone)
    lowers_loss = mixed.losses < _MAX_LOSS_RATIO_WITH_TREES * alone.losses
    trees_lead = mixed.ridge_shares < 0.5
    return bool((lowers_loss | trees_lead).any())


def _solve_beside_trees(ridge: RidgeBranch) -> tuple[Design, Solution, Blend]:
    """Solve the ridge, and return its design, its solution and its blend with the trees.

    If it does much of the work, it may get more digits, or the log loss.
    """
    config, mixed = ridge.workspace.config, ridge.blend
    digits = config.precision
    if digits == "auto" and mixed.ridge_share < _MIN_SHARE_FOR_DIGITS:
        digits = ridge.best.design.features.precision
    solver: Solver = config.ridge
    loss = ridge.blender.scorer.loss.name
    may_descend = loss != "squared" and not ridge.folds.crossed
    ridge_matters = mixed.ridge_share >= _MIN_SHARE_FOR_LIKELIHOOD
    if may_descend and ridge_matters and ridge.has_time(_LIKELIHOOD_COST):
        solver = Likelihood(config.ridge, loss, optional=loss == "log")
    design, solution = ridge.solve(solver, digits)
    if solution.loss != "squared":
        mixed = ridge.blender(solution.out_of_sample, linked=True)
    return design, solution, mixed


def _with_forest(ridge: Solution, forest: Forest, mixed: Blend, scorer: Scorer) -> Solution:
    """Return the ridge's solution with the forest beside it, each at its weight."""
    units, network = scorer.units, ridge.network
    on_ridge, on_trees = units * mixed.on_ridge, units * mixed.on_trees
    network = Network(
        Concat((*network.features.blocks, forest)),
        np.vstack([network.coef * on_ridge, np.diag(on_trees)]),
        network.intercept * on_ridge + units * mixed.intercept,
    )
    held = replace(scorer.truth, scores=units * mixed.scores)
    return replace(ridge, network=network, out_of_sample=held, loss=scorer.loss.name)


def _trend(ridge: RidgeBranch, mixed: Blend) -> Array | None:
    """Return the slopes that a blend follows outside the training range, or None if unknown.

    Trees level off out there. A blend follows the linear trend in full only if the rows are in time
    order or lie close to a plane, and otherwise by the ridge's share where a plane is about as good
    as the ridge.
    """
    if ridge.linear is None or ridge.trend is None:
        return None
    errors = ridge.linear.held.mean_squares()
    variances = ridge.blender.scorer.units**2
    in_full = ridge.workspace.data.ordered | (errors < _MAX_TREND_RESIDUAL * variances)
    in_part = errors < NEARLY_LINEAR * ridge.best.held.mean_squares()
    return ridge.trend * np.select([in_full, in_part], [1, mixed.ridge_shares], 0)
