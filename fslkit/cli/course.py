"""Commands for taking or teaching the course."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fslkit.cli import options
from fslkit.errors import FslkitError

WORDS = "[NOTEBOOK]... [-p NAME VALUE]..."


def run(
    words: Annotated[
        list[str] | None, Argument(metavar=WORDS, help="Lessons, as 01, or .ipynb files.")
    ] = None,
    dataset: options.Dataset = "auto",
    profile: options.Profile = "quick",
    out: Annotated[Path, Option(help="Where the figures and executed notebooks go.")] = Path("out"),
) -> None:
    """Run the lessons, all by default, and write their figures. -p sets a notebook parameter."""
    from fslkit.course.runner import run_notebooks

    names, parameters, rest = [], {"dataset": dataset, "profile": profile}, list(words or [])
    while rest:  # Typer has no repeatable option of two values
        word = rest.pop(0)
        if word == "-p" and len(rest) >= 2:
            parameters[rest[0]], rest = rest[1], rest[2:]
        elif word.startswith("-"):
            raise FslkitError(f"Cannot use {word} here. Parameters are set with -p NAME VALUE: see --help.")
        else:
            names.append(word)
    run_notebooks(names, parameters, out)


def notebooks(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the copies go.")],
    repo: Annotated[str, Option(metavar="URL", help="Your git copy of fslkit, for Colab to install.")] = "",
    student: Annotated[bool, Option("--student", help="Remove the solutions and the outputs.")] = False,
) -> None:
    """Copy the lessons out of the package."""
    from fslkit.course.handout import copy_lessons

    print(f"Copied {copy_lessons(folder, repo, student)} lessons to {folder}.")
