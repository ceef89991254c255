"""`fastelm.load`."""

import os
from contextlib import nullcontext
from typing import Any

from .._io.archive import File
from .._io.model_file import read_file
from .._model.learning.operations import fingerprint
from .auto import AutoELMClassifier, AutoELMRegressor
from .cascade import CascadeELMClassifier, CascadeELMRegressor
from .elm import ELMClassifier, ELMRegressor, RandomFeatures
from .estimator import Estimator
from .lrf import LRFELMClassifier, LRFELMRegressor, LRFFeatures
from .series import SeriesELMClassifier, SeriesELMRegressor, SeriesFeatures

ESTIMATORS: dict[str, type[Estimator]] = {
    estimator_class.__name__: estimator_class
    for family in (
        (ELMClassifier, ELMRegressor, RandomFeatures),
        (CascadeELMClassifier, CascadeELMRegressor),
        (AutoELMClassifier, AutoELMRegressor),
        (SeriesELMClassifier, SeriesELMRegressor, SeriesFeatures),
        (LRFELMClassifier, LRFELMRegressor, LRFFeatures),
    )
    for estimator_class in family
}


def load(path: File) -> Any:
    """Read a model that its `save` method wrote.

    No code from the file runs. Raises ValueError if the file is damaged, is not a model, or is from
    a newer fastelm.

    Parameters
    ----------
    path : path or binary file object

    Examples
    --------
    >>> import io
    >>> import fastelm
    >>> fastelm.RandomFeatures(10).fit([[0], [1]]).save(file := io.BytesIO())
    >>> fastelm.load(io.BytesIO(file.getvalue())).n_neurons_
    10
    """
    is_path = isinstance(path, str | bytes | os.PathLike)
    with open(path, "rb") if is_path else nullcontext(path) as file:  # type: ignore[arg-type]
        try:
            saved = read_file(file)
            estimator = ESTIMATORS[saved.estimator](**saved.parameters)
            estimator._restore(saved)
            file_fingerprint = fingerprint(estimator._state)
            if file_fingerprint:
                estimator._files = frozenset({file_fingerprint, *saved.files})
        except (MemoryError, Warning):
            raise
        except Exception as error:  # damage can surface as nearly any exception of zipfile or json
            name = getattr(file, "name", "The file")
            raise ValueError(f"{name} is not a fastelm model that can be read: {error}") from error
    return estimator
