"""The dense random layer."""

from functools import partial
from typing import Any

import numpy as np

from .._backend import open_backend
from .._backend.arrays import on_host
from .._backend.layers import ACTIVATIONS, DenseLayer
from .._docstrings import documented
from .._features.blocks import dense
from .._input.rows import Rows
from .._settings import parameters
from .._types import Array
from .arrays import fill
from .glossary import KERNELS


@documented(KERNELS)
def random_weights(
    n_inputs: int, n_neurons: int, *, init: str = "gaussian", random_state: Any = None
) -> Array:
    """Return float32 weights of variance 1, (n_inputs, n_neurons), for `project`.

    Column j depends on the seed and j alone.

    Examples
    --------
    >>> from fastelm import kernels
    >>> kernels.random_weights(3, 100, random_state=0).shape
    (3, 100)
    """
    return dense.random_weights(
        open_backend("auto", None, None),
        parameters.count("n_neurons", n_neurons),
        parameters.count("n_inputs", n_inputs),
        parameters.one_of("init", init, dense.INITS),
        parameters.seed(random_state),
    ).T


@documented(KERNELS)
def project(
    X: Any,
    weights: Any,
    bias: Any = 0.0,
    *,
    activation: str = "relu",
    step: Any = None,
    offset: Any = 0.0,
    out: Array | None = None,
    n_jobs: int | None = None,
) -> Array:
    """``activation(X @ weights + bias) - offset``, in one pass.

    Returns
    -------
    (rows, neurons)
        int8 with a `step`; otherwise float64 if X or `weights` is, else float32.

    Examples
    --------
    >>> from fastelm import kernels
    >>> kernels.project([[1.0, 2.0]], [[1.0, -1.0], [1.0, -1.0]], bias=0.5)
    array([[3.5, 0. ]])
    """
    backend = open_backend("auto", X, n_jobs)
    rows = Rows.of(X)
    matrix = Rows.of(weights, name="weights", in_place=(np.float64, np.float32))
    if len(rows.shape) > 1 or len(matrix.shape) > 1:
        raise ValueError("X and weights must be 2-D")
    if (matrix.count,) != rows.shape:
        raise ValueError(f"X has {rows.shape[0]} columns, but weights has {matrix.count} rows")
    weights = on_host(matrix.take(slice(None)))
    (n_neurons,) = matrix.shape
    if not np.isfinite(weights).all():
        raise matrix.non_finite_error(slice(None))
    float_precision = np.result_type(rows.source.dtype, weights.dtype).name
    layer = DenseLayer(
        precision=float_precision if step is None else "int8",
        offset=_per_neuron("offset", offset, n_neurons),
        step=_per_neuron("step", 1.0 if step is None else step, n_neurons),
        centre=np.zeros(rows.shape),
        scale=np.ones(rows.shape),
        weights=weights.T,
        bias=_per_neuron("bias", bias, n_neurons),
        activation=parameters.one_of("activation", activation, (*ACTIVATIONS, "identity")),
        input_digits=dense.input_digits(matrix.count),
    )
    if (layer.step < 1e-30).any():
        raise ValueError("step must be positive, and at least 1e-30")
    encode = partial(backend.encode, layer)
    return fill(out, (rows.count, n_neurons), layer.precision, X, rows, backend, encode)


def _per_neuron(name: str, value: Any, n_neurons: int) -> Array:
    """Check that `value` is one finite number or one for each neuron. Return (n_neurons,)."""
    array = on_host(value)
    # Complex values become NaN, so that they are refused below.
    array = np.asarray(np.nan if array.dtype.kind == "c" else array, np.float64)
    if array.shape not in ((), (n_neurons,)) or not np.isfinite(array).all():
        raise ValueError(f"{name} must be a finite number, or {n_neurons} of them")
    return np.broadcast_to(array, n_neurons).copy()
