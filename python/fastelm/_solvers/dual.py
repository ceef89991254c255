"""``(HHᵀ + alpha I) a = Y``, with β = Hᵀa: the smaller system when rows are fewer than features."""

from dataclasses import replace

import numpy as np

from .._features.network import Network
from .._statistics.training import Batch, Training
from .._types import Array
from .primal import exact_sample_rows
from .system import Centring, Factor, OutOfSample, System


class Dual(System):
    def __init__(self, training: Training, fit_intercept: bool) -> None:
        self.backend = backend = training.backend
        self._training, self.batch = training, training.whole
        tile, weights, step = self.batch.tile, self.batch.row_weights, training.features.step
        self._roots = np.sqrt(weights)

        totals = np.append(np.einsum("i,ik->k", weights, self.batch.targets), weights.sum())
        code_sums = tile.transposed_times(backend, weights[:, None])[:, 0]
        self.centring = Centring.of(training.features, code_sums, totals, fit_intercept)
        self.rhs = self._roots[:, None] * (self.batch.targets - self.centring.targets)
        self.freedom = self.batch.distinct - fit_intercept

        kernel = backend.triangle(len(weights))
        code_steps = step[: tile.codes.shape[1]]
        for level in np.unique(code_steps):
            columns = np.flatnonzero(code_steps == level)
            some = tile.codes
            if len(columns) < len(code_steps):
                some = some.take(backend.to_device(columns), axis=1)
            backend.add_gram(some.T, level * level, kernel)
        if tile.links is not None:
            backend.add_gram(tile.links.T, 1.0, kernel)
        origin = self.centring.origin
        shift = tile.times(backend, (step * origin)[:, None])[:, 0] - (origin * origin).sum() / 2
        super().__init__(kernel, self._roots, self._roots, self._roots * shift)

    def network(self, solution: Array) -> Network:
        centring, amounts = self.centring, self._roots[:, None] * solution
        tile = self.batch.tile
        if centring.features.precision == "float32":  # the amounts are large, and nearly cancel
            tile = replace(tile, codes=tile.codes.astype(np.float64))
        coef = centring.features.step[:, None] * tile.transposed_times(self.backend, amounts)
        return centring.network(coef - centring.origin[:, None] * amounts.sum(axis=0))

    def out_of_sample(self, factor: Factor, alpha: float, solution: Array) -> OutOfSample:
        index = self._training.sample_index(exact_sample_rows(self.size))
        rows = np.arange(self.size)[index]
        picks = np.zeros((self.size, len(rows)))
        picks[rows, np.arange(len(rows))] = 1
        whole, weights = self.batch, self.batch.row_weights[index]
        copies = None if whole.copies is None else whole.copies[index]
        batch = Batch(whole.tile, whole.targets[index], weights, copies)
        scores = batch.targets - alpha * solution[index] / self._roots[index, None]
        leverage = 1 - alpha * factor.inverse_form(picks) + self.centring.leverage * weights
        return OutOfSample.leaving_out(batch, scores, leverage)

    def residual_squares(self, solution: Array, alpha: float) -> float:
        return float(((alpha * solution) ** 2).sum())

    def residual_change(self, eigenvalues: Array, alpha: float, other: Array) -> Array:
        return (other * (eigenvalues + alpha) / (eigenvalues + other)) ** 2 - alpha**2
