"""Upgrades format version 2, which lacks only what version 3 added."""

from typing import Any


def upgrade(fields: Any) -> Any:
    """Return the fields in version 3, where a solution names its loss."""
    if not isinstance(fields, dict) or not isinstance(fields.get("solution"), dict):
        return fields
    loss = "squared" if fields["solution"].get("squared") is None else "log"
    blocks = fields.get("blocks")
    if isinstance(blocks, list) and any(map(_is_hinged, blocks)):
        loss = "hinge"
    return fields | {"solution": fields["solution"] | {"loss": loss}}


def _is_hinged(block: Any) -> bool:
    """Return whether a block's fields, which are still unchecked, mark it as of the hinge loss."""
    return isinstance(block, dict) and bool(block.get("hinged"))
