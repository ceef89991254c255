"""What each effort means. The settings were chosen on the tables of docs/accuracy.md."""

from typing import NamedTuple


class Effort(NamedTuple):
    min_gain: float  # the share of the validation loss that counts as progress
    members: int  # models of trees that are averaged, each with validation rows of its own
    first_rate: float  # of a tree's Newton step
    row_share: float  # that choose a tree's splits
    patience: int  # stages of trees with no progress
    max_trees: int  # of a member
    narrow: int  # neurons, for the stages that make choices
    max_neurons: int  # unless the caller gives a number
    min_freedom: float  # the share of its parameters that a ridge must use for more stages to run
    min_share: float  # of the blend, that a ridge must have to be offered other blocks


EFFORTS = {
    "quick": Effort(1e-2, 2, 0.2, 0.3, 1, 128, 128, 256, 0.7, 0.3),
    "balanced": Effort(1e-3, 2, 0.05, 0.5, 3, 2000, 256, 2048, 0.45, 0.05),
    "thorough": Effort(3e-4, 4, 0.02, 0.5, 8, 4000, 512, 4096, 0.1, 0.0),
}
