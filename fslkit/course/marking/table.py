"""The table of marks."""

import tempfile
from itertools import product
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from fslkit.apply.spreadsheet import ENCODING, as_text
from fslkit.course.assignments import assignments
from fslkit.course.marking.marks import Marks, marks_of
from fslkit.course.marking.replay import replay
from fslkit.course.marking.rubric import Rubric, read_rubric
from fslkit.course.marking.submissions import Student, read_students
from fslkit.errors import FslkitError
from fslkit.storage.outputs import check_apart, check_outputs, writing


def grade(submissions: Path, table: Path, force: bool = False) -> pd.DataFrame:
    """A row for each student and each assignment that anyone handed in. The submissions are only read."""
    check_apart([table], [submissions])
    check_outputs([table], force)
    rubrics = [read_rubric(path) for path in assignments()]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        students = read_students(submissions, Path(scratch), rubrics)
        rubrics = [one for one in rubrics if any(one.name in student.notebooks for student in students)]
        if not rubrics:
            notes = [f" {note}." for student in students for note in student.notes]
            raise FslkitError(f"{submissions} has no assignment in it.{''.join(notes[:3])}")
        jobs = tqdm(list(product(students, rubrics)), desc="Marking", leave=False, disable=None)
        rows = [_row(student, rubric) for student, rubric in jobs]
    parts = list(dict.fromkeys(check.part for rubric in rubrics for check in rubric.checks))
    marked = pd.DataFrame(rows, columns=["student", "assignment", "marks", "out of", "note", *parts, "file"])
    marked = marked.astype(dict.fromkeys(["marks", *parts], float))
    with writing(table, force) as temporary:
        marked.to_csv(temporary, index=False, encoding=ENCODING)
    return marked


def _row(student: Student, rubric: Rubric) -> dict[str, str | float | None]:
    paths = student.notebooks.get(rubric.name, [])
    names = {path: path.relative_to(student.folder).as_posix() for path in paths}
    file = ""
    if not paths:
        marks = Marks({}, ["not handed in"])
    elif len({path.read_bytes() for path in paths}) > 1:
        marks = Marks({}, [f"which one: {', '.join(names.values())}?"])
    else:  # of equal copies, one in a zip or a folder is the likelier to have the student's modules beside it
        path = max(paths, key=lambda path: len(path.parts))
        marks, file = marks_of(replay(path, rubric), rubric), names[path]
    return {
        "student": as_text(student.name),
        "assignment": rubric.name,
        "marks": marks.total,
        "out of": sum(check.points for check in rubric.checks),
        "note": as_text("; ".join([*marks.notes, *student.notes])),
        **marks.parts,
        "file": as_text(file),
    }
