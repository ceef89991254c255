"""Fits the stages of a cascade ELM."""
