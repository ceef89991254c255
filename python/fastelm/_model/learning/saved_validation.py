"""What a fit's judges found, for a stream that goes on from it without them."""

from dataclasses import dataclass

from ..._design.holdout import OutOfSample
from ..._input.targets import Coding, Labels
from ..._solvers.solution import Validation
from ..error_scale import ErrorScaleModel


@dataclass(frozen=True, eq=False)
class SavedValidation:
    coding: Coding
    found: Validation
    validation: str  # how the judges were held out
    error_scale: ErrorScaleModel | None = None

    def in_coding(self, coding: Coding, fixed_alpha: float | None) -> Validation:
        """For a model that may have gained or lost classes, and been given an alpha."""
        alpha, alphas, held = self.found
        assert held
        columns, signs, constants = coding.in_terms_of(self.coding)
        scores, targets = (
            signs * each[:, columns] + constants for each in (held.scores, held.targets)
        )
        held = OutOfSample(scores, targets, held.weights)
        if isinstance(coding, Labels) and not coding.multilabel and coding.width > 1:
            kept = targets.max(axis=1) > 0
            held = (
                OutOfSample(scores[kept], targets[kept], held.weights[kept]) if kept.any() else held
            )
        return (
            Validation(alpha, alphas, held)
            if fixed_alpha is None
            else Validation(fixed_alpha, None, held)
        )
