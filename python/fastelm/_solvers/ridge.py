"""The squared loss: takes the quickest route that fits in memory."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from .._design.dataset import Dataset
from .._design.design import Design
from .._design.statistics import Statistics
from .._features.feature_map import Extent
from .._record import Fields, Record
from .._settings import parameters
from .._types import Array
from .routes.direct import Cholesky, DualCholesky
from .routes.iterative import Iterative
from .routes.orthogonal import QR, SVD
from .routes.route import Objective, Route, Sizes
from .solution import Solution, Validation

ROUTES: dict[str, Route] = {
    route.name: route for route in (Cholesky(), DualCholesky(), QR(), SVD(), Iterative())
}


@dataclass(frozen=True)
class Ridge(Objective):
    kind: ClassVar[str] = "ridge"

    @classmethod
    def checked(
        cls, alpha: object, solver: object, fit_intercept: object, keep: bool | str = False
    ) -> Self:
        """From the public parameters."""
        route = parameters.one_of("solver", solver, ("auto", *ROUTES))
        fit_intercept = parameters.flag("fit_intercept", fit_intercept)
        return cls(parameters.alphas(alpha), route, fit_intercept, keep)

    @property
    def needs_rows(self) -> bool:
        return self.route != "auto" and ROUTES[self.route].needs_rows

    def plan(self, data: Dataset, extent: Extent, precision: str) -> Route:
        return self._choose(Sizes(data, extent, precision))

    def solve(self, design: Design, known: Validation | None = None) -> Solution:
        sizes = Sizes(design.data, design.features.extent, design.features.precision)
        if design.streamed or (self.route == "auto" and Statistics in design.sums):
            route = next(route for route in ROUTES.values() if not route.needs_rows)
        else:
            route = self._choose(sizes)
        known = known or route.validate(design, sizes, self)
        solution = route.solve(design, sizes, self, known)
        for alpha, outputs in known.by_alpha()[1:]:
            _take_outputs(
                solution, route.solve(design, sizes, self, known._replace(alpha=alpha)), outputs
            )
        return solution if known.alphas is None else replace(solution, alphas=known.alphas)

    def write(self) -> Fields:
        alpha = self.alphas or "auto"
        return {"alpha": alpha, "route": self.route, "fit_intercept": self.fit_intercept}

    @classmethod
    def read(cls, record: Record) -> Self:
        alpha = record.value("alpha", str, list, int, float)
        return cls.checked(alpha, record.value("route", str), record.value("fit_intercept", bool))

    def _choose(self, sizes: Sizes) -> Route:
        routes = [ROUTES[self.route]] if self.route != "auto" else self._automatic_routes()
        costs = {route: route.cost(sizes, self) for route in routes}
        least = min(cost.bytes for cost in costs.values())
        sizes.memory.require(least, f"A fit of {sizes.rows:,} rows and {sizes.width:,} features")
        routes.sort(key=lambda route: costs[route].operations)
        return next(route for route in routes if sizes.memory.allows(costs[route].bytes))

    def _automatic_routes(self) -> list[Route]:
        must_sum = self.keep_statistics is True
        return [r for r in ROUTES.values() if r.automatic and not (must_sum and r.needs_rows)]


def _take_outputs(solution: Solution, other: Solution, outputs: Array | slice) -> None:
    solution.network.coef[:, outputs] = other.network.coef[:, outputs]
    solution.network.intercept[outputs] = other.network.intercept[outputs]
    ours, theirs = solution.out_of_sample, other.out_of_sample
    if ours is not theirs and np.array_equal(ours.targets, theirs.targets):
        ours.scores[:, outputs] = theirs.scores[:, outputs]
