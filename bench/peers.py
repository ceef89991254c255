"""Other ways to fit the same models. Each has fit(X, y) and predict(X), for classes 0, 1, ..."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import sgemm, ssyrk
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer


class ReluLayer:
    def __init__(self, X, n_neurons):
        rng, sample = np.random.default_rng(0), X[:4096].astype(np.float32)
        weights = rng.standard_normal((X.shape[1], n_neurons), np.float32)
        self.weights = weights / np.sqrt(sample.var(axis=0).sum())
        self.bias = rng.standard_normal(n_neurons, np.float32) / 2
        self.bias -= np.einsum("i,ij->j", sample.mean(axis=0), self.weights)

    def __call__(self, X):
        hidden = sgemm(1, self.weights.T, X.T).T  # SciPy's BLAS alone: NumPy's has its own threads
        hidden += self.bias
        return hidden.clip(0, out=hidden)


class BlasRidge:
    """Float32 features, streamed through ssyrk."""

    def __init__(self, features, alpha):
        self.features, self.alpha = features, alpha

    def fit(self, X, y):
        width = self.features(X[:1]).shape[1]
        gram = self.alpha * np.eye(width, dtype=np.float32, order="F")
        one_hot, cross = np.eye(y.max() + 1, dtype=np.float32), 0
        for start in range(0, len(X), 4096):
            hidden = self.features(X[start : start + 4096]).T
            gram = ssyrk(1, hidden, 1, gram, overwrite_c=True)
            cross = cross + sgemm(1, hidden, one_hot[y[start : start + 4096]])
        self.coef = cho_solve(cho_factor(gram, overwrite_a=True, check_finite=False), cross)
        return self

    def predict(self, X):
        return sgemm(1, self.features(X).T, self.coef, trans_a=True).argmax(axis=1)


class Hpelm:
    def __init__(self, n_neurons, alpha):
        self.n_neurons, self.alpha = n_neurons, alpha

    def fit(self, X, y):
        import hpelm

        layer = ReluLayer(X, self.n_neurons)
        self.elm = hpelm.ELM(
            X.shape[1], int(y.max()) + 1, precision="single", norm=self.alpha, batch=4096
        )
        self.elm.add_neurons(self.n_neurons, "tanh", layer.weights, layer.bias)  # it has no ReLU
        self.elm.train(X, np.eye(y.max() + 1, dtype=np.float32)[y])
        return self

    def predict(self, X):
        return self.elm.predict(X).argmax(axis=1)


class TorchFields:
    """An LRF-ELM's features by PyTorch: 48 filters of 5 x 5, pooled 5 x 5 at stride 2."""

    def __init__(self):
        import torch

        self.torch = torch
        torch.manual_seed(0)
        self.filters = torch.nn.init.orthogonal_(torch.empty(48, 25)).reshape(48, 1, 5, 5)

    def __call__(self, images):
        torch, functional = self.torch, self.torch.nn.functional
        features = torch.empty(len(images), 10, 10, 48)
        for start in range(0, len(images), 32):  # small batches keep the maps in the cache
            batch = torch.from_numpy(images[start : start + 32]).unsqueeze(1) / 255
            maps = functional.conv2d(batch.to(memory_format=torch.channels_last), self.filters)
            pooled = functional.avg_pool2d(maps.square_(), 5, 2, divisor_override=1)
            torch.sqrt(pooled.permute(0, 2, 3, 1), out=features[start : start + 32])
        return features.flatten(1).numpy()


def blas_elm(X, y, n_neurons, alpha):
    return BlasRidge(ReluLayer(X, n_neurons), alpha).fit(X, y)


def hpelm_elm(X, y, n_neurons, alpha):
    return Hpelm(n_neurons, alpha).fit(X, y)


def scikit_learn_elm(X, y, n_neurons, alpha):
    layer = FunctionTransformer(ReluLayer(X, n_neurons))
    return make_pipeline(layer, RidgeClassifier(alpha, copy_X=False)).fit(X, y)
