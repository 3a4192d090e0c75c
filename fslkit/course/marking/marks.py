"""A replay -> its marks. A failed test earns 0 only if nothing suggests that it passed for the student."""

from collections.abc import Iterator
from typing import NamedTuple

from fslkit.course.marking.replay import Replay
from fslkit.course.marking.rubric import Check, Rubric, defined_names
from fslkit.course.marking.session import TOO_SLOW
from fslkit.course.notebook import NotebookNode

# Errors that say that the student had something which the marking lacks.
LACKS = {
    *("ImportError", "ModuleNotFoundError", "UsageError"),  # a package, a module or a %magic
    *("FileNotFoundError", "PermissionError", "OSError", "URLError"),  # a file, or the network
    "StdinNotImplementedError",  # a keyboard
}
BLANK = "NotImplementedError"


class Marks(NamedTuple):
    parts: dict[str, float | None]  # None where a person must look
    notes: list[str]

    @property
    def total(self) -> float | None:
        known = [marks for marks in self.parts.values() if marks is not None]
        return sum(known) if known and len(known) == len(self.parts) else None


def marks_of(replay: Replay, rubric: Rubric) -> Marks:
    failed = [check for check in rubric.checks if not replay.passed(check)]
    doubts = list(_doubts(replay, failed, rubric)) if failed else []
    parts: dict[str, float | None] = {}
    for part in dict.fromkeys(check.part for check in rubric.checks):
        earned = [check.points for check in rubric.checks if check.part == part and replay.passed(check)]
        parts[part] = None if doubts and any(check.part == part for check in failed) else float(sum(earned))
    notes = [f"no mark, since {' and '.join(dict.fromkeys(doubts[:3]))}"] if doubts else []
    for check in failed:
        if error := replay.checks.get(check):
            notes.append(f"{check.part}: {'not answered' if error.kind == BLANK else error}")
    return Marks(parts, list(dict.fromkeys(notes)))


def _doubts(replay: Replay, failed: list[Check], rubric: Rubric) -> Iterator[str]:
    """Each reason to think that these tests may have failed only here."""
    if replay.lost:
        yield replay.lost
    wanted = {name for check in failed for name in check.answers}
    for number, cell in replay.cells.items():
        answers = sorted(wanted.intersection(defined_names(cell.source)))
        if answers and cell.cell_type != "code":
            yield f"cell {number} has `{answers[0]}` as {cell.cell_type} text, which does not run"
        error = replay.errors.get(number)
        if error is None or error.kind in _saved_errors(cell):
            continue  # it ends as it did for the student
        may_hold_an_answer = bool(answers) or "%run" in cell.source
        if error.kind in LACKS or (may_hold_an_answer and error.kind != BLANK):
            yield f"cell {number} stops here ({error})"
        elif _ran_well(cell) and any(check.is_copied_in(cell) for check in failed):
            yield f"the test in cell {number} passed for the student, and fails here"
    for check in failed:
        if (error := replay.checks.get(check)) is None:
            continue
        if any(
            check.is_copied_in(cell) and error.kind in _saved_errors(cell) for cell in replay.cells.values()
        ):
            continue
        is_unanswered = any(f"'{name}'" in error.message for name in rubric.answers)
        if error.kind == TOO_SLOW:
            yield f"{check.part} ran out of time"
        elif error.kind in LACKS or (error.kind == "NameError" and not is_unanswered):
            yield f"{check.part} needs something that was not handed in"


def _saved_errors(cell: NotebookNode) -> list[str]:
    return [output.get("ename") for output in cell.get("outputs", []) if output.get("output_type") == "error"]


def _ran_well(cell: NotebookNode) -> bool:
    return bool(cell.get("execution_count")) and not _saved_errors(cell)
