"""The measurements behind docs/transduction.md. `python scripts/experiments/transduction.py NAME` writes
figures/records/transduction-NAME.json.

choice   every method, and other constants for `guarded`, on several mixes of queries (validation classes)
classify `--transductive` against the classifier without it, which learns more from several shots (validation)
test     every method as it comes (test classes)
easyfsl  TIM's scores against easyfsl's, on the same features. It needs the package's `benchmark` extra.
"""

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from itertools import product
from typing import Any

import torch
from torch import Tensor

from fslkit import encode, load_dataset, sample_episodes
from fslkit.apply.classifier.calibrations import shipped_calibrations
from fslkit.apply.classifier.decision import Decider
from fslkit.apply.classifier.scoring import Scorer
from fslkit.apply.whitening import RIDGE
from fslkit.data.episodes import episode_batches
from fslkit.data.imageset import ImageSet
from fslkit.models.base import FewShotModel
from fslkit.results import interval
from fslkit.runs import Run, open_model
from fslkit.storage import shipped, write_json
from fslkit.transduction.guarded import guarded
from fslkit.transduction.tim import tim
from fslkit.transduction.wrapper import TRANSDUCTIONS, Transductive

Method = Callable[[Tensor, Tensor, Tensor], Tensor]
MIXES = [(5, 5, 5, 5, 5), (8, 6, 5, 4, 2), (12, 6, 4, 2, 1), (21, 1, 1, 1, 1), (8, 8, 8, 0, 0)]
VALIDATION = [  # the model, the dataset, and the most pictures of a class
    ("frozen-dinov2", "ucmerced", 100),
    ("frozen-dinov2", "cars", 40),
    ("frozen-swin", "ucmerced", 40),
    ("frozen-swin", "cars", 26),
    ("shipped:protonet-dogs", "dogs", 24),
    ("shipped:bifrn-dogs", "dogs", 24),
]
TEST = [("frozen-dinov2", "ucmerced", 100), ("frozen-dinov2", "cars", 24), ("frozen-aerial", "ucmerced", 30)]


def encoded(name: str, dataset: str, split: str, count: int) -> tuple[FewShotModel, ImageSet, Tensor]:
    """The pictures are seen whole, as `classify` sees them."""
    subject = open_model(name)
    model = subject.model if isinstance(subject, Run) else subject
    images = getattr(load_dataset(dataset, "paper", framing="whole"), split).first(count)
    with torch.autocast("cpu", torch.bfloat16):  # over twice as fast, where the CPU has it
        return model, images, encode(model, images)


def kept(mix: Sequence[int]) -> list[int]:
    """Of max(mix) queries a class, those that leave each class its own number."""
    return [max(mix) * n + i for n, count in enumerate(mix) for i in range(count)]


def measure(
    model: FewShotModel,
    images: ImageSet,
    features: Tensor,
    methods: dict[str, Method],
    shot: int,
    mix: Sequence[int],
    episodes: int,
) -> dict[str, Any]:
    """The model's own accuracy, and each method's paired gain over that, as [mean, 95% half-width]."""
    vectors = model.vector(features)
    right: dict[str, list[Tensor]] = {name: [] for name in ["inductive", *methods]}
    for group in episode_batches(images, len(mix), shot, max(mix), episodes, seed=0, batch=25):
        known, labels, asked = group.support, group.support_labels, group.query[:, kept(mix)]
        scores = {name: method(vectors[known], labels, vectors[asked]) for name, method in methods.items()}
        scores["inductive"] = model.score(features[known], labels, features[asked])
        for name, logits in scores.items():
            right[name].append(100 * (logits.argmax(-1) == group.query_labels[:, kept(mix)]).double().mean(1))
    own = torch.cat(right.pop("inductive"))
    gains = {name: summary(torch.cat(parts) - own) for name, parts in right.items()}
    row = {"model": model.name, "images": repr(images), "shot": shot, "queries": ", ".join(map(str, mix))}
    return row | {"inductive": summary(own), "gains": gains}


def summary(values: Tensor) -> list[float]:
    return [round(values.mean().item(), 2), round(interval(values.numpy()), 2)]


def choice() -> dict[str, Any]:
    others: dict[str, Method] = {f"guarded ridge={r}": partial(guarded, ridge=r) for r in (0.02, 0.2, 100)}
    others |= {f"guarded limit={limit}": partial(guarded, limit=limit) for limit in (0.02, 0.2)}
    others["tim lr=0.001"] = partial(tim, lr=1e-3)
    rows = []
    for name, dataset, count in VALIDATION:
        methods = TRANSDUCTIONS | others if name == "frozen-dinov2" else TRANSDUCTIONS
        subject = encoded(name, dataset, "val", count)
        rows += [measure(*subject, methods, 1, mix, 300) for mix in (MIXES[0], *MIXES[2:4])]
    return {"episodes": 300, "precision": "bfloat16", "rows": rows}


def classify() -> dict[str, Any]:
    """Accuracy and mean confidence, through the classifier's own whitening and calibration."""
    rows = []
    for name, dataset, count in VALIDATION[:2]:
        model, images, features = encoded(name, dataset, "val", count)
        calibrations = shipped_calibrations(model, "whole")
        for shot, mix in product((1, 5), (MIXES[0], MIXES[3])):
            measured: dict[str, list[list[float]]] = {"inductive": [], "transductive": []}
            for one in sample_episodes(images, len(mix), shot, max(mix), 200):
                query, truth = features[one.query[kept(mix)]], one.query_labels[kept(mix)].numpy()
                for kind, method in zip(measured, (model, Transductive(model))):
                    examples = features[one.support], one.support_labels, [""] * len(mix)
                    scorer = Scorer(method, *examples, method.transductive, RIDGE)
                    chances, _ = Decider(scorer, None, calibrations).weigh(query)
                    measured[kind].append([(chances.argmax(1) == truth).mean(), chances.max(1).mean()])
            row = {"images": repr(images), "shot": shot, "queries": ", ".join(map(str, mix))}
            for kind, pairs in measured.items():
                right, sure = 100 * torch.tensor(pairs).T
                row[kind] = {"accuracy": summary(right), "confidence": summary(sure)}
            rows.append(row)
    return {"episodes": 200, "precision": "bfloat16", "rows": rows}


def test() -> dict[str, Any]:
    """A class of Cars has 24 pictures in its training half, so 21 queries leave room for 3 shots."""
    cases = [(1, mix) for mix in [*MIXES, (15,) * 5]] + [(3, MIXES[0]), (3, MIXES[3])]
    rows = []
    for name, dataset, count in TEST:
        subject = encoded(name, dataset, "test", count)
        wanted = cases if name == "frozen-dinov2" else [(1, MIXES[0]), (1, MIXES[3])]
        rows += [measure(*subject, TRANSDUCTIONS, shot, mix, 1000) for shot, mix in wanted]
    return {"episodes": 1000, "precision": "bfloat16", "rows": rows}


def easyfsl() -> dict[str, Any]:
    """`moved` is how far TIM's scores are from the plain prototypes', to give `difference` a scale."""
    from easyfsl.methods import TIM

    model, images, features = encoded("frozen-dinov2", "ucmerced", "val", 100)
    vectors, rows = model.vector(features), []
    for shot, lr in [(1, 1e-4), (5, 1e-4), (1, 1e-3)]:
        group = sample_episodes(images, shot=shot, episodes=50)
        batch = vectors[group.support], group.support_labels, vectors[group.query]
        ours, scores = tim(*batch, lr=lr), []
        for support, labels, query in zip(*batch):
            method = TIM(fine_tuning_lr=lr)
            method.process_support_set(support, labels)
            scores.append(method(query))
        theirs = torch.stack(scores)
        row = {"shot": shot, "lr": lr, "difference": (ours - theirs).abs().max().item()}
        row["moved"] = (ours - tim(*batch, steps=0)).abs().max().item()
        rows.append(row | {"other labels": (ours.argmax(-1) != theirs.argmax(-1)).sum().item()})
    return {"easyfsl": version("easyfsl"), "images": repr(images), "episodes": 50, "rows": rows}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    known = {one.__name__: one for one in (choice, classify, test, easyfsl)}
    if len(sys.argv) != 2 or sys.argv[1] not in known:
        sys.exit(__doc__)
    record = known[sys.argv[1]]()
    write_json(shipped("figures") / "records" / f"transduction-{sys.argv[1]}.json", record)
    print(*map(json.dumps, record["rows"]), sep="\n")
