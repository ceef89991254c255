"""What all estimators share. They are dataclasses so that each parameter is declared once."""

import math
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from .._backend import Backend, open_backend
from .._backend.arrays import like
from .._backend.devices import gpu_problem
from .._backend.layers import PRECISIONS
from .._backend.threads import serial_blas
from .._features.base import Extent, FeatureMap
from .._features.sample import InputSample
from .._input import parameters
from .._input.memory import MemoryLimit
from .._input.rows import Rows
from .._input.schema import Schema
from .._types import Array


class Recipe(Protocol):
    """How to draw a feature map."""

    @property
    def extent(self) -> Extent: ...

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> FeatureMap: ...


class Fitted(Protocol):
    @property
    def schema(self) -> Schema: ...

    @property
    def features(self) -> FeatureMap: ...


State = TypeVar("State", bound=Fitted)


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator, Generic[State]):
    precision: str = "auto"
    scale: bool | str = "auto"
    memory_limit: int | str = "auto"
    device: str = "auto"
    n_jobs: int | None = None
    random_state: Any = None

    def save(self, path: str | os.PathLike[str], *, statistics: bool | str = "auto") -> None:
        """Write the fitted model to an .npz file that `fastelm.load` reads.

        The file appears whole or not at all, and holds no code. With `statistics` it also holds
        what `partial_fit` needs to go on, including a sample of the rows. "auto" includes them if
        the model learned from a stream, or has ``keep_statistics=True``.
        """
        from .._io.model_file import save

        save(self, self._state_to_save(statistics), path)

    def to_onnx(self, dtype: Any = "float32") -> Any:
        """The fitted model as an ``onnx.ModelProto``, whose input "X" is float32, float64 or uint8.

        A classifier outputs "label", "probabilities" and "scores"; a regressor "prediction"; and a
        transformer "features". It needs ``pip install 'fastelm[onnx]'``.
        """
        from .._onnx.export import to_onnx

        return to_onnx(self, dtype)

    @property
    def n_features_in_(self) -> int:
        return math.prod(self._mapped().schema.shape)

    @property
    def feature_names_in_(self) -> Array:
        schema = self._mapped().schema
        if not schema.has_text_names:
            raise AttributeError("feature_names_in_ needs a fit on columns with names")
        return np.array(schema.names, object)

    @property
    def precision_(self) -> str:
        return self._mapped().features.precision

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._leave_missing_gpu()

    def _leave_missing_gpu(self) -> None:
        """A fitted model holds no GPU memory, so a copy of it can predict where there is none."""
        if self.device == "cuda" and self.__sklearn_is_fitted__() and (problem := gpu_problem()):
            warnings.warn(f"This model now has device='auto', not 'cuda'. {problem}", stacklevel=3)
            self.device = "auto"

    def _recipe(self, shape: tuple[int, ...]) -> Recipe:
        raise NotImplementedError

    def _fitted(self) -> State:
        return self._mapped()

    def _state_to_save(self, statistics: bool | str) -> Any:
        return self._fitted()

    def _mapped(self) -> Any:
        """The state, which has a schema and features but may not be solved yet."""
        try:
            return self._state
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet: call fit first."
            raise NotFittedError(message) from None

    def _adopt(self, state: Fitted) -> Self:
        self._state = state
        return self

    def _open(self, X: Any) -> tuple[Backend, Rows]:
        return open_backend(self.device, X, self.n_jobs), X if isinstance(X, Rows) else Rows(X)

    def _open_like_fit(self, X: Any) -> tuple[Backend, Rows]:
        schema = self._mapped().schema
        backend, rows = self._open(X)
        return backend, schema.conform(rows, type(self).__name__)

    def _open_afresh(self, X: Any) -> tuple[Backend, Rows, Schema]:
        backend, rows = self._open(X)
        schema = Schema.of(rows)
        rows = schema.conform(rows, type(self).__name__)
        if self._compresses_tails():
            schema = schema.with_tails(rows)
            rows = rows.compressed(schema.tails)
        return backend, rows, schema

    def _apply(self, method: Callable[[Backend, Rows], Array], X: Any) -> Any:
        """``method`` of X's rows, as the kind of array that X is."""
        backend, rows = self._open_like_fit(X)
        if rows.partitions is not None:
            from .cluster import map_rows

            return map_rows(partial(self._apply, method), rows)
        self._memory(backend)
        return like(X, method(backend, rows))

    def _memory(self, backend: Backend) -> MemoryLimit:
        """Reads the limit, and has the backend size its tiles to suit."""
        memory = MemoryLimit.read(self.memory_limit)
        if memory.given:
            backend.fit_within(memory.given)
        return memory

    def _precision(self) -> str:
        return parameters.one_of("precision", self.precision, ("auto", *PRECISIONS))

    def _scales_inputs(self) -> bool:
        if isinstance(self.scale, str):
            return bool(parameters.one_of("scale", self.scale, ("auto", "robust")))
        return parameters.flag("scale", self.scale)

    def _compresses_tails(self) -> bool:
        return self._scales_inputs() and self.scale == "robust"


@dataclass(frozen=True, eq=False)
class Mapping:
    """A fitted transformer."""

    schema: Schema
    features: FeatureMap


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[Mapping]):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the random weights, and learn the input's scale."""
        backend, rows, schema = self._open_afresh(X)
        precision = "float64" if self._precision() == "auto" else self.precision
        recipe = self._recipe(rows.shape)
        extent = recipe.extent
        self._memory(backend).require(
            16 * extent.weights + 64 * extent.width, f"A layer of {extent.width:,} features"
        )
        with serial_blas():
            features = recipe.draw(backend, InputSample.of(backend, rows), precision)
        return self._adopt(Mapping(schema, features))

    def transform(self, X: Any) -> Array:
        """The features of each row, in float64."""
        return self._apply(self._mapped().features.transform, X)

    @property
    def _n_features_out(self) -> int:
        return self._mapped().features.width
