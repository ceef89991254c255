"""Builds the Parameters and Attributes sections of a docstring from shared entries."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])


def documented(*glossaries: str) -> Callable[[Documented], Documented]:
    """Return a decorator that adds Parameters and Attributes sections to a docstring.

    They list each parameter with its default, and for a class, each fitted attribute that it has. A
    glossary holds entries in NumPy's style. Later ones override earlier ones. The sections go
    before the docstring's Returns or Examples.
    """
    entries = {
        entry.partition(" :")[0]: entry
        for glossary in glossaries
        for entry in re.split(r"\n(?=\w)", inspect.cleandoc(glossary))
    }

    def document(owner: Documented) -> Documented:
        """Insert the sections into the docstring of a class or function, and return it."""
        if not owner.__doc__:  # under python -OO
            return owner
        lines = ["Parameters", "----------"]
        for name, parameter in inspect.signature(owner).parameters.items():
            heading, *description = entries[name].split("\n")
            if parameter.default is not parameter.empty:
                heading += f", default={parameter.default!r}".replace("'", '"')
            lines += [heading, *description]
        # An attribute is a property, or one that `fit` sets and the class names in `_learns`.
        learned = getattr(owner, "_learns", ())
        fitted = [
            name
            for name in entries
            if name.endswith("_") and (hasattr(owner, name) or name in learned)
        ]
        if fitted:
            lines += ["", "Attributes", "----------", *map(entries.__getitem__, fitted)]
        text = inspect.cleandoc(owner.__doc__)
        summary, rest = re.split(r"\n(?=Returns\n|Examples\n)", text, maxsplit=1)
        owner.__doc__ = "\n".join([summary, *lines, "", rest])
        return owner

    return document
