"""Keeps a stream solved while small chunks and predictions take turns."""

from typing import NamedTuple

import numpy as np

from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._features.network import Network
from ..._solvers.online import OnlineRidge
from ..._solvers.ridge import Ridge
from ..._types import Array
from ..model import Model

_MIN_FEATURES_PER_ROW = 32  # of a chunk: with more rows than this allows, a new factor is as quick
_MIN_WIDTH = 64  # a narrower stream is solved afresh in about a millisecond
_MAX_UNREAD_CHUNKS = 64  # after so many with no prediction, the next would be wasted work too
_MAX_ROTATIONS = 4096  # before a new factor, so that rounding does not add up


class Tracker(NamedTuple):
    """A stream's latest solution, kept up to date by rotating rows into a Cholesky factor.

    Alpha and the validation scores are those of the last full solve.
    """

    model: Model
    spare_rows: float  # that may come or go before the next full solve
    online: OnlineRidge | None = None
    rotations: int = 0  # rows that `online` had when this was made
    unread_chunks: int = 0  # learned since the model was last asked for

    @classmethod
    def of(cls, model: Model, solver: object, n_rows: float) -> "Tracker | None":
        """Return the tracker of a full solve, or None if it cannot be updated row by row."""
        solution = model.solution
        is_plain = solution.route == "cholesky" and solution.alphas is None
        if not isinstance(solver, Ridge) or not is_plain or model.features.width < _MIN_WIDTH:
            return None
        return cls(model, n_rows if solver.fixed_alpha else n_rows / 2)

    def takes(self, chunk: Dataset) -> bool:
        """Return whether this chunk is best learned row by row."""
        coding = self.model.coding
        max_rows = self.model.features.width / _MIN_FEATURES_PER_ROW
        if chunk.rows.count > min(max_rows, self.spare_rows):
            return False
        if self.unread_chunks >= _MAX_UNREAD_CHUNKS or chunk.backend is not chunk.backend.host:
            return False
        return not coding.classifies or coding.union(chunk.coding) is coding

    def updated(self, chunk: Dataset, codes: Array, sign: int, fading: float) -> "Tracker | None":
        """Return the tracker with the chunk added or taken out, or None if it needs a new factor.

        An update that was refused after this step has left the factor ahead of the stream, which
        its count of rows shows.
        """
        online, count = self.online, chunk.rows.count
        if online is None or online.n_rows != self.rotations or self.rotations >= _MAX_ROTATIONS:
            return None
        weights = np.full(count, float(sign)) if chunk.weights is None else sign * chunk.weights
        network = online.learn(codes, self.model.coding.encode(chunk.y), weights, fading)
        return self._advanced(network, online, count) if network else None

    def refactored(
        self, design: Design, ridge: Ridge, fading: float, count: int
    ) -> "Tracker | None":
        """Return the tracker with a new factor of `design`, which has gained or lost `count` rows.

        Return None if the number of outputs has changed, or the design has no usable factor.
        """
        width = self.model.coding.width
        if design.data.coding.width != width:
            return None
        online = OnlineRidge.of(design, ridge.fit_intercept, self.model.solution.alpha, fading < 1)
        if not online:
            return None
        # Learning no rows gives the network of the factor as it stands.
        no_codes = np.empty((0, design.features.width))
        network = online.learn(no_codes, np.empty((0, width)), np.empty(0), fading)
        return self._advanced(network, online, count) if network else None

    def _advanced(self, network: Network, online: OnlineRidge, count: int) -> "Tracker":
        """Return the tracker after one more chunk of `count` rows, which gave this network."""
        model = self.model.with_network(network)
        return Tracker(
            model, self.spare_rows - count, online, online.n_rows, self.unread_chunks + 1
        )
