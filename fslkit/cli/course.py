"""Commands for taking or teaching the course."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from fslkit.cli import options
from fslkit.errors import FslkitError

WORDS = "[NOTEBOOK]... [-p NAME VALUE]..."
Repo = Annotated[str, Option(metavar="URL", help="Your git copy of fslkit, for Colab to install.")]


def run(
    words: Annotated[
        list[str] | None, Argument(metavar=WORDS, help="Lessons, as 01, papers, as P1, or .ipynb files.")
    ] = None,
    dataset: options.Dataset = "auto",
    profile: options.Profile = "quick",
    out: Annotated[Path, Option(help="Where the figures and executed notebooks go.")] = Path("out"),
    force: options.Force = False,
) -> None:
    """Run the lessons and the papers' notebooks, all by default, for their figures. -p sets a parameter."""
    from fslkit.course.runner import run_notebooks

    names, given, rest = [], dict[str, str](), list(words or [])
    while rest:  # Typer has no repeatable option of two values
        word = rest.pop(0)
        if word == "-p" and len(rest) >= 2:
            name, value, *rest = rest
            if given.setdefault(name, value) != value:
                raise FslkitError(f"{name} is set to {given[name]} and to {value}. Keep one.")
        elif word.startswith("-"):
            raise FslkitError(f"Cannot use {word} here. Parameters are set with -p NAME VALUE: see --help.")
        else:
            names.append(word)
    run_notebooks(names, {"dataset": dataset, "profile": profile} | given, out, force)


def notebooks(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the copies go.")],
    repo: Repo = "",
    student: Annotated[bool, Option("--student", help="Without solutions, answers and outputs.")] = False,
    force: options.Force = False,
) -> None:
    """Copy the lessons out of the package, with the papers' notebooks and the manual."""
    from fslkit.course.handout import copy_lessons

    print(f"Copied {copy_lessons(folder, repo, student, force)} lessons to {folder}.")


def lab(
    context: Context,
    folder: Annotated[
        Path, Option(exists=True, file_okay=False, help="A clone, or a folder from `fslkit notebooks`.")
    ] = Path(),
) -> None:
    """Open JupyterLab on the lessons and the manual. Further options go to JupyterLab."""
    from fslkit.course.lab import open_lab

    raise Exit(open_lab(folder, context.args))


def assignments(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the copies go.")],
    repo: Repo = "",
    force: options.Force = False,
) -> None:
    """Write the students' copies of the assignments, with the manual."""
    from fslkit.course.assignments import copy_assignments

    print(f"Copied {copy_assignments(folder, repo, force)} assignments to {folder}.")


def grade(
    submissions: Annotated[
        Path,
        Argument(exists=True, help="A folder or a zip, with a folder, zip or notebook for each student."),
    ],
    csv: Annotated[Path, Option(help="The table of marks.")] = Path("marks.csv"),
    force: options.Force = False,
) -> None:
    """Mark the assignments. This runs the students' code, with your rights."""
    from fslkit.course.marking.table import grade

    marks = grade(submissions, csv.expanduser(), force)
    print(marks.drop(columns=["note", "file"]).to_string(index=False, na_rep="-"))
    for row in marks[marks.note != ""].itertuples():
        print(f"{row.student}, {row.assignment}: {row.note}")
    print(f"Saved in {csv}.")
