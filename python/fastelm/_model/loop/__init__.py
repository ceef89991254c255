"""Grows a model of a table in stages, for as long as the validation loss falls. See grow.py."""
