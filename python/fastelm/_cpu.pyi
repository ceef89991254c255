from typing import Any

from numpy.typing import NDArray

from ._backend.layers import Geometry, Receptor
from ._backend.triangle import Triangle

_Array = NDArray[Any]

class Context:
    def __init__(self, threads: int, /) -> None: ...

class Layer:
    def encode(self, context: Context, inputs: _Array, out: _Array, /) -> bool: ...

WHY_NO_CUDA: str

def thread_limit() -> int: ...
def set_thread_limit(threads: int, /) -> None: ...
def runnable_kernels() -> list[str]: ...
def active_kernels() -> str: ...
def use_kernels(name: str, /) -> None: ...
def dense_layer(
    context: Context,
    code_bytes: int,
    weights: _Array,
    centre: _Array,
    input_gain: _Array,
    bias: _Array,
    offset: _Array,
    gain: _Array,
    activation: int,
    input_digits: int,
    weight_levels: int,
    normalises: bool,
    groups: int,
    /,
) -> Layer: ...
def draw_rows(context: Context, uniform: bool, seed: int, out: _Array, /) -> None: ...
def orthonormalise_rows(context: Context, rows: _Array, /) -> None: ...
def summarise_columns(context: Context, x: _Array, weights: _Array, out: _Array, /) -> None: ...
def survey_rows(
    context: Context, x: _Array, centre: _Array, gain: _Array, ends: _Array, out: _Array, /
) -> None: ...
def add_gram(
    context: Context, codes: _Array, side: _Array, weight: float, gram: Triangle, cross: _Array, /
) -> None: ...
def add_product(context: Context, codes: _Array, factors: _Array, total: _Array, /) -> None: ...
def sweep(
    context: Context,
    codes: _Array,
    factors: _Array,
    offsets: _Array,
    weights: _Array | None,
    weighted: _Array,
    total: _Array,
    /,
) -> None: ...
def add_moments(
    context: Context, codes: _Array, weights: _Array | None, total: _Array, /
) -> None: ...
def round_columns(context: Context, x: _Array, terms: _Array, out: _Array, /) -> bool: ...
def touch(context: Context, memory: _Array, /) -> None: ...
def assemble(
    context: Context,
    gram: Triangle,
    scale: _Array,
    u: _Array,
    v: _Array,
    ridge: float,
    out: Triangle,
    /,
) -> None: ...
def factorise(context: Context, matrix: Triangle, /) -> bool: ...
def substitute(context: Context, factor: Triangle, b: _Array, transposed: bool, /) -> None: ...
def update_qr(context: Context, r: _Array, rows: _Array, /) -> None: ...
def image_layer(
    context: Context,
    code_bytes: int,
    filters: _Array,
    geometry: Geometry,
    receptor: Receptor,
    centre: float,
    input_gain: float,
    offset: _Array,
    gain: _Array,
    weight_levels: int,
    margin: int,
    corners: tuple[tuple[int, int], ...],
    /,
) -> Layer: ...
def sqrt_pool(context: Context, maps: _Array, geometry: Geometry, out: _Array, /) -> None: ...
def orthogonalise(filters: _Array, /) -> None: ...
def ramp_layer(
    code_bytes: int, width: int, inputs: _Array, low: _Array, gain: _Array, top: float, /
) -> Layer: ...
def rule_layer(
    code_bytes: int,
    width: int,
    inputs: _Array,
    thresholds: _Array,
    parents: _Array,
    sides: _Array,
    top: int,
    /,
) -> Layer: ...

class Expansion:
    def __init__(self, columns: int, plain: list[int], flagged: list[int], /) -> None: ...
    def add_date(
        self,
        column: int,
        follows: int,
        earliest: float,
        latest: float,
        origin: float,
        cycles: list[int],
        /,
    ) -> None: ...
    def add_category(self, column: int, indicators: int, table: _Array, /) -> None: ...
    def expand(self, values: _Array, /) -> _Array: ...

def any_outside(x: _Array, ends: _Array, /) -> bool: ...
def explain_forest(context: Context, /, *arrays: _Array) -> None: ...
def bin_rows(context: Context, x: _Array, thresholds: _Array, bins: _Array, /) -> None: ...
def forest_layer(thresholds: _Array, splits: _Array, values: _Array, /) -> Layer: ...

class Boosters:
    def __init__(
        self,
        bins: _Array,
        link: int,
        targets: _Array,
        weights: _Array,
        scores: _Array,
        seed: int,
        /,
    ) -> None: ...
    def grow(self, context: Context, growth: tuple[float, ...], /, *arrays: _Array) -> None: ...

def explain_series(
    context: Context,
    series: _Array,
    is_step: _Array,
    filters: _Array,
    layouts: _Array,
    mixes: _Array,
    amounts: _Array,
    parts: _Array,
    /,
) -> None: ...
def series_layer(
    code_bytes: int,
    centre: _Array,
    input_gain: _Array,
    filters: _Array,
    layouts: _Array,
    mixes: _Array,
    offset: _Array,
    gain: _Array,
    most: float,
    /,
) -> Layer: ...

class OnlineRidge:
    def __init__(
        self,
        step: _Array,
        origin: _Array,
        has_intercept: bool,
        weight: float,
        alpha: float,
        penalty: float,
        lower: Triangle,
        rhs: _Array,
        coef: _Array,
        /,
    ) -> None: ...
    def learn(
        self,
        codes: _Array,
        targets: _Array,
        means: _Array,
        feature_means: _Array,
        weights: _Array,
        fading: float,
        tolerance: float,
        /,
    ) -> tuple[_Array, _Array] | None: ...

def descend(context: Context, /, *job: Any) -> None: ...
