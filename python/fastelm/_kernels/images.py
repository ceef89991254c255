"""The steps of an LRF-ELM's hidden layer, one at a time. The estimators run them fused."""

import math
from functools import partial
from typing import Any

import numpy as np

from .._backend import CpuBackend, NotFiniteError, open_backend
from .._backend.arrays import on_host
from .._backend.layers import Geometry, ImageLayer
from .._docstrings import documented
from .._features.blocks import image
from .._input.rows import Rows
from .._settings import parameters
from .._types import Array, DeviceArray
from .arrays import fill
from .glossary import KERNELS


@documented(KERNELS)
def orthogonal_filters(
    n_filters: int, filter_size: int, channels: int = 1, *, random_state: Any = None
) -> Array:
    """Return orthogonalised Gaussian filters: (n_filters, filter_size, filter_size, channels).

    They are orthonormal if there are no more of them than values in one. Otherwise the matrix with
    a filter to a row has orthonormal columns.

    Examples
    --------
    >>> from fastelm import kernels
    >>> kernels.orthogonal_filters(10, 5, channels=3).shape
    (10, 5, 5, 3)
    """
    return image.orthogonal_filters(
        CpuBackend(),
        parameters.count("n_filters", n_filters),
        parameters.count("filter_size", filter_size),
        parameters.count("channels", channels),
        parameters.seed(random_state),
    )


@documented(KERNELS)
def convolve(
    images: Any, filters: Any, *, out: Array | None = None, n_jobs: int | None = None
) -> Array:
    """Return each filter's response wherever it fits in an image. As in CNNs, none is flipped.

    Returns
    -------
    (n, height - size + 1, width - size + 1, n_filters)
        float64 if the images are, else float32.

    Examples
    --------
    >>> import numpy as np
    >>> from fastelm import kernels
    >>> kernels.convolve(np.ones((1, 3, 3)), np.ones((1, 2, 2)))[0, ..., 0].tolist()
    [[4.0, 4.0], [4.0, 4.0]]
    """
    rows = Rows.of(images, name="images")
    bank = Rows.of(filters, name="filters")
    shape = image.image_shape(rows.shape, "images")
    filter_size, channels = bank.shape[0], shape[2]
    if bank.shape != (filter_size, filter_size, channels):
        raise ValueError(f"filters must be square, with {channels} channel(s), not {bank.shape}")
    filters = on_host(bank.take(slice(None))).astype(np.float64)
    if not np.isfinite(filters).all():
        raise bank.non_finite_error(slice(None))
    # The fused layer only convolves if its pooling window is one pixel and its scaling is none.
    geometry = image.check_geometry(Geometry(*shape, bank.count, filter_size, 1, 1, 0))
    step = np.ones(math.prod(geometry.pooled_shape))
    layer = ImageLayer(
        precision=np.result_type(rows.source.dtype, np.float32).name,
        offset=0 * step,
        step=step,
        image_shape=shape,
        centre=0.0,
        scale=1.0,
        filters=filters.reshape(bank.count, *bank.shape),
        pooling="none",
        pool_size=1,
        pool_stride=1,
        padding=0,
    )
    backend = open_backend("auto", images, n_jobs)
    encode = partial(backend.encode, layer)
    out_shape = (rows.count, *geometry.pooled_shape)
    return fill(out, out_shape, layer.precision, images, rows, backend, encode)


@documented(KERNELS)
def sqrt_pool(
    maps: Any,
    pool_size: int,
    pool_stride: int = 1,
    padding: int | str = "valid",
    *,
    out: Array | None = None,
    n_jobs: int | None = None,
) -> Array:
    """``√Σx²`` over a square window, for each map.

    Returns
    -------
    (n, rows, columns, n_maps)
        float32 for float32 or narrower maps, else float64.

    Examples
    --------
    >>> from fastelm import kernels
    >>> kernels.sqrt_pool([[[3.0, 0.0], [0.0, 4.0]]], 2).ravel()
    array([5.])
    """
    backend = open_backend("auto", maps, n_jobs)
    rows = Rows.of(maps, name="maps", in_place=(np.float64, np.float32))
    if len(rows.shape) != 3:
        raise ValueError(
            f"maps must be (n, height, width, n_maps), not {(rows.count, *rows.shape)}"
        )
    height, width, n_maps = rows.shape
    geometry = image.read_geometry(
        (height, width, n_maps), n_maps, 1, pool_size, pool_stride, padding
    )

    def pool(piece: DeviceArray, pooled: DeviceArray) -> None:
        """Pool a piece of the maps into `pooled`, and raise if any result is not finite."""
        backend.sqrt_pool(piece, geometry, pooled)
        if not backend.xp.isfinite(pooled).all():
            raise NotFiniteError

    out_shape = (rows.count, *geometry.pooled_shape)
    return fill(out, out_shape, rows.source.dtype.name, maps, rows, backend, pool)
