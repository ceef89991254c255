"""Turns the scores of validation rows into probabilities, intervals and quantiles."""
