"""What all estimators share. They are dataclasses so that each parameter is declared once."""

import math
import os
import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from .._backend.devices import gpu_problem
from .._config import Config, read_resources
from .._input.encoding import Encoding
from .._io import model_file, version1
from .._io.archive import File
from .._model.export import to_onnx
from .._model.fit import fit_mapping
from .._model.learning.stream import Stream
from .._model.model import Method, apply
from .._model.preparing.reading import Data
from .._types import Array

version1.provide_pickled_names()  # a pickle names its estimator's class before any of those


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator):
    """Base class of every estimator, which holds the fitted state and saves and restores it.

    All that is fitted is in `_state`, which is replaced whole and never changed. So a method that
    reads it once needs no lock.
    """

    precision: str = "auto"
    scale: bool | str = "auto"
    memory_limit: int | str = "auto"
    device: str = "auto"
    n_jobs: int | None = None
    random_state: Any = None

    _family: ClassVar[str]
    _task: ClassVar[str | None] = None
    _files = frozenset[str]()  # the fingerprints of the files whose rows it has, for `merge`

    def save(self, path: File, *, statistics: bool | str = "auto") -> None:
        """Write the model to a path or binary file object, as an .npz that `fastelm.load` reads.

        A path gets the file whole or not at all. With `statistics` it also holds what `partial_fit`
        needs to go on. "auto" includes them if the model learned from a stream, or has
        ``keep_statistics=True``. A stream's include up to 4,096 of its rows, and "sums" leaves
        those out: the file can still be merged, and go on learning.
        """
        # A user's subclass is saved as the fastelm class that it derives from.
        saved_class = next(
            cls for cls in type(self).__mro__ if cls.__module__.startswith(__package__)
        )
        parameters = {name: getattr(self, name) for name in saved_class().get_params()}
        state = self._to_save(statistics)
        solved = None
        if isinstance(state, Stream) and state.summary.coding:
            solved = state.solved(read_resources(self))
        model_file.write_file(path, saved_class.__name__, parameters, state, solved, self._files)
        self._was_saved(state, statistics)

    def to_onnx(self, dtype: Any = "float32") -> Any:
        """Return the model as an ``onnx.ModelProto`` whose input "X" is float32, float64 or uint8.

        A classifier outputs "label", "probabilities" and "scores"; a regressor "prediction"; and a
        transformer "features". It needs ``pip install 'fastelm[onnx]'``.
        """
        return to_onnx(self._solved(), type(self).__name__, dtype)

    @property
    def n_features_in_(self) -> int:
        """Return the number of values in one row of X."""
        return math.prod(self._fitted().encoding.shape)

    @property
    def feature_names_in_(self) -> Array:
        """Return the names of the columns of X. Raise AttributeError if they had none."""
        encoding = self._fitted().encoding
        if not encoding.has_text_names:
            raise AttributeError("feature_names_in_ needs a fit on columns with names")
        return np.array(encoding.names, object)

    @property
    def precision_(self) -> str:
        """Return the precision of the hidden features: "int8", "float32" or "float64"."""
        return self._fitted().features.precision

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = self._family != "lrf"
        inputs.two_d_array = self._family != "lrf"
        inputs.three_d_array = self._family in ("lrf", "series")
        inputs.sparse = self._family not in ("lrf", "series")
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes to pickle, with the fitted state as the model file's fields."""
        attributes = self.__dict__.copy()
        attributes.pop("_locks", None)
        attributes.pop("_last_config", None)
        state = attributes.pop("_state", None)
        if state:
            attributes["_saved"] = model_file.VERSION, model_file.to_fields(state)
        return attributes

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickle of any format version."""
        attributes = dict(state)
        version1_state = attributes.pop("_state", None)
        version, fields = attributes.pop("_saved", (1, version1_state))
        super().__setstate__(attributes)
        if fields is not None:
            self._restore(model_file.Saved(type(self).__name__, attributes, version, fields))

    def _restore(self, saved: model_file.Saved) -> None:
        """Set the fitted state from saved fields. If its GPU is missing, warn and use "auto"."""
        self._state: Any = model_file.from_fields(saved, self._task)
        # A fitted model holds no GPU memory, so a copy of it can predict where there is none.
        if self.device == "cuda" and (problem := gpu_problem()):
            warnings.warn(f"This model now has device='auto', not 'cuda'. {problem}", stacklevel=3)
            self.device = "auto"

    def _start_afresh(self, learn: Callable[[Config], Any]) -> Self:
        """Swap in the state that `learn` returns, clear the record of files, and return self."""
        with self._writing():
            self._update(learn)
            self.__dict__.pop("_files", None)
        return self

    def _update(self, change: Callable[[Config], Any]) -> Self:
        """Swap in the state that `change` returns, under the writers' lock, and return self."""
        with self._writing():
            self._state = change(self._config())
        return self

    def _writing(self) -> AbstractContextManager[Any]:
        """Return the lock that lets one writer run at a time.

        Each process has its own, since a child of fork must not wait for a thread that it does not
        have.
        """
        locks = self.__dict__.setdefault("_locks", {})
        process = os.getpid()
        return locks.get(process) or locks.setdefault(process, threading.RLock())

    def _config(self) -> Config:
        """Check the parameters, and return them as a `Config`."""
        return Config.read(self, self._family, self._task)

    def _fitted(self) -> Any:
        """Return the fitted state, which may be an unsolved stream, or raise NotFittedError."""
        try:
            return self._state
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet: call fit first."
            raise NotFittedError(message) from None

    def _solved(self) -> Any:
        """Return the fitted state in a form that is ready to predict or transform."""
        return self._fitted()

    def _to_save(self, statistics: bool | str) -> Any:
        """Return the state that `save` writes. A transformer has no statistics to leave out."""
        return self._fitted()

    def _was_saved(self, state: Any, statistics: bool | str) -> None:
        """Take note that `save` has written this state. A transformer has nothing to note."""

    def _apply(self, method: Method, encoding: Encoding, X: Any) -> Any:
        """Read X with `encoding`, and return the result of a model's `method` on its rows."""
        return apply(method, encoding, X, read_resources(self), type(self).__name__)


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Base class of the transformers, which output a hidden layer's features."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the random weights, learn the input's scale, and return self.

        Only ``init="pairs"`` uses y.
        """
        return self._update(lambda config: fit_mapping(config, Data(X, y)))

    def transform(self, X: Any) -> Array:
        """Return the features of each row, in float64."""
        mapping = self._fitted()
        return self._apply(mapping.transform, mapping.encoding, X)

    @property
    def _n_features_out(self) -> int:
        """Return the number of features, which scikit-learn needs in order to name them."""
        return self._fitted().features.width
