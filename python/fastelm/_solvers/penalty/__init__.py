"""Chooses alpha by the error on validation rows."""
