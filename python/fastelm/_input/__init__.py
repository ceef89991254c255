"""Checks what the caller gave, and hands it on a tile of rows at a time."""
