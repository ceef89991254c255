"""Explains a fitted model: contributions, gradients and importances."""
