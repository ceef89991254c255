"""Many small trees, as a block with one feature for each output: the sum of their leaves' values.

A tree is a list of splits. All rows start in leaf 0, and split s moves those rows of one leaf that
lie above a threshold to the new leaf s + 1.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ... import _cpu
from ..._onnx.graph import Tensor
from ..._record import Fields, Record
from ..._types import Array
from ..feature_map import Extent
from .host_block import HostBlock

MAX_INPUTS = 16_384  # so that each has four of the 65,536 positions of a histogram
MAX_THRESHOLDS = 255  # of an input, so that its bin is a byte
UNUSED = 255  # the bin of a split that a tree has no use for. These come last
LEAF, INPUT, BIN = range(3)  # the positions of a split's fields, along the last axis of `splits`


@dataclass(frozen=True, eq=False)
class Forest(HostBlock):
    """A block whose feature for each output is the sum of the values of the row's leaves."""

    kind: ClassVar[str] = "forest"

    fill: Array
    thresholds: Array  # (inputs, MAX_THRESHOLDS): rising, and then infinite
    splits: Array  # (trees, splits, 3)
    values: Array  # (trees, splits + 1, outputs), in float32

    @classmethod
    def of(cls, fill: Array, thresholds: Array, splits: Array, values: Array) -> Self:
        """Return the block of these trees, whose codes are the float64 sums themselves."""
        return cls("float64", np.ones(values.shape[2]), fill, thresholds, splits, values)

    @property
    def n_rules(self) -> int:
        """Return the number of splits that the trees use."""
        return int(np.count_nonzero(self.splits[..., BIN] != UNUSED))

    @property
    def extent(self) -> Extent:
        return Extent(len(self.step), len(self.step), operations=16 * self.splits.size)

    @property
    def parameters(self) -> Fields:
        return {}

    def dequantized(self, precision: str) -> Self:
        return self

    def select(self, units: slice) -> tuple[Array, Self]:
        block = replace(self, step=self.step[units], values=self.values[..., units].copy())
        return np.arange(units.start, units.stop), block

    def to_onnx(self, x: Tensor) -> Tensor:
        """Return the sums from a TreeEnsembleRegressor, which gives them in float32."""
        n_trees, n_splits, _ = self.splits.shape
        n_outputs = len(self.step)
        used = self.splits[..., BIN] != UNUSED
        # Nodes are a tree's splits and then its leaves. An unused split and its leaf are left out.
        is_node = np.hstack([used, np.ones((n_trees, 1), bool), used])
        trees, nodes = np.nonzero(is_node)
        is_split = nodes < n_splits
        at_split = trees, nodes.clip(max=n_splits - 1)
        inputs = np.where(is_split, self.splits[at_split][:, INPUT], 0)
        bins = self.splits[at_split][:, BIN].clip(max=MAX_THRESHOLDS - 1)
        cuts = self.thresholds[inputs, bins]
        stay, move = np.where(is_split[:, None], children(self.splits)[at_split], 0).T
        leaf_trees, leaf_nodes = trees[~is_split], nodes[~is_split]
        sums = x.apply(
            "TreeEnsembleRegressor",
            gives=np.float32,
            domain="ai.onnx.ml",
            n_targets=n_outputs,
            nodes_treeids=trees.tolist(),
            nodes_nodeids=nodes.tolist(),
            nodes_modes=np.where(is_split, "BRANCH_LEQ", "LEAF").tolist(),
            nodes_featureids=inputs.tolist(),
            nodes_values_as_tensor=x.graph.attribute(np.where(is_split, cuts, 0)),
            nodes_truenodeids=stay.tolist(),
            nodes_falsenodeids=move.tolist(),
            target_treeids=leaf_trees.repeat(n_outputs).tolist(),
            target_nodeids=leaf_nodes.repeat(n_outputs).tolist(),
            target_ids=list(range(n_outputs)) * len(leaf_trees),
            target_weights_as_tensor=x.graph.attribute(
                self.values[leaf_trees, leaf_nodes - n_splits].ravel().astype(np.float64)
            ),
        )
        return sums.astype(np.float64)

    def write(self) -> Fields:
        finite = np.isfinite(self.thresholds)
        return {
            "fill": self.fill,
            "threshold_counts": finite.sum(axis=1, dtype=np.int32),
            "thresholds": self.thresholds[finite],
            "splits": self.splits.astype(np.uint16),
            "values": self.values,
        }

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        n_inputs = math.prod(shape)
        counts = record.array("threshold_counts", n_inputs, dtype=np.int32)
        record.require(counts.min() >= 0 and counts.max() <= MAX_THRESHOLDS, "threshold_counts")
        thresholds = np.full((n_inputs, MAX_THRESHOLDS), np.inf)
        finite = np.arange(MAX_THRESHOLDS) < counts[:, None]
        thresholds[finite] = record.array("thresholds", int(counts.sum()))
        record.require((thresholds[:, 1:] >= thresholds[:, :-1]).all(), "thresholds")
        splits = record.array("splits", None, None, 3, dtype=np.uint16).astype(np.int32)
        record.require(_are_trees(splits, counts), "splits")
        values = record.array("values", len(splits), splits.shape[1] + 1, None, dtype=np.float32)
        return cls.of(record.array("fill", n_inputs), thresholds, splits, values)

    def _compile(self, code_bytes: int) -> _cpu.Layer:
        trees = map(np.ascontiguousarray, (self.splits, self.values))
        return _cpu.forest_layer(self.thresholds, *trees)


def children(splits: Array) -> Array:
    """Return the node that a row meets next if it stays, and if it moves: (trees, splits, 2).

    Node s is split s, and node ``n_splits + l`` is leaf l.
    """
    n_trees, n_splits, _ = splits.shape
    next_node = np.tile(n_splits + np.arange(n_splits + 1), (n_trees, 1))  # of each leaf
    child_nodes = np.zeros((n_trees, n_splits, 2), int)
    for split in reversed(range(n_splits)):
        trees = np.flatnonzero(splits[:, split, BIN] != UNUSED)
        leaves = splits[trees, split, LEAF]
        child_nodes[trees, split, 0] = next_node[trees, leaves]
        child_nodes[trees, split, 1] = next_node[trees, split + 1]
        next_node[trees, leaves] = split
    return child_nodes


def _are_trees(splits: Array, threshold_counts: Array) -> bool:
    """Return whether each split divides a leaf that exists, at a threshold that exists."""
    if splits.shape[1] > UNUSED:
        return False
    if splits[..., INPUT].max() >= len(threshold_counts):
        return False
    unused = splits[..., BIN] == UNUSED
    has_threshold = splits[..., BIN] < threshold_counts[splits[..., INPUT]]
    has_leaf = splits[..., LEAF] <= np.arange(splits.shape[1])
    unused_come_last = (unused[:, 1:] >= unused[:, :-1]).all()
    return bool(unused_come_last and (has_leaf & (unused | has_threshold)).all())
