"""A run on disk: a folder with run.json and weights.safetensors."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from fslkit.calibration import Calibration
from fslkit.data.datasets import Dataset
from fslkit.data.imageset import ImageSet
from fslkit.errors import FslkitError, check_type
from fslkit.features import weights_digest
from fslkit.migrations import run_from_format_1
from fslkit.models.base import FewShotModel
from fslkit.models.catalogue import method_in, run_folder
from fslkit.models.own_backbone import OwnBackbone
from fslkit.models.registry import build, rebuild
from fslkit.probes import agree, answers_probe
from fslkit.records import Config, Outcome, Row, RunFile, Training, check_format, checked, damaged, read_json
from fslkit.storage import atomic, write_json

FORMAT = 2
INFO, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.pt"
Data = TypeVar("Data", Dataset, ImageSet)
_RUN_FILE = TypeAdapter(RunFile)


class DamagedRun(FslkitError):
    """A run whose files are not what was saved."""


@dataclass(frozen=True, repr=False)
class Run:
    model: FewShotModel  # with the weights that did best on validation, which may be the untrained ones
    folder: Path
    config: Config
    outcome: Outcome
    format: int = FORMAT  # that it was saved in

    @property
    def history(self) -> list[Row]:
        """A row for each validation: the episode, the training loss and accuracy, and val_accuracy."""
        return self.outcome["history"]

    @property
    def calibrations(self) -> dict[int, Calibration]:
        """By the shot count that each was fitted at."""
        return {one["shot"]: Calibration(one["scale"], one["floor"]) for one in self.outcome["calibrations"]}

    def summary(self) -> Training:
        """What a result record says about the training."""
        config = self.config
        return Training(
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

    def __repr__(self) -> str:
        config, best = self.config, self.outcome["best_episode"]
        kept = f"episode {best} of {config['recipe']['episodes']}" if best else "the untrained weights"
        ending = "diverged, and kept" if self.outcome["status"] == "diverged" else "kept"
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
    try:
        stored = read_json(path, "a run")
        try:
            stored = run_from_format_1(stored) if check_format(stored, FORMAT, path) == 1 else stored
        except (KeyError, TypeError, IndexError) as error:
            raise damaged(path, f"missing or wrong: {error}") from error
        return checked(_RUN_FILE, stored, path)
    except FslkitError as error:
        raise DamagedRun(str(error)) from error


def save_run(folder: Path, info: RunFile, weights: dict[str, Tensor] | None = None) -> None:
    """The weights are written first, so run.json never promises what is not there."""
    if weights is not None:
        content = save(weights)
        info = info | {"checksum": hashlib.sha256(content).hexdigest()}
        with atomic(folder / WEIGHTS) as temporary:
            temporary.write_bytes(content)
    write_json(folder / INFO, info)


def as_format_1_saw(data: Data) -> Data:
    """A run of format 1 saw the middle of a user's pictures, with no colour profile. It keeps that view."""
    if data.prepare.reader.exact:  # a benchmark
        return data
    exact = replace(data.prepare, reader=replace(data.prepare.reader, exact=True))
    return replace(data, framing="crop", prepare=exact)


def is_users_own(model: FewShotModel) -> bool:
    """Is any of its code outside fslkit, where no release keeps it computing the same?"""
    return isinstance(model.backbone, OwnBackbone) or not type(model).__module__.startswith("fslkit.")


def load_run(folder: str | Path, backbone: nn.Module | None = None) -> Run:
    """A saved or shipped run, with its model in eval mode. Only a shipped head downloads its backbone.

    `backbone` is the user's own module, for a run that was trained on one. It gets the run's weights.
    """
    check_type("A run's folder", folder, (str, Path), "a path")
    folder = run_folder(folder)
    info = read_info(folder)
    config, outcome = info["config"], info["outcome"]
    if outcome["status"] == "training":
        raise FslkitError(f"{folder} has not finished. Repeat its `fslkit train` command to resume it.")
    weights, head_only = _read_weights(folder, info), info.get("head_only", False)
    model = rebuild(config["model"], config["settings"], backbone, pretrained=head_only)
    if head_only:
        if weights_digest(model.backbone) != config["pretrained"]:
            raise FslkitError(f"The backbone's weights are not those that {folder.name} was trained on.")
        weights |= model.backbone.state_dict(prefix="backbone.")
    try:
        model.load_state_dict(weights)
        same = "answers" not in info or agree(info["answers"], answers_probe(model))
    except RuntimeError:  # it has other layers
        same = False
    if not same:
        raise FslkitError(
            f"{config['model']} or its backbone is no longer the one that {folder} was trained with. "
            "Go back to that code, or train again."
        )
    model.backbone.freeze(
        (outcome["best_episode"] or 0) <= config["recipe"]["warmup"] and model.backbone.pretrained
    )
    if outcome["status"] == "diverged":
        print(f"The training of {folder.name} diverged. These are its best weights from before that.")
    return Run(model, folder, config, outcome, info["format"])


def _read_weights(folder: Path, info: RunFile) -> dict[str, Tensor]:
    """Read, and not mapped: Windows could not replace or remove a mapped file."""
    try:
        content = (folder / WEIGHTS).read_bytes()
        if "checksum" not in info or info["checksum"] == hashlib.sha256(content).hexdigest():
            return load(content)
    except (OSError, SafetensorError):
        pass
    raise DamagedRun(
        f"{folder / WEIGHTS} is missing or damaged. Restore it, or remove the run and train again."
    )


def open_model(name: str, **changes: Any) -> FewShotModel | Run:
    """A model that needs no training, one as it is before training (grcd-untrained), or a run's folder."""
    if method := method_in(name):
        return build(method, **changes)
    if changes:
        raise FslkitError("--set changes only models that need no training. A run keeps its settings.")
    return load_run(name)
