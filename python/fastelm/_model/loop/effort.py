"""What each effort means. The settings were chosen on the tables and images of bench/results.md."""

from typing import NamedTuple


class PrototypeEffort(NamedTuple):
    """The settings of the branch of prototypes, at one level of effort."""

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
    """The settings of the loop, at one level of effort."""

    min_gain: float  # the share of the validation loss that counts as progress
    members: int  # models of trees that are averaged, each with validation rows of its own
    first_rate: float  # of a tree's Newton step
    row_share: float  # of the rows, that is drawn to choose a tree's splits
    patience: int  # stages of trees with no progress
    max_trees: int  # of a member
    narrow: int  # neurons, for the stages that make choices
    max_neurons: int  # unless the caller gives a number
    min_freedom: float  # the share of its parameters that a ridge must use for more stages to run
    min_share: float  # of the blend, that a ridge must have to be offered other blocks
    prototypes: PrototypeEffort


EFFORTS = {
    "quick": Effort(
        min_gain=1e-2,
        members=2,
        first_rate=0.2,
        row_share=0.3,
        patience=1,
        max_trees=128,
        narrow=128,
        max_neurons=256,
        min_freedom=0.7,
        min_share=0.3,
        prototypes=PrototypeEffort(
            min_gain=2e-2,
            patience=1,
            max_stages=2,
            width=1024,
            rate=1.0,
            max_dimensions=192,
            pooled_features=864,
            max_views=25_000,
            min_views=1,
        ),
    ),
    "balanced": Effort(
        min_gain=1e-3,
        members=2,
        first_rate=0.05,
        row_share=0.5,
        patience=3,
        max_trees=2000,
        narrow=256,
        max_neurons=2048,
        min_freedom=0.45,
        min_share=0.05,
        prototypes=PrototypeEffort(
            min_gain=1e-2,
            patience=2,
            max_stages=10,
            width=2048,
            rate=0.8,
            max_dimensions=512,
            pooled_features=2592,
            max_views=50_000,
            min_views=2,
        ),
    ),
    "thorough": Effort(
        min_gain=3e-4,
        members=4,
        first_rate=0.02,
        row_share=0.5,
        patience=8,
        max_trees=4000,
        narrow=512,
        max_neurons=4096,
        min_freedom=0.1,
        min_share=0.0,
        prototypes=PrototypeEffort(
            min_gain=1e-3,
            patience=3,
            max_stages=24,
            width=2048,
            rate=0.5,
            max_dimensions=768,
            pooled_features=6912,
            max_views=150_000,
            min_views=2,
        ),
    ),
}
