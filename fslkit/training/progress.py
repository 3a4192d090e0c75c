"""Validation, the best weights so far, and the checkpoint from which a run goes on."""

import io
import pickle
import time
import zipfile
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import torch
from torch import Tensor

from fslkit import runs
from fslkit.calibration import calibrate
from fslkit.devices import environment
from fslkit.evaluation import accuracies_of, represent, score_episodes
from fslkit.features import NotFinite
from fslkit.probes import Probe, answers_probe
from fslkit.records import Config, Fitted, Outcome, Row, RunFile, Status
from fslkit.results import interval
from fslkit.storage import atomic
from fslkit.training.algorithm import Step
from fslkit.training.engine import Engine
from fslkit.training.plan import Plan

CALIBRATED_SHOTS = range(1, 6)


class Checkpoint(TypedDict):
    weights: dict[str, Tensor]  # at the last validation
    best: dict[str, Tensor]
    best_episode: int
    history: list[Row]
    seconds: float
    optimizer: NotRequired[dict[str, Any]]
    scaler: NotRequired[dict[str, Any]]


class Progress:
    def __init__(self, plan: Plan, config: Config, probe: Probe, folder: Path, engine: Engine) -> None:
        self.model, self.recipe, self.engine, self.folder = plan.model, plan.recipe, engine, folder
        self.config, self.probe, self.copy = config, probe, plan.data.copy
        self.val = plan.data.val.first(
            max(self.recipe.val_per_class, self.recipe.val_shot + self.recipe.val_query)
        )
        start = self._weights()
        self.state = self._read() or Checkpoint(
            weights=start, best=start, best_episode=0, history=[], seconds=0.0
        )
        self.model.load_state_dict(self.state["weights"])
        self.started = time.monotonic() - self.state["seconds"]
        if 0 < self.done != self.recipe.warmup:  # each stage starts its own optimiser
            engine.resumed = {
                name: self.state.get(name) for name in ("optimizer", "scaler") if name in self.state
            }
        self._save("training")

    @property
    def done(self) -> int:
        return self.state["history"][-1]["episode"] if self.state["history"] else 0

    def is_due(self, done: int) -> bool:
        return done % self.recipe.val_every == 0 or done in (self.recipe.warmup, self.recipe.episodes)

    def validate(self, recent: list[Step]) -> float:
        """Score the same validation episodes each time, keep the best weights, and write a checkpoint."""
        recipe, state, done = self.recipe, self.state, recent[-1].done if recent else 0
        shape = (min(5, recipe.way), recipe.val_shot, recipe.val_query, recipe.val_episodes)
        inputs = represent(self.model, self.val, cache=False)
        accuracies = accuracies_of(score_episodes(self.model, inputs, self.val, *shape, seed=0))
        row = {"val_accuracy": accuracies.mean(), "val_ci95": interval(accuracies), **self.model.tracked()}
        if recent:
            row |= {
                "loss": np.mean([s.loss for s in recent]),
                "accuracy": np.mean([s.accuracy for s in recent]),
            }
        row = {name: round(float(value), 4) for name, value in row.items()}
        state["weights"] = self._weights()
        best = [one["val_accuracy"] for one in state["history"] if one["episode"] == state["best_episode"]]
        only_the_start = recipe.keep == "trained" and state["best_episode"] == 0
        if not best or only_the_start or row["val_accuracy"] > best[0]:
            state["best"], state["best_episode"] = state["weights"], done
        state["history"].append(cast(Row, {"episode": done, **row}))
        state["seconds"] = round(time.monotonic() - self.started, 1)
        if self.engine.is_main:
            content = io.BytesIO()  # torch would report a full disk as an obscure RuntimeError
            torch.save(
                {**state, **{name: part.state_dict() for name, part in self.engine.parts.items()}}, content
            )
            with atomic(self.folder / runs.CHECKPOINT) as temporary:
                temporary.write_bytes(content.getbuffer())
        self._save("training")
        return row["val_accuracy"]

    def finish(self, status: Status) -> None:
        """Store the best weights, with what the classifier needs to know about their scores."""
        self.model.cpu().eval().load_state_dict(self.state["best"])
        self.model.backbone.freeze(
            self.model.backbone.pretrained and self.state["best_episode"] <= self.recipe.warmup
        )
        self._save(status)

    def _calibrations(self) -> list[Fitted]:
        """A model's scores change with the shot count, so each count gets its own scale and floor."""
        fitted, way, episodes = [], min(5, self.recipe.way), min(self.recipe.val_episodes, 200)
        try:
            inputs = represent(self.model, self.val, cache=False)
            for shot in CALIBRATED_SHOTS:
                if (query := min(5, self.val.smallest - shot)) > 0:
                    scale, floor = calibrate(
                        score_episodes(self.model, inputs, self.val, way, shot, query, episodes, 0)
                    )
                    fitted.append(Fitted(shot=shot, scale=scale, floor=floor))
        except NotFinite:
            return []
        return fitted

    def _save(self, status: Status) -> None:
        if self.engine.is_main:
            state, over = self.state, status != "training"
            outcome = Outcome(
                status=status,
                environment=environment(),
                best_episode=state["best_episode"],
                calibrations=self._calibrations() if over else [],
                seconds=state["seconds"],
                history=state["history"],
            )
            if self.copy:
                outcome["copy"] = self.copy
            info = RunFile(format=runs.FORMAT, config=self.config, outcome=outcome, probe=self.probe)
            if over and runs.is_users_own(self.model):
                info["answers"] = answers_probe(self.model)
            runs.save_run(self.folder, info, state["best"] if over else None)
            if over:
                (self.folder / runs.CHECKPOINT).unlink(missing_ok=True)
        self.engine.accelerator.wait_for_everyone()

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.cpu().contiguous().clone() for name, value in self.model.state_dict().items()}

    def _read(self) -> Checkpoint | None:
        """A checkpoint is a zip file with a checksum for each part, which torch itself does not check."""
        file = self.folder / runs.CHECKPOINT
        if not file.exists():
            return None
        try:
            with zipfile.ZipFile(file) as archive:
                if archive.testzip() is None:
                    return torch.load(file, map_location="cpu", weights_only=True)
        except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError):
            pass
        print(f"{file} is damaged, so the training starts again.")
        return None
