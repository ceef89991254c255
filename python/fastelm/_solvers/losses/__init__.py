"""The loss functions, and the solvers for those that one ridge solve cannot minimise."""
