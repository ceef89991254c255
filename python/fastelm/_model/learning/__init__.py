"""Going on from a fit, or from nothing, as more rows come."""
