"""Imports go one way, and the public names are the documented ones."""

import ast
import inspect
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import fastelm

PACKAGE = Path(fastelm.__file__).parent
# A part may import only those before it.
ORDER = [
    *("_types", "_extras", "_cpu", "_cuda", "_backend", "_config"),
    *("_input", "_features", "_statistics", "_solvers", "_kernels", "kernels"),
    *("_estimators", "_recipes", "_fit"),
    *("_io", "_onnx", "baselines", "datasets", "_compare", "plot", "__init__"),
]
# The methods `save` and `to_onnx` import their leaves when they are called.
HANDED_ON = {"_estimators/base.py": {"_io", "_onnx"}}


def parts_imported(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}".split(".")[1] for alias in node.names)


def test_imports_go_one_way():
    backwards = {}
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE)
        allowed = ORDER[: ORDER.index(name.parts[0].removesuffix(".py")) + 1]
        if later := set(parts_imported(path)) - set(allowed):
            backwards[name.as_posix()] = later
    assert backwards == HANDED_ON


def public_names(module):
    for name in module.__all__:
        yield name
        value = getattr(module, name)
        if inspect.isclass(value):
            ours = [cls for cls in value.__mro__ if cls.__module__.startswith("fastelm")]
            members = {member for cls in ours for member in vars(cls)}
            yield from (member for member in members if not re.match(r"_|set_\w+_request", member))
        if callable(value):
            yield from inspect.signature(value).parameters


@pytest.mark.parametrize(
    "module", [fastelm, fastelm.kernels, fastelm.baselines, fastelm.datasets, fastelm.plot]
)
def test_every_public_name_is_in_the_reference(module):
    reference = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8")
    quoted = set(re.findall(r"\w+", " ".join(re.findall("`([^`]+)`", reference))))
    assert set(public_names(module)) - quoted == set()
