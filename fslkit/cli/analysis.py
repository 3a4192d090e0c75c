"""Commands that ask questions about models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fslkit.cli import options
from fslkit.cli.reports import Reports
from fslkit.errors import FslkitError, check_count, check_name
from fslkit.models.catalogue import MODELS, run_folder
from fslkit.storage.outputs import check_apart, check_outputs

Out = Annotated[
    Path | None,
    Option(help="A folder for the runs, which several copies of the command can share. [default: the cache]"),
]
Figure = Annotated[Path | None, Option(metavar="FILE.png|.pdf|.svg", help="Draw the accuracies here.")]
MODEL_HELP = 'Methods or run folders. Settings for one go with it, in quotes: "grcd variant=M1".'


def compare(
    models: Annotated[list[str], Argument(metavar="MODEL...", help=MODEL_HELP)],
    dataset: options.Dataset = "auto",
    profile: options.Profile = "quick",
    seed: Annotated[
        list[int] | None, Option(help="A training seed. Repeat it. [default: 0, 1 and 2]")
    ] = None,
    shot: options.Shots = None,
    way: Annotated[int, Option(help="Classes in a test episode.")] = 5,
    query: options.Query = None,
    episodes: Annotated[int | None, Option(help="Test episodes. [default: the profile's]")] = None,
    split: options.Split = None,
    out: Out = None,
    table: options.Table = None,
    figure: Figure = None,
    json: options.Json = None,
    copy: options.Copy = "",
    changes: options.Changes = None,
    imports: options.Imports = None,
    bands: options.Bands = "",
    limits: options.Range = "",
    framing: options.Framing = "",
    force: options.Force = False,
) -> None:
    """Train methods with several seeds, test them on the same episodes, and pair each with the first."""
    part, lists = options.split(split)
    settings, load = (
        options.settings(changes),
        options.dataset(dataset, profile, bands, limits, framing, lists),
    )
    entrants = [_entrant(words) for words in models]
    options.import_files(imports)
    options.check_models([name for name, _ in entrants if name not in MODELS])
    names, own_settings = zip(*entrants)
    reports = Reports(table, figure, json, force)
    reports.check([*options.inputs(dataset, names, imports, [settings, *own_settings]), lists])
    from fslkit import compare

    test = {
        "out": out,
        "force": force,
        "split": part,
        "test_way": way,
        "test_query": query,
        "test_episodes": episodes,
    }
    reports.write(compare(entrants, load(), seed or [0, 1, 2], shot or [1, 5], **test | settings), copy)


def ablate(
    grid: Annotated[str, Argument(help="grcd, grcd-depths or rrnet.")],
    dataset: options.Dataset = "auto",
    profile: options.Profile = "quick",
    variant: Annotated[list[str] | None, Option(help="Repeat it for several. [default: all]")] = None,
    seed: Annotated[
        list[int] | None, Option(help="A training seed. Repeat it for several. [default: 0]")
    ] = None,
    shot: options.Shots = None,
    out: Out = None,
    table: options.Table = None,
    figure: Figure = None,
    json: options.Json = None,
    copy: options.Copy = "",
    changes: options.Changes = None,
    force: options.Force = False,
) -> None:
    """Compare the variants of a paper's ablation. Repeat the command to go on after an interruption."""
    from fslkit.analysis.grids import grid_variants

    settings, load = options.settings(changes), options.dataset(dataset, profile)
    variants = grid_variants(grid, variant or (), settings)
    reports = Reports(table, figure, json, force)
    reports.check(options.inputs(dataset, changes=[settings]))
    from fslkit import compare

    reports.write(
        compare(variants, load(), seed or [0], shot or [1, 5], out=out, force=force, **settings), copy
    )


def background(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders.")],
    dataset: Annotated[
        str, Option(help="airfields or cub, which say where their objects are.")
    ] = "airfields",
    profile: options.Profile = "quick",
    episodes: Annotated[int, Option(help="Each has five query pictures.")] = 40,
    split: Annotated[str, Option(help="test, or val for choosing settings.")] = "test",
    json: options.Json = None,
    force: options.Force = False,
) -> None:
    """Measure how much of each saliency map lies on the object, and what shuffling a model's gates costs."""
    check_name("split", split, ["train", "val", "test"])
    check_count(2, 100_000, episodes=episodes)
    load = options.dataset(dataset, profile)
    if missing := [run for run in runs if not run_folder(run).is_dir()]:
        raise FslkitError(f"{missing[0]} is not a folder. Give a folder made by `fslkit train`.")
    check_apart([json], options.inputs(dataset, runs))
    check_outputs([json], force)
    from fslkit import load_run
    from fslkit.analysis.background import background_records, share_table
    from fslkit.results import write_records

    images, loaded = getattr(load(), split), [load_run(run) for run in runs]
    if len({run.model.name for run in loaded}) < len(loaded):
        raise FslkitError("The table has a row for each model. Measure two runs of one model separately.")
    records = [record for run in loaded for record in background_records(run, images, episodes)]
    if json is not None:
        write_records(json, records, force)
    print(f"Mass on the object (%): {images.caption}\n{share_table(records).round(1).to_string()}")


def _entrant(words: str) -> tuple[str, dict[str, Any]]:
    """A name or a folder, and the KEY=VALUE words that follow it."""
    name, changes = words, list[str]()
    while not Path(name).expanduser().is_dir() and "=" in name.rpartition(" ")[2] and " " in name:
        name, _, change = name.rpartition(" ")
        changes.insert(0, change)
    return name.strip(), options.settings(changes, also=("transduction",))
