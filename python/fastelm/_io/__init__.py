"""Fitted models to and from files and pickles. docs/model-file.md describes the formats."""
