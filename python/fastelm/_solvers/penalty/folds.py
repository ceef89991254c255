"""Chooses a ridge's alpha on folds that the caller has fixed, and scores their rows."""

from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._design.design import Design
from ..._design.holdout import Split, ValidationRows
from ..._features.network import Network
from ..._types import Array
from ..solution import Validation
from ..systems.dual import Dual
from ..systems.primal import RoughPrimal
from ..systems.system import System
from .alpha import Search
from .paths import HeldOutPath, Path

_TRACE_PROBES = 6  # they count a hundred parameters to within six


class FoldFit(NamedTuple):
    """The alpha that suits all the folds, and the ridges that were fitted without each."""

    found: Validation  # with the scores of the folds' rows, in the order of the rows
    networks: list[Network]  # of the fit without each fold


class _FoldsPath(Path):
    """The paths of several folds, as one over all their rows."""

    reach = HeldOutPath.reach

    def __init__(self, paths: list[HeldOutPath], folds: list[Split]) -> None:
        rows = np.concatenate([fold.validation_rows.rows for fold in folds])
        counts = np.concatenate([np.asarray(fold.validation_rows.counts) for fold in folds])
        self._paths = paths
        self.order = np.argsort(rows)
        scored = ValidationRows(rows[self.order], counts[self.order])
        super().__init__(paths[0].system, paths[0].holdout, scored)

    def scores(self, alphas: Array, outputs: slice) -> Array:
        return np.concatenate([path.scores(alphas, outputs) for path in self._paths])[self.order]


def fit_folds(
    designs: list[Design], folds: list[Split], fit_intercept: bool, near: float | None = None
) -> FoldFit:
    """Fit a ridge without each fold in turn, and search for the alpha that suits them all.

    Each fold has a design of the same rows, which may be one that they share. The search starts
    `near` a given alpha. The designs keep their sums, for a solve on all their rows.
    """
    first = designs[0]
    if designs.count(first) > 1 and first.count >= first.features.width:
        _ = first.statistics  # each fold's sums are then these, less its own rows'

    with ExitStack() as stack:
        paths = []
        for design, fold in zip(designs, folds, strict=True):
            rest = stack.enter_context(design.without(fold.left_out))
            paths.append(
                HeldOutPath(_system(rest, fit_intercept), design.holdout, fold.validation_rows)
            )
        joined = _FoldsPath(paths, folds)
        if near is not None:
            joined.start = max(near, joined.system.min_alpha)
        validation = Search(joined, None).per_output()
        solutions = [path.solution(validation) for path in paths]
        scores = [path.fitted(solution) for path, solution in zip(paths, solutions, strict=True)]
        held = replace(joined.truth, scores=np.concatenate(scores)[joined.order])
        networks = [
            path.system.network(solution) for path, solution in zip(paths, solutions, strict=True)
        ]
        return FoldFit(validation._replace(held=held), networks)


def refit(design: Design, fit_intercept: bool, validation: Validation) -> Network | None:
    """Return the ridge on all the design's rows, or None if these alphas leave it singular."""
    system = _system(design, fit_intercept)
    solution = np.empty_like(system.rhs)
    for alpha, outputs in validation.by_alpha():
        factor = system.factorise(alpha)
        if factor is None:
            return None
        solution[:, outputs] = factor.solve(system.rhs[:, outputs])
    return system.network(solution)


def degrees_of_freedom(design: Design, fit_intercept: bool, alpha: float) -> float:
    """Estimate how many parameters a ridge on all the design's rows has in effect."""
    system = _system(design, fit_intercept)
    alpha = max(alpha, system.min_alpha)
    factor = system.factorise(alpha)
    if factor is None:
        return system.size
    probes = np.sign(system.backend.probes(system.size, _TRACE_PROBES))
    return system.size - alpha * float(factor.inverse_form(probes).mean())


def _system(design: Design, fit_intercept: bool) -> System:
    """Return the smaller of the design's primal and dual systems."""
    if design.count < design.features.width:
        return Dual(design, fit_intercept, design.features.width)
    return RoughPrimal(design, fit_intercept)
