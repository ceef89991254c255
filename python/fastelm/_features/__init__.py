"""Feature maps: from a tile of inputs to a tile of codes."""
