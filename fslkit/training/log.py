"""A run's progress: a bar or plain lines for a person, and metrics.csv or a tracker for a program."""

import csv
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean

from accelerate import Accelerator

from fslkit.progress_bars import is_watched, tqdm
from fslkit.runs import METRICS
from fslkit.training.plan import Plan

LINE_EVERY = 30  # seconds, and at each validation


class Log:
    """Only the main process writes. A row is what the loop gives for a step."""

    def __init__(self, plan: Plan, folder: Path, done: int, accelerator: Accelerator) -> None:
        self.name, self.recipe, self.accelerator = plan.model.name, plan.recipe, accelerator
        self.file, self.first, self.started = folder / METRICS, done, time.monotonic()
        self.columns = [
            "episode",
            "lr",
            "loss",
            "accuracy",
            "val_accuracy",
            "val_ci95",
            *plan.model.tracked(),
        ]
        self.unwritten: list[dict] = []
        self.losses: list[float] = []
        self.said = self.started
        hidden = {} if accelerator.is_main_process else {"disable": True}
        self.bar = tqdm(
            desc=f"training {self.name}", total=plan.recipe.episodes, initial=done, leave=False, **hidden
        )
        if accelerator.is_main_process:
            self._start_file(done)
        accelerator.init_trackers(self.name)

    def _start_file(self, done: int) -> None:
        """The steps after the last checkpoint are done again, so their rows go."""
        lines = self.file.read_bytes().splitlines(keepends=True) if done and self.file.exists() else []
        episodes = (line.partition(b",")[0] for line in lines)
        kept = [line for line, number in zip(lines, episodes) if number.isdigit() and int(number) <= done]
        self.file.write_bytes(b"".join([",".join(self.columns).encode(), b"\r\n", *kept]))

    def add(self, row: dict[str, float]) -> None:
        if not self.accelerator.is_main_process:
            return
        if done := int(row["episode"]):
            row = row | {"lr": self.recipe.rate(done - 1)}
            self.losses.append(row["loss"])
            self.bar.update()
        self.accelerator.log({name: float(row[name]) for name in row if name != "episode"}, step=done)
        self.unwritten.append({name: f"{value:.6g}" for name, value in row.items()} | {"episode": done})
        with suppress(PermissionError), self.file.open("a", encoding="utf-8", newline="") as stream:
            csv.DictWriter(stream, self.columns, extrasaction="ignore").writerows(self.unwritten)
            self.unwritten = []  # they wait for as long as Excel holds the file open
        if "val_accuracy" in row:
            self.bar.set_postfix(val=f"{row['val_accuracy']:.1f}%")
        if done and not is_watched() and ("val_accuracy" in row or time.monotonic() > self.said + LINE_EVERY):
            self._say(done, row)

    def _say(self, done: int, row: dict[str, float]) -> None:
        self.said = time.monotonic()
        left = (self.said - self.started) / (done - self.first) * (self.recipe.episodes - done)
        parts = [f"episode {done} of {self.recipe.episodes}", f"loss {mean(self.losses):.4f}"]
        if "val_accuracy" in row:
            parts.append(f"validation {row['val_accuracy']:.1f} %")
        print(
            f"{self.name}: {', '.join(parts)}, {tqdm.format_interval(left)} left", file=sys.stderr, flush=True
        )
        self.losses = []

    def close(self) -> None:
        self.bar.close()
        for tracker in self.accelerator.trackers:
            tracker.finish()
