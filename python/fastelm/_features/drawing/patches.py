"""Filters that are whitened patches of the training images (Coates, Ng and Lee, 2011)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._backend.layers import Geometry
from ..._types import Array

_MAX_PATCHES = 20_000  # hundreds for each value of a patch, to estimate their covariance
_MAX_VALUES = 4_000_000  # 32 MB
_CONTRAST_FLOOR = 0.03  # of the mean variance within a patch: flatter ones are mostly noise
_WHITENING_FLOOR = 0.7  # of the mean eigenvalue: weaker directions are mostly noise


def sample_patches(images: Array, g: Geometry, seed: int) -> Array:
    """A patch to a row, in random order."""
    images = images.reshape(-1, g.height, g.width, g.channels)
    patches = sliding_window_view(images, (g.filter_size, g.filter_size, g.channels), (1, 2, 3))
    count = max(min(_MAX_PATCHES, _MAX_VALUES // patches[0, 0, 0].size), 2 * g.filters)
    picks = np.random.default_rng(seed).integers(patches.shape[:3], size=(count, 3))
    return patches[tuple(picks.T)].reshape(count, -1).astype(np.float64)


def contrast_floor(patches: Array) -> float:
    """Keeps normalisation from blowing up the noise in a flat patch."""
    return (
        max(_CONTRAST_FLOOR * float(patches.var(axis=1).mean()), 1e-12 * float(np.mean(patches**2)))
        or 1.0
    )


def normalised(patches: Array, floor: float) -> Array:
    centred = patches - patches.mean(axis=1, keepdims=True)
    return centred / np.sqrt(centred.var(axis=1, keepdims=True) + floor)


def whitened_filters(patches: Array, count: int) -> Array:
    """A filter's product with a patch is that of two whitened patches, its own of length 1."""
    _, deviations, axes = np.linalg.svd(patches / np.sqrt(len(patches)), full_matrices=False)
    variances = deviations**2 + (_WHITENING_FLOOR * np.mean(deviations**2) or 1.0)
    contrast = patches.var(axis=1)
    # A blank patch has no direction, so those come last.
    chosen = patches[np.argsort(contrast < contrast.mean() / 2, kind="stable")[:count]]
    whitened = chosen @ axes.T / np.sqrt(variances)
    whitened /= np.linalg.norm(whitened, axis=1, keepdims=True).clip(1e-30)
    return whitened / np.sqrt(variances) @ axes


def typical_response(patches: Array, filters: Array) -> float:
    """The root mean square response, of enough filters and patches to give it to a few percent."""
    some = filters.reshape(len(filters), -1)[:64]
    return float(np.sqrt(np.mean((patches[-2048:] @ some.T) ** 2)))
