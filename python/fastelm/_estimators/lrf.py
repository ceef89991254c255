"""LRF-ELM: the extreme learning machine with local receptive fields, for images."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from .._backend import Backend
from .._features.image import ImageRecipe, image_shape, read_geometry
from .._input import parameters
from .._input.rows import Rows
from .._input.schema import Schema
from .._input.views import AUGMENTS, view_count
from .._statistics.training import Job
from .._types import Array
from . import trials
from .base import Estimator, Transformer
from .model import Model
from .streaming import Streaming, StreamingPredictor
from .tasks import Classifier, Regressor

_LEAST_FEATURES, _MOST_FEATURES = 4096, 23_500  # a fit of the most takes about 5 GiB
_MOST_OPERATIONS = 1.8e14  # about five minutes on two cores


@dataclass(eq=False, repr=False, kw_only=True)
class ReceptiveFields(Estimator[Any]):
    n_filters: int | str = field(default=10, kw_only=False)
    filter_size: int = 5
    pool_size: int = 5
    pool_stride: int = 2
    padding: int | str = "valid"
    filters: str = "orthogonal"
    pooling: str = "sqrt"

    @property
    def filters_(self) -> Array:
        return self._mapped().features.layer.filters.copy()

    @property
    def n_filters_(self) -> int:
        return len(self._mapped().features.layer.filters)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.two_d_array = tags.input_tags.allow_nan = False
        tags.input_tags.three_d_array = True
        return tags

    def _recipe(self, shape: tuple[int, ...]) -> ImageRecipe:
        pooling = parameters.one_of("pooling", self.pooling, ("sqrt", "rectified"))
        automatic = parameters.is_auto(self.n_filters)
        count = 1 if automatic else self.n_filters
        sizes = count, self.filter_size, self.pool_size, self.pool_stride, self.padding
        recipe = ImageRecipe(
            geometry=read_geometry(image_shape(shape), *sizes).with_pooling(pooling),
            filters=parameters.one_of("filters", self.filters, ("orthogonal", "patches")),
            pooling=pooling,
            scale_inputs=self._scales_inputs(),
            seed=parameters.seed(self.random_state),
        )
        return recipe.with_width(_LEAST_FEATURES) if automatic else recipe


class LRFFeatures(ReceptiveFields, Transformer):
    """An LRF-ELM's hidden layer as a transformer. Features go by row, column, sign and filter.

    The parameters are those of `LRFELMClassifier`; ``precision="auto"`` means float64 here.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class ImagePredictor(ReceptiveFields, StreamingPredictor):
    augment: str | None = None

    _transformer = LRFFeatures

    @property
    def augment_(self) -> str | None:
        return self._mapped().schema.augment

    def _augment(self) -> str | None:
        if self.augment is None:
            return None
        return parameters.one_of("augment", self.augment, ("auto", *AUGMENTS))

    def _learn(self, job: Job, schema: Schema) -> Model:
        recipe, ridge, augment = self._recipe(job.rows.shape), self._ridge(), self._augment()
        if augment == "auto":
            self._plan(job, recipe, ridge)
            augment = trials.best_augment(job, recipe)
        if parameters.is_auto(self.n_filters):
            recipe = recipe.with_width(_affordable_width(job.augmented(augment), recipe))
        return self._train(job, replace(schema, augment=augment), recipe, ridge)

    def _second_pass(self) -> str | None:
        return "augment" if self._augment() == "auto" else super()._second_pass()

    def _prepared_from(self, backend: Backend, rows: Rows, schema: Schema) -> Streaming:
        return super()._prepared_from(backend, rows, replace(schema, augment=self._augment()))


def _affordable_width(job: Job, recipe: ImageRecipe) -> int:
    """A feature for each image, as far as time and memory allow."""
    images, half = job.rows.count // view_count(job.rows.augment), recipe.extent.operations / 2
    in_time = math.sqrt(half**2 + _MOST_OPERATIONS / job.rows.count) - half
    in_memory = math.sqrt(job.memory.bytes / 12)  # two triangles of float64, and room to work
    return int(max(min(images, in_time, in_memory, _MOST_FEATURES), _LEAST_FEATURES))


@dataclass(eq=False, repr=False, kw_only=True)
class LRFELMClassifier(ImagePredictor, Classifier):
    """Random filters, pooling and a ridge solve.

    X is (n, height, width) or (n, height, width, channels), uint8 or float. The parameters below
    are its own; it shares the rest, and its attributes, with `ELMClassifier`.

    Parameters
    ----------
    n_filters : int or "auto"
        "auto" gives about a feature for each image, from 4,096 to 23,500, and fewer of those if
        memory is short or the fit would be very long. On a stream it gives 4,096.
    filter_size : int
        The side of a filter, which spans all channels and moves one pixel at a time.
    pool_size, pool_stride : int
        The side of the pooling window, and how far it moves.
    padding : "valid", "same" or int
        The zeros around each filter's map when it is pooled: none, half an odd window, or so many.
    filters : "orthogonal" or "patches"
        Gaussian, then orthogonalised by SVD; or whitened patches of the training images, applied to
        patches whose contrast is normalised.
    pooling : "sqrt" or "rectified"
        ``√Σx²`` over the window; or the root of the mean of how far x exceeds a threshold, and the
        same for -x, which makes two features.
    augment : None, "flip", "shift", "both" or "auto"
        Also learn from mirrored or shifted views of each image, which makes 2, 5 or 6 times the
        rows. "auto" chooses among the first three by held-out error.

    Attributes
    ----------
    filters_ : (n_filters, filter_size, filter_size, channels)
    features_ : LRFFeatures
    n_filters_, augment_
        What "auto" resolved to.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class LRFELMRegressor(ImagePredictor, Regressor):
    """An LRF-ELM for one or several real targets. See `LRFELMClassifier`."""
