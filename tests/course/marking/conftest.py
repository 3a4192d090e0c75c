"""A tiny assignment, which needs no torch, and students' notebooks for it."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from fslkit.course.marking import table
from fslkit.course.marking.rubric import read_rubric


def code(source, **notes):
    return new_code_cell(source, metadata={"nbgrader": notes})


@pytest.fixture
def solved():
    """The cells of a student's copy with right answers, by name."""
    return {
        "title": new_markdown_cell("# Assignment 9: sums"),
        "setup": new_code_cell(
            "import math\nfrom random import Random as random", metadata={"tags": ["setup"]}
        ),
        "part 1": new_markdown_cell("## Part 1: twice"),
        "double": code("def double(x):\n    return 2 * x", solution=True, grade_id="double"),
        "test 1": code("assert double(2) == 4", grade=True, grade_id="double-test", points=4),
        "part 2": new_markdown_cell("## Part 2: roots"),
        "root": code("def root(x):\n    return math.sqrt(x)", solution=True, grade_id="root"),
        "test 2": code("assert root(4) == 2", grade=True, grade_id="root-test", points=6),
    }


@pytest.fixture
def save():
    def write(path, cells):
        path.parent.mkdir(parents=True, exist_ok=True)
        cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        nbformat.write(new_notebook(cells=cells), path)
        return path

    return write


@pytest.fixture
def rubric(solved, save, tmp_path, monkeypatch):
    """It is the only assignment, for `fslkit grade` too."""
    source = save(tmp_path / "source" / "A9.ipynb", solved.values())
    notebook = nbformat.read(source, 4)
    notebook.cells[4].source += "\nassert double(5) == 10, 'Five is off.'"
    notebook.cells[7].source += "\nx = random(0).random()\nassert abs(root(x * x) - x) < 1e-9"
    nbformat.write(notebook, source)
    monkeypatch.setattr(table, "assignments", lambda: [source])
    return read_rubric(source)
