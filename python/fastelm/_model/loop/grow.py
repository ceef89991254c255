"""The loop. A model has two branches, a ridge on random neurons and a sum of trees. Each grows in
stages for as long as the validation loss falls, and their weights come from the same rows."""

from collections.abc import Iterator

from ..._features.identity import DirectLinks
from ..history import Clock, Stage, StageRecord
from ..workspace import Workspace
from .blend import Blender
from .effort import EFFORTS
from .finish import Grown, finish, finish_prototypes, solve_once
from .prototypes import PrototypeBranch
from .ridge import RidgeBranch
from .rules import with_rules
from .trees import TreeBranch
from .validation import Scorer, choose_folds


def grow(workspace: Workspace, clock: Clock) -> Grown:
    """Choose the model's blocks and sizes on validation rows, and then fit it to all the rows."""
    config, effort = workspace.config, EFFORTS[workspace.config.effort]
    # Rules, and a solve that finds its own validation scores, need rows that no stage has seen.
    may_cross = config.blends or (config.searches_freely and not config.has_rules)
    data, folds = choose_folds(workspace.data, effort.members, may_cross=may_cross)
    if config.max_stages and (
        folds is None or folds.crossed
    ):  # too few rows to tell a stage's worth
        return solve_once(workspace)
    workspace = workspace._replace(data=data)
    blocks = with_rules(workspace, config.required_blocks) or (DirectLinks(),)
    if folds is None:
        return solve_once(workspace, blocks)
    if config.max_stages:
        workspace = workspace._replace(data=data.augmented())
        folds = folds.only_scored(data).of_views(workspace.data.rows.views)

    scorer = Scorer.of(workspace.data, folds, config.loss)
    ridge = RidgeBranch(workspace, folds, effort, clock, Blender(scorer))
    trees = TreeBranch(folds, scorer, effort)
    prototypes = None

    def stages() -> Iterator[Stage]:
        """After any of these, there is a model to return."""
        nonlocal prototypes
        yield from ridge.first_stages(blocks)
        if config.max_stages:
            prototypes = PrototypeBranch(ridge, ridge.best, effort.prototypes, clock)
            yield from prototypes.stages(min(config.max_stages, effort.prototypes.max_stages))
            return
        yield from ridge.refining_stages()
        if config.blends:
            yield from trees.stages(ridge.workspace, ridge.least_losses(), ridge.can_spare_time)
            ridge.blender.take_trees(trees.scores)
        is_promising = ridge.is_promising()
        if is_promising:
            yield from ridge.offering_stages()
        if is_promising or not config.trims_neurons:
            yield from ridge.widening_stages()

    history = []
    with data.resources.stage_bar() as show:
        for stage in stages():
            loss = scorer.for_people(stage.losses)
            history.append(StageRecord(stage.description, loss, clock.elapsed))
            show(stage.description, loss)
    grown = (
        finish_prototypes(ridge, prototypes)
        if prototypes and prototypes.count
        else finish(ridge, trees.forest)
    )
    return grown._replace(history=tuple(history))
