"""A method's name and the user's changes -> all that is settled before training starts."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from fslkit.data.datasets import Dataset
from fslkit.data.episodes import check_episode
from fslkit.data.imageset import ImageSet
from fslkit.errors import FslkitError, check_name
from fslkit.models.base import FewShotModel
from fslkit.models.catalogue import FROM_SCRATCH, check_trains, lookup
from fslkit.models.own_backbone import OwnBackbone
from fslkit.models.registry import assemble, check_effect, choose_settings, default_settings, stored_settings
from fslkit.recipes import Recipe, default_recipe
from fslkit.records import Config, Split
from fslkit.runs import INFO, WEIGHTS, Run, load_run
from fslkit.settings import override, refuse_unused
from fslkit.storage.digests import weights_digest
from fslkit.training.earlier_run import describe_start, settings_from, take_weights
from fslkit.training.hardware import can_chunk

HANDWRITING = 28  # the size of Omniglot's pictures, and of its stand-in's
RECIPE_FIELDS = list(Recipe.__dataclass_fields__)


@dataclass(frozen=True)
class Plan:
    model: FewShotModel  # as it starts
    data: Dataset
    recipe: Recipe
    usual: Recipe  # without the user's changes
    seed: int
    start: Run | None  # whose weights the model has

    @cached_property
    def val(self) -> ImageSet:
        """The pictures that validation draws from."""
        return self.data.val.first(
            max(self.recipe.val_per_class, self.recipe.val_shot + self.recipe.val_query)
        )

    @property
    def val_way(self) -> int:
        return min(self.recipe.val_way, self.recipe.way)

    @property
    def inputs(self) -> list[Path]:
        """The files that the starting weights came from."""
        files = [self.start.folder / name for name in (INFO, WEIGHTS)] if self.start else []
        return [*files, Path(self.model.settings["weights"])] if self.model.settings["weights"] else files

    @property
    def is_light(self) -> bool:
        """May training keep its freed memory? Conv-4 may, up to the papers' episode of 600 pictures."""
        pictures = self.recipe.way * (self.recipe.shot + self.recipe.query)
        most = 600 if self.model.settings["backbone"] == "conv4" and not self.model.adapts else 150
        return pictures * self.model.backbone.size**2 <= most * 84**2

    def uses_stored_maps(self, frozen: bool) -> bool:
        """In such a stage, is an episode the backbone's stored maps, in the place of the pictures?"""
        return frozen and self.recipe.cache_maps and self.model.cacheable and not self.model.adapts

    def check_effect(self) -> None:
        """Refuse a changed setting or recipe field that would change nothing."""
        model, recipe = self.model, self.recipe
        if not self.start:
            check_effect(model.name, model.settings)
        was_frozen, chunkable = model.backbone.frozen, []
        for _, frozen in recipe.stages():
            model.backbone.freeze(frozen)
            chunkable.append(can_chunk(model.train()))
        model.eval().backbone.freeze(was_frozen)
        unused = recipe.unused(model.cacheable and not model.adapts, any(chunkable))
        if min(recipe.most_shot, self.data.train.smallest - recipe.query) <= recipe.shot < recipe.most_shot:
            unused["most_shot"] = "the smallest class has no images for more shots. Lower query"
        if self.usual.warmup >= recipe.episodes < recipe.warmup:
            unused["warmup"] = f"all {recipe.episodes} episodes are warm-up already. Set episodes too"
        refuse_unused(unused, asdict(recipe), asdict(self.usual))

    def config(self, precision: str, processes: int) -> Config:
        backbone, recipe, usual = self.model.backbone, asdict(self.recipe), asdict(self.usual)
        given = (backbone.pretrained or isinstance(backbone, OwnBackbone)) and not self.start
        config = Config(
            model=self.model.name,
            settings=stored_settings(self.model),
            pretrained=weights_digest(backbone) if given else None,
            dataset=self.data.name,
            train=cast(Split, self.data.train.describe()),
            val=cast(Split, self.data.val.describe()),
            framing=self.data.train.framing,
            profile=self.data.profile.name,
            recipe=recipe,
            changes={name: value for name, value in recipe.items() if value != usual[name]},
            seed=self.seed,
            precision=precision,
            processes=processes,
        )
        if self.start:
            config["start"] = describe_start(self.start)
        return config


def make_plan(
    name: str, data: Dataset, seed: int, changes: Mapping[str, Any], start: Run | str | Path | None = None
) -> Plan:
    check_trains(name)
    if min(len(data.train.classes), len(data.val.classes)) < 2:
        raise FslkitError(
            f"{data.name} has too few classes to train on ({len(data.files)}). "
            "Training needs 15, or train/, val/ and test/ folders that share none. "
            "A frozen model, such as frozen-dinov2, needs no training."
        )
    for_model, for_recipe = split_changes(name, changes)
    start = start if start is None or isinstance(start, Run) else load_run(start)
    for_model = settings_from(start, name) | for_model if start else for_model
    settings = choose_settings(name, _suited(name, data, choose_settings(name, for_model)) | for_model)
    model = assemble(name, settings, for_model.get("backbone"), seed, pretrained=not start)
    usual = default_recipe(settings["backbone"], data.train, lookup(name).recipe, model.backbone.pretrained)
    plan = Plan(model, data, recipe := Recipe(**override(asdict(usual), for_recipe)), usual, int(seed), start)
    if not model.uses_names and not (recipe.shot and recipe.val_shot):
        raise FslkitError("shot and val_shot must be at least 1, unless the method reads the classes' names.")
    if recipe.warmup and all(key.startswith("backbone.") for key, _ in model.named_parameters()):
        raise FslkitError(
            "Nothing can learn: the backbone is frozen and the method has no parameters. "
            "Set warmup=0, or register the method with trains=False."
        )
    check_episode(data.train, recipe.way, recipe.shot, recipe.query)
    check_episode(data.val, plan.val_way, recipe.val_shot, recipe.val_query)
    if start:
        take_weights(start, model, data.val)
    return plan


def _suited(name: str, data: Dataset, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The few defaults that depend on the dataset."""
    suited: dict[str, Any] = {}
    side = data.prepare.size  # of a benchmark of small pictures, and else 0
    if settings["backbone"] in FROM_SCRATCH:
        if 0 < side < 84 and not settings["size"]:
            suited["size"] = side
        if data.profile.name == "paper" and data.framing == "crop" and not (side or data.prepare.crop):
            suited["preprocess"] = "aspect"  # BiFRN's authors keep a whole photo's shape in testing
    if name == "protomaml" and side != HANDWRITING:
        suited["step_size"] = 3e-4  # the step that suits Omniglot overshoots on photos
    return suited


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
