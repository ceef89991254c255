"""What each effort means. The settings were chosen on the tables and images of docs/accuracy.md."""

from typing import NamedTuple


class PrototypeEffort(NamedTuple):
    min_gain: float  # the share of the validation loss that counts as progress
    patience: int  # stages with no progress
    max_stages: int
    width: int  # of a stage
    rate: float  # of its Newton step
    max_dimensions: int  # of the embedding
    pooled_features: int  # of an image, which has 18 for each filter if it is square
    max_views: int  # of all the images
    min_views: int  # of each image, however many they are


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
    prototypes: PrototypeEffort


EFFORTS = {
    "quick": Effort(
        1e-2,
        2,
        0.2,
        0.3,
        1,
        128,
        128,
        256,
        0.7,
        0.3,
        PrototypeEffort(2e-2, 1, 2, 1024, 1.0, 192, 864, 25_000, 1),
    ),
    "balanced": Effort(
        1e-3,
        2,
        0.05,
        0.5,
        3,
        2000,
        256,
        2048,
        0.45,
        0.05,
        PrototypeEffort(1e-2, 2, 10, 2048, 0.8, 512, 2592, 50_000, 2),
    ),
    "thorough": Effort(
        3e-4,
        4,
        0.02,
        0.5,
        8,
        4000,
        512,
        4096,
        0.1,
        0.0,
        PrototypeEffort(1e-3, 3, 24, 2048, 0.5, 768, 6912, 150_000, 2),
    ),
}
