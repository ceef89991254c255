"""What every solver returns."""

from dataclasses import dataclass

from .._features.network import Network
from .system import OutOfSample


@dataclass(frozen=True, eq=False)
class Solution:
    network: Network
    alpha: float
    solver: str
    out_of_sample: OutOfSample
