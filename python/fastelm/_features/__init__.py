"""Feature maps: from a tile of rows to a tile of codes."""
