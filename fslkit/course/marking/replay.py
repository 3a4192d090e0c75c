"""Run a student's own notebook, with our tests among its cells."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fslkit.course.marking.rubric import Check, Rubric
from fslkit.course.marking.session import TOO_SLOW, Error, KernelLost, new_session
from fslkit.course.notebook import NotebookNode, read_notebook


@dataclass
class Replay:
    cells: dict[int, NotebookNode]  # the student's, by their place in the notebook, from 1
    # How each test and each code cell ended. None means that it ran to its end at least once.
    checks: dict[Check, Error | None] = field(default_factory=dict)
    errors: dict[int, Error | None] = field(default_factory=dict)
    lost: str = ""  # why the replay ended early

    def passed(self, check: Check) -> bool:
        return check in self.checks and self.checks[check] is None


def replay(path: Path, rubric: Rubric) -> Replay:
    """It goes on after an error, as a student does, and stops once every test has passed."""
    found = Replay(dict(enumerate(read_notebook(path).cells, start=1)))
    place = "at its start"
    try:
        with new_session(path.parent) as session:
            for step in _steps(found.cells, rubric.checks):
                if isinstance(step, Check):
                    if _is_worth_a_try(step, found.checks):
                        place = f"in the test of {step.part}"
                        found.checks[step] = session.run(_test_code(step, rubric))
                    if all(map(found.passed, rubric.checks)):
                        break
                elif not _was_too_slow(found.errors.get(step)):
                    place = f"in cell {step}"
                    error = session.run(found.cells[step].source)
                    if step not in found.errors or found.errors[step]:
                        found.errors[step] = error
    except KernelLost as reason:
        found.lost = f"{reason} {place}"
    return found


def _steps(cells: dict[int, NotebookNode], checks: list[Check]) -> Iterator[int | Check]:
    """A notebook does not keep its whole history, so each test gets three chances."""
    code = [number for number, cell in cells.items() if cell.cell_type == "code"]
    # In its own place, since a later experiment may change an answer that was right.
    for number in code:
        yield number
        yield from (check for check in checks if check.is_copied_in(cells[number]))
    # At the end, for an answer or a helper that is below its test.
    yield from checks
    # After the cells have run again, in the order that their saved counts show.
    yield from sorted(code, key=lambda number: cells[number].get("execution_count") or 0)
    yield from checks


def _is_worth_a_try(check: Check, tried: dict[Check, Error | None]) -> bool:
    return check not in tried or not (tried[check] is None or _was_too_slow(tried[check]))


def _was_too_slow(error: Error | None) -> bool:
    return error is not None and error.kind == TOO_SLOW


def _test_code(check: Check, rubric: Rubric) -> str:
    call = f"run_test({rubric.setup!r}, {rubric.answers!r}, {check.code!r})"
    return f"from fslkit.course.marking.in_kernel import run_test; {call}"
