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
_CLOSE_TOLERANCE = 1e-4  # where no exact route fits: the scores are then within about 1%
_NAMED_TOLERANCE = 1e-5  # under solver="iterative", which is not asked for to save time
_JUDGED_TOLERANCE = 2e-2  # of the fit that the judges score: as near as 4,096 of them can tell
_MIN_SKETCH = 256  # rows in a preconditioner: one panel of a triangle
_ROWS_A_FEATURE = (3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # that a sample may have
_MAX_CACHED = 2 << 30  # bytes, unless a memory_limit allows more: most machines can spare so many
_CACHING_COST = 32  # operations a byte of codes in each pass, with its share of mapping them
_CLEAR_GAIN = 1.4  # over an exact route: exactness has a worth
_OVERHEAD = 3e10  # operations that take as long as the route's own steps: a tenth of a second


class Plan(NamedTuple):
    sampled: int  # rows
    cached: int
    bytes: float  # without the cache
    passes: float
    a_pass: float  # operations
    operations: float


class Iterative:
    name, automatic, needs_rows = "iterative", True, True

    def cost(self, sizes: Sizes, objective: Objective) -> Cost:
        needed, data = _sketch_bytes(sizes, min(sizes.rows, _MIN_SKETCH)), sizes.data
        # On tensor cores the Gram matrix is far cheaper, beside a pass, than this plan assumes.
        cheap_passes = data.rows.source.in_memory and data.backend is data.backend.host
        small = sizes.rows * sizes.width**2 < _OVERHEAD
        if small or not cheap_passes or objective.keep_statistics not in (False, "approximate"):
            return Cost(needed, math.inf)
        first_encoding = sizes.rows * sizes.extent.operations  # which every route has
        own = max(_plan(sizes).operations - first_encoding, 0)
        return Cost(needed, first_encoding + _CLEAR_GAIN * own + _OVERHEAD)

    def validate(self, design: Design, sizes: Sizes, objective: Objective) -> Validation:
        if objective.fixed_alpha is not None:
            return Validation(objective.fixed_alpha)
        return _sketch(design, sizes, objective).validate(objective)

    def solve(
        self, design: Design, sizes: Sizes, objective: Objective, known: Validation
    ) -> Solution:
        """First without the judges, to get their scores, and then on from there with them."""
        sketch, exact = _sketch(design, sizes, objective), _exact_route(sizes, objective)
        tolerance, most_passes = _NAMED_TOLERANCE if exact else _CLOSE_TOLERANCE, float(MAX_PASSES)
        if objective.route == "auto" and exact:  # at worst, the fit then takes twice as long
            tolerance = _TOLERANCE
            most_passes = min(
                exact.cost(sizes, objective).operations / _plan(sizes).a_pass, most_passes
            )

        moments, (left_out, validation_rows) = design.moments(), design.holdout.split()
        centring = Centring.of(
            design.features, moments.codes, moments.totals, objective.fit_intercept
        )
        descent = Descent(centring, known.alpha, sketch.preconditioner(centring, known))
        with design.without(left_out) as rest:
            descent.take(rest)
            if not descent.seems_within(_JUDGED_TOLERANCE):
                descent.run(rest, _JUDGED_TOLERANCE, most_passes)
        scores = centring.times(design, validation_rows.rows, descent.coef) + centring.targets
        descent.take(design, left_out)
        if not descent.run(design, tolerance, most_passes):
            if exact:
                del descent, sketch
                return _solve_exactly(
                    exact, design, sizes, replace(objective, alphas=[known.alpha], route="auto")
                )
            _warn_unconverged()
        held = design.holdout.judged(validation_rows, scores)
        return Solution(centring.network(descent.coef), known.alpha, self.name, held)


def _plan(sizes: Sizes) -> Plan:
    """A larger sample costs more to sum, and saves passes."""

    rows = sizes.data.rows
    shared = rows.views > 1 and as_shifts(rows.shape, rows.encoding.augment)
    encoding = sizes.extent.operations / (rows.views if shared else 1)  # one convolution for all

    def plan(sampled: int) -> Plan:
        needed, width = _sketch_bytes(sizes, sampled), sizes.width
        spared = sizes.memory.given or sizes.memory.on_device
        cached = sizes.rows if spared else min(sizes.rows, _MAX_CACHED // sizes.row_bytes)
        if not sizes.memory.allows(needed + cached * (sizes.row_bytes + 64)):
            cached = max(int(sizes.memory.bytes - needed) // (sizes.row_bytes + 64), 0)
        # As measured, in the operations of a Gram matrix that take as long.
        a_code = 24 + 6 * sizes.outputs if sizes.code_bytes == 1 else 80 * max(sizes.outputs, 6)
        a_row = width * a_code + sizes.extent.float64_width * 200 * max(sizes.outputs, 6)
        # A row's codes come again from fresh memory, or are made again: whichever is quicker.
        from_cache = min(encoding, _CACHING_COST * sizes.row_bytes)
        a_pass = sizes.rows * a_row + cached * from_cache + (sizes.rows - cached) * encoding
        a_pass += min(width, sampled) ** 2 * (150 + 20 * sizes.outputs)
        # Each step leaves about the share of the error that the features are of the sample.
        rate = min(width / sampled, 0.8)
        passes = 1.5 + math.log(_TOLERANCE) / math.log(rate) - (rate < _JUDGED_TOLERANCE)
        summing = sampled * width * min(width, sampled) * (0.6 if width >= COARSE_WIDTH else 1)
        return Plan(
            sampled,
            cached,
            needed,
            passes,
            a_pass,
            summing + passes * a_pass + cached * encoding,
        )

    plans = [plan(min(each * sizes.width, sizes.rows)) for each in _ROWS_A_FEATURE]
    best = min(plans, key=lambda each: each.operations)
    while best.sampled > _MIN_SKETCH and not sizes.memory.allows(best.bytes):
        best = plan(max(min(best.sampled, sizes.width) * 15 // 16, _MIN_SKETCH))
    return best


def _sketch_bytes(sizes: Sizes, n_rows: int) -> float:
    if n_rows >= sizes.width:
        return sizes.gram_bytes(2) + 8 * sizes.rows * (sizes.data.weights is not None)
    return dual_bytes(sizes, n_rows) + n_rows * sizes.row_bytes


def _sketch(design: Design, sizes: Sizes, objective: Objective) -> Sketch:
    if "sketch" not in design.shared:
        plan, intercept = _plan(sizes), objective.fit_intercept
        design.moments(plan.cached, plan.passes)
        if plan.sampled >= sizes.width:
            design.shared["sketch"] = PrimalSketch(
                design, plan.sampled, design.holdout.split(), objective
            )
        else:
            design.shared["sketch"] = DualSketch(design, plan.sampled, intercept)
    return design.shared["sketch"]


def estimated_statistics(design: Design) -> Statistics | None:
    """Return the sums that preconditioned the design's solve, or None if it had none."""
    if not isinstance(sketch := design.shared.pop("sketch", None), PrimalSketch):
        return None
    shrinkage = design.backend.to_device(sketch.shrinkage / design.features.step**2)
    sketch.statistics.gram.add_diagonal(shrinkage)
    return sketch.statistics


def _exact_route(sizes: Sizes, objective: Objective) -> Route | None:
    route: Route = Cholesky() if sizes.rows >= sizes.width else DualCholesky()
    return route if sizes.memory.allows(route.cost(sizes, objective).bytes) else None


def _solve_exactly(route: Route, design: Design, sizes: Sizes, objective: Objective) -> Solution:
    del design.shared["sketch"]
    if not sizes.memory.allows(
        route.cost(sizes, objective).bytes + design.cached * sizes.row_bytes
    ):
        design.shared.clear()
    return route.solve(design, sizes, objective, route.validate(design, sizes, objective))


def _warn_unconverged() -> None:
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(
        f"The iterative solve stopped unconverged after {MAX_PASSES} passes. A larger alpha or "
        "memory_limit needs fewer.",
        ConvergenceWarning,
        stacklevel=2,
    )
