"""The slow, obvious float64 version of every kernel."""

import numpy as np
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
