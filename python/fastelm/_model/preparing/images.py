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
_PROBE_SHARE, _MAX_PROBE_FEATURES = 1 / 3, 1500  # of the features of the fit that a probe guides
_MAX_FEATURES = 23_500  # of one solve: a fit of so many takes about 5 GiB
_MAX_OPERATIONS = 1.8e14  # for the same: about five minutes on two cores
_FEW_IMAGES, _MAX_GROWTH = 16_384, 1.6  # fewer images get more filters, since those are then cheap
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
    in_time = operations / _operations_a_row(workspace)
    # A flip only doubles the rows, and can be worth more than twice the filters.
    images, effort = workspace.data.rows.count, EFFORTS[config.effort].prototypes
    wanted = max(effort.max_views, effort.min_views * images)
    return _choose_augment(workspace, min(wanted, in_time))


def _choose_augment(workspace: Workspace, max_rows: float) -> Workspace:
    """Try a narrow model that has seen no flips or shifts against ones that have, on the same
    images. Views that would make more than `max_rows` rows are not tried."""
    config, data = workspace.config, workspace.data
    choices = [a for a in ("flip", "shift") if view_count(a) * data.rows.count <= max_rows]
    if config.augment != "auto" or not choices:
        return workspace
    workspace.plan()
    width = config.extent(data.rows.shape).width
    layer = config.layer.with_width(min(max(int(_PROBE_SHARE * width), 1), _MAX_PROBE_FEATURES))
    some = data.subset(data.sample_index(_PROBE_IMAGES))
    if some.groups is None:  # as the views will have, so that all probes hold out the same images
        some = replace(some, groups=np.arange(some.rows.count))

    def error(augment: str | None) -> float:
        probed = _with_augment(workspace._replace(data=some), augment).probe(layer)
        return probed.out_of_sample.error(data.coding)

    errors = {augment: error(augment) for augment in (None, *choices)}
    return _with_augment(workspace, min(errors, key=errors.__getitem__))


def _with_filters_for_one_solve(workspace: Workspace) -> Workspace:
    """Give each image a feature, as far as time and a memory limit that the caller gave allow."""
    config, data = workspace.config, workspace.data
    extent, images = config.extent(data.rows.shape), data.rows.count
    n_rows = images * view_count(data.rows.encoding.augment)
    half = extent.operations / extent.width / 2
    in_time = math.sqrt(half**2 + _MAX_OPERATIONS / n_rows) - half
    width = min(images, in_time, _in_memory(workspace, triangles=3), _MAX_FEATURES)
    return workspace.with_layer(most_features=int(max(width, DEFAULT_FEATURES)))


def _with_filters_for_stages(workspace: Workspace, operations: float) -> Workspace:
    """Take the effort's filters, or more if the images are few. Then halve them
    until the first stage takes no more than so many operations."""
    config, data = workspace.config, workspace.data
    least = EFFORTS[config.effort].prototypes.pooled_features
    growth = min(_FEW_IMAGES / data.rows.count, _MAX_GROWTH)
    wanted = max(least, min(growth * least, DEFAULT_FEATURES))
    width = int(min(wanted, _in_memory(workspace, triangles=12)))
    n_rows = data.rows.count * view_count(data.rows.encoding.augment)
    while True:
        workspace = workspace.with_layer(most_features=width)
        if width < 2 * _MIN_FEATURES or n_rows * _operations_a_row(workspace) <= operations:
            return workspace
        width //= 2


def _operations_a_row(workspace: Workspace) -> float:
    """Return the cost of a row's convolution, and of its share of the Gram matrix."""
    extent = workspace.config.extent(workspace.data.rows.shape)
    return extent.operations + extent.width**2


def _in_memory(workspace: Workspace, triangles: int) -> float:
    """Return the width at which so many triangles of float64 fill a limit that the caller gave."""
    return math.sqrt((workspace.config.resources.memory.given or math.inf) / (4 * triangles))


def _with_augment(workspace: Workspace, augment: str | None) -> Workspace:
    encoding = replace(workspace.data.rows.encoding, augment=augment)
    return workspace._replace(data=workspace.data.with_encoding(encoding))
