"""``(HHᵀ + alpha I) a = Y``, with β = Hᵀa: the smaller system when rows are fewer than features.

HHᵀ is summed over sets of features, so H need not fit in memory. If it does, it is kept.
"""

from collections.abc import Iterator

import numpy as np

from ..._backend import Triangle
from ..._design.design import Design
from ..._design.holdout import OutOfSample
from ..._features.network import Network
from ..._input.sampling import runs
from ..._types import Array, DeviceArray, Index
from ..routes.route import Sizes
from .primal import exact_sample
from .system import Centring, Factor, System

_RUN_BYTES = 4096  # of a row of codes, copied or widened at a time: what the kernels sum at once


def dual_bytes(sizes: Sizes, n_rows: int) -> float:
    """Return the minimum memory, in bytes, for a dual system of so many rows."""
    # A set of features; a run of its columns and two packings; the rows left out, three times.
    feature_set = sizes.extent.unit_width * sizes.code_bytes + 8 * sizes.extent.float64_width
    row = feature_set + 5 * min(sizes.width * sizes.code_bytes, _RUN_BYTES) + 24 * min(n_rows, 1024)
    triangles = 2 * sizes.data.backend.triangle_bytes(n_rows)
    return sizes.base + triangles + n_rows * (row + 64 * sizes.outputs)


class Dual(System):
    """The system in which A is the centred HHᵀ, (rows, rows), and b is the centred Y.

    Rows are scaled by the roots of their weights. It holds `max_columns` features at a time.
    """

    def __init__(self, design: Design, fit_intercept: bool, max_columns: int) -> None:
        self.design, self.backend = design, design.backend
        self._max_columns = max_columns
        self._fit_intercept = fit_intercept
        offset = design.features.offset
        if design.reusable.kernel is None:
            design.reusable.kernel = self._sum_kernel()
        self._kernel, to_offset = design.reusable.kernel
        self._weights = weights = design.data.row_weights(slice(None))
        self._targets = design.data.targets(slice(None))
        self._roots = np.sqrt(weights)
        self.weight = weights.sum()
        self.leverage = 1 / self.weight if fit_intercept else 0.0
        self.mean = self.leverage * np.einsum("i,ik->k", weights, self._targets)
        self.rhs = self._roots[:, None] * (self._targets - self.mean)
        # Centred, rows i and j have the product kernel[i, j] - shift[i] - shift[j].
        if fit_intercept:
            to_mean = self.backend.symmetric_product(self._kernel, weights[:, None] / self.weight)
            self._shift = to_mean[:, 0] - weights @ to_mean[:, 0] / self.weight / 2
        else:
            self._shift = -to_offset - offset @ offset / 2
        roots = self._roots
        super().__init__(design, self._kernel, roots, roots, roots * self._shift)

    def network(self, solution: Array) -> Network:
        coef, centring = self.transposed_times(solution)
        return centring.network(coef)

    def transposed_times(self, solution: Array) -> tuple[Array, Centring]:
        """Return ``Hᵀ solution`` for H weighted and centred, and from the same pass, the
        centring."""
        features = self.design.features
        amounts = self._roots[:, None] * solution
        factors = np.column_stack([amounts, self._weights])
        sums = np.empty((features.width, factors.shape[1]))
        for columns, codes in self._column_sets("solving"):
            sums[columns] = self._widened_times(codes, factors)
            del codes
        totals = np.append(self.mean * self.weight, self.weight)
        centring = Centring.of(features, sums[:, -1], totals, self._fit_intercept)
        coef = features.step[:, None] * sums[:, :-1]
        return coef - centring.origin[:, None] * amounts.sum(axis=0), centring

    def scores(self, index: Index, solutions: Array) -> Array:
        amounts = self._roots[:, None] * solutions
        scores = self.backend.symmetric_product(self._kernel, amounts)[index]
        return scores - self._shift[index, None] * amounts.sum(axis=0) - self._shift @ amounts

    def rotated(self, index: Index, eigenvalues: Array, vectors: Array) -> tuple[Array, Array]:
        singular = np.sqrt(eigenvalues)
        projected = self.backend.host.product(vectors.T, self.rhs)
        return vectors[index] * singular / self._roots[index, None], singular[:, None] * projected

    def leverage_vectors(self, index: Index) -> Array:
        # With its copies, and less the mean: a part where A is 0 would swamp the form's digits.
        weights = self._weight_of_copies(index)
        picks = (self._copies[:, None] == self._copies[index]) - self.leverage * weights
        picks *= self._roots[:, None] / np.sqrt(weights)
        return picks

    def leverages(self, index: Index, forms: Array, alphas: Array) -> Array:
        return (1 - alphas * forms) / self._weight_of_copies(index)[:, None]

    def leave_one_out(self, factor: Factor, alpha: float, solution: Array) -> OutOfSample:
        validation_rows = exact_sample(self.design, self.size)
        index = validation_rows.rows
        fitted = self._targets[index] - alpha * solution[index] / self._roots[index, None]
        forms = factor.inverse_form(self.leverage_vectors(index))[:, None]
        leverage = self.leverages(index, forms, np.array(alpha))[:, 0]
        return self.design.holdout.left_out(validation_rows, fitted, leverage)

    @property
    def _copies(self) -> Array:
        """Return a number for each row, which it shares only with its copies."""
        holdout = self.design.holdout
        alone = holdout.groups is None or holdout.multiples is None
        return np.arange(self.size) if alone else np.asarray(holdout.groups)

    def _weight_of_copies(self, index: Index) -> Array:
        """Return the weight of each of these rows together with its copies."""
        return np.bincount(self._copies, self._weights)[self._copies[index]]

    def _column_sets(self, purpose: str) -> Iterator[tuple[Index, DeviceArray]]:
        """Yield sets of columns, each with its codes for all the rows.

        `purpose` labels the pass in the progress report.
        """
        design = self.design
        if self._max_columns >= design.features.width:
            design.cache(design.count)
            yield from design.tile(slice(None)).columns()
            return
        sets = design.features.select(self._max_columns)
        for run in design.data.resources.progress(runs(len(sets), 1), purpose):
            columns, subset = sets[run.start]
            yield columns, subset.encode(self.backend, design.data.rows, slice(None)).parts[0]
            sets[run.start] = columns, design.features  # frees its packed weights

    def _sum_kernel(self) -> tuple[Triangle, Array]:
        """Return the rows' products with one another and with the offsets, before those are
        added."""
        features, count = self.design.features, self.design.count
        kernel = self.backend.triangle(count)
        to_offset = np.zeros(count)
        for columns, codes in self._column_sets("fitting"):
            step = features.step[columns]
            self._add_kernel(codes, step, kernel)
            if not self._fit_intercept:
                offsets = step * features.offset[columns]
                to_offset += self.backend.product(codes, offsets[:, None])[:, 0]
            del codes
        return kernel, to_offset

    def _add_kernel(self, codes: DeviceArray, step: Array, kernel: Triangle) -> None:
        """Add the rows' products over these columns to `kernel`.

        Columns that share a step are summed together, which keeps 8-bit codes in integers.
        """
        for level in np.unique(step):
            columns = np.flatnonzero(step == level)
            for run in runs(len(columns), _RUN_BYTES // codes.dtype.itemsize):
                block = codes.take(self.backend.to_device(columns[run]), axis=1)
                self.backend.add_gram(block.T, level * level, kernel)

    def _widened_times(self, codes: DeviceArray, amounts: Array) -> Array:
        """Return ``codesᵀ amounts``, with float32 codes widened to float64 first."""
        if codes.dtype != np.float32:
            return self.backend.product(codes.T, amounts)
        # The amounts are large and nearly cancel, which float32 sums would not survive.
        widened = (
            codes[:, run].astype(np.float64) for run in runs(codes.shape[1], _RUN_BYTES // 4)
        )
        return np.concatenate([self.backend.product(block.T, amounts) for block in widened])
