"""The core stands by itself, and no two parts import each other."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import fslkit

PACKAGE = Path(fslkit.__file__).parent
BESIDE = ("analysis", "apply", "course", "viz", "cli")
CORE = [
    path
    for path in sorted(PACKAGE.rglob("*.py"))
    if path.relative_to(PACKAGE).parts[0] not in (*BESIDE, "__init__.py", "__main__.py")
]


def reached(source):
    """What a file takes from outside the core, by any route."""
    names, found = [], []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = ".".join(filter(None, ["fslkit" if node.level else "", node.module]))
            names += [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and node.value == "figures":
            found.append("figures/")
    for name in (name for name in names if name.startswith("fslkit.")):
        first = name.split(".")[1]
        home = fslkit._HOMES.get(first, first).split(".")[0]
        if home in BESIDE:
            found.append(name)
    return found


def test_the_core_takes_nothing_from_what_is_built_on_it():
    assert len(CORE) > 50
    assert {path.name: found for path in CORE if (found := reached(path.read_text(encoding="utf-8")))} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import fslkit.viz.style",
        "def f():\n from fslkit.apply.classifier.estimator import Classifier",
        "from fslkit import Lesson",
        "from fslkit.analysis.inspection import watch",
        "from .. import cli",
        "shipped('figures')",
    ],
)
def test_that_check_sees_each_route(source):
    assert len(reached(source)) == 1


def imports_of(path):
    """The kit's modules that a file imports, also within a function or for its types alone."""
    names = [
        f"{node.module}.{alias.name}"
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("fslkit")
        for alias in node.names
    ]
    return {name if name in MODULES else name.rpartition(".")[0] for name in names} - {"fslkit"}


MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


@pytest.mark.parametrize("depth", [2, 3, 9], ids=["packages", "their folders", "files"])
def test_the_imports_form_no_circle(depth):
    def part(name):
        """Its folder, or the module itself where that lies higher up."""
        return ".".join(name.split(".")[:depth])

    graph = {}
    for name, path in MODULES.items():
        if path.name != "__init__.py" or name == "fslkit.storage":  # the others only gather names
            graph.setdefault(part(name), set()).update({part(one) for one in imports_of(path)} - {part(name)})
    assert len(list(TopologicalSorter(graph).static_order())) > 20
