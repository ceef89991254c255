"""Settles the "auto" choices of a model of images."""

import math
from dataclasses import replace

import numpy as np

from .._features.image import DEFAULT_FEATURES
from .._input.views import view_count
from .workspace import Workspace

_PROBE_IMAGES, _PROBE_FEATURES = 12_000, 1500  # a twentieth of the narrowest fit that they guide
_MAX_FEATURES = 23_500  # for n_filters="auto": a fit of so many takes about 5 GiB
_MAX_OPERATIONS = 1.8e14  # for the same: about five minutes on two cores


def choose_augment(workspace: Workspace) -> Workspace:
    """Try a model that has seen no flips or shifts against ones that have, on the same images."""
    config, data = workspace.config, workspace.data
    if config.augment != "auto":
        return workspace
    workspace.plan()
    width = min(config.extent(data.rows.shape).width, _PROBE_FEATURES)
    layer = replace(config.layer, n_filters=None, most_features=width)
    some = data.subset(data.sample_index(_PROBE_IMAGES))
    if some.groups is None:  # as the views will have, so that all probes hold out the same images
        some = replace(some, groups=np.arange(some.rows.count))

    def error(augment: str | None) -> float:
        probed = _with_augment(workspace._replace(data=some), augment).probe(layer)
        return probed.out_of_sample.error(data.coding)

    return _with_augment(workspace, min((None, "flip", "shift"), key=error))


def count_filters(workspace: Workspace) -> Workspace:
    """Give each image a feature, as far as time and a memory limit that the caller gave allow."""
    config, data = workspace.config, workspace.data
    if getattr(config.layer, "n_filters", 1):
        return workspace
    extent, images = config.extent(data.rows.shape), data.rows.count
    n_rows = images * view_count(data.rows.encoding.augment)
    half = extent.operations / extent.width / 2
    in_time = math.sqrt(half**2 + _MAX_OPERATIONS / n_rows) - half
    in_memory = math.sqrt((config.resources.memory.given or math.inf) / 12)  # three triangles
    width = min(images, in_time, in_memory, _MAX_FEATURES)
    return workspace.with_layer(most_features=int(max(width, DEFAULT_FEATURES)))


def _with_augment(workspace: Workspace, augment: str | None) -> Workspace:
    encoding = replace(workspace.data.rows.encoding, augment=augment)
    return workspace._replace(data=workspace.data.with_encoding(encoding))
