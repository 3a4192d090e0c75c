"""Every model by name. A new method is one file and one line in `MODELS`. This file loads no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fslkit.errors import FslkitError, check_name, check_type
from fslkit.storage import shipped


class Entry(NamedTuple):
    method: Any  # a subclass of FewShotModel, or where it is in this package
    settings: dict[str, Any]  # the backbone, the stages whose maps the method takes, and other defaults
    trains: bool = True
    recipe: Mapping[str, Any] = {}  # the method's own way to train: see `recipes`


# The arguments of `train` and `build`, which no setting may be named after.
ARGUMENTS = (
    "name",
    "data",
    "seed",
    "out",
    "workers",
    "pretrained",
    "transduction",
    "force",
    "start_from",
    "log_with",
)
FROM_SCRATCH = ("conv4", "resnet12")  # the backbones that have no pretrained weights
SWIN = {"backbone": "swin", "stages": [-2, -1]}  # the baselines use the last map, but share GRCD-Net's cache
CONV4_MAP = {"backbone": "conv4", "stages": [-1]}
META = {  # the recipe of the methods that train through an inner loop, whose episodes are costly
    **{"optimizer": "adam", "lr": 3e-3, "weight_decay": 0.0, "clip": 1.0},
    **{"way": 10, "shot": 1, "query": 3, "val_shot": 1},
    "quick": {"episodes": 250, "val_every": 125, "val_episodes": 50},
    "paper": {"episodes": 10_000, "phases": 5, "decay": 0.5, "val_every": 500, "val_episodes": 300},
}
PLUS_RECIPE = {  # the backbone stays frozen at every profile
    "way": 20,
    "query": 2,
    "episodes": 600,
    "warmup_lr": 3e-4,
    "cache_maps": True,
    "val_every": 50,
}
MODELS = {
    "grcd": Entry("grcd.net.GRCDNet", SWIN),
    "grcd-plus": Entry("grcd.plus.GRCDPlus", SWIN, recipe=PLUS_RECIPE),
    "rrnet": Entry("rrnet.net.RRNet", CONV4_MAP),
    "bifrn": Entry("bifrn.BiFRN", CONV4_MAP),
    "frn": Entry("frn.FRN", CONV4_MAP),
    "relationnet": Entry("relationnet.RelationNet", CONV4_MAP),
    "matchingnet": Entry("matchingnet.MatchingNet", {"backbone": "conv4"}),
    "protonet": Entry("protonet.ProtoNet", {"backbone": "conv4"}),
    "maml": Entry("maml.MAML", {"backbone": "conv4"}, recipe=META),
    "protomaml": Entry("maml.ProtoMAML", {"backbone": "conv4"}, recipe=META),
    "frozen-swin": Entry("frozen.FrozenPrototypes", SWIN, trains=False),
    "frozen-dinov2": Entry("frozen.FrozenPrototypes", {"backbone": "dinov2"}, trains=False),
    "frozen-aerial": Entry(
        "frozen.FrozenPrototypes", {"backbone": "aerial", "sharpness": 10.0}, trains=False
    ),
    "linear-probe": Entry("linear_probe.LinearProbe", SWIN, trains=False),
    "finetune": Entry("finetune.FineTune", {"backbone": "swin"}, trains=False),
    "clip": Entry("clip.Clip", {"backbone": "clip"}, trains=False),
}


def lookup(name: str) -> Entry:
    check_type("A model's name", name, str, "text, such as 'protonet'")
    if name.startswith("timm:"):
        return Entry("frozen.FrozenPrototypes", {"backbone": name}, trains=False)
    check_name("model", name, [*MODELS, "timm:NAME"])
    return MODELS[name]


def check_trains(name: str) -> None:
    if not lookup(name).trains:
        raise FslkitError(f"{name} needs no training. Run `fslkit evaluate {name}`.")


def shipped_runs() -> dict[str, Path]:
    """The trained models that come with the kit: shipped:MODEL-DATASET -> the run's folder."""
    return {
        f"shipped:{file.parent.name}": file.parent for file in sorted(shipped("weights").glob("*/run.json"))
    }


def run_folder(name: str | Path) -> Path:
    """A run's folder, from its path or its shipped name."""
    if not str(name).startswith("shipped:"):
        return Path(name).expanduser()
    check_name("shipped model", str(name), shipped_runs())
    return shipped_runs()[str(name)]


def method_in(name: str) -> str | None:
    """The method that a name stands for, such as grcd for grcd-untrained. None means a run's folder."""
    if name.startswith("timm:") or (name in MODELS and not MODELS[name].trains):
        return name
    if name.endswith("-untrained") and name.removesuffix("-untrained") in MODELS:
        return name.removesuffix("-untrained")
    if run_folder(name).is_dir():
        return None
    check_name("model or run folder", name, [*MODELS, "timm:NAME"])
    raise FslkitError(f"{name} must be trained first: `fslkit train {name} --out RUN`, then give RUN.")
