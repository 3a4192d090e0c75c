"""A method's name and the user's changes -> all that is settled before training starts."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any, cast

from torch import nn

from fslkit import runs
from fslkit.data.datasets import Dataset
from fslkit.data.episodes import check_episode
from fslkit.errors import FslkitError, check_name
from fslkit.features import weights_digest
from fslkit.models.base import FewShotModel
from fslkit.models.catalogue import check_trains, lookup
from fslkit.models.convnets import CONVNETS
from fslkit.models.own_backbone import OwnBackbone
from fslkit.models.registry import (
    SHARED,
    assemble,
    check_effect,
    choose_settings,
    completed,
    default_settings,
    stored_settings,
)
from fslkit.outputs import check_apart
from fslkit.probes import Probe, agree
from fslkit.recipes import Recipe, default_recipe
from fslkit.records import Config, RecipeFields, RunFile, Split
from fslkit.settings import override, refuse_unused
from fslkit.storage import cache_dir, digest

HANDWRITING = 28  # the size of Omniglot's pictures, and of its stand-in's
RECIPE_FIELDS = list(Recipe.__dataclass_fields__)


@dataclass(frozen=True)
class Plan:
    model: FewShotModel  # as it starts
    data: Dataset
    recipe: Recipe
    usual: Recipe  # without the user's changes
    seed: int

    @property
    def is_light(self) -> bool:
        """May training keep its freed memory? Conv-4 may, up to the papers' episode of 600 pictures."""
        pictures = self.recipe.way * (self.recipe.shot + self.recipe.query)
        most = 600 if self.model.settings["backbone"] == "conv4" and not self.model.adapts else 150
        return pictures * self.model.backbone.size**2 <= most * 84**2

    def check_effect(self) -> None:
        """Refuse a changed setting or recipe field that would change nothing."""
        model, recipe = self.model, self.recipe
        check_effect(model.name, model.settings)
        was_frozen, chunkable = model.backbone.frozen, []
        for _, frozen in recipe.stages():
            model.backbone.freeze(frozen)
            chunkable.append(model.train().chunkable)
        model.eval().backbone.freeze(was_frozen)
        unused = recipe.unused(model.takes_maps, any(chunkable))
        if min(recipe.most_shot, self.data.train.smallest - recipe.query) <= recipe.shot < recipe.most_shot:
            unused["most_shot"] = "the smallest class has no images for more shots. Lower query"
        if self.usual.warmup >= recipe.episodes < recipe.warmup:
            unused["warmup"] = f"all {recipe.episodes} episodes are warm-up already. Set episodes too"
        refuse_unused(unused, asdict(recipe), asdict(self.usual))

    def config(self, precision: str, processes: int) -> Config:
        backbone, recipe, usual = self.model.backbone, asdict(self.recipe), asdict(self.usual)
        given = backbone.pretrained or isinstance(backbone, OwnBackbone)
        return Config(
            model=self.model.name,
            settings=stored_settings(self.model),
            pretrained=weights_digest(backbone) if given else None,
            dataset=self.data.name,
            train=cast(Split, self.data.train.describe()),
            val=cast(Split, self.data.val.describe()),
            framing=self.data.train.framing,
            profile=self.data.profile.name,
            recipe=cast(RecipeFields, recipe),
            changes={name: value for name, value in recipe.items() if value != usual[name]},
            seed=self.seed,
            precision=precision,
            processes=processes,
        )


def make_plan(name: str, data: Dataset, seed: int, changes: Mapping[str, Any]) -> Plan:
    check_trains(name)
    if min(len(data.train.classes), len(data.val.classes)) < 2:
        raise FslkitError(
            f"{data.name} has too few classes to train on ({len(data.files)}). "
            "Training needs 15, or train/, val/ and test/ folders that share none. "
            "A frozen model, such as frozen-dinov2, needs no training."
        )
    for_model, for_recipe = split_changes(name, changes)
    settings = choose_settings(name, for_model)
    if settings["backbone"] in CONVNETS and not settings["size"] and 0 < data.train.prepare.size < 84:
        settings["size"] = data.train.prepare.size  # a benchmark of small pictures is not enlarged
    if settings["backbone"] in CONVNETS and "preprocess" not in for_model and _tests_in_aspect(data):
        settings["preprocess"] = "aspect"
    if name == "protomaml" and "step_size" not in for_model and data.train.prepare.size != HANDWRITING:
        settings["step_size"] = 3e-4  # the step that suits Omniglot overshoots on photos
    model = assemble(name, settings, for_model.get("backbone"), seed, pretrained=True)
    usual = default_recipe(settings["backbone"], data.train, lookup(name).recipe, model.backbone.pretrained)
    recipe = Recipe(**override(asdict(usual), for_recipe))
    if not model.uses_names and not (recipe.shot and recipe.val_shot):
        raise FslkitError("shot and val_shot must be at least 1, unless the method reads the classes' names.")
    check_episode(data.train, recipe.way, recipe.shot, recipe.query)
    check_episode(data.val, min(5, recipe.way), recipe.val_shot, recipe.val_query)
    return Plan(model, data, recipe, usual, int(seed))


def _tests_in_aspect(data: Dataset) -> bool:
    """BiFRN's authors keep a whole photo's shape in testing, and squash one that is cropped to its box."""
    is_whole_photo = data.framing == "crop" and not (data.prepare.crop or data.prepare.size)
    return data.profile.name == "paper" and is_whole_photo


def split_changes(name: str, changes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's changes and the recipe's. A name that both have needs `model.` or `recipe.` before it."""
    known = {"model": list(default_settings(name)), "recipe": RECIPE_FIELDS}
    parts: dict[str, dict[str, Any]] = {"model": {}, "recipe": {}}
    for key, value in changes.items():
        owner, _, setting = key.removeprefix(f"{name}.").rpartition(".")
        if owner:
            check_name("part", owner, known)
        owners = [one for one in ([owner] if owner else known) if setting in known[one]]
        if len(owners) > 1:
            raise FslkitError(
                f"Both {name} and the recipe have {setting}. Set model.{setting} or recipe.{setting}."
            )
        check_name("setting", setting, known[owner] if owner else known["model"] + known["recipe"])
        parts[owners[0]][setting] = value
    return parts["model"], parts["recipe"]


def former_defaults(config: Config, name: str) -> dict[str, Any]:
    """What a run of an earlier release had without asking, so that it goes on as it began."""
    if config["model"] != name:
        return {}
    stored, settings = config["settings"], {"preprocess": "plain"} | completed(name, config["settings"])
    by_default = lookup(name).settings.keys() - SHARED.keys()
    former = {
        f"model.{key}": value for key, value in settings.items() if key not in stored or key in by_default
    }
    return former | {
        f"recipe.{key}": value for key, value in config["recipe"].items() if key not in config["changes"]
    }


def own_module(name: str, changes: Mapping[str, Any]) -> nn.Module | None:
    backbone = split_changes(name, changes)[0].get("backbone")
    return backbone if isinstance(backbone, nn.Module) else None


def default_folder(config: Config, probe: Probe) -> Path:
    """In the cache, named by the configuration. Code that computes something else gets another number."""
    for version in count(1):
        folder = cache_dir() / "runs" / f"{config['model']}-{digest(config)}-{version}"
        with suppress(FslkitError):  # what is damaged is passed over
            info = existing_run(folder)
            if info is None or agree(info.get("probe", {}), probe):
                break
    return folder


def existing_run(folder: Path) -> RunFile | None:
    """The run in a folder, if there is one. A folder that holds anything else is refused."""
    if (folder / runs.INFO).exists():
        return runs.read_info(folder)
    if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
        raise FslkitError(f"{folder} already holds something that is not a run. Choose another --out.")
    return None


def is_over(folder: Path, config: Config, probe: Probe) -> bool:
    """Has this very run ended here? A folder that holds another is refused."""
    if not (info := existing_run(folder)):
        return False
    if info["config"]["model"] == config["model"]:
        info["config"]["settings"] = completed(config["model"], info["config"]["settings"])
    decisive = [name for name in config if name != "changes"]  # those are in the recipe
    if different := [name for name in decisive if info["config"].get(name) != config.get(name)]:
        raise FslkitError(
            f"{folder} holds a run that differs in {', '.join(different)}. "
            "Choose another --out, or give --force."
        )
    if not agree(info.get("probe", probe), probe):
        raise FslkitError(
            f"{config['model']} no longer computes what it did when {folder} was trained: "
            "its code or a library has changed. To train it again, choose another --out, or give --force."
        )
    return info["outcome"]["status"] != "training"


def holds_other(folder: Path, config: Config, probe: Probe) -> bool:
    """Does the folder hold anything that `is_over` refuses?"""
    with suppress(FslkitError):
        is_over(folder, config, probe)
        return False
    return folder.is_dir()


def clear_run(folder: Path, weights: str) -> None:
    """Remove a run's own files, unless the new run starts from those `weights`."""
    files = [folder / name for name in (runs.WEIGHTS, runs.CHECKPOINT, runs.INFO)]
    check_apart(files, [Path(weights)] if weights else [])
    for file in files:
        file.unlink(missing_ok=True)
