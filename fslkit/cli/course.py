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


def data(
    name: Annotated[str | None, Argument(help="The dataset to get. Leave it out to list them.")] = None,
    source: Annotated[Path | None, Option("--from", help="An archive or folder that you have.")] = None,
) -> None:
    """List the datasets, or get one."""
    from fslkit.data.cards import benchmark_names, card_names, load_card
    from fslkit.data.install import install, is_present
    from fslkit.storage import data_dir

    if source is not None and name not in benchmark_names():
        raise FslkitError(f"--from needs the name of a benchmark: {', '.join(card_names())}.")
    if name is None:
        print(f"Data folder: {data_dir()}\n{'airfields':<17}built in")
        for known in card_names():
            print(f"{known:<17}{'present' if is_present(known) else 'missing. ' + load_card(known).source}")
        return
    from fslkit.data.datasets import load_dataset

    if source is not None:
        install(load_card(name), source.expanduser().resolve())
    print(load_dataset(name, "paper"))
    if name in benchmark_names():
        card = load_card(name)
        print(f"Split: {card.split_status}\nTerms: {card.terms}\nCite: {card.citation}")
