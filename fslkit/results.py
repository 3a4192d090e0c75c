"""Accuracies with their intervals, paired differences, and the records that they are stored as."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from fslkit.errors import FslkitError
from fslkit.storage import write_json

FORMAT = 1


def interval(values: np.ndarray) -> float:
    """Half the width of the 95% interval of a mean over episodes (Student's t)."""
    return float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)))


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    accuracies: np.ndarray  # of each episode, in percent
    facts: dict[str, Any]  # the model, the data and the episodes

    @property
    def accuracy(self) -> float:
        return float(self.accuracies.mean())

    @property
    def ci95(self) -> float:
        return interval(self.accuracies)

    def __repr__(self) -> str:
        facts = self.facts
        notes = ", transductive" * facts["transductive"] + ", partial copy" * facts["partial"]
        notes += ", class list unconfirmed" * (not facts["split_confirmed"])
        return (
            f"{self.accuracy:.2f} ± {self.ci95:.2f} % ({facts['way']}-way {facts['shot']}-shot, "
            f"{facts['episodes']} episodes, {facts['dataset']} {facts['split']}, {facts['profile']}{notes})"
        )

    def named(self, label: str, **notes: str) -> "Result":
        return Result(self.accuracies, self.facts | {"label": label, **notes})

    def record(self) -> dict[str, Any]:
        """Plain JSON. `correct` is each episode's count of right answers, so records can be paired later."""
        correct = self.accuracies / 100 * self.facts["way"] * self.facts["query"]
        figures = {"accuracy": round(self.accuracy, 3), "ci95": round(self.ci95, 3)}
        return {"format": FORMAT, **figures, **self.facts, "correct": " ".join(f"{n:.0f}" for n in correct)}


@dataclass(frozen=True, repr=False)
class Difference:
    """In points of accuracy. The interval is over episodes: it does not cover another training seed."""

    difference: float
    ci95: float

    @property
    def clear(self) -> bool:
        return abs(self.difference) > self.ci95

    def __repr__(self) -> str:
        verdict = "beyond episode noise" if self.clear else "within episode noise"
        return f"{self.difference:+.2f} ± {self.ci95:.2f} points ({verdict})"


def gaps(a: Result, b: Result) -> np.ndarray:
    """a minus b, episode by episode. What makes an episode hard for both cancels out."""
    for name in ("fingerprint", "way", "shot", "query", "episodes", "seed"):
        if a.facts[name] != b.facts[name]:
            raise FslkitError(f"A paired difference needs the same episodes, but these differ in {name}.")
    return a.accuracies - b.accuracies


def paired(a: Result, b: Result) -> Difference:
    return Difference(round(float(gaps(a, b).mean()), 3), round(interval(gaps(a, b)), 3))


def write_results(path: Path, results: Iterable[Result]) -> None:
    write_json(path, [result.record() for result in results])


def read_results(path: Path) -> list[Result]:
    results = []
    for record in json.loads(path.read_text(encoding="utf-8")):
        if record["format"] > FORMAT:
            raise FslkitError(f"{path} was written by a newer fslkit. Upgrade to read it.")
        accuracies = 100 * (
            np.array(record["correct"].split(), dtype=int) / (record["way"] * record["query"])
        )
        derived = ("format", "accuracy", "ci95", "correct")
        results.append(Result(accuracies, {name: record[name] for name in record if name not in derived}))
    return results
