"""From tiles of features to the sums that a solve needs."""
