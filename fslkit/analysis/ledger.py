"""The papers' published figures beside ours. Ours come from result records, and from nothing else."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from fslkit.analysis.tables import Estimate
from fslkit.data.benchmarks.cards import benchmark_names, load_card
from fslkit.data.benchmarks.copies import ORIGINAL
from fslkit.data.benchmarks.names import dataset_names
from fslkit.errors import FslkitError
from fslkit.models.catalogue import FROM_SCRATCH, lookup, run_folder
from fslkit.models.registry import OWN, choose_settings, default_settings
from fslkit.profiles import PROFILES
from fslkit.records import Config, Facts, Training, read_json
from fslkit.results import Result, read_results
from fslkit.storage import shipped

METHODS = {"GRCD-Net": "grcd", "RR-Net": "rrnet", "BiFRN": "bifrn", "FRN": "frn", "ProtoNet": "protonet"}
BACKBONES = {"Swin-T": "swin", "Conv-4": "conv4", "ResNet-12": "resnet12"}
FROZEN = ("frozen-swin", "frozen-dinov2")
NOT_RUN = "not run"
EASIER_IF_CROPPED = ("dogs",)  # a dog is a small part of many photos, so a cropped copy is another task


def published(name: str = "accuracy") -> pd.DataFrame:
    """accuracy, ablations, cost or omniglot: the papers' tables as they are printed, slips included."""
    return pd.read_csv(shipped("figures") / "published" / f"{name}.csv")


def records(*folders: str | Path) -> list[Result]:
    """The results that come with the kit, and those in further folders and in the runs below them."""
    for folder in folders:
        if not _json_files(folder):
            raise FslkitError(f"{folder} is not a folder with result records. Write them with --json.")
    return [result for folder in [shipped("figures") / "records", *folders] for result in records_in(folder)]


def records_in(folder: str | Path) -> list[Result]:
    """Those of one folder, and of the runs below it."""
    return [result for file in _json_files(folder) if _holds_results(file) for result in read_results(file)]


def _json_files(folder: str | Path) -> list[Path]:
    folder = Path(folder).expanduser()
    return sorted([*folder.glob("*.json"), *folder.glob("*/**/results.json")])


def shipped_results(name: str, results: list[Result] | None = None) -> list[Result]:
    """The kit's records of a shipped run. They hold its history, by which they are known.

    `results` spares reading `records()` again for each run.
    """
    history = read_json(run_folder(name) / "run.json", "a run")["outcome"]["history"]
    trained = [result for result in results or records() if "training" in result.facts]
    own = [result for result in trained if result.facts["training"]["history"] == history]
    own = [result for result in own if result.facts["label"] == name] or own  # an ablation may share the run
    return sorted(own, key=lambda result: (result.facts["way"], result.facts["shot"]))


def _holds_results(file: Path) -> bool:
    content = read_json(file, "result records")
    return isinstance(content, list) and any(
        isinstance(one, dict) and one.keys() & {"correct", "ci95"} for one in content
    )


def changed_settings(facts: Facts | Config) -> dict[str, Any]:
    """The settings that must be given today to get the record's model."""
    model, backbone = facts["model"], {"backbone": facts["settings"]["backbone"]}
    defaults = default_settings(model)
    usual = defaults | choose_settings(model, backbone) | {"backbone": defaults["backbone"]}
    return {name: value for name, value in facts["settings"].items() if value != usual.get(name)}


def _images_seen(facts: Facts) -> int:
    if "training" not in facts:
        return 0
    recipe = facts["training"]["recipe"]
    shots = recipe["shot"] + max(recipe["shot"], recipe["most_shot"])  # twice the mean
    episodes = recipe["episodes"] * recipe["per_step"] * facts["training"]["processes"]
    return episodes * recipe["way"] * (shots + 2 * recipe["query"]) // 2


def _says_cropped(copy: str) -> bool:
    return bool(re.search(r"(?<!not )\bcropped", copy.lower()))


def is_cropped(result: Result) -> bool:
    return _says_cropped(" ".join(result.copy_notes))


def is_easier(dataset: str, copy: str) -> bool:
    """Is a copy, so described, another task than the papers'? Then it stands in none of their cells."""
    return dataset in EASIER_IF_CROPPED and _says_cropped(copy)


def copy_of(result: Result) -> str:
    """In words, the copy of the dataset that a result is from."""
    if result.on_original_data:
        return ORIGINAL
    notes = ["partial"] if result.facts["partial"] else []
    return ", ".join(notes + result.copy_notes) or "not described"


def pick(results: Iterable[Result], model: str, backbone: str, dataset: str, shot: int) -> Result | None:
    """The record for one cell: the model as published, on test classes, and never a smoke or diverged run.

    Of several, the one with the most training and then the most test images. Accuracy plays no part.
    """

    def fits(result: Result) -> bool:
        facts = result.facts
        cell = (facts["model"], facts["dataset"], facts["shot"], facts["way"], facts["split"])
        training = facts.get("training")
        sound = (
            training["dataset"] == dataset and training["status"] == "finished" and "start" not in training
            if training
            else model in FROZEN
        )
        return (
            cell == (model, dataset, shot, 5, "test")
            and sound
            and facts["profile"] != "smoke"
            and "transduction" not in facts
            and not facts.get("changed_split")
            and (facts["query"], facts["framing"]) == (load_card(dataset).query, load_card(dataset).framing)
            and facts["settings"]["backbone"] == backbone
            and set(changed_settings(facts)) <= {"backbone", "preprocess"}
            and not is_easier(dataset, copy_of(result))
        )

    return max(filter(fits, results), key=rank, default=None)


def rank(result: Result) -> tuple:
    """Which of several records a table prefers: the highest."""
    facts = result.facts
    whole, original = not facts["partial"], result.on_original_data
    seed = facts["training"]["seed"] if "training" in facts else 0
    return _images_seen(facts), whole, facts["images"], original, facts["episodes"], -seed


def _figure(result: Result | None) -> Estimate | str:
    return Estimate.of(result.accuracy, result.ci95, not result.on_original_data) if result else NOT_RUN


def cells(paper: str) -> pd.DataFrame:
    """The cells of a paper's tables that the kit can run. GRCD-Net's rivals had other recipes."""
    table = published()
    methods = ["GRCD-Net"] if paper == "GRCD-Net" else list(METHODS)
    return table[(table.paper == paper) & table.method.isin(methods)]


def comparison(paper: str, results: list[Result]) -> pd.DataFrame:
    """A row for each cell. A star marks a figure that is not known to be from all the original files."""
    rows = []
    for cell in cells(paper).itertuples():
        ours = pick(results, METHODS[cell.method], BACKBONES[cell.backbone], cell.dataset, cell.shot)
        row = {"method": f"{cell.method}, {cell.backbone}", "dataset": cell.dataset, "shot": cell.shot}
        row |= {"published": Estimate.of(cell.accuracy, cell.ci95), "ours": _figure(ours)}
        row["training"] = budget(ours) if ours else ""
        for model in FROZEN:
            backbone = model.removeprefix("frozen-")
            row[model] = _figure(pick(results, model, backbone, cell.dataset, cell.shot))
        rows.append(row)
    return pd.DataFrame(rows, dtype=object).astype({"shot": int})


def budget(result: Result) -> str:
    if "training" not in result.facts:
        return "none"
    recipe, kept = result.facts["training"]["recipe"], result.facts["training"]["best_episode"]
    frozen = min(recipe["warmup"], recipe["episodes"])
    shots = (
        f"{recipe['shot']}- to {recipe['most_shot']}"
        if recipe["most_shot"] > recipe["shot"]
        else recipe["shot"]
    )
    shape = f"{recipe['way']}-way {shots}-shot {recipe['query']}-query"
    stages = f", {frozen} of them frozen" if frozen else ""
    unit = "episodes" if recipe["per_step"] == 1 else f"steps of {recipe['per_step']} episodes"
    return f"{recipe['episodes']} {unit}, {shape}{stages}; kept episode {kept}"


def command(result: Result) -> str:
    """What makes this record again, or "" if no command does. A user's folder or file goes by its name."""
    facts, training = result.facts, result.facts.get("training")
    if not _has_command(facts):
        return ""
    test: list[object] = [
        *_dataset(facts, facts["dataset"], facts["framing"]),
        "--episodes",
        facts["episodes"],
    ]
    test += ["--per-class", facts["per_class"], "--query", facts["query"]]
    for option, value, usual in [
        ("--profile", _data_profile(facts), ("paper", "quick")),  # --per-class thins as quick does
        ("--shot", facts["shot"], (1, 5)),
        ("--way", facts["way"], (5,)),
        ("--seed", facts["seed"], (0,)),
        ("--split", facts["split"], ("test",)),
        ("--transduction", facts.get("transduction"), (None,)),
    ]:
        if value not in usual:
            test += [option, value]
    if not training:
        return shlex.join(
            map(str, ["fslkit", "evaluate", facts["model"], *test, *_set(changed_settings(facts))])
        )
    both = (_train_command(facts, training), ["fslkit", "evaluate", "RUN", *test])
    return " && ".join(shlex.join(map(str, words)) for words in both)


def _data_profile(facts: Facts) -> str:
    """An older record says smoke for smoke training too, but then it has more pictures than smoke keeps."""
    few = facts["profile"] == "smoke" and facts["images"] <= (PROFILES["smoke"].images or 0)
    return facts.get("data_profile", "smoke" if few else "paper")


def _has_command(facts: Facts) -> bool:
    """Not for what only Python can give: arrays, a module, other classes, or weights with no run."""
    in_memory = facts["dataset"] not in dataset_names() and not facts["dataset"].startswith("folder:")
    own_module = changed_settings(facts).get("backbone", "").startswith(OWN)
    no_run = lookup(facts["model"]).trains and "training" not in facts
    continued = "training" in facts and ("start" in facts["training"] or "extended" in facts["training"])
    return not (
        in_memory or own_module or no_run or continued or facts.get("changed_split") or facts.get("by_hand")
    )


def _train_command(facts: Facts, training: Training) -> list[object]:
    recipe, settings = training["recipe"], facts["settings"]
    by_dataset = {}  # settings whose default depends on the dataset
    if training["profile"] == "paper" and settings["backbone"] in FROM_SCRATCH:
        by_dataset["preprocess"] = settings["preprocess"]
    if facts["model"] == "protomaml":
        by_dataset["step_size"] = settings["step_size"]
    changes = {}
    for part, changed in [("model", changed_settings(facts) | by_dataset), ("recipe", training["changes"])]:
        for name, value in changed.items():
            changes[f"{part}.{name}" if name in recipe and name in facts["settings"] else name] = value
    words: list[object] = []
    if training["precision"] != "no":
        words.append(f"ACCELERATE_MIXED_PRECISION={training['precision']}")
    if training["processes"] > 1:
        words += ["torchrun", "--nproc-per-node", training["processes"], "-m"]
    words += ["fslkit", "train", facts["model"]]
    words += _dataset(facts, training["dataset"], training.get("framing", facts["framing"]))
    return [
        *words,
        "--profile",
        training["profile"],
        "--seed",
        training["seed"],
        "--out",
        "RUN",
        *_set(changes),
    ]


def _set(changes: dict[str, Any]) -> list[str]:
    return [word for name, value in changes.items() for word in ("--set", f"{name}={value}")]


def _dataset(facts: Facts, name: str, framing: str) -> list[str]:
    folder = name.removeprefix("folder:")
    if folder == name:
        card = "omniglot" if name == "glyphs" else name
        usual = load_card(card).framing if card in benchmark_names() else "crop"
        return ["--dataset", name] if framing == usual else ["--dataset", name, "--framing", framing]
    words = ["--dataset", f"./{folder}" if folder in dataset_names() else folder, "--framing", framing]
    for option, values in [("--bands", facts.get("bands")), ("--range", facts.get("limits"))]:
        if values:
            words += [option, ",".join(map(str, values))]
    return words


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
        notes = [
            copy_of(result),
            "" if facts["split_confirmed"] else "class list unconfirmed",
            f"{facts['images']} test images",
        ]
        copy = ", ".join(filter(None, notes))
        hardware = (facts.get("training") or facts)["environment"]["hardware"]
        rows.append(
            [facts["model"], facts["dataset"], copy, budget(result), hardware, command(result) or "none"]
        )
    columns = ["model", "dataset", "data copy", "training", "hardware", "command"]
    return pd.DataFrame(rows, columns=columns).drop_duplicates(ignore_index=True)
