"""Decides what a model that forecasts may make of the date that orders its rows."""
