"""Fitting and predicting, for any feature map."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

from sklearn.metrics import accuracy_score, r2_score

from .._backend import Backend
from .._backend.arrays import is_on_gpu, on_host
from .._backend.threads import serial_blas
from .._features.base import FeatureMap
from .._input import parameters
from .._input.rows import Rows, is_dask
from .._input.schema import Schema
from .._input.targets import Coding, Labels
from .._solvers.plan import MOST_KEPT, triangle_bytes
from .._solvers.precision import first_precision, is_precise_enough
from .._solvers.ridge import SOLVERS, Ridge
from .._solvers.solution import Solver
from .._statistics.stream import Stream, faded
from .._statistics.training import Job, Training
from .._types import Array
from .base import Estimator, Mapping, Recipe, Transformer
from .model import Model


@dataclass(eq=False, repr=False, kw_only=True)
class Predictor(Estimator[Model]):
    alpha: Any = "auto"
    solver: str = "auto"
    fit_intercept: bool = True
    keep_statistics: bool | str = "auto"
    forgetting_factor: float = 1.0
    verbose: bool | str = "auto"

    _transformer: ClassVar[type[Transformer]]
    _tolerates_rounding: ClassVar[bool] = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw the hidden layer and solve for the output layer."""
        fit = partial(self._model_of, X, y, sample_weight)
        if not is_dask(X):
            return self._adopt(fit())
        from .cluster import run_on_a_worker

        return self._adopt(run_on_a_worker(fit))

    def predict(self, X: Any) -> Array:
        """Each row's class or targets, in the form that y had."""
        return self._apply(self._predict, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, R² for a regressor."""
        return self._judge(self.predict(X), y, sample_weight)

    @property
    def features_(self) -> Transformer:
        """The hidden layer, as a fitted transformer."""
        state, transformer = self._mapped(), self._transformer()
        shared = transformer.get_params().keys() & self.get_params().keys()
        transformer.set_params(**{name: getattr(self, name) for name in shared})
        transformer.set_params(precision=self.precision_)
        return transformer._adopt(Mapping(state.schema, state.features))

    @property
    def alpha_(self) -> float:
        return self._fitted().solution.alpha

    @property
    def solver_(self) -> str:
        return self._fitted().solution.solver

    def _model_of(self, X: Any, y: Any, sample_weight: Any) -> Model:
        backend, rows, schema = self._open_afresh(X)
        y, coding, weights = self._read_targets(y, rows.count, sample_weight, whole=True)
        weights = faded(weights, rows.count, self._forgetting_factor())
        job = Job(backend, rows, y, coding, weights, self._verbosity(), self._memory(backend))
        with serial_blas():
            return self._learn(job, schema)

    def _learn(self, job: Job, schema: Schema) -> Model:
        return self._train(job, schema, self._recipe(job.rows.shape), self._ridge())

    def _plan(self, job: Job, recipe: Recipe, solver: Solver) -> str:
        """The first precision to try. Refuses what cannot fit, before any work."""
        precision = self._precision()
        if precision == "auto":
            precision = first_precision(job, recipe.extent)
        solver.plan(job, recipe.extent, precision)
        return precision

    def _draw(
        self, job: Job, recipe: Recipe, solver: Solver, augment: str | None = None
    ) -> Training:
        views = job.augmented(augment)
        precision = self._plan(views, recipe, solver)
        return views.through(recipe.draw(job.backend, job.inputs, precision))

    def _train(self, job: Job, schema: Schema, recipe: Recipe, solver: Solver) -> Model:
        """Draw the features and solve, again in float64 if rounding them turns out to matter."""
        training = self._draw(job, recipe, solver, schema.augment)
        solution = solver.solve(training)
        if self.precision == "auto" and not is_precise_enough(training, solution):
            try:
                solver.plan(training, recipe.extent, "float64")
            except MemoryError as error:
                message = f"Rounding costs this model accuracy, but float64 does not fit. {error}"
                warnings.warn(message, stacklevel=2)
            else:
                training = training.through(training.features.unrounded("float64"))
                solution = solver.solve(training)
        stream, keep = None, self._keeps_statistics()
        if keep is True or (keep and triangle_bytes(training.features.width) <= MOST_KEPT):
            stream = Stream.after(training, self._forgetting_factor(), insist=keep is True)
        return Model(schema, job.coding, solution, stream)

    def _ridge(self) -> Ridge:
        return Ridge(
            parameters.alphas(self.alpha),
            parameters.one_of("solver", self.solver, SOLVERS),
            parameters.flag("fit_intercept", self.fit_intercept),
            self._keeps_statistics(),
        )

    def _stream_recipe(self, shape: tuple[int, ...]) -> Recipe:
        return self._recipe(shape)

    def _stream_solver(self, features: FeatureMap) -> Solver:
        return self._ridge()

    def _keeps_statistics(self) -> bool | str:
        return parameters.flag_or_auto("keep_statistics", self.keep_statistics)

    def _forgetting_factor(self) -> float:
        factor = parameters.positive("forgetting_factor", self.forgetting_factor)
        if factor > 1:
            raise ValueError(f"forgetting_factor must be at most 1, not {factor}")
        return factor

    def _verbosity(self) -> bool | str:
        verbose = bool(self.verbose) if isinstance(self.verbose, int) else self.verbose
        return parameters.flag_or_auto("verbose", verbose)

    def _read_targets(
        self, y: Any, n_rows: int, sample_weight: Any, *, whole: bool
    ) -> tuple[Array, Coding, Array | None]:
        raise NotImplementedError

    def _judge(self, predicted: Any, y: Any, sample_weight: Any) -> float:
        metric = accuracy_score if isinstance(self._fitted().coding, Labels) else r2_score
        y, predicted, weights = (
            on_host(each) if is_on_gpu(each) or is_dask(each) else each
            for each in (y, predicted, sample_weight)
        )
        return metric(y, predicted, sample_weight=weights)

    def _predict(self, backend: Backend, rows: Rows) -> Array:
        return self._fitted().coding.decode(self._scores(backend, rows))

    def _scores(self, backend: Backend, rows: Rows) -> Array:
        return self._fitted().solution.network.scores(
            backend, rows, extrapolate=self._extrapolates()
        )

    def _extrapolates(self) -> bool:
        """A class survives saturation, but a number that levels off would be a wrong answer."""
        return not self._tolerates_rounding and self.precision == "auto"
