"""Filters that are whitened patches of the training images (Coates, Ng and Lee, 2011)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._backend.layers import Geometry
from ..._types import Array

_MAX_PATCHES = 20_000  # hundreds for each value of a patch, to estimate their covariance
_MAX_VALUES = 4_000_000  # 32 MB
_CONTRAST_FLOOR = 0.03  # of the mean variance within a patch: flatter ones are mostly noise
_WHITENING_FLOOR = 0.7  # of the mean eigenvalue: weaker directions are mostly noise


def sample_patches(images: Array, geometry: Geometry, seed: int) -> Array:
    """Return patches from random places in the images, one to a row, in float64."""
    images = images.reshape(-1, geometry.height, geometry.width, geometry.channels)
    patch_shape = (geometry.filter_size, geometry.filter_size, geometry.channels)
    patches = sliding_window_view(images, patch_shape, (1, 2, 3))
    max_patches = min(_MAX_PATCHES, _MAX_VALUES // patches[0, 0, 0].size)
    count = max(max_patches, 2 * geometry.filters)
    picks = np.random.default_rng(seed).integers(patches.shape[:3], size=(count, 3))
    return patches[tuple(picks.T)].reshape(count, -1).astype(np.float64)


def contrast_floor(patches: Array) -> float:
    """Return the variance to add to a patch's, so that normalising does not blow up its noise."""
    mean_variance = float(patches.var(axis=1).mean())
    mean_square = float(np.mean(patches**2))
    return max(_CONTRAST_FLOOR * mean_variance, 1e-12 * mean_square) or 1.0


def normalised(patches: Array, floor: float) -> Array:
    """Return each patch less its mean, divided by the root of its variance plus `floor`."""
    centred = patches - patches.mean(axis=1, keepdims=True)
    return centred / np.sqrt(centred.var(axis=1, keepdims=True) + floor)


def whitened_filters(patches: Array, count: int) -> Array:
    """Return `count` filters, one to a row, made from the first patches that have contrast.

    A filter's product with a patch is that of two whitened patches, its own of length 1.
    """
    _, deviations, axes = np.linalg.svd(patches / np.sqrt(len(patches)), full_matrices=False)
    variances = deviations**2 + (_WHITENING_FLOOR * np.mean(deviations**2) or 1.0)
    contrast = patches.var(axis=1)
    # A blank patch has no direction, so those come last.
    is_blank = contrast < contrast.mean() / 2
    chosen = patches[np.argsort(is_blank, kind="stable")[:count]]
    whitened = chosen @ axes.T / np.sqrt(variances)
    whitened /= np.linalg.norm(whitened, axis=1, keepdims=True).clip(1e-30)
    return whitened / np.sqrt(variances) @ axes


def typical_response(patches: Array, filters: Array) -> float:
    """Return the root mean square response of the filters to the patches.

    It uses only enough of each to give that to a few percent.
    """
    first_filters = filters.reshape(len(filters), -1)[:64]
    return float(np.sqrt(np.mean((patches[-2048:] @ first_filters.T) ** 2)))
