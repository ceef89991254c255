"""The loop. A model starts as a ridge on random features, and then grows in stages for as long as
the validation loss falls: by prototypes on those features, or by trees and more neurons."""

from collections.abc import Iterable

from ..._features.blocks.identity import DirectLinks
from ..history import Clock, Follow, Stage, StageRecord
from ..preparing.workspace import Workspace
from .blend import Blender
from .candidates import can_host_prototypes
from .contest import start_prototypes
from .effort import EFFORTS, Effort
from .finish import Grown, finish, finish_prototypes, solve_once
from .ridge import RidgeBranch
from .rules import with_rules
from .trees import TreeBranch
from .validation import Scorer, choose_folds


def grow(workspace: Workspace, clock: Clock) -> Grown:
    """Choose the model's blocks and sizes on validation rows, and then fit it to all the rows."""
    config, effort = workspace.config, EFFORTS[workspace.config.effort]
    if config.max_stages and not can_host_prototypes(workspace):
        return solve_once(workspace)
    # Rules, and a solve that finds its own validation scores, need rows that no stage has seen.
    may_cross = config.blends or (config.searches_freely and not config.has_rules)
    data, folds = choose_folds(workspace.data, effort.members, may_cross=may_cross)
    if config.max_stages and (folds is None or folds.crossed):
        return solve_once(workspace)  # so few rows cannot show what a stage of prototypes is worth
    workspace = workspace._replace(data=data)
    blocks = with_rules(workspace, config.required_blocks) or (DirectLinks(),)
    if folds is None:
        return solve_once(workspace, blocks)
    if config.max_stages:
        workspace = workspace._replace(data=data.augmented())
        folds = folds.only_scored(data).of_views(workspace.data.rows.views)

    scorer = Scorer.of(workspace.data, folds, config.loss)
    history: list[StageRecord] = []
    ridge = RidgeBranch(workspace, folds, effort, clock, Blender(scorer))
    with data.resources.stage_bar() as show:

        def follow(stages: Iterable[Stage]) -> None:
            """Run the stages, and record and show the loss after each."""
            for stage in stages:
                loss = scorer.reported_loss(stage.losses)
                history.append(StageRecord(stage.description, loss, clock.elapsed))
                show(stage.description, loss)

        follow(ridge.first_stages(blocks))
        grown = _add_stages(ridge, effort, clock, follow)
    return grown._replace(history=tuple(history))


def _add_stages(ridge: RidgeBranch, effort: Effort, clock: Clock, follow: Follow) -> Grown:
    """Run the stages that follow the first ridge, and return the finished model.

    After any stage there is a model to return, so each branch may stop when time is short.
    """
    config = ridge.workspace.config
    follow(ridge.refining_stages())
    prototypes = start_prototypes(ridge, effort, clock, follow)
    if prototypes:
        follow(prototypes.stages())
        if prototypes.count:
            return finish_prototypes(ridge, prototypes)
    if config.max_stages:
        return finish(ridge, None)

    trees = TreeBranch(ridge.folds, ridge.blender.scorer, effort)
    if config.blends:
        follow(trees.stages(ridge.workspace, ridge.lowest_losses(), ridge.can_spare_time))
        ridge.blender.set_tree_scores(trees.scores)
    is_promising = ridge.is_promising()
    if is_promising:
        follow(ridge.offering_stages())
    follow(ridge.fallback_stages())
    if is_promising or not config.trims_neurons:
        follow(ridge.widening_stages())
    return finish(ridge, trees.forest)
