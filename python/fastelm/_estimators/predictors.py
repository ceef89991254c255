"""Fitting and predicting, for any feature map."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from .._backend.arrays import is_on_gpu, like, on_host
from .._backend.threads import serial_blas
from .._input import parameters
from .._input.targets import Coding, Labels, Responses, read_labels, read_responses
from .._input.weights import read_sample_weight, weigh_classes
from .._solvers import calibration
from .._solvers.precision import first_precision, is_precise_enough
from .._solvers.ridge import SOLVERS, Ridge
from .._solvers.solution import Solution, Solver
from .._statistics.training import Job, Training
from .._types import Array
from .base import Estimator, Mapping, Recipe, Transformer
from .model import Model


@dataclass(eq=False, repr=False, kw_only=True)
class Predictor(Estimator[Model]):
    alpha: Any = "auto"
    solver: str = "auto"
    fit_intercept: bool = True
    verbose: bool | str = "auto"

    _transformer: ClassVar[type[Transformer]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw the hidden layer and solve for the output layer."""
        backend, rows = self._open(X)
        job = Job(
            backend, rows, *self._read_targets(y, rows.count, sample_weight), self._verbosity()
        )
        with serial_blas():
            return self._adopt(self._learn(job))

    def predict(self, X: Any) -> Array:
        """Each row's class or targets, in the form that y had."""
        return like(X, self._fitted().coding.decode(self._scores(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, R² for a regressor."""
        return self._judge(self.predict(X), y, sample_weight)

    @property
    def features_(self) -> Transformer:
        """The hidden layer, as a fitted transformer."""
        model = self._fitted()
        transformer = self._transformer()
        shared = transformer.get_params().keys() & self.get_params().keys()
        transformer.set_params(**{name: getattr(self, name) for name in shared})
        transformer.set_params(precision=self.precision_)
        return transformer._adopt(Mapping(model.schema, model.features))

    @property
    def alpha_(self) -> float:
        return self._fitted().solution.alpha

    @property
    def solver_(self) -> str:
        return self._fitted().solution.solver

    def _learn(self, job: Job) -> Model:
        solution = self._train(job, self._recipe(job.rows.shape), self._ridge())
        return Model(job.rows.schema, job.coding, solution)

    def _draw(self, job: Job, recipe: Recipe) -> Training:
        precision, weights = self._precision(), job.weights
        if precision == "auto":
            precision = first_precision(job.rows.count, recipe.n_inputs, recipe.width, weights)
        return job.through(recipe.draw(job.backend, job.inputs, precision))

    def _train(self, job: Job, recipe: Recipe, solver: Solver) -> Solution:
        """Draw the features and solve, again in float64 if rounding them turns out to matter."""
        training = self._draw(job, recipe)
        solution = solver.solve(training)
        if self.precision == "auto" and not is_precise_enough(training, solution):
            solution = solver.solve(job.through(training.features.unrounded("float64")))
        return solution

    def _ridge(self) -> Ridge:
        return Ridge(
            parameters.alphas(self.alpha),
            parameters.one_of("solver", self.solver, SOLVERS),
            parameters.flag("fit_intercept", self.fit_intercept),
        )

    def _verbosity(self) -> bool | str:
        if parameters.is_auto(self.verbose):
            return "auto"
        return (
            bool(self.verbose)
            if isinstance(self.verbose, int)
            else parameters.flag("verbose", self.verbose)
        )

    def _read_targets(
        self, y: Any, n_rows: int, sample_weight: Any
    ) -> tuple[Array, Coding, Array | None]:
        raise NotImplementedError

    def _judge(self, predicted: Any, y: Any, sample_weight: Any) -> float:
        metric = accuracy_score if isinstance(self._fitted().coding, Labels) else r2_score
        y, predicted, weights = (
            on_host(each) if is_on_gpu(each) else each for each in (y, predicted, sample_weight)
        )
        return metric(y, predicted, sample_weight=weights)

    def _scores(self, X: Any) -> Array:
        return self._fitted().solution.network.scores(
            *self._open_like_fit(X), extrapolate=self._extrapolates()
        )

    def _extrapolates(self) -> bool:
        """A class survives saturation, but a number that levels off would be a wrong answer."""
        return isinstance(self, Regressor) and self.precision == "auto"


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Predictor):
    class_weight: Any = None

    score = Predictor.score

    def decision_function(self, X: Any) -> Array:
        """Scores fitted to ±1: a column for each class, or for two classes a vector."""
        scores = self._scores(X)
        return like(X, scores[:, 0] if self._labels().width == 1 else scores)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities, calibrated on out-of-sample scores of the training rows."""
        scores = self._scores(X)
        return like(X, calibration.probabilities(scores, self._fitted().slopes, self._labels()))

    @property
    def classes_(self) -> Array:
        return self._labels().classes.copy()

    @property
    def coef_(self) -> Array:
        return self._fitted().solution.network.coef.T.copy()

    @property
    def intercept_(self) -> Array:
        return self._fitted().solution.network.intercept.copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _labels(self) -> Labels:
        labels = self._fitted().coding
        assert isinstance(labels, Labels)
        return labels

    def _read_targets(
        self, y: Any, n_rows: int, sample_weight: Any
    ) -> tuple[Array, Coding, Array | None]:
        y, labels = read_labels(y, n_rows)
        weights = read_sample_weight(sample_weight, n_rows)
        return y, labels, weigh_classes(weights, self.class_weight, y, labels)


class Regressor(RegressorMixin, Predictor):
    score = Predictor.score

    @property
    def coef_(self) -> Array:
        coef = self._fitted().solution.network.coef.T.copy()
        return coef[0] if self._responses().flat else coef

    @property
    def intercept_(self) -> Array | float:
        return self._responses().decode(self._fitted().solution.network.intercept[None])[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _responses(self) -> Responses:
        responses = self._fitted().coding
        assert isinstance(responses, Responses)
        return responses

    def _read_targets(
        self, y: Any, n_rows: int, sample_weight: Any
    ) -> tuple[Array, Coding, Array | None]:
        weights = read_sample_weight(sample_weight, n_rows)
        return *read_responses(y, n_rows, weights, centre=self.fit_intercept), weights
