"""Incremental learning: updating a fitted model, or an empty stream, as more rows arrive."""
