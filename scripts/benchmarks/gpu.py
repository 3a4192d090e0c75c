"""The time and memory of the papers' training episodes on a CUDA GPU: `python scripts/benchmarks/gpu.py`.

The pictures are random and already on the device, so loading is left out.
"""

import statistics
import time
from itertools import islice, repeat

import torch
from accelerate import Accelerator

from fslkit import build
from fslkit.devices import environment
from fslkit.recipes import Recipe
from fslkit.records import Validation
from fslkit.runs import Progress
from fslkit.storage import shipped, write_json
from fslkit.training.feed import Episode
from fslkit.training.hardware import encoding_in_chunks, new_accelerator
from fslkit.training.loop import algorithm_3

STEPS = 25  # the first five are not timed
SGD = {"shot": 5, "warmup": 0, "lr": 0.01, "optimizer": "sgd", "clip": 0.0, "chunk": 0}
EPISODES = [  # the model, its backbone, and the recipe's changes
    *[(name, "conv4", SGD | {"way": 30}) for name in ("protonet", "frn", "bifrn", "rrnet")],
    ("rrnet", "resnet12", SGD | {"way": 15}),
    *[("grcd", "swin", {"shot": 5, "warmup": 0, "chunk": chunk}) for chunk in (25, 0)],
]


def measure(name: str, backbone: str, recipe: Recipe, accelerator: Accelerator) -> dict[str, object]:
    model = build(name, backbone=backbone, pretrained=False)
    size = model.backbone.size
    labels, truth = (
        torch.arange(recipe.way).repeat_interleave(n).cuda() for n in (recipe.shot, recipe.query)
    )
    support, query = (torch.rand(len(one), 3, size, size).cuda() for one in (labels, truth))
    episode = Episode(support, labels, query, truth, [])
    torch.cuda.reset_peak_memory_stats()
    begun = Progress({}, {}, history=[Validation(episode=0, val_accuracy=0, val_ci95=0)])
    with encoding_in_chunks(model, recipe.chunk):  # it is stopped before it would validate
        steps = algorithm_3(model, recipe, lambda *_: repeat(episode), None, accelerator, begun)
        ends = [time.perf_counter() for _ in islice(steps, STEPS)]
    return {
        "model": name,
        "backbone": backbone,
        "pictures": len(labels) + len(truth),
        "chunk": recipe.chunk,
        "milliseconds": round(1000 * statistics.median(b - a for a, b in zip(ends[4:], ends[5:])), 1),
        "peak_mb": round(torch.cuda.max_memory_allocated() / 1e6),
    }


if __name__ == "__main__":
    accelerator, rows = new_accelerator(), []
    for name, backbone, changes in EPISODES:
        rows.append(measure(name, backbone, Recipe(**changes), accelerator))
        print(rows[-1], flush=True)
    record = {"environment": environment(), "precision": accelerator.mixed_precision, "rows": rows}
    write_json(shipped("figures") / "records" / "gpu.json", record)
