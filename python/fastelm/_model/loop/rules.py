"""Threshold neurons for a model that is one ridge solve: the splits of trees that gained most.

The trees' own values are thrown away, since the ridge weighs the rules afresh.
"""

import math
from dataclasses import replace

import numpy as np

from ..._features.blocks.forest import BIN, INPUT, MAX_THRESHOLDS, UNUSED, children
from ..._features.blocks.host_block import TOP_CODE
from ..._features.blocks.rules import Rules, RulesSpec
from ..._features.feature_map import FeatureSpec
from ..._features.network import Network
from ..._input.sampling import row_numbers, sample_rows
from ..._types import Array
from ..preparing.workspace import Workspace
from .trees import Booster, Growth, Trees, max_rows

_MAX_ROWS = 100_000  # to grow on: with more, the rules hardly change
_MAX_ROWS_PER_RULE = 100  # for the same reason
_MAX_SPLITS = 15  # of a tree: from 11 to 39 do about as well
_LEARNING_RATE = 0.25
_ROW_SHARE = 0.7  # of the rows, that is drawn to choose a tree's splits
_SURPLUS = 3  # times the rules that are kept: those that gained least are dropped
_MAX_ROUNDS = 4  # of growing that many, where most trees stop short
_ROWS_PER_RULE = 3  # sets the default number of rules, within the next two bounds
_MIN_RULES = 128
_MAX_RULES = 1792  # error still falls beyond this, but time grows with the square
_NOISE_OUTPUTS = 3  # random targets for the trees to follow, where there are no real ones


def with_rules(workspace: Workspace, blocks: tuple[FeatureSpec, ...]) -> tuple[FeatureSpec, ...]:
    """Return the blocks with their rules grown, or without them if nothing can be split."""
    kept = []
    for spec in blocks:
        if not isinstance(spec, RulesSpec):
            kept.append(spec)
            continue
        rules = grow_rules(workspace, spec.count)
        if rules:
            kept.append(replace(spec, grown=rules))
    return tuple(kept)


def grow_rules(
    workspace: Workspace, count: int | None, fitted: Network | None = None
) -> Rules | None:
    """Return `count` rules, or a number that suits the rows; or None if nothing can be split.

    The trees never see the rows that are held out. They follow the targets, less any scores that
    are `fitted` already. With no targets they follow noise, which makes random rules.
    """
    data, has_targets = workspace.data, len(workspace.data.y) > 0
    weights = data.unheld_weights if has_targets else np.ones(data.rows.count)
    useful_rows = _MAX_ROWS_PER_RULE * max(count or _MAX_RULES, _MIN_RULES)
    sample_size = min(_MAX_ROWS, useful_rows, max_rows(data, 1))
    rows = row_numbers(sample_rows(data.rows.count, sample_size, weights), data.rows.count)
    if has_targets:
        targets = data.targets(rows)
        if fitted:
            targets -= fitted.scores(data.backend, data.rows.subset(rows))
    else:
        random = np.random.default_rng(workspace.config.seed)
        targets = random.standard_normal((len(rows), _NOISE_OUTPUTS))
    targets = targets - np.average(targets, 0, weights[rows])
    targets /= np.abs(targets).mean(axis=0).clip(1e-300)
    constant, emphasis = np.zeros(targets.shape[1]), np.ones(targets.shape[1])
    booster = Booster(workspace, rows, targets, weights[None, rows], constant, link=0)

    count = count or min(max(len(rows) // _ROWS_PER_RULE, _MIN_RULES), _MAX_RULES)
    n_splits = min(_MAX_SPLITS, max(len(rows) // 64, 3), count)
    growth = Growth(_LEARNING_RATE, math.inf, _ROW_SHARE, min_leaf_rows=min(5, len(rows) / 8))
    rounds: list[Trees] = []
    n_grown = 0
    while n_grown < _SURPLUS * count and len(rounds) < _MAX_ROUNDS:
        n_trees = math.ceil((_SURPLUS * count - n_grown) / n_splits)
        rounds.append(booster.grow(growth, n_trees, n_splits, emphasis))
        n_grown += int(np.count_nonzero(rounds[-1].splits[..., BIN] != UNUSED))
    trees = Trees(*(np.concatenate(parts, axis=1)[0] for parts in zip(*rounds, strict=True)))
    return _best_splits(trees, booster.thresholds, booster.fill, count) if n_grown else None


def _best_splits(trees: Trees, thresholds: Array, fill: Array, count: int) -> Rules:
    """Return the splits that gained most, with their ancestors."""
    n_trees, n_splits, _ = trees.splits.shape
    next_nodes = children(trees.splits)
    used = trees.splits[..., BIN] != UNUSED
    parents = np.full((n_trees, n_splits), -1, np.int32)
    best_gain = trees.sizes[..., 0].copy()  # the most that a split or any below it gained
    for split in reversed(range(n_splits)):
        for side in (0, 1):
            tree = np.flatnonzero(used[:, split] & (next_nodes[:, split, side] < n_splits))
            child = next_nodes[tree, split, side]
            parents[tree, child] = 2 * (tree * n_splits + split) + side
            best_gain[tree, split] = np.maximum(best_gain[tree, split], best_gain[tree, child])
    kept = np.zeros(best_gain.size, bool)
    kept[np.argsort(-best_gain.ravel(), kind="stable")[:count]] = True
    kept &= used.ravel()

    inputs = trees.splits[..., INPUT].ravel()
    cuts = thresholds[inputs, trees.splits[..., BIN].ravel().clip(max=MAX_THRESHOLDS - 1)]
    # A rule whose sides differed more is penalised less. Steps are powers of √2, as neurons' are.
    gains, left, right = trees.sizes.reshape(-1, 3).T.astype(np.float64)
    contrast = np.sqrt(gains * (left + right) / (left * right).clip(1e-30)).clip(1e-30)
    exponents = np.round(np.log2(contrast / np.median(contrast[kept]))).clip(-6, 6)
    heights = 2 ** (exponents / 2)
    all_rules = Rules(
        "int8", heights / TOP_CODE, fill, inputs, cuts, parents.ravel(), right <= left
    )
    return all_rules.subset(kept)
