"""The core stands by itself."""

import ast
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
        if home in BESIDE or f"fslkit.{first}" in fslkit._MODULES:
            found.append(name)
    return found


def test_the_core_takes_nothing_from_what_is_built_on_it():
    assert len(CORE) > 50
    assert {path.name: found for path in CORE if (found := reached(path.read_text(encoding="utf-8")))} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import fslkit.viz.style",
        "def f():\n from fslkit.apply.classifier import Classifier",
        "from fslkit import Lesson",
        "from fslkit.inspection import watch",
        "from .. import cli",
        "shipped('figures')",
    ],
)
def test_that_check_sees_each_route(source):
    assert len(reached(source)) == 1


def test_a_short_name_is_the_module_itself():
    from fslkit.inspection import watch

    from fslkit import ledger
    from fslkit.analysis import inspection

    assert watch is inspection.watch and ledger.__name__ == "fslkit.analysis.ledger"
