"""Accuracies with their intervals, paired differences, and the files that they are stored in."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from scipy.special import stdtrit

from fslkit import older_formats
from fslkit.data.benchmarks.copies import ORIGINAL
from fslkit.data.benchmarks.names import DRAWN
from fslkit.errors import FslkitError, check_type
from fslkit.records import Facts, check_format, checked, damaged, read_json
from fslkit.storage.outputs import write_texts

FORMAT = 3
_FACTS = TypeAdapter(Facts)


def interval(values: np.ndarray) -> float:
    """Half the width of the 95% interval of a mean over episodes (Student's t)."""
    return float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)))


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    accuracies: np.ndarray  # of each episode, in percent
    facts: Facts

    @property
    def accuracy(self) -> float:
        return float(self.accuracies.mean())

    @property
    def ci95(self) -> float:
        return interval(self.accuracies)

    @property
    def notes(self) -> list[str]:
        """What a reader must know about the model, beside its accuracy."""
        facts, notes = self.facts, []
        if facts["transductive"]:
            notes.append("transductive")
        if training := facts.get("training"):
            if training["dataset"] != facts["dataset"]:
                notes.append(f"trained on {training['dataset']}")
            if start := training.get("start"):
                notes.append(f"started from {start['model']} on {start['dataset']}")
            if training["status"] != "finished":
                notes.append(
                    "training diverged" if training["status"] == "diverged" else "training unfinished"
                )
            if training["best_episode"] == 0:
                notes.append("untrained weights kept")
        return notes

    @property
    def data_notes(self) -> list[str]:
        """And about the data."""
        facts = self.facts
        trained_at = facts["training"]["profile"] if "training" in facts else facts["profile"]
        holds = {
            "drawn pictures": facts["dataset"] in DRAWN,
            "partial copy": facts["partial"],
            "class list unconfirmed": not facts["split_confirmed"],
            "changed split": facts.get("changed_split"),
            "thinned data": facts.get("thinned") and trained_at == "paper",  # the other profiles imply it
        }
        return [note for note in holds if holds[note]] + self.copy_notes

    @property
    def copy_notes(self) -> list[str]:
        """What was said of the copies of the data that it was tested and trained on, unless original."""
        tested = self.facts.get("copy", "")
        trained = self.facts["training"].get("copy", tested) if "training" in self.facts else tested
        notes = [tested] if tested not in ("", ORIGINAL) else []
        if trained not in (tested, ORIGINAL):
            notes.append(f"training pictures {trained}")
        return notes

    @property
    def on_original_data(self) -> bool:
        """Is it known to be from the benchmark's own files, and from all of them?"""
        return self.facts.get("copy") == ORIGINAL and not self.facts["partial"] and not self.copy_notes

    def __repr__(self) -> str:
        facts = self.facts
        notes = [f"{facts['dataset']} {facts['split']}", facts["profile"], *self.notes, *self.data_notes]
        return (
            f"{self.accuracy:.2f} ± {self.ci95:.2f} % ({facts['way']}-way {facts['shot']}-shot, "
            f"{facts['episodes']} episodes, {', '.join(notes)})"
        )

    def named(self, label: str, copy: str = "") -> "Result":
        """With a label for tables and figures, and words on which copy of the dataset was used."""
        facts = self.facts.copy()
        facts["label"], facts["copy"] = label, copy or facts.get("copy", "")
        return Result(self.accuracies, facts)

    def record(self) -> dict[str, Any]:
        """Plain JSON. `correct` is each episode's count of right answers, so records can be paired later."""
        correct = self.accuracies / 100 * self.facts["way"] * self.facts["query"]
        figures = {"accuracy": round(self.accuracy, 3), "ci95": round(self.ci95, 3)}
        return {"format": FORMAT, **figures, **self.facts, "correct": " ".join(f"{n:.0f}" for n in correct)}


@dataclass(frozen=True, repr=False)
class Difference:
    """In points of accuracy. The interval is over episodes: `compare` covers other training seeds too."""

    difference: float
    ci95: float
    trained: bool = False  # does either side depend on a training seed?

    @property
    def clear(self) -> bool:
        return abs(self.difference) > self.ci95

    def __repr__(self) -> str:
        verdict = "beyond episode noise" if self.clear else "within episode noise"
        if self.clear and self.trained:
            verdict += "; seed noise unknown"
        return f"{self.difference:+.2f} ± {self.ci95:.2f} points ({verdict})"


def gaps(a: Result, b: Result) -> np.ndarray:
    """a minus b, episode by episode. What makes an episode hard for both cancels out."""
    for result in (a, b):
        check_type("Each side of a pair", result, Result, "a result of `evaluate`")
    loose = a.facts.get("loose_fingerprint") or b.facts.get("loose_fingerprint")
    by_size = loose and a.facts["fingerprint"] != b.facts["fingerprint"]
    keys = ["dataset", "split", "images"] if by_size else ["fingerprint"]
    for key in [*keys, "way", "shot", "query", "episodes", "seed"]:
        if a.facts.get(key) != b.facts.get(key):
            cause = f"{key}, so in their pictures" if key in keys else key
            raise FslkitError(f"A paired difference needs the same episodes, but these differ in {cause}.")
    return a.accuracies - b.accuracies


def paired(a: Result, b: Result) -> Difference:
    values, trained = gaps(a, b), "training" in a.facts or "training" in b.facts
    return Difference(round(float(values.mean()), 3), round(interval(values), 3), trained)


def write_results(path: Path, results: Iterable[Result], force: bool = False) -> None:
    write_records(path, [result.record() for result in results], force)


def write_records(path: Path, records: Sequence[Any], force: bool = False) -> None:
    write_texts({path: json.dumps(records, indent=1) + "\n"}, path.parent, force)


def read_results(path: Path) -> list[Result]:
    records = read_json(path, "result records")
    if not isinstance(records, list):
        raise FslkitError(f"{path} is not a list of result records. Write one with --json.")
    return [_result(record, path) for record in records]


def _result(record: Any, path: Path) -> Result:
    try:
        record = older_formats.result(record) if check_format(record, FORMAT, path) < FORMAT else record
        correct = np.array(record["correct"].split(), dtype=int)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise damaged(path, f"missing or wrong: {error}") from error
    derived = ("format", "accuracy", "ci95", "correct")
    facts = checked(_FACTS, {key: record[key] for key in record if key not in derived}, path)
    queries = facts["way"] * facts["query"]
    if len(correct) != facts["episodes"] or queries < 1 or not ((correct >= 0) & (correct <= queries)).all():
        raise damaged(path, "`correct` does not fit the episodes")
    return Result(100 * (correct / queries), facts)
