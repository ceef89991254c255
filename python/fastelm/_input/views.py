"""Flipped and shifted views of images, made as the rows are read."""

import numpy as np

from .._backend.layers import Shifts
from .._types import Array

# Each view is (mirrored, steps down, steps right). The first is the image itself.
AUGMENTS = {
    None: ((0, 0, 0),),
    "flip": ((0, 0, 0), (1, 0, 0)),
    "shift": ((0, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)),
    "both": ((0, 0, 0), (1, 0, 0), (0, 1, 1), (0, -1, -1), (1, 1, -1), (1, -1, 1)),
}
_STEPS_A_SIDE = 16  # a step is one pixel on MNIST, where longer ones gain nothing


def view_count(augment: str | None) -> int:
    return len(AUGMENTS[augment])


def make_views(
    images: Array, which: Array, kinds: Array, shape: tuple[int, ...], augment: str | None
) -> Array:
    """View `kinds[i]` of flattened image `which[i]`. A shift repeats the pixels at the edge."""
    height, width, _ = shape
    pixels, step = np.arange(images.shape[1]).reshape(shape), max(height // _STEPS_A_SIDE, 1)
    views = np.empty((len(which), images.shape[1]), images.dtype)
    for kind, (mirrored, down, right) in enumerate(AUGMENTS[augment]):
        ys = (np.arange(height) - down * step).clip(0, height - 1)
        xs = (np.arange(width) - right * step).clip(0, width - 1)
        sources = pixels[ys][:, xs[::-1] if mirrored else xs].ravel()
        views[kinds == kind] = images[which[kinds == kind]].take(sources, axis=1)
    return views


def as_shifts(shape: tuple[int, ...], augment: str | None) -> Shifts | None:
    """The views, if none is mirrored, as windows on an image whose edge is repeated."""
    step, views = max(shape[0] // _STEPS_A_SIDE, 1), AUGMENTS[augment]
    if any(mirrored for mirrored, _, _ in views):
        return None
    return Shifts(step, tuple((step * (1 - down), step * (1 - right)) for _, down, right in views))
