"""Flipped and shifted views of images, made as the rows are read."""

from functools import cached_property

import numpy as np

from .._backend.arrays import on_host
from .._types import Array, DeviceArray, Index
from .rows import Rows

# Each view is (mirrored, steps down, steps right). The first is the image itself.
AUGMENTS = {
    "flip": ((0, 0, 0), (1, 0, 0)),
    "shift": ((0, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)),
    "both": ((0, 0, 0), (1, 0, 0), (0, 1, 1), (0, -1, -1), (1, 1, -1), (1, -1, 1)),
}
_STEPS_A_SIDE = 16


def view_count(augment: str | None) -> int:
    return len(AUGMENTS[augment]) if augment else 1


class Views(Rows):
    """Each image's views in turn. A shift repeats the pixels at the edge."""

    def __init__(self, images: Rows, augment: str) -> None:
        vars(self).update(vars(images), _picks=None)
        self.images, self.augment, self._moves = images, augment, AUGMENTS[augment]
        self.views = view_count(augment)
        self.count = images.count * self.views

    def take(self, index: Index) -> DeviceArray:
        originals, kinds = np.divmod(self._numbers_in_source(index), self.views)
        distinct, which = np.unique(originals, return_inverse=True)
        gapless = distinct[-1] - distinct[0] == len(distinct) - 1
        images = on_host(
            self.images.take(slice(distinct[0], distinct[-1] + 1) if gapless else distinct)
        )
        views = np.empty((len(which), self.size), images.dtype)
        for kind, pixels in enumerate(self._pixel_sources):
            views[kinds == kind] = images[which[kinds == kind]].take(pixels, axis=1)
        return self.xp.asarray(views)

    def not_finite(self, index: Index) -> ValueError:
        return self.images.not_finite(np.unique(self._numbers_in_source(index) // self.views))

    @cached_property
    def _pixel_sources(self) -> list[Array]:
        height, width, _ = self.shape
        pixels, step = np.arange(self.size).reshape(self.shape), max(height // _STEPS_A_SIDE, 1)
        sources = []
        for mirrored, down, right in self._moves:
            ys = (np.arange(height) - down * step).clip(0, height - 1)
            xs = (np.arange(width) - right * step).clip(0, width - 1)
            sources.append(pixels[ys][:, xs[::-1] if mirrored else xs].ravel())
        return sources
