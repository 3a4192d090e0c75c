"""The table of docs/field.md: `python scripts/experiments/field.py` writes figures/records/field.json.

Runs and features are kept in the cache, and finished rows in the record, so it goes on where it stopped.
"""

import json
import time
from dataclasses import replace
from functools import cache
from typing import Any

import torch

from fslkit import build, evaluate, load_dataset, load_run, sample_episodes, train
from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import Pictures
from fslkit.devices import environment
from fslkit.models.base import FewShotModel
from fslkit.models.catalogue import shipped_runs
from fslkit.runs import Run
from fslkit.storage import shipped, write_json

RECORD = shipped("figures") / "records" / "field.json"
PHOTOS = ["ucmerced", "flowers", "cars"]
DATASETS = ["omniglot", *PHOTOS]
EPISODES = {"maml": 100, "protomaml": 100, "finetune": 20}  # the others have 600
ROWS = [  # the family, the method, and what it is trained on
    *[("Metric learning", "protonet", name) for name in DATASETS],
    ("Metric learning", "matchingnet", "omniglot"),
    *[("Reconstruction", "bifrn", name) for name in DATASETS],
    ("Meta-learning", "maml", "omniglot"),
    *[("Meta-learning", "protomaml", name) for name in DATASETS],
    ("A head on Swin-T", "grcd", "flowers"),
    *[("A head on Swin-T", "grcd-plus", name) for name in PHOTOS],
    ("Frozen features", "frozen-swin", ""),
    ("Frozen features", "frozen-dinov2", ""),
    ("Transfer", "linear-probe", ""),
    ("Transfer", "finetune", ""),
    ("Transfer", "clip", ""),
    ("Transduction", "frozen-dinov2 guarded", ""),
]
CONV4 = {"way": 10, "episodes": 1000, "val_every": 250, "val_per_class": 20, "size": 84}
SGD = {"shot": 5, "query": 5, "optimizer": "sgd", "lr": 0.02, "phases": 2, "decay": 0.1, "weight_decay": 5e-4}
TRAINING = {  # the profile and the changes, for a model that the kit does not ship
    "protonet": ("paper", CONV4 | SGD),
    "bifrn": ("paper", CONV4 | SGD),
    "protomaml": ("paper", CONV4 | {"val_episodes": 30, "val_query": 5, "step_size": 3e-4}),
    "grcd-plus": ("quick", {"dropout": 0.3}),
}


@cache
def pictures(name: str) -> ImageSet:
    """All of UC Merced's test pictures, and ten a class elsewhere. Of Omniglot, every 15th character."""
    data = load_dataset(name, "paper")
    if name == "omniglot":
        data = replace(data, splits={**data.splits, "test": data.splits["test"][::15]}, quarter_turns=False)
    return data.test.first(100 if name == "ucmerced" else 10)


@torch.no_grad()
def seconds(model: FewShotModel) -> float:
    """Of CPU time, for one episode of 5 support and 25 query pictures, with nothing cached."""
    images = pictures("ucmerced")
    episode, load = sample_episodes(images, 5, 1, 5)[0], Pictures(images, model.backbone)
    inputs = load(episode.support), episode.support_labels, load(episode.query), images.names[:5]
    times: list[float] = []
    while len(times) < 2 or sum(times) < 3:
        started = time.process_time()
        model(*inputs)
        times.append(time.process_time() - started)
    return round(min(times), 3)


def model_for(method: str, trained_on: str) -> Run | FewShotModel:
    if not trained_on:
        return build(method)
    if (name := f"shipped:{method}-{trained_on}") in shipped_runs():
        return load_run(name)
    profile, changes = TRAINING[method]
    thinner = {"val_per_class": 6} if trained_on == "omniglot" else {}  # it has 688 validation classes
    return train(method, load_dataset(trained_on, profile), **changes | thinner)


def accuracies(label: str, trained_on: str) -> dict[str, Any]:
    method, _, transduction = label.partition(" ")
    tested, count = model_for(method, trained_on), EPISODES.get(method, 600)
    found: dict[str, Any] = {"method": label, "trained on": trained_on, "episodes": count}
    if isinstance(tested, Run):
        found["validation"] = {row["episode"]: round(row["val_accuracy"], 1) for row in tested.history}
    for name in DATASETS:
        nameless = method == "clip" and name == "omniglot"  # its characters have only codes
        model = build("clip", mix=1.0) if nameless else tested
        results = [evaluate(model, pictures(name), 5, k, 5, count, transduction=transduction) for k in (1, 5)]
        found[name] = [{"accuracy": round(one.accuracy, 2), "ci95": round(one.ci95, 2)} for one in results]
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    stored = json.loads(RECORD.read_bytes())["rows"] if RECORD.exists() else []
    done = {(one["method"], one["trained on"]): one for one in stored}
    for family, label, trained_on in ROWS:
        if (label, trained_on) not in done:
            done[label, trained_on] = accuracies(label, trained_on)
            print(label, trained_on, flush=True)
        done[label, trained_on]["family"] = family
        write_json(RECORD, {"environment": environment(), "rows": list(done.values())})
    rows = [done[label, trained_on] for _, label, trained_on in ROWS]
    for row in rows:  # all at the end, so that one machine gives every time
        method = row["method"].split()[0]
        name = f"shipped:{method}-{row['trained on']}"  # it may take smaller pictures. Weights do not matter.
        row["seconds"] = seconds(load_run(name).model if name in shipped_runs() else build(method))
    write_json(RECORD, {"environment": environment(), "rows": rows})
