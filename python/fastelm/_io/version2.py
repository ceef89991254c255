"""Upgrades format version 2, which lacks only what version 3 added."""

from typing import Any


def upgrade(fields: Any) -> Any:
    """Return the fields in version 3, where a solution names its loss."""
    if not isinstance(fields, dict) or not isinstance(fields.get("solution"), dict):
        return fields
    loss = "squared" if fields["solution"].get("squared") is None else "log"
    return fields | {"solution": fields["solution"] | {"loss": loss}}
