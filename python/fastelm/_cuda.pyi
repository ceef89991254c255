from ._backend.layers import Geometry, Receptor
from ._types import DeviceArray as _Array

def draw_rows(stream: int, uniform: bool, seed: int, out: _Array, /) -> None: ...
def read_rows(
    stream: int,
    x: _Array,
    centre: _Array,
    gain: _Array,
    digits: int,
    levels: int,
    normalises: bool,
    lines: _Array,
    units: _Array,
    refused: _Array,
    /,
) -> None: ...
def activate(
    stream: int,
    sums: _Array,
    digits: int,
    units: _Array,
    neurons: _Array,
    activation: int,
    out: _Array,
    /,
) -> None: ...
def read_images(
    stream: int,
    images: _Array,
    centre: float,
    gain: float,
    pixels: _Array,
    scales: _Array,
    refused: _Array,
    /,
) -> None: ...
def scale_patches(
    stream: int, geometry: Geometry, floor: float, pixels: _Array, scales: _Array, out: _Array, /
) -> None: ...
def convolve_and_pool(
    stream: int,
    geometry: Geometry,
    receptor: Receptor,
    pixels: _Array,
    patches: _Array,
    filters: _Array,
    units: _Array,
    coding: _Array,
    pooled: _Array,
    out: _Array,
    /,
) -> None: ...
def sqrt_pool(stream: int, maps: _Array, geometry: Geometry, out: _Array, /) -> None: ...
def pack(stream: int, source: _Array, out: _Array, /) -> None: ...
def accumulate(stream: int, sums: _Array, weight: float, total: _Array, /) -> None: ...
def add_product(
    stream: int, codes: _Array, factors: _Array, weight: float, squared: bool, sums: _Array, /
) -> None: ...
def mirror(stream: int, square: _Array, /) -> None: ...
def survey_rows(
    stream: int, x: _Array, scaling: _Array, lows: _Array, highs: _Array, distances: _Array, /
) -> None: ...
def assemble(stream: int, gram: _Array, terms: _Array, ridge: float, out: _Array, /) -> None: ...
