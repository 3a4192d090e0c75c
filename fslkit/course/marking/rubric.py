"""What an assignment asks for, and how that is tested, as its notebook says."""

import re
from pathlib import Path
from typing import NamedTuple

from fslkit.course.notebook import NotebookNode, has_tag, read_notebook


class Check(NamedTuple):
    """A test cell, with its hidden lines. It earns all of its points or none."""

    part: str  # such as "part 2", from the heading above it
    grade_id: str
    points: float
    code: str
    answers: tuple[str, ...]  # the functions and classes that its part asks for

    def is_copied_in(self, cell: NotebookNode) -> bool:
        """Is this the student's copy of the test? A pasted one has lost its metadata, but not its text."""
        first_line = self.code.partition("\n")[0]
        return _notes(cell).get("grade_id") == self.grade_id or first_line in cell.source.splitlines()


class Rubric(NamedTuple):
    name: str
    title: str
    setup: str  # the imports and the data that the tests use
    checks: list[Check]

    @property
    def answers(self) -> list[str]:
        return sorted({name for check in self.checks for name in check.answers})


def read_rubric(path: Path) -> Rubric:
    cells = read_notebook(path).cells
    part, checks = "part 1", []
    answers: list[str] = []
    for cell in cells:
        notes = _notes(cell)
        if cell.cell_type != "code":
            if heading := re.match(r"## (Part \d+)", cell.source):
                part, answers = heading[1].lower(), []
        elif notes.get("solution"):
            answers += defined_names(cell.source)
        elif notes.get("grade"):
            checks.append(Check(part, notes["grade_id"], float(notes["points"]), cell.source, tuple(answers)))
    setup = "\n".join(cell.source for cell in cells if has_tag(cell, "setup"))
    return Rubric(path.stem, cells[0].source.partition("\n")[0], setup, checks)


def defined_names(text: str) -> list[str]:
    """The functions and classes at the top level. The text need not be valid Python."""
    return re.findall(r"(?m)^(?:def|class) +(\w+)", text)


def _notes(cell: NotebookNode) -> dict:
    return cell.metadata.get("nbgrader") or {}
