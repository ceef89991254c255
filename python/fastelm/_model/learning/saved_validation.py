"""A fit's validation results, for a stream that continues from it without the validation rows."""

from dataclasses import dataclass

from ..._design.holdout import OutOfSample
from ..._input.targets import Coding
from ..._solvers.solution import Validation
from ..error_scale import ErrorScaleModel


@dataclass(frozen=True, eq=False)
class SavedValidation:
    """The alpha and out-of-sample scores of a fit, with the coding that those scores are in."""

    coding: Coding
    found: Validation
    validation: str  # how the validation rows were held out
    error_scale: ErrorScaleModel | None = None

    def in_coding(self, coding: Coding, fixed_alpha: float | None) -> Validation:
        """Return the results in another coding, which may have gained or lost classes.

        A `fixed_alpha` replaces the saved alpha.
        """
        alpha, alphas, held = self.found
        assert held
        columns, signs, constants = coding.conversion_from(self.coding)
        scores = signs * held.scores[:, columns] + constants
        targets = signs * held.targets[:, columns] + constants
        held = OutOfSample(scores, targets, held.weights)
        if coding.outputs_compete:
            has_class = targets.max(axis=1) > 0  # false for the rows of a class that was lost
            if has_class.any():
                held = OutOfSample(scores[has_class], targets[has_class], held.weights[has_class])
        if fixed_alpha is not None:
            return Validation(fixed_alpha, None, held)
        return Validation(alpha, alphas, held)
