"""Builds the Parameters and Attributes sections of a class's docstring from shared entries."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def documented(*glossaries: str) -> Callable[[Class], Class]:
    """Lists each parameter of a class with its default, and each fitted attribute that it has.

    A glossary holds entries in NumPy's style. Later ones override earlier ones. The sections go
    before the docstring's Examples.
    """
    entries = {
        entry.partition(" :")[0]: entry
        for glossary in glossaries
        for entry in re.split(r"\n(?=\w)", inspect.cleandoc(glossary))
    }

    def document(cls: Class) -> Class:
        if not cls.__doc__:  # under python -OO
            return cls
        lines = ["Parameters", "----------"]
        for name, parameter in inspect.signature(cls).parameters.items():
            heading, *description = entries[name].split("\n")
            lines += [f"{heading}, default={parameter.default!r}".replace("'", '"'), *description]
        lines += ["", "Attributes", "----------"]
        # An attribute is a property, or one that `fit` sets and the class names in `_learns`.
        for name, entry in entries.items():
            if name.endswith("_") and (hasattr(cls, name) or name in getattr(cls, "_learns", ())):
                lines.append(entry)
        summary, examples = inspect.cleandoc(cls.__doc__).split("\nExamples\n")
        cls.__doc__ = "\n".join([summary, *lines, "", "Examples", examples])
        return cls

    return document
