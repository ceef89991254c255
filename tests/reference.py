"""The slow, obvious float64 version of every kernel."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

ACTIVATIONS = {
    "relu": lambda z: np.maximum(z, 0),
    "sigmoid": expit,
    "tanh": np.tanh,
    "threshold": lambda z: (z > 0) * 1.0,
    "sine": np.sin,
}


def project(X, weights, bias, activation):
    return ACTIVATIONS[activation](np.float64(X) @ np.float64(weights) + bias)


def round_rows(matrix, levels):
    unit = np.abs(matrix).max(axis=1, keepdims=True) / levels
    return np.round(matrix / unit) * unit


def gram(H, Y, weights=None):
    H = np.asarray(H, np.float64)
    weighted = H if weights is None else H * weights[:, None]
    return weighted.T @ H, weighted.T @ Y


def ridge(H, Y, alpha, weights=None, fit_intercept=True):
    """Coefficients and intercept, by least squares on the rows and the penalty stacked."""
    H, Y = np.asarray(H, np.float64), np.asarray(Y, np.float64).reshape(len(H), -1)
    weights = np.ones(len(H)) if weights is None else weights
    h, y = (np.average(each, 0, weights) * fit_intercept for each in (H, Y))
    roots = np.sqrt(weights)[:, None]
    rows = np.vstack([roots * (H - h), np.sqrt(alpha) * np.eye(H.shape[1])])
    targets = np.vstack([roots * (Y - y), np.zeros((H.shape[1], Y.shape[1]))])
    coef = np.linalg.lstsq(rows, targets, rcond=1e-12)[0]
    return coef, y - h @ coef


def leave_one_out(H, Y, alpha, weights=None, fit_intercept=True):
    """Each row's score from a literal fit to the others."""
    scores = []
    for i in range(len(H)):
        rest = np.arange(len(H)) != i
        some = None if weights is None else weights[rest]
        coef, intercept = ridge(H[rest], Y[rest], alpha, some, fit_intercept)
        scores.append(H[i] @ coef + intercept)
    return np.array(scores)


def round_images(images):
    low, high = (extreme(images, axis=(1, 2, 3), keepdims=True) for extreme in (np.min, np.max))
    step = np.where(high > low, (high - low) / 255, 1)
    return low + np.round((images - low) / step) * step


def convolve(images, filters):
    patches = sliding_window_view(np.float64(images), filters.shape[1:3], axis=(1, 2))
    return np.einsum("nyxcij,fijc->nyxf", patches, filters)


def sqrt_pool(maps, size, stride, padding):
    padded = np.pad(np.float64(maps), [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    windows = sliding_window_view(padded**2, (size, size), axis=(1, 2))[:, ::stride, ::stride]
    return np.sqrt(windows.sum(axis=(4, 5)))


def normalised_responses(images, filters, floor):
    """As `convolve`, but of patches with no mean, over the root of their variance and the floor."""
    patches = sliding_window_view(np.float64(images), filters.shape[1:3], axis=(1, 2))
    patches = patches - patches.mean(axis=(3, 4, 5), keepdims=True)
    patches /= np.sqrt(patches.var(axis=(3, 4, 5), keepdims=True) + floor)
    return np.einsum("nyxcij,fijc->nyxf", patches, filters)


def rectified_pool(maps, threshold, size, stride, padding):
    excess = np.maximum(np.concatenate([maps, -maps], axis=3) - threshold, 0)
    return sqrt_pool(np.sqrt(excess), size, stride, padding) / size


def cascade(stages, inputs, Y, alpha, full, weights=None):
    """Each stage's outputs on all rows, from a literal chain of fits to the first len(Y)."""
    outputs, mean = [], np.average(Y, 0, weights)
    unit = 1 if np.isin(Y, (-1, 1)).all() else np.average((Y - mean) ** 2, 0, weights) ** 0.5
    for neurons in stages:
        design = np.hstack(
            [neurons, inputs, *(each / unit for each in outputs[0 if full else -1 :])]
        )
        coef, intercept = ridge(design[: len(Y)], Y, alpha, weights)
        outputs.append(design @ coef + intercept)
    return outputs


def two_spirals(n, seed):
    """Two arms of 1.6 turns each, with a little noise."""
    rng = np.random.default_rng(seed)
    angle, y = np.pi / 2 + 3.2 * np.pi * np.sqrt(rng.random(n)), rng.integers(2, size=n)
    X = (angle * (2 * y - 1))[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return X + 0.2 * rng.standard_normal((n, 2)), y
