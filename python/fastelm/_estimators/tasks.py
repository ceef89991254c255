"""What classifiers and regressors each add to a predictor."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin

from .._backend import Backend
from .._backend.arrays import like
from .._input import parameters
from .._input.rows import Rows
from .._input.targets import Coding, Labels, Responses, read_labels, read_responses
from .._input.weights import read_sample_weight, weigh_classes
from .._solvers import calibration, intervals
from .._types import Array
from .predictors import Predictor
from .streaming import StreamingPredictor


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, StreamingPredictor):
    class_weight: Any = None

    _tolerates_rounding = True
    score = Predictor.score

    def decision_function(self, X: Any) -> Array:
        """Scores fitted to ±1: a column for each class, or for two classes a vector."""
        return self._apply(self._decision_function, X)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities, calibrated on out-of-sample scores of the training rows."""
        return self._apply(self._probabilities, X)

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

    def _decision_function(self, backend: Backend, rows: Rows) -> Array:
        scores = self._scores(backend, rows)
        return scores[:, 0] if self._labels().width == 1 else scores

    def _probabilities(self, backend: Backend, rows: Rows) -> Array:
        scores = self._scores(backend, rows)
        return calibration.probabilities(scores, self._fitted().slopes, self._labels())

    def _labels(self) -> Labels:
        labels = self._fitted().coding
        assert isinstance(labels, Labels)
        return labels

    def _read_targets(
        self, y: Any, n_rows: int, sample_weight: Any, *, whole: bool
    ) -> tuple[Array, Coding, Array | None]:
        y, labels = read_labels(y, n_rows)
        weights = read_sample_weight(sample_weight, n_rows, whole=whole)
        return y, labels, weigh_classes(weights, self.class_weight, y, labels, whole=whole)


class Regressor(RegressorMixin, StreamingPredictor):
    score = Predictor.score

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper bounds, each shaped like a prediction, that hold `coverage` of targets.

        That is on average over rows like the training rows, and for each output apart.
        """
        if not parameters.positive("coverage", coverage) < 1:
            raise ValueError(f"coverage must be between 0 and 1, not {coverage!r}")
        half = intervals.half_widths(self._fitted().solution.out_of_sample, coverage)
        half = like(X, half[0] if self._responses().flat else half)
        predicted = self.predict(X)
        return predicted - half, predicted + half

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
        self, y: Any, n_rows: int, sample_weight: Any, *, whole: bool
    ) -> tuple[Array, Coding, Array | None]:
        weights = read_sample_weight(sample_weight, n_rows, whole=whole)
        return *read_responses(y, n_rows, weights, centre=self.fit_intercept), weights
