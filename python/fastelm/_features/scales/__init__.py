"""Measures the scales of inputs and features, so that they can be standardised and rounded."""
