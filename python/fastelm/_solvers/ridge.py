"""The solver for the squared loss, which takes the quickest route that fits in memory."""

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
    """The `Solver` that minimises ``Σ wᵢ ‖yᵢ − intercept − hᵢ β‖² + alpha ‖β‖²``.

    H is (rows, features), y is (rows, outputs), and β is (features, outputs).
    """

    kind: ClassVar[str] = "ridge"

    @classmethod
    def checked(
        cls, alpha: object, solver: object, fit_intercept: object, keep: bool | str = False
    ) -> Self:
        """Check the public parameters, and return the solver that they describe."""
        route = parameters.one_of("solver", solver, ("auto", *ROUTES))
        fit_intercept = parameters.flag("fit_intercept", fit_intercept)
        return cls(parameters.alphas(alpha), route, fit_intercept, keep)

    @property
    def needs_rows(self) -> bool:
        return self.route != "auto" and ROUTES[self.route].needs_rows

    def plan(self, data: Dataset, extent: Extent, precision: str) -> Route:
        return self._choose(Sizes(data, extent, precision))

    def solve(self, design: Design, validation: Validation | None = None) -> Solution:
        sizes = Sizes(design.data, design.features.extent, design.features.precision)
        if design.streamed or (self.route == "auto" and Statistics in design.sums):
            route = next(route for route in ROUTES.values() if not route.needs_rows)
        else:
            route = self._choose(sizes)
        validation = validation or route.validate(design, sizes, self)
        solution = route.solve(design, sizes, self, validation)
        for alpha, outputs in validation.by_alpha()[1:]:
            at_alpha = validation._replace(alpha=alpha)
            _copy_outputs(solution, route.solve(design, sizes, self, at_alpha), outputs)
        if validation.alphas is None:
            return solution
        return replace(solution, alphas=validation.alphas)

    def write(self) -> Fields:
        alpha = self.alphas or "auto"
        return {"alpha": alpha, "route": self.route, "fit_intercept": self.fit_intercept}

    @classmethod
    def read(cls, record: Record) -> Self:
        alpha = record.value("alpha", str, list, int, float)
        return cls.checked(alpha, record.value("route", str), record.value("fit_intercept", bool))

    def _choose(self, sizes: Sizes) -> Route:
        """Return the quickest allowed route that fits in memory, or raise MemoryError."""
        routes = [ROUTES[self.route]] if self.route != "auto" else self._automatic_routes()
        costs = {route: route.cost(sizes, self) for route in routes}
        min_bytes = min(cost.bytes for cost in costs.values())
        sizes.memory.require(
            min_bytes, f"A fit of {sizes.rows:,} rows and {sizes.width:,} features"
        )
        routes.sort(key=lambda route: costs[route].operations)
        return next(route for route in routes if sizes.memory.allows(costs[route].bytes))

    def _automatic_routes(self) -> list[Route]:
        """Return the routes that ``solver="auto"`` may take."""
        must_sum = self.keep_statistics is True
        return [
            route
            for route in ROUTES.values()
            if route.automatic and not (must_sum and route.needs_rows)
        ]


def _copy_outputs(target: Solution, source: Solution, outputs: Array | slice) -> None:
    """Overwrite some outputs of `target`, and their validation scores, with those of `source`."""
    target.network.coef[:, outputs] = source.network.coef[:, outputs]
    target.network.intercept[outputs] = source.network.intercept[outputs]
    held, source_held = target.out_of_sample, source.out_of_sample
    if held is not source_held and np.array_equal(held.targets, source_held.targets):
        held.scores[:, outputs] = source_held.scores[:, outputs]
