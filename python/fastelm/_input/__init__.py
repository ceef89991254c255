"""Checks what the caller gave, reads it a tile of rows at a time, and encodes its columns."""
