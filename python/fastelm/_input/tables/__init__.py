"""Reads the columns of frames and records: what kind each is, and what its cells mean."""
