"""Settles the "auto" choices of a model of images: its views, and its number of filters."""

import math
from dataclasses import replace

import numpy as np

from ..._features.blocks.image import DEFAULT_FEATURES
from ..._input.views import view_count
from ..history import Clock
from ..loop.effort import EFFORTS
from .workspace import Workspace

_PROBE_IMAGES = 8192  # a fifth of them tell errors apart that differ by a percent
_PROBE_SHARE = 1 / 3  # of the features of the fit that a probe guides
_MAX_PROBE_FEATURES = 1500  # whatever that share comes to
_MAX_FEATURES = 23_500  # of one solve: a fit of so many takes about 5 GiB
_MAX_OPERATIONS = 1.8e14  # for the same: about five minutes on two cores
_FEW_IMAGES = 16_384  # fewer images get more filters, since those are then cheap
_MAX_GROWTH = 1.6  # the largest factor by which few images raise the number of features
_FIRST_STAGE_SHARE = 0.4  # of a time limit, for the convolution and the ridge on it
_MIN_FEATURES = 256  # under a time limit


def settle_images(workspace: Workspace, clock: Clock) -> Workspace:
    """Return the workspace with its augmentation and its number of filters chosen."""
    config = workspace.config
    has_filters = getattr(config.layer, "n_filters", 1) is not None
    if not config.max_stages:
        workspace = _choose_augment(workspace, math.inf)
        return workspace if has_filters else _with_filters_for_one_solve(workspace)

    operations = _FIRST_STAGE_SHARE * clock.operations_left(workspace.data.backend)
    if not has_filters:
        workspace = _with_filters_for_stages(workspace, operations)
    rows_in_time = operations / _operations_per_row(workspace)
    # A flip only doubles the rows, and can be worth more than twice the filters.
    effort = EFFORTS[config.effort].prototypes
    wanted_rows = max(effort.max_views, effort.min_views * workspace.data.rows.count)
    return _choose_augment(workspace, min(wanted_rows, rows_in_time))


def _choose_augment(workspace: Workspace, max_rows: float) -> Workspace:
    """Return the workspace with the augmentation that suits a narrow model best, if it is "auto".

    A model that has seen no flips or shifts is tried against ones that have, on the same images.
    Views that would make more than `max_rows` rows are not tried.
    """
    config, data = workspace.config, workspace.data
    choices = [
        augment
        for augment in ("flip", "shift")
        if view_count(augment) * data.rows.count <= max_rows
    ]
    if config.augment != "auto" or not choices:
        return workspace
    workspace.plan()
    width = config.extent(data.rows.shape).width
    probe_width = min(max(int(_PROBE_SHARE * width), 1), _MAX_PROBE_FEATURES)
    layer = config.layer.with_width(probe_width)
    sample = data.subset(data.sample_index(_PROBE_IMAGES))
    if sample.groups is None:  # as the views will have, so that all probes hold out the same images
        sample = replace(sample, groups=np.arange(sample.rows.count))

    def error(augment: str | None) -> float:
        """Return the narrow model's validation error with this augmentation."""
        probed = _with_augment(workspace._replace(data=sample), augment).probe(layer)
        return probed.out_of_sample.error(data.coding)

    errors = {augment: error(augment) for augment in (None, *choices)}
    return _with_augment(workspace, min(errors, key=errors.__getitem__))


def _with_filters_for_one_solve(workspace: Workspace) -> Workspace:
    """Return the workspace with a feature for each image, as far as time and any memory limit
    that the caller gave allow."""
    config, data = workspace.config, workspace.data
    extent = config.extent(data.rows.shape)
    n_images = data.rows.count
    n_rows = n_images * view_count(data.rows.encoding.augment)
    # Solve n_rows * (width² + width * the cost of a feature) = _MAX_OPERATIONS for the width.
    half_cost = extent.operations / extent.width / 2
    width_in_time = math.sqrt(half_cost**2 + _MAX_OPERATIONS / n_rows) - half_cost
    width = min(n_images, width_in_time, _width_in_memory(workspace, triangles=3), _MAX_FEATURES)
    return workspace.with_layer(max_pooled_features=int(max(width, DEFAULT_FEATURES)))


def _with_filters_for_stages(workspace: Workspace, operations: float) -> Workspace:
    """Return the workspace with the effort's filters, or more if the images are few.

    They are halved until the first stage takes at most so many operations.
    """
    config, data = workspace.config, workspace.data
    min_width = EFFORTS[config.effort].prototypes.pooled_features
    growth = min(_FEW_IMAGES / data.rows.count, _MAX_GROWTH)
    wanted = max(min_width, min(growth * min_width, DEFAULT_FEATURES))
    width = int(min(wanted, _width_in_memory(workspace, triangles=12)))
    n_rows = data.rows.count * view_count(data.rows.encoding.augment)
    while True:
        workspace = workspace.with_layer(max_pooled_features=width)
        if width < 2 * _MIN_FEATURES or n_rows * _operations_per_row(workspace) <= operations:
            return workspace
        width //= 2


def _operations_per_row(workspace: Workspace) -> float:
    """Return the cost of a row's convolution, and of its share of the Gram matrix."""
    extent = workspace.config.extent(workspace.data.rows.shape)
    return extent.operations + extent.width**2


def _width_in_memory(workspace: Workspace, triangles: int) -> float:
    """Return the width at which so many triangles of float64 fill a limit that the caller gave."""
    limit = workspace.config.resources.memory.given or math.inf
    return math.sqrt(limit / (4 * triangles))


def _with_augment(workspace: Workspace, augment: str | None) -> Workspace:
    """Return the workspace with this augmentation in its encoding."""
    encoding = replace(workspace.data.rows.encoding, augment=augment)
    return workspace._replace(data=workspace.data.with_encoding(encoding))
