"""Flipped and shifted views of images, made as the rows are read."""

import numpy as np

from .._backend.layers import Shifts
from .._types import Array

# Each view is (mirrored, steps down, steps right). The first is the image itself, and if any is
# mirrored, the second is its mirror image.
AUGMENTS = {
    None: ((0, 0, 0),),
    "flip": ((0, 0, 0), (1, 0, 0)),
    "shift": ((0, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)),
    "both": ((0, 0, 0), (1, 0, 0), (0, 1, 1), (0, -1, -1), (1, 1, -1), (1, -1, 1)),
}
_STEPS_PER_SIDE = 16  # a step is one pixel on MNIST, where longer ones gain nothing


def view_count(augment: str | None) -> int:
    """Return the number of views that are made of each image, counting the image itself."""
    return len(AUGMENTS[augment])


def mirrors(augment: str | None) -> bool:
    """Return whether any of the views is mirrored."""
    return any(mirrored for mirrored, _, _ in AUGMENTS[augment])


def view_pixels(shape: tuple[int, ...], augment: str | None) -> Array:
    """Return where each view's values lie in a flattened image. A shift repeats the edge."""
    height, width, channels = shape
    pixels = np.arange(height * width * channels).reshape(shape)
    step = max(height // _STEPS_PER_SIDE, 1)
    views = []
    for mirrored, down, right in AUGMENTS[augment]:
        ys = (np.arange(height) - down * step).clip(0, height - 1)
        xs = (np.arange(width) - right * step).clip(0, width - 1)
        views.append(pixels[ys][:, xs[::-1] if mirrored else xs].ravel())
    return np.array(views)


def make_views(
    images: Array, which: Array, kinds: Array, shape: tuple[int, ...], augment: str | None
) -> Array:
    """Return view `kinds[i]` of flattened image `which[i]`."""
    views = images[which]
    for kind, sources in enumerate(view_pixels(shape, augment)[1:], 1):
        views[kinds == kind] = views[kinds == kind].take(sources, axis=1)
    return views


def as_shifts(shape: tuple[int, ...], augment: str | None) -> Shifts | None:
    """Return the views as windows on an edge-padded image, or None if any is mirrored."""
    if mirrors(augment):
        return None
    step = max(shape[0] // _STEPS_PER_SIDE, 1)
    corners = tuple((step * (1 - down), step * (1 - right)) for _, down, right in AUGMENTS[augment])
    return Shifts(step, corners)
