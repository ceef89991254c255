"""The route that never forms the whole Gram matrix.

It factors that of a sample of the rows, and corrects the sample's solution in a few passes over all
of them. Their codes are cached as far as memory allows, and made again beyond that.
"""

import math
import warnings
from dataclasses import replace
from typing import NamedTuple

from ..._design.design import Design
from ..._design.statistics import Statistics
from ..._input.views import as_shifts
from ..solution import Solution, Validation
from ..systems.dual import dual_bytes
from ..systems.sketch import COARSE_WIDTH, DualSketch, PrimalSketch, Sketch
from ..systems.system import Centring
from .conjugate import Descent
from .direct import Cholesky, DualCholesky
from .route import Cost, Objective, Route, Sizes

MAX_PASSES = 200  # a well-posed problem takes 3 to 10, or up to 50 where memory is short
_TOLERANCE = 5e-3  # of the objective: the root mean square error is then within 0.25%
_NO_EXACT_ROUTE_TOLERANCE = 1e-4  # where no exact route fits: the scores are then within about 1%
_REQUESTED_TOLERANCE = 1e-5  # under solver="iterative", which is not asked for to save time
_VALIDATION_TOLERANCE = 2e-2  # of the fit that is validated: as near as 4,096 rows can tell
_MIN_SKETCH_ROWS = 256  # rows in a preconditioner: one panel of a triangle
_ROWS_PER_FEATURE = (3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # that a sample may have
_MAX_CACHED_BYTES = 2 << 30  # unless a memory_limit allows more: most machines can spare this
_CACHING_COST = 32  # operations a byte of codes in each pass, with its share of mapping them
_MIN_SPEEDUP = 1.4  # over an exact route: exactness has a worth
_OVERHEAD = 3e10  # operations that take as long as the route's own steps: a tenth of a second


class Plan(NamedTuple):
    """How many rows the route would sample and cache, and what that would cost."""

    sampled: int  # rows
    cached: int
    bytes: float  # without the cache
    passes: float
    pass_operations: float  # of one pass
    operations: float


class Iterative:
    """The `Route` of conjugate gradients, preconditioned by a sample of the rows."""

    name = "iterative"
    automatic = True
    needs_rows = True

    def cost(self, sizes: Sizes, objective: Objective) -> Cost:
        data = sizes.data
        needed = _sketch_bytes(sizes, min(sizes.rows, _MIN_SKETCH_ROWS))
        # On tensor cores the Gram matrix is far cheaper, beside a pass, than this plan assumes.
        cheap_passes = data.rows.source.in_memory and data.backend is data.backend.host
        small = sizes.rows * sizes.width**2 < _OVERHEAD
        if small or not cheap_passes or objective.keep_statistics not in (False, "approximate"):
            return Cost(needed, math.inf)
        first_encoding = sizes.rows * sizes.extent.operations  # which every route has
        later_operations = max(_plan(sizes).operations - first_encoding, 0)
        return Cost(needed, first_encoding + _MIN_SPEEDUP * later_operations + _OVERHEAD)

    def validate(self, design: Design, sizes: Sizes, objective: Objective) -> Validation:
        if objective.fixed_alpha is not None:
            return Validation(objective.fixed_alpha)
        return _sketch(design, sizes, objective).validate(objective)

    def solve(
        self, design: Design, sizes: Sizes, objective: Objective, validation: Validation
    ) -> Solution:
        """Solve without the validation rows, to score them, and then go on with all the rows.

        If that does not converge, take an exact route, or warn if none fits in memory.
        """
        sketch = _sketch(design, sizes, objective)
        exact = _exact_route(sizes, objective)
        tolerance, max_passes = _stopping_rule(sizes, objective, exact)

        moments = design.moments()
        left_out, validation_rows = design.holdout.split()
        centring = Centring.of(
            design.features, moments.codes, moments.totals, objective.fit_intercept
        )
        descent = Descent(centring, validation.alpha, sketch.preconditioner(centring, validation))
        with design.without(left_out) as rest:
            descent.take(rest)
            if not descent.seems_within(_VALIDATION_TOLERANCE):
                descent.run(rest, _VALIDATION_TOLERANCE, max_passes)
        scores = centring.times(design, validation_rows.rows, descent.coef) + centring.targets
        descent.take(design, left_out)
        if not descent.run(design, tolerance, max_passes):
            if exact:
                del descent, sketch
                return _solve_exactly(
                    exact,
                    design,
                    sizes,
                    replace(objective, alphas=[validation.alpha], route="auto"),
                )
            _warn_unconverged()
        held = design.holdout.out_of_sample(validation_rows, scores)
        return Solution(centring.network(descent.coef), validation.alpha, self.name, held)


def _stopping_rule(sizes: Sizes, objective: Objective, exact: Route | None) -> tuple[float, float]:
    """Return the tolerance and the limit on passes, given the exact route to fall back on."""
    if exact is None:
        return _NO_EXACT_ROUTE_TOLERANCE, float(MAX_PASSES)
    if objective.route != "auto":
        return _REQUESTED_TOLERANCE, float(MAX_PASSES)
    # Stop at the cost of the exact route: at worst, the fit then takes twice as long.
    break_even = exact.cost(sizes, objective).operations / _plan(sizes).pass_operations
    return _TOLERANCE, min(break_even, float(MAX_PASSES))


def _plan(sizes: Sizes) -> Plan:
    """Return the quickest plan, with its sample shrunk if that does not fit in memory.

    A larger sample costs more to sum, and saves passes.
    """
    rows = sizes.data.rows
    shares_convolution = rows.views > 1 and as_shifts(rows.shape, rows.encoding.augment)
    encoding = sizes.extent.operations / (rows.views if shares_convolution else 1)

    sample_sizes = [min(ratio * sizes.width, sizes.rows) for ratio in _ROWS_PER_FEATURE]
    plans = [_plan_for(sizes, sampled, encoding) for sampled in sample_sizes]
    best = min(plans, key=lambda plan: plan.operations)
    while best.sampled > _MIN_SKETCH_ROWS and not sizes.memory.allows(best.bytes):
        fewer = min(best.sampled, sizes.width) * 15 // 16
        best = _plan_for(sizes, max(fewer, _MIN_SKETCH_ROWS), encoding)
    return best


def _plan_for(sizes: Sizes, sampled: int, encoding: float) -> Plan:
    """Return the plan that samples so many rows. Encoding a row takes `encoding` operations."""
    width = sizes.width
    needed = _sketch_bytes(sizes, sampled)
    cached = _rows_to_cache(sizes, needed)
    rank = min(width, sampled)

    # As measured, in the operations of a Gram matrix that take as long.
    per_code = 24 + 6 * sizes.outputs if sizes.code_bytes == 1 else 80 * max(sizes.outputs, 6)
    per_row = width * per_code + sizes.extent.float64_width * 200 * max(sizes.outputs, 6)
    # A row's codes come again from fresh memory, or are made again: whichever is quicker.
    from_cache = min(encoding, _CACHING_COST * sizes.row_bytes)
    per_pass = sizes.rows * per_row + cached * from_cache + (sizes.rows - cached) * encoding
    per_pass += rank**2 * (150 + 20 * sizes.outputs)

    # Each step leaves about the share of the error that the features are of the sample.
    rate = min(width / sampled, 0.8)
    passes = 1.5 + math.log(_TOLERANCE) / math.log(rate)
    if rate < _VALIDATION_TOLERANCE:  # the sample's solution can be validated as it is
        passes -= 1
    summing = sampled * width * rank * (0.6 if width >= COARSE_WIDTH else 1)
    operations = summing + passes * per_pass + cached * encoding
    return Plan(sampled, cached, needed, passes, per_pass, operations)


def _rows_to_cache(sizes: Sizes, other_bytes: float) -> int:
    """Return how many rows' codes can be cached beside so many other bytes."""
    memory = sizes.memory
    cached = sizes.rows
    if not (memory.given or memory.on_device):
        cached = min(cached, _MAX_CACHED_BYTES // sizes.row_bytes)
    row_bytes = sizes.row_bytes + 64
    if memory.allows(other_bytes + cached * row_bytes):
        return cached
    return max(int(memory.bytes - other_bytes) // row_bytes, 0)


def _sketch_bytes(sizes: Sizes, n_rows: int) -> float:
    """Return the memory that a sketch of so many rows needs."""
    if n_rows >= sizes.width:
        weight_bytes = 0 if sizes.data.weights is None else 8 * sizes.rows
        return sizes.gram_bytes(2) + weight_bytes
    return dual_bytes(sizes, n_rows) + n_rows * sizes.row_bytes


def _sketch(design: Design, sizes: Sizes, objective: Objective) -> Sketch:
    """Return the design's sketch, which is made on first use and kept in `design.reusable`."""
    if design.reusable.sketch is None:
        plan, intercept = _plan(sizes), objective.fit_intercept
        design.moments(plan.cached, plan.passes)
        if plan.sampled >= sizes.width:
            design.reusable.sketch = PrimalSketch(
                design, plan.sampled, design.holdout.split(), objective
            )
        else:
            design.reusable.sketch = DualSketch(design, plan.sampled, intercept)
    return design.reusable.sketch


def estimated_statistics(design: Design) -> Statistics | None:
    """Return the sums that preconditioned the design's solve, or None if it had none."""
    sketch = design.reusable.sketch
    design.reusable.sketch = None
    if not isinstance(sketch, PrimalSketch):
        return None
    shrinkage = design.backend.to_device(sketch.shrinkage / design.features.step**2)
    sketch.statistics.gram.add_diagonal(shrinkage)
    return sketch.statistics


def _exact_route(sizes: Sizes, objective: Objective) -> Route | None:
    """Return the smaller of the two Cholesky routes, or None if it does not fit in memory."""
    route: Route = Cholesky() if sizes.rows >= sizes.width else DualCholesky()
    return route if sizes.memory.allows(route.cost(sizes, objective).bytes) else None


def _solve_exactly(route: Route, design: Design, sizes: Sizes, objective: Objective) -> Solution:
    """Free the sketch, and the cache if memory is short, and solve by an exact route."""
    design.reusable.sketch = None
    if not sizes.memory.allows(
        route.cost(sizes, objective).bytes + design.cached * sizes.row_bytes
    ):
        design.reusable.clear()
    return route.solve(design, sizes, objective, route.validate(design, sizes, objective))


def _warn_unconverged() -> None:
    """Warn that the passes ran out before the solve converged."""
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(
        f"The iterative solve stopped unconverged after {MAX_PASSES} passes. A larger alpha or "
        "memory_limit needs fewer.",
        ConvergenceWarning,
        stacklevel=2,
    )
