"""LRF-ELM: the extreme learning machine with local receptive fields, for images."""

from dataclasses import dataclass, field
from typing import Any

from .._features.image import ImageRecipe, image_shape, read_geometry
from .._input import parameters
from .._types import Array
from .base import Estimator, Transformer
from .tasks import Classifier, Regressor


@dataclass(eq=False, repr=False, kw_only=True)
class ReceptiveFields(Estimator[Any]):
    n_filters: int = field(default=10, kw_only=False)
    filter_size: int = 5
    pool_size: int = 5
    pool_stride: int = 2
    padding: int | str = "valid"
    filters: str = "orthogonal"
    pooling: str = "sqrt"

    @property
    def filters_(self) -> Array:
        return self._mapped().features.layer.filters.copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.two_d_array = tags.input_tags.allow_nan = False
        tags.input_tags.three_d_array = True
        return tags

    def _recipe(self, shape: tuple[int, ...]) -> ImageRecipe:
        parameters.one_of("filters", self.filters, ("orthogonal",))
        sizes = self.n_filters, self.filter_size, self.pool_size, self.pool_stride, self.padding
        return ImageRecipe(
            geometry=read_geometry(image_shape(shape), *sizes),
            pooling=parameters.one_of("pooling", self.pooling, ("sqrt",)),
            scale_inputs=self._scales_inputs(),
            seed=parameters.seed(self.random_state),
        )


class LRFFeatures(ReceptiveFields, Transformer):
    """An LRF-ELM's hidden layer as a transformer. Features go by row, then column, then filter.

    The parameters are those of `LRFELMClassifier`; ``precision="auto"`` means float64 here.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class LRFELMClassifier(ReceptiveFields, Classifier):
    """Random filters, square-root pooling and a ridge solve.

    X is (n, height, width) or (n, height, width, channels), uint8 or float. The parameters below
    are its own; it shares the rest, and its attributes, with `ELMClassifier`.

    Parameters
    ----------
    n_filters : int
    filter_size : int
        The side of a filter, which spans all channels and moves one pixel at a time.
    pool_size, pool_stride : int
        The side of the pooling window, and how far it moves.
    padding : "valid", "same" or int
        The zeros around each filter's map when it is pooled: none, half an odd window, or so many.
    filters : "orthogonal"
        Gaussian, then orthogonalised by SVD.
    pooling : "sqrt"
        ``√Σx²`` over the window.

    Attributes
    ----------
    filters_ : (n_filters, filter_size, filter_size, channels)
    features_ : LRFFeatures
    """

    _transformer = LRFFeatures


@dataclass(eq=False, repr=False, kw_only=True)
class LRFELMRegressor(ReceptiveFields, Regressor):
    """An LRF-ELM for one or several real targets. See `LRFELMClassifier`."""

    _transformer = LRFFeatures
