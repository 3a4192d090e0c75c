"""The measurements behind docs/transfer.md. `python scripts/experiments/transfer.py NAME` writes
figures/records/transfer-NAME.json.

clip      its prompt and its mix (validation classes)
finetune  its learning rate (validation classes)
test      names, prototypes, a probe and fine-tuning, as they come (test classes)
"""

import copy
import json
import sys
import time
from functools import cache
from typing import Any

import torch
from torch import Tensor

from fslkit import build, encode, evaluate, load_dataset, paired
from fslkit.data.imageset import ImageSet
from fslkit.models.base import FewShotModel
from fslkit.storage import shipped, write_json

PER_CLASS = {"val": {"ucmerced": 50, "flowers": 12, "cars": 12}, "test": {"ucmerced": 100, "flowers": 10}}
PROMPTS = ["{}", "a photo of a {}.", "a satellite photo of a {}."]
SLOW_EPISODES = 20  # for `finetune`
Row = dict[str, Any]


def pictures(dataset: str, split: str) -> ImageSet:
    return getattr(load_dataset(dataset, "paper"), split).first(PER_CLASS[split][dataset])


def encoded(model: FewShotModel, images: ImageSet) -> Tensor:
    """bfloat16 is over twice as fast where the CPU has it, but not for open_clip's attention."""
    with torch.autocast("cpu", torch.bfloat16, enabled=model.name != "clip"):
        return encode(model, images)


@cache
def vectors_of(model: FewShotModel, features: Tensor) -> Tensor:
    with torch.autocast("cpu", torch.bfloat16):
        return model.vector(features).float()


def scored(label: str, model: FewShotModel, images: ImageSet, features: Tensor, shot: int, count: int) -> Row:
    result = evaluate(model, images, shot=shot, query=5, episodes=count, features=features)
    row = {
        "dataset": images.dataset,
        "images": repr(images),
        "method": label,
        "shot": shot,
        "episodes": count,
    }
    return row | {"accuracy": round(result.accuracy, 2), "ci95": round(result.ci95, 2)}


def tuned(model: FewShotModel, images: ImageSet, features: Tensor, shot: int, count: int) -> Row:
    """What fine-tuning gains over its own start, which is the prototypes, on the same episodes."""
    options = {"shot": shot, "query": 5, "episodes": count}
    started = time.process_time()
    with torch.autocast("cpu", torch.bfloat16):
        after = evaluate(model, images, features=features, **options)
    seconds, vectors = (time.process_time() - started) / count, vectors_of(model, features)
    prototypes = build("frozen-swin", backbone="conv4")  # given the vectors, it needs no real backbone
    before = evaluate(prototypes, images, features=vectors, **options)
    gain = paired(after, before)
    row = {"dataset": images.dataset, "images": repr(images), "shot": shot, "episodes": count}
    row |= {
        "prototypes": round(before.accuracy, 2),
        "gain": round(gain.difference, 2),
        "ci95": round(gain.ci95, 2),
    }
    return row | {"lr": model.lr, "seconds an episode": round(seconds, 2)}


def clip() -> dict[str, list[Row]]:
    model, prompts, mixes = build("clip"), [], []
    for images in (pictures(dataset, "val") for dataset in PER_CLASS["val"]):
        features = encoded(model, images)
        for model.prompt in PROMPTS:
            prompts.append(scored(model.prompt, model, images, features, 0, 500))
        model.prompt = model.settings["prompt"]
        for model.mix in (0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0):
            mixes += [scored(f"mix={model.mix}", model, images, features, shot, 500) for shot in (1, 5)]
    return {"prompts": prompts, "mixes": mixes}


def finetune() -> dict[str, list[Row]]:
    model, rows = build("finetune"), []
    for images in (pictures(dataset, "val") for dataset in ("ucmerced", "cars")):
        features = encoded(model, images)
        for model.lr in (3e-5, 1e-4, 3e-4, 1e-3, 3e-3):
            rows += [tuned(model, images, features, shot, SLOW_EPISODES) for shot in (1, 5)]
    return {"rates": rows}


def test() -> dict[str, list[Row]]:
    """frozen-swin and linear-probe get the unit vectors of `finetune`, whose backbone is theirs."""
    models = {
        name: build(name) for name in ("clip", "finetune", "frozen-swin", "linear-probe", "frozen-dinov2")
    }
    examples, rows, gains = copy.copy(models["clip"]), [], []
    examples.mix, examples.uses_names = 1.0, False
    for images in (pictures(dataset, "test") for dataset in PER_CLASS["test"]):
        features = {name: encoded(models[name], images) for name in ("clip", "finetune", "frozen-dinov2")}
        swin = vectors_of(models["finetune"], features["finetune"])
        rows.append(scored("clip, names", models["clip"], images, features["clip"], 0, 600))
        for label, model, own in [
            ("clip, examples", examples, features["clip"]),
            ("clip, both", models["clip"], features["clip"]),
            ("frozen-dinov2", models["frozen-dinov2"], features["frozen-dinov2"]),
            ("frozen-swin", models["frozen-swin"], swin),
            ("linear-probe", models["linear-probe"], swin),
        ]:
            rows += [scored(label, model, images, own, shot, 600) for shot in (1, 5)]
        gains += [tuned(models["finetune"], images, features["finetune"], k, SLOW_EPISODES) for k in (1, 5)]
    return {"accuracies": rows, "finetune": gains}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    known = {one.__name__: one for one in (clip, finetune, test)}
    if len(sys.argv) != 2 or sys.argv[1] not in known:
        sys.exit(__doc__)
    tables = known[sys.argv[1]]()
    record = {"precision": "bfloat16, but float32 for clip"} | tables
    write_json(shipped("figures") / "records" / f"transfer-{sys.argv[1]}.json", record)
    print(*(json.dumps(row) for rows in tables.values() for row in rows), sep="\n")
