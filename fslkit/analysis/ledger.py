"""The papers' published figures beside ours. Ours come from result records, and from nothing else."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from fslkit.data.cards import load_card
from fslkit.errors import FslkitError
from fslkit.models.registry import default_settings
from fslkit.results import Result, read_results
from fslkit.storage import shipped

METHODS = {"GRCD-Net": "grcd", "RR-Net": "rrnet", "BiFRN": "bifrn", "FRN": "frn", "ProtoNet": "protonet"}
BACKBONES = {"Swin-T": "swin", "Conv-4": "conv4", "ResNet-12": "resnet12"}
FROZEN = ("frozen-swin", "frozen-dinov2")
NOT_RUN = "not run"


def published(name: str = "accuracy") -> pd.DataFrame:
    """accuracy, ablations or cost: the papers' tables as they are printed, slips included."""
    return pd.read_csv(shipped("figures") / "published" / f"{name}.csv")


def records(*folders: str | Path) -> list[Result]:
    """The results that come with the kit, and those in the JSON files of further folders."""
    files = []
    for folder in [shipped("figures") / "records", *folders]:
        if not (found := sorted(Path(folder).expanduser().glob("*.json"))):
            raise FslkitError(f"{folder} is not a folder with result records. Write them with --json.")
        files += found
    return [result for file in files if _holds_results(file) for result in read_results(file)]


def _holds_results(file: Path) -> bool:
    content = json.loads(file.read_text(encoding="utf-8"))
    return isinstance(content, list) and all(isinstance(one, dict) and "correct" in one for one in content)


def _changed(facts: dict[str, Any]) -> dict[str, Any]:
    usual = default_settings(facts["model"])
    return {name: value for name, value in facts["settings"].items() if value != usual.get(name)}


def _images_seen(facts: dict[str, Any]) -> int:
    if "training" not in facts:
        return 0
    recipe = facts["training"]["recipe"]
    return (
        recipe["episodes"]
        * recipe["way"]
        * (recipe["shot"] + recipe["query"])
        * facts["training"]["processes"]
    )


def pick(results: Iterable[Result], model: str, backbone: str, dataset: str, shot: int) -> Result | None:
    """The record for one cell: the model as published, on test classes, and never a smoke run.

    Of several, the one with the most training and then the most test images. Accuracy plays no part.
    """

    def fits(facts: dict[str, Any]) -> bool:
        cell = [facts[name] for name in ("model", "dataset", "shot", "way", "split")]
        trained_on = facts.get("training", {}).get("dataset", dataset if model in FROZEN else None)
        return (
            cell == [model, dataset, shot, 5, "test"]
            and facts["profile"] != "smoke"
            and facts["query"] == load_card(dataset).query
            and trained_on == dataset
            and facts["settings"]["backbone"] == backbone
            and set(_changed(facts)) <= {"backbone"}
        )

    def rank(result: Result) -> tuple:
        facts = result.facts
        whole, original = not facts["partial"], "original" in facts.get("copy", "")
        seed = facts.get("training", {}).get("seed", 0)
        return _images_seen(facts), whole, facts["images"], original, facts["episodes"], -seed

    return max((result for result in results if fits(result.facts)), key=rank, default=None)


def _figure(result: Result | None) -> str:
    return f"{result.accuracy:.2f} ± {result.ci95:.2f}" + "*" * result.facts["partial"] if result else NOT_RUN


def cells(paper: str) -> pd.DataFrame:
    """The cells of a paper's tables that the kit can run. GRCD-Net's rivals had other recipes."""
    table = published()
    methods = ["GRCD-Net"] if paper == "GRCD-Net" else list(METHODS)
    return table[(table.paper == paper) & table.method.isin(methods)]


def comparison(paper: str, results: list[Result]) -> pd.DataFrame:
    """A row for each cell. A star marks a partial copy of the dataset."""
    rows = []
    for cell in cells(paper).itertuples():
        ours = pick(results, METHODS[cell.method], BACKBONES[cell.backbone], cell.dataset, cell.shot)
        row = {"method": f"{cell.method}, {cell.backbone}", "dataset": cell.dataset, "shot": cell.shot}
        row |= {"published": f"{cell.accuracy:.2f} ± {cell.ci95:.2f}", "ours": _figure(ours)}
        row["training"] = budget(ours) if ours else ""
        for model in FROZEN:
            backbone = model.removeprefix("frozen-")
            row[model] = _figure(pick(results, model, backbone, cell.dataset, cell.shot))
        rows.append(row)
    return pd.DataFrame(rows)


def budget(result: Result) -> str:
    if "training" not in result.facts:
        return "none"
    recipe, kept = (result.facts["training"][name] for name in ("recipe", "best_episode"))
    frozen = min(recipe["warmup"], recipe["episodes"])
    shape = f"{recipe['way']}-way {recipe['shot']}-shot {recipe['query']}-query"
    stages = f", {frozen} of them frozen" * (frozen > 0)
    return f"{recipe['episodes']} episodes, {shape}{stages}; kept episode {kept}"


def _dataset(facts: dict[str, Any]) -> list[str]:
    return ["--dataset", facts["dataset"].removeprefix("folder:")]


def command(result: Result) -> str:
    """What makes this record again."""
    facts, training = result.facts, result.facts.get("training")
    changes = _changed(facts) | (training["changes"] if training else {})
    settings = [word for name, value in changes.items() for word in ("--set", f"{name}={value}")]
    test = [*_dataset(facts), "--episodes", facts["episodes"], "--per-class", facts["per_class"]]
    test += ["--query", facts["query"]] + ["--shot", facts["shot"]] * (facts["shot"] not in (1, 5))
    test += ["--way", facts["way"]] * (facts["way"] != 5) + ["--seed", facts["seed"]] * (facts["seed"] != 0)
    if not training:
        return shlex.join(map(str, ["fslkit", "evaluate", facts["model"], *test, *settings]))
    train = [f"ACCELERATE_MIXED_PRECISION={training['precision']}"] * (training["precision"] != "no")
    train += ["fslkit", "train", facts["model"], *_dataset(training)]
    train += ["--profile", training["profile"], "--seed", training["seed"], "--out", "RUN", *settings]
    return " && ".join(shlex.join(map(str, words)) for words in (train, ["fslkit", "evaluate", "RUN", *test]))


def provenance(results: list[Result]) -> pd.DataFrame:
    """For each record in the comparisons: its copy of the data, its budget, its hardware and its command."""
    both = pd.concat([cells("GRCD-Net"), cells("RR-Net")])
    wanted = [
        (METHODS[cell.method], BACKBONES[cell.backbone], cell.dataset, cell.shot)
        for cell in both.itertuples()
    ]
    wanted += [(model, model.removeprefix("frozen-"), *cell[2:]) for cell in wanted for model in FROZEN]
    rows = []
    for result in filter(None, (pick(results, *cell) for cell in wanted)):
        facts = result.facts
        notes = ["partial"] * facts["partial"] + ["class list unconfirmed"] * (not facts["split_confirmed"])
        copy = ", ".join(filter(None, [facts.get("copy"), *notes, f"{facts['images']} test images"]))
        hardware = facts.get("training", facts)["environment"]["hardware"]
        rows.append([facts["model"], facts["dataset"], copy, budget(result), hardware, command(result)])
    columns = ["model", "dataset", "data copy", "training", "hardware", "command"]
    return pd.DataFrame(rows, columns=columns).drop_duplicates(ignore_index=True)
