"""The first steps of a fit: from the caller's data to a `Workspace` of encoded rows."""
