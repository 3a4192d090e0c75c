"""Commands that train and measure."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fslkit.cli import options
from fslkit.errors import FslkitError, check_at_least, check_name


def train(
    model: Annotated[str, Argument(help="grcd, rrnet, bifrn, frn, protonet, matchingnet or relationnet.")],
    dataset: options.Dataset = "auto",
    profile: options.Profile = "quick",
    seed: int = 0,
    out: Annotated[Path | None, Option(help="The run's folder. By default, one in the cache.")] = None,
    workers: options.Workers = 0,
    changes: options.Changes = None,
    bands: options.Bands = "",
    limits: options.Range = "",
) -> None:
    """Train a model. Repeat the command to resume an interrupted run."""
    from fslkit import load_dataset, train

    settings, data = (
        options.settings(changes),
        load_dataset(dataset, profile, **options.reading(bands, limits)),
    )
    result = train(model, data, seed=seed, out=out, workers=workers, **settings)
    print(f"{result}\nSaved in {result.folder}")


def evaluate(
    models: Annotated[list[str], Argument(metavar="MODEL_OR_RUN...", help="Frozen models or run folders.")],
    dataset: options.Dataset = "auto",
    way: int = 5,
    shot: options.Shots = None,
    query: Annotated[int | None, Option(help="Queries a class. [default: the dataset's]")] = None,
    episodes: Annotated[int | None, Option(help="[default: 600, or the runs' test_episodes]")] = None,
    seed: int = 0,
    split: Annotated[str, Option(help="test, or val for choosing settings.")] = "test",
    profile: Annotated[str, Option(help="paper uses every image. quick and smoke use fewer.")] = "paper",
    per_class: Annotated[int | None, Option(help="Use only the first so many images of a class.")] = None,
    json: options.Json = None,
    copy: options.Copy = "",
    changes: options.Changes = None,
    bands: options.Bands = "",
    limits: options.Range = "",
) -> None:
    """Score models on the same episodes, with 95% intervals and paired differences."""
    from fslkit import evaluate, load_dataset, paired
    from fslkit.data.episodes import check_episode
    from fslkit.results import write_results
    from fslkit.runs import Run, open_model

    check_name("split", split, ["train", "val", "test"])
    images, shots = (
        getattr(load_dataset(dataset, profile, **options.reading(bands, limits)), split),
        shot or [1, 5],
    )
    images = images if per_class is None else images.first(per_class)
    for count in shots:
        check_episode(images, way, count, images.query if query is None else query)
    short = [name if name.startswith("timm:") else Path(name).resolve().name for name in models]
    labels = short if len(set(short)) == len(short) else models
    subjects = {label: open_model(name, **options.settings(changes)) for label, name in zip(labels, models)}
    if episodes is None and profile == "paper":
        asked = [s.config["recipe"]["test_episodes"] for s in subjects.values() if isinstance(s, Run)]
        episodes = max([images.profile.test_episodes, *asked])
    results, width = [], max(map(len, labels))
    for count in shots:
        row = []
        for label, subject in subjects.items():
            row.append(evaluate(subject, images, way, count, query, episodes, seed).named(label, copy=copy))
            print(f"{label:<{width}}  {row[-1]}", flush=True)
        for label, result in zip(list(subjects)[1:], row[1:]):
            print(f"  {label} minus {labels[0]}: {paired(result, row[0])}")
        results += row
    if json is not None:
        write_results(json, results)


def reproduce(
    model: Annotated[str, Argument(help="grcd, rrnet, bifrn, frn or protonet.")],
    dataset: options.Dataset,
    out: Annotated[Path, Option(help="The run's folder. Its result records go to results.json there.")],
    seed: int = 0,
    workers: options.Workers = 0,
    changes: options.Changes = None,
) -> None:
    """Rerun a published cell: train with the paper's recipe, then test at 1 and 5 shots. It resumes."""
    from accelerate import PartialState

    from fslkit import load_dataset
    from fslkit.data.episodes import check_episode

    test = load_dataset(dataset, "paper").test
    check_episode(test, 5, 5, test.query)  # now, and not after hours of training
    train(model, dataset, "paper", seed, out, workers, changes)
    if PartialState().is_main_process:
        evaluate([str(out.expanduser().absolute())], dataset, json=out.expanduser() / "results.json")


def ablate(
    grid: Annotated[str, Argument(help="grcd, grcd-depths or rrnet.")],
    dataset: options.Dataset = "auto",
    profile: options.Profile = "quick",
    variant: Annotated[list[str] | None, Option(help="Repeat it for several. [default: all]")] = None,
    seed: Annotated[
        list[int] | None, Option(help="A training seed. Repeat it for several. [default: 0]")
    ] = None,
    shot: options.Shots = None,
    json: options.Json = None,
    copy: options.Copy = "",
    changes: options.Changes = None,
) -> None:
    """Train and test a grid of variants. Repeat the command to go on after an interruption."""
    from fslkit import load_dataset
    from fslkit.analysis import ablations
    from fslkit.results import write_results

    data, shots = load_dataset(dataset, profile), shot or [1, 5]
    results = ablations.ablate(grid, data, variant or (), seed or [0], shots, **options.settings(changes))
    if json is not None:
        write_results(json, [result.named(result.facts["label"], copy=copy) for result in results])
    for count in shots:
        print(f"\n{data.test.caption}, 5-way {count}-shot")
        for table in (ablations.accuracies(results, count), ablations.effects(grid, results, count)):
            print(table.round(2).to_string(na_rep="-") if len(table) else "")


def background(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders.")],
    dataset: Annotated[
        str, Option(help="airfields or cub, which say where their objects are.")
    ] = "airfields",
    profile: options.Profile = "quick",
    episodes: Annotated[int, Option(help="Each has five query pictures.")] = 40,
    json: options.Json = None,
) -> None:
    """Measure how much of each saliency map lies on the object."""
    from fslkit import load_dataset, load_run
    from fslkit.analysis.background import background_records, share_table
    from fslkit.storage import write_json

    check_at_least(2, episodes=episodes)
    images, loaded = load_dataset(dataset, profile).test, [load_run(run) for run in runs]
    if len({run.model.name for run in loaded}) < len(loaded):
        raise FslkitError("The table has a row for each model. Measure two runs of one model separately.")
    records = [record for run in loaded for record in background_records(run, images, episodes)]
    if json is not None:
        write_json(json, records)
    print(f"Mass on the object (%): {images.caption}\n{share_table(records).round(1).to_string()}")
