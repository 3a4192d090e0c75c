"""Commands that train and test. Each checks its inputs, then its outputs, and only then loads torch."""

from itertools import product
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fslkit.cli import options
from fslkit.cli.reports import Reports
from fslkit.errors import FslkitError
from fslkit.storage.outputs import check_outputs


def train(
    model: Annotated[str, Argument(help="A method that trains: see `fslkit models`.")],
    dataset: options.Dataset = "auto",
    profile: options.Profile = "quick",
    seed: int = 0,
    out: Annotated[Path | None, Option(help="The run's folder. By default, one in the cache.")] = None,
    workers: options.Workers = None,
    changes: options.Changes = None,
    config: options.Config = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="RUN", help="Start from this run's weights.")
    ] = None,
    split: Annotated[
        Path | None, Option(metavar="FILE", help="Your own lists of classes, in JSON or TOML.")
    ] = None,
    log_with: options.LogWith = None,
    imports: options.Imports = None,
    bands: options.Bands = "",
    limits: options.Range = "",
    framing: options.Framing = "",
    force: options.Force = False,
) -> None:
    """Train a model. Repeat the command to resume a run, or with more `episodes` to extend one in --out."""
    settings = options.settings_in(config) | options.settings(changes)
    load = options.dataset(dataset, profile, bands, limits, framing, split)
    options.check_method(model, imports)
    from fslkit import train

    how = {"seed": seed, "out": out, "workers": workers, "start_from": start_from, "log_with": log_with}
    result = train(model, load(), force=force, **how | settings)
    print(f"{result}\nSaved in {result.folder}")


def evaluate(
    models: Annotated[list[str], Argument(metavar="MODEL_OR_RUN...", help="Frozen models or run folders.")],
    dataset: options.Dataset = "auto",
    way: options.Ways = None,
    shot: options.Shots = None,
    query: options.Query = None,
    episodes: Annotated[int | None, Option(help="[default: 600, or the runs' test_episodes]")] = None,
    seed: int = 0,
    split: options.Split = None,
    profile: Annotated[str, Option(help="paper uses every image. quick and smoke use fewer.")] = "paper",
    per_class: Annotated[int | None, Option(help="Use only the first so many images of a class.")] = None,
    transduction: Annotated[str, Option(help="Use the queries together: see `fslkit models`.")] = "",
    table: options.Table = None,
    json: options.Json = None,
    copy: options.Copy = "",
    changes: options.Changes = None,
    imports: options.Imports = None,
    bands: options.Bands = "",
    limits: options.Range = "",
    framing: options.Framing = "",
    force: options.Force = False,
) -> None:
    """Score models on the same episodes, with 95% intervals and paired differences."""
    part, lists = options.split(split)
    settings, load = (
        options.settings(changes),
        options.dataset(dataset, profile, bands, limits, framing, lists),
    )
    options.check_models(models, imports)
    reports = Reports(table, None, json, force)
    reports.check([*options.inputs(dataset, models, imports, [settings]), lists])
    from fslkit import evaluate, paired
    from fslkit.analysis.variants import as_variants, share_out
    from fslkit.data.episodes import check_episode
    from fslkit.results import write_results
    from fslkit.runs import Run, open_model

    images, shapes = getattr(load(), part), list(product(way or [5], shot or [1, 5]))
    images = images if per_class is None else images.first(per_class)
    for classes, count in shapes:
        check_episode(images, classes, count, images.query if query is None else query)
    variants = share_out(as_variants(list(dict.fromkeys(models))), settings)
    subjects = {label: open_model(one.model, **one.settings) for label, one in variants.items()}
    if episodes is None and profile == "paper":
        asked = [s.config["recipe"]["test_episodes"] for s in subjects.values() if isinstance(s, Run)]
        episodes = max([images.profile.test_episodes, *asked])
    results, labels = [], list(subjects)
    for classes, count in shapes:
        row = []
        for label, subject in subjects.items():
            result = evaluate(
                subject, images, classes, count, query, episodes, seed, transduction=transduction
            )
            row.append(result.named(label, copy))
            print(f"{label:<{max(map(len, labels))}}  {result}", flush=True)
        for label, result in zip(labels[1:], row[1:]):
            print(f"  {label} minus {labels[0]}: {paired(result, row[0])}")
        results += row
    if json is not None:
        write_results(json, results, force)
    if table is not None:
        from fslkit.analysis.comparison import Comparison

        against = {label: labels[:1] if label != labels[0] else [] for label in labels}
        by_way = [[one for one in results if one.facts["way"] == n] for n in dict.fromkeys(way or [5])]
        reports.write_table([Comparison(own, against) for own in by_way])


def reproduce(
    model: Annotated[str, Argument(help="grcd, rrnet, bifrn, frn, protonet, or any method that trains.")],
    dataset: options.Dataset,
    out: Annotated[Path, Option(help="The run's folder. Its result records go to results.json there.")],
    seed: int = 0,
    workers: options.Workers = None,
    changes: options.Changes = None,
    config: options.Config = None,
    log_with: options.LogWith = None,
    imports: options.Imports = None,
    force: options.Force = False,
) -> None:
    """Rerun a published cell: train with the paper's recipe, then test at 1 and 5 shots. It resumes."""
    load, records = options.dataset(dataset, "paper"), out.expanduser() / "results.json"
    options.check_method(model, imports)
    check_outputs([records], force)
    from accelerate import PartialState

    from fslkit.data.episodes import check_episode

    test = load().test
    check_episode(test, 5, 5, test.query)  # now, and not after hours of training
    train(model, dataset, "paper", seed, out, workers, changes, config, log_with=log_with, force=force)
    if PartialState().is_main_process:
        evaluate([str(out.expanduser().absolute())], dataset, json=records, force=force)


def outstanding(
    out: Annotated[
        Path | None, Option(help="A folder for the runs. Without it, the cells are listed.")
    ] = None,
    model: Annotated[list[str] | None, Option(help="Only this model's cells. Repeat for more.")] = None,
    backbone: Annotated[list[str] | None, Option(help="Only this backbone's cells. Repeat for more.")] = None,
    dataset: Annotated[list[str] | None, Option(help="Only this dataset's cells. Repeat for more.")] = None,
    seed: Annotated[list[int] | None, Option(help="A training seed. Repeat for more. [default: 0]")] = None,
    workers: options.Workers = None,
    force: options.Force = False,
) -> None:
    """`reproduce` each published cell that is still open. It resumes, and several copies can share --out."""
    from fslkit.analysis import ledger
    from fslkit.analysis.outstanding import outstanding
    from fslkit.analysis.sharing import claimed

    cells = outstanding(ledger.records(), model or (), backbone or (), dataset or (), seed or [0])
    by_name, failed, out = {cell.name: cell for cell in cells}, [], out and out.expanduser()
    for name in claimed(by_name, out, wait=False):
        cell = by_name[name]
        print(f"{cells.index(cell) + 1} of {len(cells)}: {cell}", flush=True)
        if out is None or (out / name / "results.json").exists():
            continue
        try:
            reproduce(
                cell.model,
                cell.dataset,
                out / name,
                cell.seed,
                workers,
                [f"backbone={cell.backbone}"],
                force=force,
            )
        except FslkitError as error:  # such as a dataset that must be fetched by hand
            print(f"Passed over: {error}")
            failed.append(name)
    if failed:
        raise FslkitError(f"Not done: {', '.join(failed)}. Mend the causes above, and repeat the command.")


def models(imports: options.Imports = None) -> None:
    """List the methods with their settings, the transductions, and the shipped weights."""
    options.import_files(imports)
    from fslkit.analysis import ledger
    from fslkit.models.catalogue import shipped_runs
    from fslkit.models.registry import MODELS, default_settings, method_of
    from fslkit.transduction.wrapper import TRANSDUCTIONS

    for name, entry in MODELS.items():
        about = (method_of(name).__doc__ or "").strip().partition("\n")[0]
        settings = " ".join(f"{key}={value}" for key, value in default_settings(name).items() if value != "")
        print(f"{name} ({'trains' if entry.trains else 'needs no training'})\n  {about}\n  {settings}")
    print(
        "timm:NAME (needs no training)\n  Prototypes on any timm model.\n\n"
        f"Transductions: {', '.join(TRANSDUCTIONS)}"
    )
    records = ledger.records()
    for name in shipped_runs():
        results = ledger.shipped_results(name, records)
        lines = [f"Trained for {ledger.budget(results[0])}", *map(repr, results), ledger.command(results[0])]
        print("", name, *(f"  {line}" for line in lines), sep="\n")
