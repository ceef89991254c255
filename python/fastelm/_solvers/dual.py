"""``(HHᵀ + alpha I) a = Y``, with β = Hᵀa: the smaller system when rows are fewer than features.

HHᵀ is summed over blocks of features, so H need not fit in memory. If it does, it is kept.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._backend import Triangle
from .._features.base import Tile
from .._features.network import Network
from .._statistics.training import Training
from .._types import Array, Index
from .primal import exact_sample_rows
from .system import Centring, Factor, OutOfSample, System

_RUN_BYTES = 4096  # of a row of codes, copied or widened at a time


class Dual(System):
    def __init__(self, training: Training, fit_intercept: bool, block_columns: int) -> None:
        self.backend = backend = training.backend
        self._training, self._block_columns = training, block_columns
        self._kept: list[tuple[Index, Tile]] = []
        self.rows = training.targets(slice(None))
        weights, features = self.rows.row_weights, training.features
        self._roots = np.sqrt(weights)
        totals = np.append(np.einsum("i,ik->k", weights, self.rows.targets), weights.sum())

        kernel, shift = backend.triangle(len(weights)), np.zeros(len(weights))
        origin = -features.offset
        for columns, tile in self._blocks("fitting"):
            step = features.step[columns]
            if fit_intercept:
                origin[columns] = (
                    step * tile.transposed_times(backend, weights[:, None] / totals[-1])[:, 0]
                )
            shift += tile.times(backend, (step * origin[columns])[:, None])[:, 0]
            self._add_kernel(tile, step, kernel)
            del tile
        self.centring = Centring.at(features, origin, totals, fit_intercept)
        self.rhs = self._roots[:, None] * (self.rows.targets - self.centring.targets)
        self.weight = totals[-1]
        self.freedom = self.rows.distinct - fit_intercept
        shift -= (origin * origin).sum() / 2
        super().__init__(kernel, self._roots, self._roots, self._roots * shift)

    def times(self, coef: Array) -> Array:
        """``H @ coef``, for H weighted and centred."""
        centring = self.centring
        scaled = centring.features.step[:, None] * coef
        product = sum(
            tile.times(self.backend, scaled[columns]) for columns, tile in self._blocks("solving")
        )
        return self._roots[:, None] * (product - np.einsum("j,jk->k", centring.origin, coef))

    def transposed_times(self, solution: Array) -> Array:
        centring, amounts = self.centring, self._roots[:, None] * solution
        coef = np.empty((centring.features.width, amounts.shape[1]))
        for columns, tile in self._blocks("solving"):
            coef[columns] = self._precise_transposed_times(tile, amounts)
            del tile
        coef *= centring.features.step[:, None]
        return coef - centring.origin[:, None] * amounts.sum(axis=0)

    def network(self, solution: Array) -> Network:
        return self.centring.network(self.transposed_times(solution))

    def out_of_sample(self, factor: Factor, alpha: float, solution: Array) -> OutOfSample:
        index = self._training.sample_index(exact_sample_rows(self.size))
        numbers, rows = np.arange(self.size)[index], self._training.targets(index)
        picks = np.zeros((self.size, len(rows)))
        picks[numbers, np.arange(len(rows))] = 1
        scores = rows.targets - alpha * solution[index] / self._roots[index, None]
        leverage = (
            1 - alpha * factor.inverse_form(picks) + self.centring.leverage * rows.row_weights
        )
        return OutOfSample.leaving_out(rows, scores, leverage)

    def residual_squares(self, solution: Array, alpha: float) -> float:
        return float(((alpha * solution) ** 2).sum())

    def residual_change(self, eigenvalues: Array, alpha: float, other: Array) -> Array:
        return (other * (eigenvalues + alpha) / (eigenvalues + other)) ** 2 - alpha**2

    def _blocks(self, purpose: str) -> Iterator[tuple[Index, Tile]]:
        training, features = self._training, self._training.features
        if self._block_columns >= features.width:
            self._kept = self._kept or [
                (slice(None), features.encode(self.backend, training.rows, slice(None)))
            ]
            yield from self._kept
            return
        for units in training.progress(
            features.unit_slices(self._block_columns), features.units, purpose
        ):
            columns, block = features.block(units)
            yield columns, block.encode(self.backend, training.rows, slice(None))

    def _add_kernel(self, tile: Tile, step: Array, kernel: Triangle) -> None:
        """Columns that share a step are summed together, which keeps 8-bit codes in integers."""
        backend, codes = self.backend, tile.codes
        step, run = step[: codes.shape[1]], _RUN_BYTES // codes.dtype.itemsize
        for level in np.unique(step):
            columns = np.flatnonzero(step == level)
            for start in range(0, len(columns), run):
                some = codes.take(backend.to_device(columns[start : start + run]), axis=1)
                backend.add_gram(some.T, level * level, kernel)
        if tile.links is not None:
            backend.add_gram(tile.links.T, 1.0, kernel)

    def _precise_transposed_times(self, tile: Tile, amounts: Array) -> Array:
        if tile.codes.dtype != np.float32:
            return tile.transposed_times(self.backend, amounts)
        # The amounts are large and nearly cancel, which float32 sums would not survive.
        width, run = tile.codes.shape[1], _RUN_BYTES // 4
        parts = []
        for start in range(0, width, run):
            some = replace(tile, codes=tile.codes[:, start : start + run].astype(np.float64))
            some = some if start + run >= width else Tile(some.codes)
            parts.append(some.transposed_times(self.backend, amounts))
        return np.concatenate(parts)
