"""What each parameter and fitted attribute means. The classes' docstrings are built from these."""

COMMON = """
    alpha : float, list of floats or "auto"
        The penalty. 0 gives the minimum-norm solution; a list or "auto" is searched.
    solver : "auto", "cholesky", "dual", "qr", "svd" or "iterative"
        "auto" is the quickest that fits in memory and is accurate.
    precision : "auto", "int8", "float32" or "float64"
        Of the hidden features. "auto" uses int8 where that costs no accuracy; for a transformer it
        is float64.
    scale : "auto", "robust" or bool
        Whether the model centres and scales its inputs. "auto" does. "robust" first compresses
        columns with heavy tails, unless `n_refine` is set and a plane fits better without.
    fit_intercept : bool
        Whether to fit an intercept, which is not penalised.
    class_weight : None, "balanced" or dict
        Multiplies the weight of each class's rows. A stream is "balanced" by its classes' means.
    memory_limit : "auto", bytes, or a size like "2GiB"
        What a fit may allocate beyond its input. "auto" is 60% of what is free.
    keep_statistics : "auto", "approximate" or bool
        Whether `fit` keeps what `partial_fit`, `merge` and `forget` need. "auto": up to 256 MiB.
        "approximate" keeps an estimate beyond that. It and False also let the fit iterate, where
        that is quicker than an exact solve.
    forgetting_factor : float in (0, 1]
        Each row weighs this much as the one after it, for streams that drift.
    validation : "auto", "random" or "time"
        Which rows validate the fit: any, or the latest, by a date column if there is one. "auto"
        takes "time" if the rows are in date order or follow one another, and keeps near-copies
        together.
    effort : "quick", "balanced" or "thorough"
        How long a model grows, if it grows in stages, as those of `fastelm.fit` do.
    time_limit : float or None
        Seconds. Such a model stops growing in time to return the best one so far. Reading the rows
        and the first stage cannot be cut short, and nor can a model that is one solve.
    max_stages : int or "auto"
        The most stages of prototypes, which are neurons on the pooled features. They are added for
        as long as they help on validation rows, and `effort` allows; a last one then learns from
        those rows. `alpha`, `solver`, ``keep_statistics=True``, a `forgetting_factor` or no
        intercept ask for one solve, which has none.
    device : "auto", "cpu" or "cuda"
        "auto" follows X: an array in host memory goes to the GPU only with "cuda".
    n_jobs : int or None
        Threads. None is all that the process may use.
    verbose : "auto" or bool
        "auto" shows a progress bar for long fits in a terminal or notebook. True always does, and
        prints what the fit chose and why.
    random_state : int, NumPy generator or None
        Seeds the random weights.
    coef_ : (outputs, features)
        A regressor's is (features,) if y was 1-D. The sum of any trees is one feature for each
        output, and comes last, as do any prototypes.
    intercept_ : (outputs,)
    classes_ : (classes,)
    features_ : transformer
        The hidden layer, fitted.
    feature_importances_ : (n_features_in_,)
        For a table: each column's share of how much the answers change when it is drawn again.
    history_ : list of dicts
        For each stage of the fit: `stage`, which says what was tried, `validation_loss`, which is
        the mean squared error or the log loss, and `seconds` since the fit began.
    alpha_ : float
    alphas_ : (outputs,)
        An output that `alpha_` suits badly has its own.
    validation_ : "random", "time" or "groups"
    solver_ : str
    precision_ : str
    n_features_in_ : int
    feature_names_in_ : (n_features_in_,)
        If X had columns with names.
"""

NEURONS = """
    n_neurons : int or "auto"
        "auto" is 16 for each input column, between 512 and 4,096. With 0 and direct links,
        the model is linear.
    activation : "relu", "sigmoid", "tanh", "threshold", "sine" or "auto"
        "auto" is "relu", unless real targets turn out to have no noise.
    init : "gaussian", "uniform", "orthogonal", "binary", "anchored", "pairs" or (weights, bias)
        "binary" weights are ±1. "anchored" puts each neuron's bend by a training row, and wires
        half of them to only a few inputs. "pairs" draws each neuron from two rows whose targets
        differ. Your own weights are (inputs, neurons), and meet X unscaled unless `scale` is set.
    weight_scale : float or "auto"
        The typical deviation of a neuron's weighted sum. "auto" is 1, or 2 for the sigmoid.
    direct_links : bool or "auto"
        Also wire the scaled inputs straight to the output, as an RVFL network does. A predictor's
        "auto" does so, with a penalty of their own, if a linear model is about as good as neurons.
    extrapolation : "free" or "bounded"
        Outside the training range, "bounded" levels the neurons off, follows a linear trend for
        the width of the range, and then holds back and warns.
    n_refine : int
        The most rounds of redrawing the neurons along the gradients of the last stage. A round is
        kept if it lowers the validation error. Redrawn "gaussian" neurons are also anchored.
    n_rules : int or "auto"
        Threshold neurons: the splits of small trees that are grown on the residual. "auto" grows
        trees for as long as they help, which may be none, and adds their sum to the neurons'. With
        a number, or with `alpha`, `solver`, ``keep_statistics=True`` or no intercept, each rule is
        a feature of the one ridge solve.
    additive : bool or "auto"
        Also fit a curve in each input alone, from ramps between its quantiles.
    trim_neurons : bool
        Whether a model that grows in stages stops short of `n_neurons` once more no longer help.
        "auto" for `n_neurons` is then 256, 2,048 or 4,096, by `effort`.
    loss : "squared", "log", "poisson" or "auto"
        "log" fits log-odds, which suits classes that are nearly separate, and takes longer. "auto"
        takes it beside trees or where held-out rows clearly prefer it, and the squared hinge for a
        linear model of wide sparse input or for prototypes. "poisson" is for a regressor of counts,
        whose predictions and bounds are then never negative; its "auto" is "squared".
    reorder_columns : bool
        Whether a frame whose columns come in another order is matched by name, and not refused.
    columns_ : dict
        How each column was read, in words.
    n_neurons_ : int
        With any prototypes.
    n_rules_ : int
    loss_ : "squared", "log", "poisson" or "hinge"
    hidden_weights_ : (n_features_in_, neurons)
        The neurons are ``activation(X @ hidden_weights_ + hidden_bias_)``, with scaling folded in.
        A model that first encodes categories, dates, text, gaps or heavy tails has none.
    hidden_bias_ : (neurons,)
"""

CASCADE = """
    n_neurons : int or "auto"
        In each stage. "auto" is one for each input column, between 32 and 256.
    topology : "full", "single" or "shallow"
        A stage gets the outputs of all earlier stages, or of the last. "shallow" is one stage, by
        default as wide as an ELM.
    n_stages : int or "auto"
        "auto" adds stages until the error on held-out rows stops falling, up to 128 of them or
        4,096 neurons in all. With many outputs, a full cascade stops sooner.
    warm_start : bool
        Whether `fit` keeps the stages that are fitted, and adds to them.
    solver : "auto" or "svd"
        "shallow" takes any solver of `ELMClassifier`.
    coef_ : (outputs, n_stages_ * n_neurons_ + inputs)
    n_stages_ : int
"""

FILTERS = """
    n_filters : int or "auto"
        "auto" gives about a feature for each image, from 4,096 to 23,500, and fewer of those under
        a `memory_limit` or if the fit would be very long. A stream or a transformer gets 4,096.
        With `max_stages` it gives 864, 2,592 or 6,912 features, by `effort`, and up to 1.6 times
        as many if the images are few.
    filter_size : int
        The side of a filter, which spans all channels and moves one pixel at a time.
    pool_size : int
        The side of the pooling window.
    pool_stride : int
        How far the window moves.
    padding : "valid", "same" or int
        The zeros around each filter's map when it is pooled: none, half an odd window, or so many.
    filters : "orthogonal" or "patches"
        Gaussian, then orthogonalised by SVD; or whitened patches of the training images, applied to
        patches whose contrast is normalised.
    pooling : "sqrt" or "rectified"
        ``√Σx²`` over the window; or the root of the mean of how far x exceeds a threshold, and the
        same for -x, which makes two features.
    augment : None, "flip", "shift", "both" or "auto"
        Also learn from mirrored or shifted views of each image, which makes 2, 5 or 6 times the
        rows. "auto" chooses among the first three by held-out error. With prototypes, a model that
        learned from flips answers with the mean over an image and its mirror image.
    scale : "auto" or bool
        Whether to map the pixels to [0, 1]. "auto" does.
    filters_ : (n_filters_, filter_size, filter_size, channels)
    n_filters_ : int
    augment_ : str or None
"""

SERIES = """
    n_filters : int
        Filters of 9 weights, rounded up to a multiple of 16. Each gives four features.
    time_axis : 1 or 2
        Of a 3-D X: 2 for (n, channels, time), and 1 for (n, time, channels).
    scale : "auto" or bool
        Ignored: each channel is always standardised.
"""

AUTO = """
    model : "auto", "elm", "cascade", "lrf" or "series"
        As for `fastelm.fit`.
    n_neurons : int or "auto"
        Of a model of a table.
    keep_statistics : "auto", "approximate" or bool
        What `partial_fit` goes on from. "auto" is "approximate".
    precision : "auto", "int8", "float32" or "float64"
        Of the hidden features.
    scale : "auto", "robust" or bool
        "auto" is "robust" for a table.
    estimator_ : estimator
        What `fastelm.fit` would have returned, with `coef_`, `columns_` and the rest.
"""
