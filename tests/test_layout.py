"""Imports go one way, and the public names are the documented ones."""

import ast
import doctest
import graphlib
import inspect
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import fastelm

PACKAGE = Path(fastelm.__file__).parent
# A part may import only those before it.
ORDER = [
    *("_types", "_extras", "_docstrings", "_cpu", "_cuda", "_backend", "_installation"),
    *("_record", "_onnx", "_input", "_features", "_design", "_solvers", "_kernels", "kernels"),
    *("_config", "_model", "_io", "_estimators", "_fit"),
    *("baselines", "datasets", "_compare", "plot", "__init__"),
]
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
    for path in PACKAGE.rglob("*.py")
}


def imported_by(module):
    """Also inside functions, and for type checking."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for alias in node.names:
                options = f"{base}.{alias.name}", f"{base}.{alias.name}.__init__", base
                if found := next((name for name in options if name in MODULES), None):
                    yield found
                elif base != "fastelm":
                    yield f"{base}.__init__"


def test_imports_go_one_way():
    def rank(module):
        return ORDER.index(module.split(".")[1])

    pairs = [(module, used) for module in MODULES for used in imported_by(module)]
    assert len(pairs) > 300
    assert [(module, used) for module, used in pairs if rank(used) > rank(module)] == []


def test_no_import_circles():
    order = graphlib.TopologicalSorter({name: set(imported_by(name)) for name in MODULES})
    assert set(order.static_order()) == set(MODULES)


PUBLIC_CLASSES = [
    value
    for module in (fastelm, fastelm.baselines)
    for name in module.__all__
    if inspect.isclass(value := getattr(module, name))
]


@pytest.mark.parametrize("cls", PUBLIC_CLASSES)
def test_a_class_documents_its_parameters_attributes_and_an_example(cls):
    parameters, attributes = re.split("\nAttributes\n|\nExamples\n", cls.__doc__)[:2]
    for name, value in cls().get_params().items():
        default = re.escape(repr(value).replace("'", '"'))
        assert re.search(f"^{name} : .*, default={default}$", parameters, re.M)
    fitted = [name for name in dir(cls) if re.fullmatch(r"[a-z]\w*_", name) and hasattr(cls, name)]
    assert set(fitted) <= set(re.findall(r"^(\w+) : ", attributes, re.M))
    example = doctest.DocTestParser().get_doctest(cls.__doc__, {}, cls.__name__, None, 0)
    result = doctest.DocTestRunner().run(example)
    assert (result.failed, result.attempted > 1) == (0, True)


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
