"""Decides whether a model grows by prototypes.

They suit rows in which no single value says much: pixels, embeddings, pooled features. On a wide
table, two stages of them must clearly beat the refined neurons, and leave little for trees to add.
"""

from itertools import islice

from ..history import Clock, Follow
from .blend import Blender
from .effort import EFFORTS, Effort
from .prototypes import PrototypeBranch
from .ridge import RidgeBranch
from .trees import TreeBranch

_MIN_NUMERIC_COLUMNS = 128  # columns of a table: with fewer, the other branches are cheap
_START_COST = 0.7  # of the embedding and a first stage, in times a ridge's cost for all the rows
_MIN_LEAD = 0.1  # of the narrow neurons' loss: a wider layer may make up for less
_TRIAL_EFFORT = EFFORTS["quick"]._replace(max_trees=8, first_rate=0.35)
_TRIAL_ROWS = 2048  # from which the trial's trees learn, beside the validation rows
_ALL_TREES_FACTOR = 3  # times the trial's gain in a blend: about what all the trees would add


def start_prototypes(
    ridge: RidgeBranch, effort: Effort, clock: Clock, follow: Follow
) -> PrototypeBranch | None:
    """Return a branch of prototypes if the model should grow by those, and otherwise None."""
    if not ridge.has_time(_START_COST):
        return None
    if ridge.workspace.config.max_stages:
        return PrototypeBranch(ridge, ridge.best, effort.prototypes, clock)
    if not (ridge.linear and _is_wide_and_dense(ridge)):
        return None
    prototypes = PrototypeBranch(ridge, ridge.linear, effort.prototypes, clock)
    for min_lead in (0, _MIN_LEAD):
        follow(islice(prototypes.stages(), 1))
        lead = 1 - float((prototypes.losses / ridge.blend.losses).max())
        if not prototypes.count or lead < min_lead:
            return None
    expected_tree_gain = _ALL_TREES_FACTOR * _gain_from_trees(prototypes, ridge, follow)
    return prototypes if lead > expected_tree_gain else None


def _is_wide_and_dense(ridge: RidgeBranch) -> bool:
    """Return whether the table is wide and dense, and the settings and folds allow prototypes."""
    config, encoding = ridge.workspace.config, ridge.workspace.data.rows.encoding
    is_free = config.blends and config.trims_neurons and config.loss in ("auto", "squared")
    is_wide = len(encoding.plain) >= _MIN_NUMERIC_COLUMNS and not encoding.sparse
    return is_free and is_wide and not ridge.folds.crossed


def _gain_from_trees(prototypes: PrototypeBranch, ridge: RidgeBranch, follow: Follow) -> float:
    """Return the share of the prototypes' loss that a blend with a few trees takes away."""
    blender = Blender(ridge.blender.scorer)
    trees = TreeBranch(ridge.folds, blender.scorer, _TRIAL_EFFORT, _TRIAL_ROWS)
    follow(trees.stages(ridge.workspace, prototypes.losses, ridge.can_spare_time))
    blender.set_tree_scores(trees.scores)
    blended, alone = blender(prototypes.held), blender(prototypes.held, alone=True)
    return 1 - float((blended.losses / alone.losses).min())
