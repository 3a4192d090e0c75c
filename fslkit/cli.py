"""The `fslkit` command. Each command imports what it needs, so that `--help` is instant."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fslkit.errors import FslkitError, check_name

if TYPE_CHECKING:
    from fslkit.models.base import FewShotModel
    from fslkit.runs import Run

app = typer.Typer(
    help="A course and reproduction kit for few-shot image classification.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
DatasetOption = Annotated[str, Option(help="auto, airfields, a benchmark, or a folder of class folders.")]
ProfileOption = Annotated[str, Option(help="smoke, quick or paper.")]
SetOption = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")]


def _pairs(items: list[str] | None) -> dict[str, str]:
    pairs = {}
    for item in items or []:
        key, equals, value = item.partition("=")
        if not equals:
            raise FslkitError(f"--set takes KEY=VALUE, not {item!r}.")
        if key in ("name", "data", "seed", "out", "workers", "pretrained"):
            raise FslkitError(f"{key} is not a setting. See --help for the command's own options.")
        pairs[key] = value
    return pairs


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[NOTEBOOK]... [-p NAME VALUE]...", help="Lessons (01, 01_episodes) or .ipynb files."
        ),
    ] = None,
    dataset: DatasetOption = "auto",
    profile: ProfileOption = "quick",
    out: Annotated[Path, Option(help="Where the figures and executed notebooks go.")] = Path("out"),
) -> None:
    """Run the lessons, all by default, and write their figures. -p sets a notebook parameter."""
    from fslkit.runner import run_notebooks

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


@app.command()
def data(
    name: Annotated[str | None, Argument(help="The dataset to get. Leave it out to list them.")] = None,
    source: Annotated[
        Path | None, Option("--from", help="An archive or folder that you already have.")
    ] = None,
) -> None:
    """List the datasets, or get one."""
    from fslkit.data.cards import card_names, load_card
    from fslkit.data.install import install, is_present
    from fslkit.storage import data_dir

    if source is not None and name not in card_names():
        raise FslkitError(f"--from needs the name of a benchmark: {', '.join(card_names())}.")
    if name is None:
        print(f"Data folder: {data_dir()}\n{'airfields':<12}built in")
        for known in card_names():
            print(f"{known:<12}{'present' if is_present(known) else 'missing. ' + load_card(known).source}")
        return
    from fslkit.data.datasets import load_dataset

    if source is not None:
        install(load_card(name), source.expanduser().resolve())
    print(load_dataset(name, "paper"))
    if name in card_names():
        card = load_card(name)
        print(f"Split: {card.split_status}\nTerms: {card.terms}\nCite: {card.citation}")


@app.command()
def train(
    model: Annotated[str, Argument(help="grcd, rrnet, bifrn, frn, protonet, matchingnet or relationnet.")],
    dataset: DatasetOption = "auto",
    profile: ProfileOption = "quick",
    seed: int = 0,
    out: Annotated[Path | None, Option(help="The run's folder. By default, one in the cache.")] = None,
    workers: Annotated[int, Option(help="Processes that load images.")] = 0,
    changes: SetOption = None,
) -> None:
    """Train a model. Repeat the command to resume an interrupted run."""
    from fslkit import load_dataset, train

    settings = _pairs(changes)
    result = train(model, load_dataset(dataset, profile), seed=seed, out=out, workers=workers, **settings)
    print(f"{result}\nSaved in {result.folder}")


def _open(name: str, changes: dict[str, str]) -> "FewShotModel | Run":
    """A model that needs no training, one as it is before training (grcd-untrained), or a run's folder."""
    from fslkit import build, load_run
    from fslkit.models.registry import MODELS, lookup

    if name.startswith("timm:") or (name in MODELS and not lookup(name).trains):
        return build(name, **changes)
    if name.removesuffix("-untrained") in MODELS and name.endswith("-untrained"):
        return build(name.removesuffix("-untrained"), **changes)
    if Path(name).expanduser().is_dir():
        if changes:
            raise FslkitError(
                "--set changes only models that need no training. A run keeps its own settings."
            )
        return load_run(name)
    check_name("model or run folder", name, [*MODELS, "timm:NAME"])
    raise FslkitError(f"{name} must be trained first: `fslkit train {name} --out RUN`, then evaluate RUN.")


@app.command()
def evaluate(
    models: Annotated[list[str], Argument(metavar="MODEL_OR_RUN...", help="Frozen models or run folders.")],
    dataset: DatasetOption = "auto",
    way: int = 5,
    shot: Annotated[list[int] | None, Option(help="Repeat it for several. [default: 1 and 5]")] = None,
    query: Annotated[int | None, Option(help="Queries a class. [default: the dataset's]")] = None,
    episodes: Annotated[int | None, Option(help="[default: 600, or the runs' test_episodes]")] = None,
    seed: int = 0,
    split: Annotated[str, Option(help="test, or val for choosing settings.")] = "test",
    profile: Annotated[str, Option(help="paper uses every image. quick and smoke use fewer.")] = "paper",
    json: Annotated[Path | None, Option(help="Write the result records here.")] = None,
    changes: SetOption = None,
) -> None:
    """Score models on the same episodes, with 95% intervals and paired differences."""
    from fslkit import evaluate, load_dataset, paired
    from fslkit.data.episodes import check_episode
    from fslkit.results import write_results
    from fslkit.runs import Run

    check_name("split", split, ["train", "val", "test"])
    if json is not None and json.is_dir():
        raise FslkitError(f"--json needs a file name, and {json} is a folder.")
    images, shots = getattr(load_dataset(dataset, profile), split), shot or [1, 5]
    for count in shots:
        check_episode(images, way, count, images.query if query is None else query)
    short = [name if name.startswith("timm:") else Path(name).resolve().name for name in models]
    labels = short if len(set(short)) == len(short) else models
    subjects = {label: _open(name, _pairs(changes)) for label, name in zip(labels, models)}
    if episodes is None and profile == "paper":
        asked = [s.config["recipe"]["test_episodes"] for s in subjects.values() if isinstance(s, Run)]
        episodes = max([images.profile.test_episodes, *asked])
    results, width = [], max(map(len, labels))
    for count in shots:
        row = []
        for label, subject in subjects.items():
            row.append(evaluate(subject, images, way, count, query, episodes, seed).named(label))
            print(f"{label:<{width}}  {row[-1]}", flush=True)
        for label, result in zip(list(subjects)[1:], row[1:]):
            print(f"  {label} minus {labels[0]}: {paired(result, row[0])}")
        results += row
    if json is not None:
        write_results(json, results)


def main() -> None:
    try:
        app(prog_name="fslkit")
    except (FslkitError, OSError) as error:
        sys.exit(f"Error: {error}")
