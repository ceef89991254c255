"""What each parameter of a function in `fastelm.kernels` means."""

KERNELS = """
    X : (rows, inputs)
    weights : (inputs, neurons)
    bias : number or (neurons,)
    offset : number or (neurons,)
    activation : "relu", "sigmoid", "tanh", "threshold", "sine" or "identity"
        "identity" gives the weighted sums, for an activation of your own to follow.
    step : number, (neurons,) or None
        If given, the result is in multiples of `step`, rounded to int8 and saturating. The product
        is then in integers too: each row of X and each neuron's weights are rounded to 1/127 of
        their largest value, and rows of at most 64 inputs to 1/32,258.
    n_inputs : int
    n_neurons : int
    init : "gaussian", "uniform", "binary" or "orthogonal"
        "binary" is ±1. Under "orthogonal", each run of `n_inputs` columns is orthogonal.
    H : (rows, features)
        int8, float32 and float64 each take their own path.
    Y : (rows,) or (rows, outputs)
    sample_weight : (rows,) or None
    alpha : float, list of floats or "auto"
        0 gives the minimum-norm solution; a list or "auto" is searched.
    fit_intercept : bool
    solver : "auto", "cholesky", "dual", "qr", "svd" or "iterative"
    images : (n, height, width) or (n, height, width, channels)
    filters : (n_filters, size, size) or (n_filters, size, size, channels)
    n_filters : int
    filter_size : int
    channels : int
    maps : (n, height, width, n_maps), or (n, height, width) for one
    pool_size : int
        The side of the window.
    pool_stride : int
    padding : "valid", "same" or int
        The zeros around each map: none, half an odd window, or so many.
    out : array or None
        Where to write the result: C-ordered, and of its shape and type.
    n_jobs : int or None
        Threads. None is all that the process may use.
    random_state : int, NumPy generator or None
"""
