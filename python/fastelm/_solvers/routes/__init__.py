"""The ways to solve a ridge problem. `Ridge` takes the quickest one that fits in memory."""
