"""A run on disk: a folder with run.json and weights.safetensors."""

import math
import pickle
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from fslkit import __version__, older_formats
from fslkit.calibration import Calibration
from fslkit.data.datasets import Dataset
from fslkit.data.imageset import ImageSet
from fslkit.errors import FslkitError, check_type
from fslkit.models.base import FewShotModel
from fslkit.models.catalogue import method_in, run_folder
from fslkit.models.own_backbone import OwnBackbone
from fslkit.models.registry import build, rebuild
from fslkit.probes import answers_probe, still_computes
from fslkit.records import (
    Config,
    Outcome,
    RunFile,
    Training,
    Validation,
    check_format,
    checked,
    damaged,
    read_json,
)
from fslkit.storage import atomic, write_json
from fslkit.storage.digests import checksum, weights_digest

FORMAT = 3
INFO, WEIGHTS, CHECKPOINT, METRICS = "run.json", "weights.safetensors", "checkpoint.pt", "metrics.csv"
Data = TypeVar("Data", Dataset, ImageSet)
Weights = dict[str, Tensor]
_RUN_FILE = TypeAdapter(RunFile)


@dataclass
class Progress:
    """How far a run has come. A checkpoint is this, at a validation."""

    weights: Weights
    best: Weights
    best_episode: int = 0
    history: list[Validation] = field(default_factory=list)
    seconds: float = 0.0
    optimizer: dict[str, Any] = field(default_factory=dict)  # its state
    scaler: dict[str, Any] = field(default_factory=dict)  # the state of the loss's scale, in fp16
    extended: bool = False  # see `Outcome`

    @property
    def done(self) -> int:
        return episodes_done(self.history)

    @property
    def best_accuracy(self) -> float:
        return max(
            (row["val_accuracy"] for row in self.history if row["episode"] == self.best_episode),
            default=-math.inf,
        )


def episodes_done(history: list[Validation]) -> int:
    return history[-1]["episode"] if history else 0


def copy_of_weights(model: nn.Module) -> Weights:
    return {name: value.cpu().contiguous().clone() for name, value in model.state_dict().items()}


@dataclass(frozen=True, repr=False)
class Run:
    model: FewShotModel  # with the weights that did best on validation, which may be the untrained ones
    folder: Path
    config: Config
    outcome: Outcome
    format: int = FORMAT  # that it was saved in

    @property
    def history(self) -> list[Validation]:
        """A row for each validation: the episode, the training loss and accuracy, and val_accuracy."""
        return self.outcome["history"]

    @property
    def calibrations(self) -> dict[int, Calibration]:
        """By the shot count that each was fitted at."""
        return {one["shot"]: Calibration(one["scale"], one["floor"]) for one in self.outcome["calibrations"]}

    @property
    def seen_classes(self) -> list[str]:
        """Those that its weights were trained on, also in the runs that it started from."""
        earlier = self.config["start"]["classes"] if "start" in self.config else []
        return list(dict.fromkeys([*earlier, *self.config["train"]["classes"]]))

    def summary(self) -> Training:
        """What a result record says about the training."""
        config = self.config
        training = Training(
            dataset=config["dataset"],
            profile=config["profile"],
            changes=config["changes"],
            recipe=config["recipe"],
            seed=config["seed"],
            precision=config["precision"],
            processes=config["processes"],
            framing=config["framing"],
            **self.outcome,
        )
        if "start" in config:
            training["start"] = config["start"]
        return training

    def __repr__(self) -> str:
        config, best = self.config, self.outcome["best_episode"]
        kept = f"episode {best} of {config['recipe']['episodes']}" if best else "the untrained weights"
        ending = {"diverged": "diverged, and kept", "training": "unfinished, with"}.get(
            self.outcome["status"], "kept"
        )
        scores = [
            f", validation {row['val_accuracy']:.1f} %" for row in self.history if row["episode"] == best
        ]
        return (
            f"{config['model']} on {config['dataset']} ({config['profile']}, seed {config['seed']}): "
            f"{ending} {kept}{''.join(scores)}"
        )


def read_info(folder: Path) -> RunFile:
    """run.json, in today's form."""
    path = folder / INFO
    if not path.is_file():
        raise FslkitError(f"{folder} has no {INFO}. Give a folder made by `fslkit train`.")
    stored = read_json(path, "a run")
    try:
        stored = older_formats.run(stored) if check_format(stored, FORMAT, path) < FORMAT else stored
    except (KeyError, TypeError, IndexError, AttributeError, ValueError) as error:
        raise damaged(path, f"missing or wrong: {error}") from error
    return checked(_RUN_FILE, stored, path)


def read_weights(folder: Path, info: RunFile) -> Weights:
    """Read, and not mapped: Windows could not replace or remove a mapped file."""
    with suppress(OSError, SafetensorError):
        content = (folder / WEIGHTS).read_bytes()
        if "checksum" not in info or info["checksum"] == checksum(content):
            return load(content)
    raise FslkitError(
        f"{folder / WEIGHTS} is missing or damaged. Restore it, or remove the run and train again."
    )


def read_checkpoint(folder: Path) -> Progress | None:
    """It is a zip file with a checksum for each part, which torch itself does not check."""
    file = folder / CHECKPOINT
    if not file.exists():
        return None
    with (
        suppress(zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError),
        zipfile.ZipFile(file) as archive,
    ):
        if archive.testzip() is None:
            stored = torch.load(file, map_location="cpu", weights_only=True)
            return Progress(**{name: stored[name] for name in Progress.__annotations__ if name in stored})
    print(f"{file} is damaged, so it is passed over.")
    return None


def save_run(folder: Path, info: RunFile, weights: Weights | None = None) -> None:
    """The weights are written first, so run.json never promises what is not there."""
    info = info | {"format": FORMAT}
    if weights is not None:
        content = save(weights)
        info["checksum"] = checksum(content)
        with atomic(folder / WEIGHTS) as temporary:
            temporary.write_bytes(content)
    write_json(folder / INFO, info)


def is_of_another_release(info: RunFile) -> bool:
    """Then its defaults, its loop and its probe may all differ from today's."""
    return info["outcome"]["environment"]["fslkit"] != __version__ or not info.keys() >= {"loop", "probe"}


def is_users_own(model: FewShotModel) -> bool:
    """Is any of its code outside fslkit, where no release keeps it computing the same?"""
    return isinstance(model.backbone, OwnBackbone) or not type(model).__module__.startswith("fslkit.")


def as_seen_by(config: Config, data: Data) -> Data:
    """A user's pictures, in the run's `fixed_view` if it has one."""
    if not config.get("fixed_view") or data.prepare.reader.exact:
        return data
    exact = replace(data.prepare, reader=replace(data.prepare.reader, exact=True))
    return replace(data, framing="crop", prepare=exact)


def load_run(folder: str | Path, backbone: nn.Module | None = None) -> Run:
    """A saved or shipped run, with its model in eval mode. Only a shipped head downloads its backbone.

    `backbone` is the user's own module, for a run that was trained on one. It gets the run's weights.
    """
    check_type("A run's folder", folder, (str, Path), "a path")
    info = read_info(folder := run_folder(folder))
    config = info["config"]
    run = opened(
        rebuild(config["model"], config["settings"], backbone, info.get("head_only", False)), folder, info
    )
    if run.outcome["status"] != "finished":
        state = "diverged" if run.outcome["status"] == "diverged" else "is unfinished"
        print(f"The training of {folder.name} {state}. These are its best weights so far.")
    return run


def opened(model: FewShotModel, folder: Path, info: RunFile) -> Run:
    """The run in a folder, in a model that was built from its settings."""
    config, outcome = info["config"], info["outcome"]
    if outcome["status"] != "training":
        weights = read_weights(folder, info)
    elif progress := read_checkpoint(folder):
        weights, outcome["history"], outcome["best_episode"] = (
            progress.best,
            progress.history,
            progress.best_episode,
        )
    else:
        raise FslkitError(f"{folder} has no weights yet. Repeat its `fslkit train` command to resume it.")
    if info.get("head_only"):
        if weights_digest(model.backbone) != config["pretrained"]:
            raise FslkitError(f"The backbone's weights are not those that {folder.name} was trained on.")
        weights |= model.backbone.state_dict(prefix="backbone.")
    with suppress(RuntimeError):  # it has other layers
        run, stored = with_weights(model, weights, folder, info), info.get("answers")
        if not stored:
            return run
        probe = partial(answers_probe, model, way=math.isqrt(len(stored["answers"])))
        if still_computes(stored, probe(), probe):
            return run
    raise FslkitError(
        f"{config['model']} or its backbone is no longer the one that {folder} was trained with. "
        "Go back to that code, or train again."
    )


def with_weights(model: FewShotModel, weights: Weights, folder: Path, info: RunFile) -> Run:
    config, outcome = info["config"], info["outcome"]
    model.eval().load_state_dict(weights)
    model.backbone.freeze(
        model.backbone.pretrained and (outcome["best_episode"] or 0) <= config["recipe"]["warmup"]
    )
    return Run(model, folder, config, outcome, info["format"])


def open_model(name: str, **changes: Any) -> FewShotModel | Run:
    """A model that needs no training, one as it is before training (grcd-untrained), or a run's folder."""
    if method := method_in(name):
        return build(method, **changes)
    if changes:
        raise FslkitError("--set changes only models that need no training. A run keeps its settings.")
    return load_run(name)
