"""Imports go one way, and the public names are documented."""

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
    *("_types", "_copying", "_extras", "_docstrings", "_cpu", "_cuda", "_backend", "_installation"),
    *(
        "_settings",
        "_record",
        "_onnx",
        "_input",
        "_features",
        "_design",
        "_solvers",
        "_kernels",
        "kernels",
    ),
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
def test_a_class_documents_its_defaults_attributes_and_methods(cls):
    parameters, attributes = re.split("\nAttributes\n|\nExamples\n", cls.__doc__)[:2]
    for name, value in cls().get_params().items():
        default = re.escape(repr(value).replace("'", '"'))
        assert re.search(f"^{name} : .*, default={default}$", parameters, re.M)
    fitted = [name for name in dir(cls) if re.fullmatch(r"[a-z]\w*_", name) and hasattr(cls, name)]
    assert set(fitted) <= set(re.findall(r"^(\w+) : ", attributes, re.M))
    assert all(
        method.__doc__
        for _, method in inspect.getmembers(cls, inspect.isfunction)
        if is_public(method)
    )


def is_public(method):
    return method.__module__.startswith("fastelm") and not re.match(
        r"_|set_\w+_request", method.__name__
    )


PUBLIC = [
    value
    for module in (fastelm, fastelm.kernels, fastelm.baselines, fastelm.datasets, fastelm.plot)
    for name in module.__all__
    if callable(value := getattr(module, name))
]


@pytest.mark.parametrize("value", PUBLIC)
def test_every_parameter_is_documented_and_the_example_runs(value):
    from matplotlib import pyplot

    documented = re.findall(r"^\W*(\w+) : ", value.__doc__, re.M)
    assert set(inspect.signature(value).parameters) <= set(documented)
    example = doctest.DocTestParser().get_doctest(value.__doc__, {}, value.__name__, None, 0)
    result = doctest.DocTestRunner().run(example)
    pyplot.close("all")
    assert (result.failed, result.attempted > 1) == (0, True)


def test_the_reference_has_every_class_and_function():
    reference = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8")
    assert set(re.findall(r":: fastelm\.(\w+)", reference)) == set(fastelm.__all__) - {
        "__version__"
    }
