"""From a `Config` and data to a fitted model, which never changes. Start at fit.py."""
