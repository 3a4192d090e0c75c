"""The speed benchmark.

`python scripts/benchmarks/speed.py [NAME...]`. Each ratio has both sides measured in one run.

It counts CPU time on one thread, but for `feeding`, which needs an idle machine.
It needs UC Merced and CUB, and for `easyfsl`, the package's `benchmark` extra.
"""

import json
import os
import resource
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import timm
import torch

from fslkit import build, encode, evaluate, load_dataset
from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import Pictures
from fslkit.devices import environment, keeping_freed_memory
from fslkit.features import BATCH
from fslkit.models.backbones import TIMM_NAMES
from fslkit.runs import Progress
from fslkit.storage import shipped, write_json
from fslkit.training.feed import EpisodeFeed, sample
from fslkit.training.hardware import new_accelerator
from fslkit.training.loop import algorithm_3
from fslkit.training.plan import make_plan

# Multiply-adds to train BiFRN on one picture of the published episode. The backward pass costs twice the
# forward pass, but for the first convolution, whose input needs no gradient.
CONVOLUTIONS = 9 * 64 * (2 * 3 * 84**2 + 3 * 64 * (42**2 + 21**2 + 10**2))
RECONSTRUCTIONS = 3 * 4 * 64 * (150 * 25) * (450 * 25) // 600
BIFRN_WORK = CONVOLUTIONS + RECONSTRUCTIONS


@contextmanager
def empty_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, FSLKIT_CACHE=folder):
        yield


def seconds(
    work: Callable[[], object], repeats: int = 1, clock: Callable[[], float] = time.process_time
) -> float:
    """The median time, each from an empty cache."""
    times = []
    for _ in range(repeats):
        with empty_cache():
            start = clock()
            work()
            times.append(clock() - start)
    return median(times)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in kilobytes


def easyfsl(images: ImageSet) -> dict[str, float]:
    """2,000 episodes of Euclidean prototypes on the same Swin-T features, sampling included."""
    from easyfsl.datasets import FeaturesDataset
    from easyfsl.methods import PrototypicalNetworks
    from easyfsl.samplers import TaskSampler
    from easyfsl.utils import evaluate as their_evaluate

    class Takes(torch.utils.data.Sampler):
        def __init__(self, data_source: None = None) -> None:
            """easyfsl 1.5.0 passes this argument, which torch no longer takes."""

    class Sampler(TaskSampler, Takes):
        pass

    model, record = build("frozen-swin", metric="euclidean"), {}
    with empty_cache():
        features = encode(model, images).clone()
    dataset = FeaturesDataset(images.labels.tolist(), features, list(images.classes))

    def theirs(shot: int) -> float:
        sampler = Sampler(dataset, n_way=5, n_shot=shot, n_query=15, n_tasks=2000)
        loader = torch.utils.data.DataLoader(
            dataset, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn
        )
        return 100 * their_evaluate(PrototypicalNetworks(), loader, device="cpu", use_tqdm=False)

    for k in (1, 5):
        ours = partial(evaluate, model, images, 5, k, 15, 2000, features=features)
        ratios = [seconds(partial(theirs, k)) / seconds(ours, 3) for _ in range(7)]  # in turns: speed drifts
        record[f"{k}-shot, easyfsl / ours"] = median(ratios)
        record[f"{k}-shot, our accuracy"] = ours().accuracy
        record[f"{k}-shot, its accuracy"] = theirs(k)
    return record


def files(images: ImageSet) -> dict[str, float]:
    """Files to cached Swin-T features, against timm's forward pass on tensors in memory."""
    model, bare = build("frozen-swin"), timm.create_model(TIMM_NAMES["swin"], True, num_classes=0).eval()
    batches = Pictures(images, model.backbone)(range(len(images))).split(BATCH)
    theirs, ours = seconds(lambda: [bare(batch) for batch in batches]), seconds(lambda: encode(model, images))
    rates = {"ours, images a second": len(images) / ours, "timm, images a second": len(images) / theirs}
    return rates | {"our rate / timm's": theirs / ours}


def training(images: ImageSet) -> dict[str, float]:
    """Pictures a second through Algorithm 3 on one core, in CPU time, loading and augmentation included.

    This is the published episode of 600 pictures, on cropped CUB. The limit is the rate at which BiFRN would
    train if all its multiply-adds ran as fast as one large matrix product.
    """
    data, accelerator, record = load_dataset("cub-bifrn-cropped", "paper"), new_accelerator(), {}
    for name in ("protonet", "frn", "bifrn", "rrnet"):  # the peak only rises, so the smallest goes first
        plan = make_plan(name, data, 0, {"episodes": 6})
        with torch.enable_grad(), keeping_freed_memory():
            episodes = partial(sample, plan, accelerator, 0)
            steps = algorithm_3(plan.model, plan.recipe, episodes, plan.val, accelerator, Progress({}, {}))
            ends = [time.process_time() for _ in islice(steps, 1, 6)]  # between the two validations
        record[name] = 600 / median(np.diff(ends))
        record[f"{name}, peak MB"] = peak_megabytes()
    matrix = torch.rand(2048, 2048)
    fastest = min(timeit.repeat(lambda: matrix @ matrix, timer=time.process_time, repeat=5, number=1))
    record["limit"] = 2048**3 / fastest / BIFRN_WORK
    return record | {
        "bifrn / limit": record["bifrn"] / record["limit"],
        "rrnet / bifrn": record["rrnet"] / record["bifrn"],
    }


def feeding(images: ImageSet) -> dict[str, float]:
    """GRCD-Net's augmented pictures a second, with nothing else to do, from this process and from workers."""
    episodes = EpisodeFeed(images, Pictures(images, build("grcd").backbone, "crop"), 5, 1, 15, seed=0)

    def rate(workers: int) -> float:
        return (
            80
            * 60
            / seconds(lambda: all(episodes.episodes(range(60), workers, "fork")), clock=time.perf_counter)
        )

    return {f"{workers} workers": rate(workers) for workers in (0, 1, 2)}


def main() -> None:
    benchmarks = {
        one.__name__: one for one in (training, easyfsl, files, feeding)
    }  # the first notes the peak
    file, images = shipped("figures") / "records" / "speed.json", load_dataset("ucmerced", "paper").test
    record: dict[str, Any] = json.loads(file.read_text()) if file.exists() else {}
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    for name in sys.argv[1:] or benchmarks:
        figures = {key: round(value, 2) for key, value in benchmarks[name](images).items()}
        print(name, json.dumps(figures, indent=1), flush=True)
        record[name] = {"figures": figures, "environment": environment()}
        write_json(file, record)


if __name__ == "__main__":
    main()
