"""How a model is trained.

The backbone chooses one of the recipes written out below. A benchmark, then a method, then the user may
change its fields. A benchmark or a method gives a dictionary of fields, in which `quick` and `paper` may hold
further fields for that profile alone: {"optimizer": "adam", "lr": 1e-3, "quick": {"episodes": 300}}.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fslkit.data.imageset import ImageSet
from fslkit.errors import MOST_EPISODES, FslkitError, check_at_least, check_count, check_name
from fslkit.models.catalogue import FROM_SCRATCH
from fslkit.profiles import PROFILES
from fslkit.settings import override

AUGMENTATIONS = ("none", "center", "crop")  # see `transforms.transform`


@dataclass(frozen=True)
class Recipe:
    """The defaults are GRCD-Net's two stages (its section 4.1.2)."""

    way: int = 5
    shot: int = 1
    most_shot: int = 0  # if above `shot`, the episodes take the shot counts from `shot` to this in turn
    query: int = 15
    episodes: int = 2000  # in all, the warm-up included
    per_step: int = 1  # episodes whose gradients are averaged. Above 1, the other fields count such steps.
    warmup: int = 600  # the backbone is frozen for this many
    warmup_lr: float = 1e-4
    lr: float = 5e-6  # after the warm-up
    phases: int = 1  # the episodes after the warm-up fall in equal phases...
    decay: float = 0.1  # ...each at this share of the last one's rate
    decay_every: int = 0  # if above 0, the length of a phase, in the place of `phases`
    optimizer: str = "adamw"
    weight_decay: float = 1e-2
    clip: float = 1.0  # the largest gradient norm, or 0 for no clipping
    augment: str = "crop"
    cache_maps: bool = False  # warm up from stored backbone maps: fast, but without fresh augmentation
    copies: int = 0  # beside each picture's stored maps, those of this many augmented copies
    chunk: int = 25  # keep the activations of this many images at a time, and recompute; 0 keeps all
    val_every: int = 100
    val_episodes: int = 200
    val_way: int = 5  # or `way`, if that is lower
    val_shot: int = 1
    val_query: int = 15
    val_per_class: int = 100  # each validation encodes its images afresh, so a large split is thinned
    test_episodes: int = 600
    keep: str = "best"  # the weights that validate best. "trained" leaves the untrained start out of that.

    def __post_init__(self) -> None:
        check_name("optimizer", self.optimizer, ["adamw", "adam", "sgd"])
        check_name("keep", self.keep, ["best", "trained"])
        check_name("augmentation", self.augment, AUGMENTATIONS)
        check_at_least(0, **{name: value for name, value in vars(self).items() if not isinstance(value, str)})
        check_count(1, MOST_EPISODES, episodes=self.episodes, phases=self.phases, val_every=self.val_every)
        check_count(0, 100, copies=self.copies)
        check_count(1, 10_000, per_step=self.per_step)
        check_count(2, MOST_EPISODES, val_episodes=self.val_episodes, test_episodes=self.test_episodes)
        if self.decay > 1 or max(self.lr, self.warmup_lr, self.weight_decay) > 1e30:
            raise FslkitError("decay must be at most 1, and lr, warmup_lr and weight_decay at most 1e30.")

    def stages(self, done: int = 0) -> list[tuple[range, bool]]:
        """The steps that are left after `done`, for each stage, and whether its backbone is frozen."""
        warmup = min(self.warmup, self.episodes)
        both = [(range(done, warmup), True), (range(max(done, warmup), self.episodes), False)]
        return [(steps, frozen) for steps, frozen in both if steps]

    def rate(self, step: int) -> float:
        """The learning rate of a step, counted from 0."""
        if step < self.warmup:
            return self.warmup_lr
        if self.decay_every:
            return self.lr * self.decay ** ((step - self.warmup) // self.decay_every)
        return self.lr * self.decay ** ((step - self.warmup) * self.phases // (self.episodes - self.warmup))

    def unused(self, cacheable: bool, chunkable: bool) -> dict[str, str]:
        """Each field that can have no effect, for such a model -> what would give it one."""
        unused = {}
        if self.decay_every:
            unused["phases"] = "decay_every takes its place. Set one of the two"
        elif self.phases == 1:
            unused["decay"] = "there is one phase. Set phases too"
        if self.val_way > self.way:
            unused["val_way"] = "validation has at most as many classes as training. Set way too"
        if not cacheable:
            unused["cache_maps"] = "this model cannot train from stored maps. It reads the pictures anyway"
        if not (self.cache_maps and cacheable and self.warmup) or self.augment == "none":
            unused["copies"] = "they are augmented copies among stored maps. It needs cache_maps and augment"
        if not chunkable:
            unused["chunk"] = "this model must see a whole episode at once. Lower query or way to save memory"
        if not self.warmup:
            unused["warmup_lr"] = "there is no warm-up. Set lr, or warmup too"
            unused["cache_maps"] = "stored maps serve only a frozen backbone. Set warmup too"
        if self.warmup >= self.episodes:
            advice = f"all {self.episodes} episodes are warm-up. Set warmup_lr, or a warmup below episodes"
            unused |= dict.fromkeys(["lr", "phases", "decay", "decay_every"], advice)
            if self.cache_maps and cacheable:
                advice = "every episode comes from stored maps. Set cache_maps=false too"
                unused |= dict.fromkeys(["chunk"] if self.copies else ["augment", "chunk"], advice)
        return unused


def two_stages(images: ImageSet) -> Recipe:
    """GRCD-Net's section 4.1.2, for a pretrained backbone."""
    return Recipe(query=images.query, val_query=images.query)


def warm_up_only(images: ImageSet) -> Recipe:
    """Its short form: the start of the first stage, from stored maps."""
    return Recipe(query=3, episodes=100, cache_maps=True, val_every=10, val_query=images.query)


def sgd_from_scratch(images: ImageSet, way: int, epochs: int) -> Recipe:
    """RR-Net's section 3.1, but with random crops and the validation of BiFRN's code: see docs/readings.md.

    An epoch deals each class's pictures out in twenties, and is the episodes that those fill.
    """
    way = min(way, len(images.classes))
    counts = np.bincount(images.labels)
    twenties = np.where(counts < 20, counts / 20, counts // 20)  # a smaller class counts for its share
    epoch = max(1, int(twenties.sum() / way))
    return Recipe(
        way=way,
        shot=5,
        query=min(15, max(1, images.smallest - 5)),
        episodes=epochs * epoch,
        warmup=0,
        lr=0.1,
        phases=epochs // 400,
        optimizer="sgd",
        weight_decay=5e-4,
        clip=0.0,
        augment="crop",
        chunk=0,
        val_every=20 * epoch,
        val_episodes=1000,
        val_per_class=100_000,  # all
        val_shot=5,
        val_query=images.query,
        test_episodes=10_000,
    )


def short_sgd(images: ImageSet, phases: int) -> Recipe:
    """Its short form, on small episodes and at a lower rate."""
    return Recipe(
        way=5,
        shot=5,
        query=min(3, max(1, images.smallest - 5)),
        episodes=120,
        warmup=0,
        lr=0.02,
        phases=phases,
        optimizer="sgd",
        weight_decay=5e-4,
        clip=0.0,
        augment="center",
        chunk=0,
        val_every=30,
        val_episodes=100,
        val_shot=5,
        val_query=images.query,
    )


def default_recipe(
    backbone: str, images: ImageSet, method: Mapping[str, Any] | None = None, pretrained: bool | None = None
) -> Recipe:
    """The recipe for these training images, at their profile. `method` is what the method brings.

    A benchmark's recipe is for backbones that start from scratch. `pretrained` says it of an unknown one.
    """
    profile, deep = images.profile.name, backbone == "resnet12"
    if backbone not in FROM_SCRATCH if pretrained is None else pretrained:
        recipe = two_stages(images) if profile == "paper" else warm_up_only(images)
    else:
        way, epochs = (15, 1200) if deep else (30, 800)
        recipe = (
            sgd_from_scratch(images, way, epochs) if profile == "paper" else short_sgd(images, epochs // 400)
        )
        recipe = _changed(recipe, images.recipe, profile)
    recipe = _changed(recipe, method or {}, profile)
    recipe = replace(recipe, way=min(recipe.way, len(images.classes)))
    if profile == "smoke":
        tiny = {"episodes": 2, "warmup": min(1, recipe.warmup), "val_every": 1, "val_episodes": 4}
        shape = {"way": min(5, recipe.way), "shot": 1, "query": 1, "val_query": images.query}
        shape |= {"most_shot": 0, "copies": 0}
        return replace(recipe, **tiny, **shape, test_episodes=10)  # type: ignore[arg-type]
    return recipe


def at_profile(fields: Mapping[str, Any], profile: str) -> dict[str, Any]:
    """Those of a benchmark's or a method's fields that hold at this profile."""
    return {name: value for name, value in fields.items() if name not in PROFILES} | fields.get(profile, {})


def _changed(recipe: Recipe, fields: Mapping[str, Any], profile: str) -> Recipe:
    return Recipe(**override(asdict(recipe), at_profile(fields, profile)))
