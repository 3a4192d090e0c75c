"""What a run writes in its folder: a checkpoint at each validation, and the best weights at the end."""

import io
import time
from contextlib import suppress
from pathlib import Path

import torch
from accelerate import Accelerator

from fslkit import runs
from fslkit.calibration import calibrate
from fslkit.devices import environment
from fslkit.evaluation import inputs_of, score_episodes
from fslkit.features import NotFinite
from fslkit.probes import answers_probe
from fslkit.records import Config, Fitted, Outcome, RunFile, Status
from fslkit.storage import atomic
from fslkit.training.plan import Plan

CALIBRATED_SHOTS = range(1, 6)


class Checkpoints:
    """`marks` are what tells this run from one that other code made: see `reuse`."""

    def __init__(
        self, plan: Plan, config: Config, marks: dict, folder: Path, accelerator: Accelerator
    ) -> None:
        self.plan, self.config, self.marks, self.folder = plan, config, marks, folder
        self.accelerator, self.progress = accelerator, self._so_far()
        self.started = time.monotonic() - self.progress.seconds
        plan.model.load_state_dict(self.progress.weights)
        if accelerator.scaler and self.progress.scaler:
            accelerator.scaler.load_state_dict(self.progress.scaler)
        accelerator.wait_for_everyone()  # each process has read the folder
        self.save()

    def _so_far(self) -> runs.Progress:
        """From the checkpoint. A finished run that has none goes on from its best weights."""
        recipe, progress = self.plan.recipe, runs.read_checkpoint(self.folder)
        earlier = runs.read_info(self.folder) if (self.folder / runs.INFO).exists() else None
        if earlier and earlier["outcome"]["status"] == "finished" and not progress:
            best, outcome = runs.read_weights(self.folder, earlier), earlier["outcome"]
            best = self.plan.model.state_dict() | best if earlier.get("head_only") else best
            kept = outcome["best_episode"] or 0
            return runs.Progress(best, best, kept, outcome["history"], outcome["seconds"], extended=True)
        if not progress:
            start = runs.copy_of_weights(self.plan.model)
            return runs.Progress(start, start)
        if earlier and (before := type(recipe)(**earlier["config"]["recipe"])) != recipe:
            other_rates = any(before.rate(step) != recipe.rate(step) for step in range(progress.done))
            extra_validation = progress.done % recipe.val_every and progress.done != recipe.warmup
            progress.extended |= bool(other_rates or extra_validation)
        return progress

    def save(self) -> None:
        progress, scaler = self.progress, self.accelerator.scaler
        progress.seconds = round(time.monotonic() - self.started, 1)
        progress.scaler = scaler.state_dict() if scaler else {}
        if self.accelerator.is_main_process:
            if progress.history:
                content = io.BytesIO()  # torch would report a full disk as an obscure RuntimeError
                torch.save(vars(progress), content)
                # Windows cannot replace it while `evaluate` reads it. Then the last one stays.
                with suppress(PermissionError), atomic(self.folder / runs.CHECKPOINT) as temporary:
                    temporary.write_bytes(content.getbuffer())
            runs.save_run(self.folder, self._info("training"))
        self.accelerator.wait_for_everyone()

    def finish(self, status: Status) -> runs.Run:
        """Store the best weights, with what the classifier needs to know about their scores."""
        model, info = self.plan.model.cpu(), self._info(status)
        model.zero_grad()
        run = runs.with_weights(model, self.progress.best, self.folder, info)
        info["outcome"]["calibrations"] = self._calibrations()
        if runs.is_users_own(model):
            info["answers"] = answers_probe(model, self.plan.val_way)
        if self.accelerator.is_main_process:
            runs.save_run(self.folder, info, self.progress.best)
        self.accelerator.wait_for_everyone()
        if not self.accelerator.is_main_process:  # its own BatchNorm statistics are not the stored ones
            return runs.opened(model, self.folder, runs.read_info(self.folder))
        return run

    def _calibrations(self) -> list[Fitted]:
        """A model's scores change with the shot count, so each count gets its own scale and floor."""
        model, val, episodes = self.plan.model, self.plan.val, min(self.plan.recipe.val_episodes, 200)
        fitted = []
        try:
            inputs = inputs_of(model, val, cache=False)
            for shot in CALIBRATED_SHOTS:
                if (query := min(5, val.smallest - shot)) > 0:
                    scores = score_episodes(model, inputs, val, self.plan.val_way, shot, query, episodes, 0)
                    scale, floor = calibrate(scores)
                    fitted.append(Fitted(shot=shot, scale=scale, floor=floor))
        except NotFinite:
            return []
        return fitted

    def _info(self, status: Status) -> RunFile:
        outcome = Outcome(
            status=status,
            environment=environment(),
            best_episode=self.progress.best_episode,
            calibrations=[],
            seconds=self.progress.seconds,
            history=self.progress.history,
        )
        if self.plan.data.copy:
            outcome["copy"] = self.plan.data.copy
        if self.progress.extended:
            outcome["extended"] = True
        return RunFile(format=runs.FORMAT, config=self.config, outcome=outcome, **self.marks)  # type: ignore[typeddict-item]
