"""How good `classify`'s labels are.

`python scripts/experiments/own_labels.py NAME` writes figures/records/NAME.json.

whitening-choice  the whitening's ridge, for each frozen model (validation classes)
floor-choice      the contrast and the percentile of the floor for "none of these" (validation classes)
unequal-choice    a lone example's handicap, and the floor's allowance for a small class (validation classes)
next-labels       ten rounds of labelling the suggested photos, against random ones (validation classes)
many-examples     the classifier against logistic regression, from 1 to 60 examples a class (test classes)
one-more-class    what a class of one example costs the others: a real class, and a slip (test classes)
none-of-these     what the examples' own floor turns away, and what one floor for all does (test classes)
"""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from fslkit import build, encode, load_dataset
from fslkit.apply.classifier.calibrations import shipped_calibrations
from fslkit.apply.classifier.decision import Decider
from fslkit.apply.classifier.floor import judge_of, likeness, own_floor
from fslkit.apply.classifier.held_out import handicaps, held_out_logits
from fslkit.apply.classifier.scoring import Scorer
from fslkit.apply.classifier.suggestions import margins, shortlist, teaching_order
from fslkit.apply.classifier.tiers import reranked, tiers
from fslkit.apply.labelling.labels import SUGGESTED
from fslkit.apply.labelling.support import Support
from fslkit.apply.whitening import RIDGE
from fslkit.calibration import Calibration
from fslkit.models.base import FewShotModel
from fslkit.results import interval
from fslkit.storage import shipped, write_json

DATASETS = ("ucmerced", "flowers", "cars")
PER_CLASS = {("flowers", "val"): 25, ("flowers", "test"): 25, ("cars", "test"): 25}  # and else all
LOOK_ALIKES = ["buildings", "denseresidential", "mediumresidential"]  # training classes of UC Merced


@dataclass(frozen=True, eq=False)
class Pool:
    """The features of a split's pictures, seen whole, and encoded in bfloat16."""

    title: str
    model: FewShotModel
    calibrations: dict[int, Calibration]
    features: Tensor
    labels: Tensor
    classes: list[str]
    shuffled: bool = True  # or else every task has the classes in their order

    @property
    def way(self) -> int:
        return int(self.labels.max()) + 1

    def tasks(self, shots: list[int], count: int) -> Iterator[tuple[Scorer, Tensor, Tensor]]:
        """Random classes with these numbers of examples. Each has as many queries, and the truth of those."""
        random = np.random.default_rng(0)
        spare = int(self.labels.bincount().min()) - max(shots)
        for _ in range(count):
            classes = random.permutation(self.way)[: len(shots)] if self.shuffled else range(len(shots))
            rows = [random.permutation(np.flatnonzero(self.labels == label)) for label in classes]
            support = np.concatenate([own[:shot] for own, shot in zip(rows, shots)])
            query, numbers = np.concatenate([own[-spare:] for own in rows]), torch.arange(len(shots))
            scorer = self.scorer(support, numbers.repeat_interleave(torch.tensor(shots)))
            yield scorer, self.features[query], numbers.repeat_interleave(spare)

    def scorer(self, rows: Any, labels: Tensor) -> Scorer:
        return Scorer(self.model, self.features[rows], labels, [""] * len(labels.unique()), False, RIDGE)

    def decider(self, scorer: Scorer) -> Decider:
        """As the classifier makes it, with the calibration's floor."""
        support = Support(np.array(scorer.names), scorer.support, scorer.labels, [], [])
        return Decider(scorer, support, self.calibrations, "unknown")

    def answers(self, scorer: Scorer, query: Tensor) -> Tensor:
        return torch.tensor(self.decider(scorer).weigh(query)[0].argmax(1))


@cache
def pool(dataset: str, split: str, name: str = "frozen-dinov2", per_class: int = 0) -> Pool:
    model, images = build(name), getattr(load_dataset(dataset, "paper", framing="whole"), split)
    images = images.first(per_class or PER_CLASS.get((dataset, split), 100))
    with torch.autocast("cpu", torch.bfloat16):
        features, labels = encode(model, images).clone(), torch.tensor(images.labels)
    return Pool(
        f"{name} in bfloat16 on {images!r}",
        model,
        shipped_calibrations(model, "whole"),
        features,
        labels,
        images.classes,
    )


def aerial(names: list[str]) -> Pool:
    """These classes of UC Merced, from its training and test classes."""
    pools = [pool("ucmerced", split) for split in ("train", "test")]
    own = {name: one.features[one.labels == n] for one in pools for n, name in enumerate(one.classes)}
    labels = torch.tensor([label for label, name in enumerate(names) for _ in own[name]])
    title, features = (
        f"frozen-dinov2 in bfloat16 on ucmerced's {', '.join(names)}",
        torch.cat([own[n] for n in names]),
    )
    return replace(pools[0], title=title, features=features, labels=labels, classes=names)


def percent(shares: Any) -> dict[str, float]:
    """The mean over tasks, and its 95% interval."""
    values = 100 * np.asarray(shares, float)
    return {"mean": round(values.mean(), 2), "ci95": round(interval(values), 2)}


def share(hits: Any) -> float:
    return float(np.asarray(hits).mean())


def whitening_choice() -> dict[str, Any]:
    pools = [pool(dataset, "val") for dataset in DATASETS]
    pools += [pool("ucmerced", "val", "frozen-swin", 30), pool("ucmerced", "val", "frozen-aerial", 12)]
    rows = []
    for one in pools:
        for shots in ([2] * 5, [5] * 5, [1, 3, 8], [20] * 5, [1] + [20] * 4):
            if max(shots) >= one.labels.bincount().min():
                continue
            tasks, row = list(one.tasks(shots, 40)), {"pictures": one.title, "shots": shots}
            for ridge in (0, 0.1, 0.3, 1, 3):
                right = [share(replace(s, ridge=ridge).logits(q).argmax(1) == y) for s, q, y in tasks]
                row[f"ridge {ridge}"] = percent(right)["mean"]
            rows.append(row)
    means = {key: round(np.mean([row[key] for row in rows]), 2) for key in rows[0] if "ridge" in key}
    return {"tasks": 40, "mean": means, "rows": rows}


def logistic_regression(scorer: Scorer, query: Tensor, unit: bool) -> Tensor:
    """scikit-learn's, with balanced classes: at its default C, or on unit vectors with C = 100."""
    support, query = (F.normalize(rows) if unit else rows for rows in (scorer.support, query))
    model = LogisticRegression(C=100 if unit else 1, class_weight="balanced", max_iter=1000)
    return torch.tensor(model.fit(support.numpy(), scorer.labels.numpy()).predict(query.numpy()))


def many_examples() -> dict[str, Any]:
    rows = []
    for dataset in DATASETS:
        one = pool(dataset, "test")
        cases = {"1, 3 and 8": [1, 3, 8], "5 each, 5 classes": [5] * 5}
        cases["2, 5, 10, 20 and 20"] = [2, 5, 10, 20, 20]
        cases["2 each for half of the classes, and 20 each"] = [2, 20] * (one.way // 2)
        for shot in (20, 60) if dataset == "ucmerced" else (20,):
            cases[f"{shot} each"] = [shot] * one.way
            cases[f"{shot} each, but one class has 1"] = [1] + [shot] * (one.way - 1)
        for case, shots in cases.items():
            count, measured = 100 if len(shots) < 6 else 30 if len(shots) < 10 else 10, []
            for scorer, query, truth in one.tasks(shots, count):
                probabilities = one.decider(scorer).weigh(query)[0]
                right = probabilities.argmax(1) == truth.numpy()
                measured.append(
                    {
                        "classifier": share(right),
                        "its mean confidence": share(probabilities.max(1)),
                        "its recall of the first class": share(right[truth == 0]),
                        "without whitening": share(one.answers(replace(scorer, ridge=0), query) == truth),
                        "in one tier": share(scorer.logits(query).argmax(1) == truth),
                        "logistic regression": share(logistic_regression(scorer, query, False) == truth),
                        "on unit vectors": share(logistic_regression(scorer, query, True) == truth),
                    }
                )
            figures = {key: percent([task[key] for task in measured]) for key in measured[0]}
            rows.append(
                {"pictures": one.title, "dataset": dataset, "examples": case, "tasks": count} | figures
            )
    return {"rows": rows}


def open_tasks(one: Pool, shots: list[int], count: int) -> Iterator[tuple[Scorer, Tensor, Tensor]]:
    """Three classes with examples, and two without. The queries of the three, and those of the two."""
    for scorer, query, truth in one.tasks([*shots, 1, 1], count):
        yield scorer.among(torch.arange(5) < 3), query[truth < 3], query[truth >= 3]


def floor_choice() -> dict[str, Any]:
    rows = []
    for dataset in DATASETS:
        one = pool(dataset, "val")
        tasks = [
            [
                held_out_logits(scorer, list(range(15)), 1),
                scorer.logits_at(known, 1),
                scorer.logits_at(other, 1),
            ]
            for scorer, known, other in open_tasks(one, [5] * 3, 200)
        ]
        for contrast in (0, 0.5, 1):
            scores = [[likeness(logits, contrast) for logits in task] for task in tasks]
            for missed in (0.04, 0.06, 0.08):
                away = np.array([[share(x < own.quantile(missed)) for x in both] for own, *both in scores])
                row = {"pictures": one.title, "contrast": contrast, "missed": missed}
                rows.append(row | {"known": percent(away[:, 0]), "other": percent(away[:, 1])})
    return {"tasks": 200, "rows": rows}


def none_of_these() -> dict[str, Any]:
    rows, unequal = [], []
    for dataset in DATASETS:
        one = pool(dataset, "test")
        for shot, count in ((5, 500), (20, 100)):
            measured = []
            for scorer, known, other in open_tasks(one, [shot] * 3, count):
                general = one.decider(scorer)
                judge = judge_of(scorer, [str(row) for row in range(3 * shot)])
                both = (replace(general, floor=own_floor(judge)), general)
                measured.append([share(decider.weigh(x)[1]) for decider in both for x in (known, other)])
            names = ["known, own floor", "other, own floor", "known, one floor", "other, one floor"]
            row = {"pictures": one.title, "dataset": dataset, "shots": shot, "tasks": count}
            rows.append(row | dict(zip(names, map(percent, np.transpose(measured)))))
        for shot in (1, 2, 5):
            tasks, row = list(open_tasks(one, [shot, 20, 20], 100)), {"dataset": dataset, "shots": shot}
            for name, tiered in (("classifier", True), ("one level for all", False)):
                floors = [own_floor(replace(scorer, tiered=tiered)) for scorer, _, _ in tasks]
                row[name] = means([turned_away(f.finds_unknown, *task[1:]) for f, task in zip(floors, tasks)])
            unequal.append(row)
    return {"rows": rows, "a class beside two of 20, in 100 tasks": unequal}


def lone_tasks(one: Pool, shots: list[int], count: int) -> Iterator[tuple[Scorer, Scorer, Tensor, Tensor]]:
    """A first class of one example. In the second scorer it is a slip: a picture of the second class."""
    for scorer, query, truth in one.tasks([1, shots[0] + 1, *shots[1:]], count):
        rows = torch.arange(len(scorer.labels))
        real = scorer.only(rows != 1)
        yield real, replace(real, support=scorer.support[1:]), query, truth


def lone_figures(real: Tensor, slip: Tensor, without: Tensor, truth: Tensor) -> dict[str, float]:
    """From the labels given with the real class, with the slip, and with neither."""
    others = truth > 0
    before = share(without[others] == truth[others])
    return {
        "the others without it": before,
        "its own photos": share(real[~others] == 0),
        "cost of a real class": before - share(real[others] == truth[others]),
        "cost of a slip": before - share(slip[others] == truth[others]),
    }


def means(tasks: list[dict[str, float]]) -> dict[str, dict[str, float]]:
    return {key: percent([task[key] for task in tasks]) for key in tasks[0]}


def unequal_choice() -> dict[str, Any]:
    """A `taken` of 1 sets no handicap."""
    lone, small = [], []
    pools = [pool("ucmerced", "val"), pool("cars", "val")]
    for one in [*pools, aerial(LOOK_ALIKES)]:
        measured: dict[float, list[dict[str, float]]] = {taken: [] for taken in (1, 0.4, 0.3, 0.15)}
        for real, slip, query, truth in lone_tasks(one, [30] * min(3, one.way - 1), 30):
            ((members, tier),) = tiers(real)
            own = tier.logits(query)
            for taken, tasks in measured.items():
                both = [reranked(s.logits(query) - handicaps(s, taken), members, own) for s in (real, slip)]
                tasks.append(lone_figures(both[0].argmax(1), both[1].argmax(1), 1 + own.argmax(1), truth))
        lone += [{"pictures": one.title, "taken": taken} | means(tasks) for taken, tasks in measured.items()]
    for one in pools:
        for shot in (1, 2, 5):
            tasks = list(open_tasks(one, [shot, 30, 30], 30))
            for allowance in (0, 3, 6):
                away = [
                    turned_away(own_floor(s, allowance=allowance).finds_unknown, *both) for s, *both in tasks
                ]
                small.append({"pictures": one.title, "shots": shot, "allowance": allowance} | means(away))
    return {"tasks": 30, "a lone example beside classes of 30": lone, "a class beside two of 30": small}


def turned_away(floor: Callable[[Tensor], Tensor], known: Tensor, other: Tensor) -> dict[str, float]:
    first, rest = floor(known).tensor_split([len(known) // 3])
    return {"the first class": share(first), "the large classes": share(rest), "other": share(floor(other))}


def one_more_class() -> dict[str, Any]:
    """`in one tier` compares all classes in groups of the smallest, with no handicap."""
    rows = []
    cases = [("ucmerced", 30), ("ucmerced", 5), ("cars", 20), ("cars", 5)]
    jobs = [(dataset, pool(dataset, "test"), [shot] * 3) for dataset, shot in cases]
    jobs.append(
        ("a beach beside look-alikes", replace(aerial(["beach", *LOOK_ALIKES]), shuffled=False), [30] * 3)
    )
    for dataset, one, shots in jobs:
        ways: dict[str, Callable[[Scorer, Tensor], Tensor]] = {
            "classifier": one.answers,
            "in one tier": lambda scorer, query: scorer.logits(query).argmax(1),
            "logistic regression": lambda scorer, query: logistic_regression(scorer, query, False),
        }
        row: dict[str, Any] = {"pictures": one.title, "dataset": dataset, "shots": shots}
        for way, answer in ways.items():
            measured = []
            for real, slip, query, truth in lone_tasks(one, shots, 100):
                without = 1 + answer(real.among(torch.arange(4) > 0), query)
                measured.append(lone_figures(answer(real, query), answer(slip, query), without, truth))
            row[way] = means(measured)
        rows.append(row)
    return {"tasks": 100, "rows": rows}


def rounds(one: Pool, seed: int, way: str) -> list[float]:
    """From one example a class, the accuracy after each round on a third that is never offered."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(one.labels))
    kept, offered = np.split(order, [len(order) // 3])
    have = offered[np.unique(one.labels[offered], return_index=True)[1]]
    accuracies = []
    for _ in range(11):
        rest = np.setdiff1d(offered, have)
        decider = one.decider(one.scorer(have, one.labels[have]))
        on_kept, on_rest = np.split(decider.weigh(one.features[np.r_[kept, rest]])[0], [len(kept)])
        accuracies.append(share(on_kept.argmax(1) == one.labels[kept].numpy()))
        if way == "suggested":
            rows = shortlist(on_rest)
            photos, examples = (one.model.vector(one.features[part]) for part in (rest[rows], have))
            ranked = rows[teaching_order(on_rest[rows], photos, examples, SUGGESTED)]
        else:
            ranked = random.permutation(len(rest)) if way == "random" else margins(on_rest).argsort()
        have = np.r_[have, rest[ranked[:SUGGESTED]]]
    return accuracies


def next_labels() -> dict[str, Any]:
    rows = []
    for dataset in ("cars", "ucmerced"):
        one = pool(dataset, "val")
        ways = ("suggested", "smallest margin", "random")
        curves = {way: np.array([rounds(one, seed, way) for seed in range(30)]) for way in ways}
        row: dict[str, Any] = {"pictures": one.title, "dataset": dataset}
        row |= {way: (100 * curve.mean(0)).round(2).tolist() for way, curve in curves.items()}
        row["lead over random, in the mean of the rounds"] = {
            way: percent((curves[way] - curves["random"])[:, 1:].mean(1)) for way in ways[:2]
        }
        rows.append(row)
    return {"repeats": 30, "labels a round": SUGGESTED, "rows": rows}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    jobs = [whitening_choice, floor_choice, unequal_choice, next_labels]
    jobs += [many_examples, one_more_class, none_of_these]
    known = {job.__name__.replace("_", "-"): job for job in jobs}
    if len(sys.argv) < 2 or not set(sys.argv[1:]) <= set(known):
        sys.exit(__doc__)
    for name in sys.argv[1:]:
        record = known[name]()
        write_json(shipped("figures") / "records" / f"{name}.json", record)
        print(json.dumps(record, indent=1), flush=True)
