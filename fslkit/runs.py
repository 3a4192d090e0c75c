"""A run on disk: a folder with run.json and weights.safetensors."""

import inspect
import json
import os
import platform
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

import fslkit
from fslkit.errors import FslkitError, check_name
from fslkit.models.base import FewShotModel
from fslkit.models.registry import MODELS, build
from fslkit.storage import atomic, cache_dir, digest, write_json

FORMAT = 1
INFO, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.pt"


@dataclass(frozen=True, repr=False)
class Run:
    model: FewShotModel  # with the weights that did best on validation
    folder: Path
    config: dict[str, Any]  # all that decides the outcome
    outcome: dict[str, Any]  # status, history, best_episode, calibration, seconds, environment

    @property
    def history(self) -> list[dict[str, float]]:
        """A row for each validation: the episode, the training loss and accuracy, and val_accuracy."""
        return self.outcome["history"]

    def summary(self) -> dict[str, Any]:
        """What a result record says about the training."""
        kept = ("dataset", "profile", "changes", "recipe", "seed", "precision", "processes")
        return {name: self.config[name] for name in kept} | self.outcome

    def __repr__(self) -> str:
        config = self.config
        best = next(row for row in self.history if row["episode"] == self.outcome["best_episode"])
        return (
            f"{config['model']} on {config['dataset']} ({config['profile']}, seed {config['seed']}): "
            f"kept episode {best['episode']} of {self.history[-1]['episode']}, "
            f"validation {best['val_accuracy']:.1f} %"
        )


def environment() -> dict[str, Any]:
    versions = {
        name: version(name) for name in ("torch", "torchvision", "timm", "accelerate", "numpy", "pillow")
    }
    cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} of {os.cpu_count()} cores"
    hardware = torch.cuda.get_device_name() if torch.cuda.is_available() else cpu
    return {
        "fslkit": fslkit.__version__,
        "python": platform.python_version(),
        **versions,
        "hardware": hardware,
    }


def default_folder(config: dict[str, Any], model: FewShotModel) -> Path:
    """In the cache, named by the configuration and by the code that trains: edit a model, and it retrains."""
    homes = {kind.__module__ for part in model.modules() for kind in type(part).__mro__}
    homes |= {"fslkit.training", "fslkit.data.transforms"}
    code = [inspect.getsource(import_module(home)) for home in sorted(homes) if home.startswith("fslkit.")]
    for kind in type(model).__mro__:  # a method that was defined in a notebook has no file
        if not kind.__module__.startswith(("fslkit.", "torch.")):
            functions = [value.__code__ for value in vars(kind).values() if inspect.isfunction(value)]
            code += [
                repr((f.co_code, f.co_names, [c for c in f.co_consts if not inspect.iscode(c)]))
                for f in functions
            ]
    return cache_dir() / "runs" / f"{config['model']}-{digest(config, code)}"


def read_info(folder: Path) -> dict[str, Any]:
    try:
        info = json.loads((folder / INFO).read_text(encoding="utf-8"))
        newer = info["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FslkitError(
            f"{folder} has no readable {INFO}. Give a folder made by `fslkit train`."
        ) from error
    if newer:
        raise FslkitError(f"{folder} was saved by a newer fslkit. Upgrade to open it.")
    return info


def is_finished(folder: Path, config: dict[str, Any]) -> bool:
    """Has this configuration finished here? A folder that holds anything else is refused."""
    if not (folder / INFO).exists():
        if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
            raise FslkitError(f"{folder} already holds something that is not a run. Choose another --out.")
        return False
    info = read_info(folder)
    if different := [name for name in config if info["config"].get(name) != config[name]]:
        raise FslkitError(
            f"{folder} holds a run that differs in {', '.join(different)}. Choose another --out."
        )
    return info["outcome"]["status"] == "finished"


def save_run(
    folder: Path, config: dict[str, Any], outcome: dict[str, Any], weights: dict[str, Tensor] | None = None
) -> None:
    """The weights are written first, so run.json never promises what is not there."""
    if weights is not None:
        with atomic(folder / WEIGHTS) as temporary:
            save_file(weights, temporary)
    write_json(folder / INFO, {"format": FORMAT, "config": config, "outcome": outcome})


def load_run(folder: str | Path) -> Run:
    """A saved run, with its model in eval mode. It needs no download."""
    folder = Path(folder).expanduser()
    info = read_info(folder)
    config, outcome = info["config"], info["outcome"]
    if outcome["status"] == "training":
        raise FslkitError(f"{folder} has not finished. Repeat its `fslkit train` command to resume it.")
    model = build(config["model"], pretrained=False, **config["settings"])
    try:
        model.load_state_dict(load_file(folder / WEIGHTS))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise FslkitError(
            f"{folder / WEIGHTS} is missing or damaged. Restore it, or remove the run and train again."
        ) from error
    model.backbone.freeze(outcome["best_episode"] <= config["recipe"]["warmup"] and model.backbone.pretrained)
    return Run(model, folder, config, outcome)


def open_model(name: str, **changes: Any) -> FewShotModel | Run:
    """A model that needs no training, one as it is before training (grcd-untrained), or a run's folder."""
    if name.startswith("timm:") or (name in MODELS and not MODELS[name].trains):
        return build(name, **changes)
    if name.endswith("-untrained") and name.removesuffix("-untrained") in MODELS:
        return build(name.removesuffix("-untrained"), **changes)
    if Path(name).expanduser().is_dir():
        if changes:
            raise FslkitError("--set changes only models that need no training. A run keeps its settings.")
        return load_run(name)
    check_name("model or run folder", name, [*MODELS, "timm:NAME"])
    raise FslkitError(f"{name} must be trained first: `fslkit train {name} --out RUN`, then give RUN.")
