"""The loop. A model has two branches, a ridge on random neurons and a sum of trees. Each grows in
stages for as long as the validation loss falls, and their weights come from the same rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._design.design import Design
from ..._features.additive import AdditiveSpec
from ..._features.concat import Concat
from ..._features.feature_map import FeatureSpec
from ..._features.forest import Forest
from ..._features.network import Network
from ..._features.rules import RulesSpec
from ..._input.targets import Labels
from ..._solvers import precision
from ..._solvers.logistic import Logistic
from ..._solvers.losses import loss_named
from ..._solvers.solution import Solution, Solver
from ..._types import Array
from ..curvature import Curvature
from ..history import Clock, Stage, StageRecord
from ..workspace import Workspace
from .blend import Blend, Blender
from .candidates import describe
from .effort import EFFORTS
from .ridge import MIN_RIDGE_SHARE, NEARLY_LINEAR, RidgeBranch
from .rules import grow_rules
from .smooth import smooth_layer
from .trees import TreeBranch
from .validation import Folds, Scorer, choose_folds

_MAX_TREE_INPUTS = 2048  # under "auto": with more, single inputs seldom say much
_MAX_TREE_OUTPUTS = 256  # a leaf has a value for each
_TREES_SHARE_OF_TIME = 0.8  # of a time limit, so that the neurons get their turn
_WORTH_LOG_LOSS, _WORTH_DIGITS = 0.3, 0.8  # the ridge's share of a blend
_LOG_LOSS_STAGES = 4  # that take about as long as the log loss's descent does
_PLANE_LEAVES = 0.05  # of the variance: a trend that explains the rest is beyond doubt
_SMOOTH_STAGES = 8  # that take about as long as trying sine neurons does
_RAMP_HEIGHT, _RULE_HEIGHT = 2.0, 0.6  # beside 512 neurons: a higher block is penalised less
_WORTH_TREES = 0.997  # of the ridge's loss: for less, the simpler model is the better one


class Grown(NamedTuple):
    workspace: Workspace  # with the encoding that was chosen
    design: Design  # of the ridge
    solution: Solution
    history: list[StageRecord]
    trend: Array | None = None  # the slopes of a linear model, if one was fitted
    curvature: Curvature | None = None  # if the solution is a blend, and may go on learning
    is_smooth: bool = False  # whether the targets seem to have no noise


def grow(workspace: Workspace, clock: Clock) -> Grown:
    """Choose the model's blocks and sizes on validation rows, and then fit it to all the rows."""
    config = workspace.config
    workspace.plan()
    # Rules, and a solve that finds its own validation scores, need rows that no stage has seen.
    may_cross = config.blends or (config.searches_freely and not config.has_rules)
    data, folds = choose_folds(workspace.data, EFFORTS[config.effort].members, may_cross=may_cross)
    workspace = workspace._replace(data=data)
    if folds is None:
        return solve_once(workspace, with_rules(workspace, config.required_blocks))

    loop, history = _Loop(workspace, folds, clock), []
    with data.resources.stage_bar() as show:
        for stage in loop.stages():
            loss = loop.scorer.for_people(stage.losses)
            history.append(StageRecord(stage.description, loss, clock.elapsed))
            show(stage.description, loss)
    return loop.finish()._replace(history=history)


def solve_once(workspace: Workspace, blocks: tuple[FeatureSpec, ...] = ()) -> Grown:
    """Draw these blocks, or else the config's, and solve for their read-out."""
    config = workspace.config
    solved = precision.solve_precisely(config.solver, workspace.draw(blocks), config.precision)
    return Grown(workspace, *solved, history=[])


def with_rules(workspace: Workspace, blocks: tuple[FeatureSpec, ...]) -> tuple[FeatureSpec, ...]:
    """Return the blocks with their rules grown, or without them if nothing can be split."""
    grown = (
        replace(spec, grown=grow_rules(workspace, spec.count))
        if isinstance(spec, RulesSpec)
        else spec
        for spec in blocks
    )
    return tuple(spec for spec in grown if not isinstance(spec, RulesSpec) or spec.grown)


class _Loop:
    def __init__(self, workspace: Workspace, folds: Folds, clock: Clock) -> None:
        self._config, data = workspace.config, workspace.data
        self._folds, self._clock, self._effort = folds, clock, EFFORTS[self._config.effort]
        has_rivals = isinstance(data.coding, Labels) and len(data.coding.classes) > 1
        name = "log" if has_rivals and self._config.loss != "squared" else "squared"
        self.scorer = Scorer.of(data, folds, loss_named(name, data.coding))
        self._blender = Blender(self.scorer)
        self._ridge = RidgeBranch(workspace, folds, self._effort, clock, self._blender)
        self._forest: Forest | None = None

    def stages(self) -> Iterator[Stage]:
        """Run the stages in turn. After any of them, `finish` has a model to return."""
        ridge = self._ridge
        yield from ridge.first_stages(with_rules(ridge.workspace, self._config.required_blocks))
        yield from ridge.refining_stages()
        yield from self._tree_stages()
        promising = ridge.is_promising()
        if promising and ridge.blend.ridge_share >= MIN_RIDGE_SHARE:
            yield from ridge.linking_stages()
            yield from ridge.offering_stages(self._optional_blocks())
        if promising or not self._config.trims_neurons:
            yield from ridge.widening_stages()

    def finish(self) -> Grown:
        """Let all the rows teach the ridge, and put the trees beside it if they help."""
        ridge, say = self._ridge, self._ridge.workspace.data.resources.say
        if self._config.chooses_activation and self._clock.allows(
            _SMOOTH_STAGES * ridge.best.seconds
        ):
            smooth = smooth_layer(ridge.workspace, ridge.best.held, ridge.asked)
            if smooth:
                return solve_once(smooth)._replace(is_smooth=True)
        mixed, alone = ridge.blend, self._blender(ridge.best.held, alone=True)
        trees_help = (mixed.losses < _WORTH_TREES * alone.losses) | (mixed.ridge_shares < 0.5)
        if self._forest is None or not trees_help.any():
            design, solution = ridge.solve(self._config.solver, self._config.precision)
            why = ", since trees added nothing on the validation rows" if self._forest else ""
            say(f"Took {describe(design.features)}{why}.")
            return Grown(ridge.workspace, design, solution, [], ridge.trend)

        design, solution, mixed = self._solve_beside_trees(mixed)
        rise = self.scorer.overall(alone.losses / mixed.losses) - 1
        say(
            f"Took {self._forest.n_rules:,} rules in {len(self._forest.splits):,} trees, and "
            f"{describe(design.features)} with {mixed.ridge_share:.0%} of the weight. Without the "
            f"trees, the validation loss is {rise:.1%} higher."
        )
        solution = self._blended(solution, self._forest, mixed)
        curvature = Curvature.of(design, solution) if self._config.keep_statistics else None
        return Grown(ridge.workspace, design, solution, [], self._trend(mixed), curvature)

    def _solve_beside_trees(self, mixed: Blend) -> tuple[Design, Solution, Blend]:
        """Solve the ridge. If it does much of the work, it may get more digits, or the log loss."""
        config, ridge = self._config, self._ridge
        digits = config.precision
        if digits == "auto" and mixed.ridge_share < _WORTH_DIGITS:
            digits = ridge.best.design.features.precision
        solver: Solver = config.ridge
        may_descend = self.scorer.loss.name == "log" and not self._folds.crossed
        if (
            may_descend
            and mixed.ridge_share >= _WORTH_LOG_LOSS
            and self._clock.allows(_LOG_LOSS_STAGES * ridge.best.seconds)
        ):
            solver = Logistic(config.ridge, optional=True)
        design, solution = ridge.solve(solver, digits)
        if solution.loss == "log":
            mixed = self._blender(solution.out_of_sample, log_odds=True)
        return design, replace(solution, squared=None), mixed

    def _trend(self, mixed: Blend) -> Array | None:
        """Trees level off outside their range. A blend follows the linear trend in full only if
        the rows are in time order or lie close to a plane, and otherwise by the ridge's share
        where a plane is about as good as the ridge."""
        ridge = self._ridge
        if ridge.linear is None or ridge.trend is None:
            return None
        errors = ridge.linear.held.mean_squares()
        in_full = ridge.workspace.data.ordered | (errors < _PLANE_LEAVES * self.scorer.units**2)
        in_part = errors < NEARLY_LINEAR * ridge.best.held.mean_squares()
        return ridge.trend * np.select([in_full, in_part], [1, mixed.ridge_shares], 0)

    def _optional_blocks(self) -> list[FeatureSpec]:
        config, workspace = self._config, self._ridge.workspace
        optional: list[FeatureSpec] = []
        room = self._effort.narrow // 2  # more columns would get one ramp each, which is a plane
        if AdditiveSpec in config.optional_blocks and workspace.data.rows.encoding.shape[0] <= room:
            optional.append(AdditiveSpec(_RAMP_HEIGHT, room))
        if RulesSpec in config.optional_blocks and self._suits_trees() and not config.blends:
            optional += with_rules(workspace, (RulesSpec(None, gain=_RULE_HEIGHT),))
        return optional

    def _suits_trees(self) -> bool:
        data = self._ridge.workspace.data
        return data.rows.size <= _MAX_TREE_INPUTS and data.coding.width <= _MAX_TREE_OUTPUTS

    def _tree_stages(self) -> Iterator[Stage]:
        def has_time() -> bool:
            left = (1 - _TREES_SHARE_OF_TIME) * self._clock.elapsed
            return self._clock.allows(left + self._ridge.seconds_for_all_rows())

        if not (self._config.blends and self._suits_trees() and has_time()):
            return
        trees = TreeBranch(self._ridge.workspace, self._folds, self.scorer, self._effort)
        for stage in trees.stages(self._ridge.least_losses()):
            yield stage
            if not has_time():
                break
        self._forest = trees.forest()
        if self._forest:
            self._blender.take_trees(trees.scores)

    def _blended(self, ridge: Solution, forest: Forest, mixed: Blend) -> Solution:
        """Return the ridge's solution with the forest beside it, each at its weight."""
        units, network = self.scorer.units, ridge.network
        on_ridge, on_trees = units * mixed.on_ridge, units * mixed.on_trees
        network = Network(
            Concat((*network.features.blocks, forest)),
            np.vstack([network.coef * on_ridge, np.diag(on_trees)]),
            network.intercept * on_ridge + units * mixed.intercept,
        )
        held = replace(self.scorer.truth, scores=units * mixed.scores)
        return replace(ridge, network=network, out_of_sample=held, loss=self.scorer.loss.name)
