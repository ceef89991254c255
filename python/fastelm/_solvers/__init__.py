"""Minimise Σ wᵢ ‖yᵢ − intercept − hᵢ β‖² + alpha ‖β‖² over β and the intercept."""
