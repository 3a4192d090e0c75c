"""Training episodes, loaded here or by spare cores."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from fslkit.data.episodes import sample_episodes
from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import Pictures
from fslkit.devices import derived_seed, seed_globals, seeded
from fslkit.errors import FslkitError
from fslkit.features import augmented_maps, backbone_maps
from fslkit.training.on_device import DevicePictures, fits_on_device
from fslkit.training.plan import Plan

MOST_WORKERS = 8
WORTH_WORKERS = 2000  # a stage with fewer pictures is over before workers would have paid for their start


class Episode(NamedTuple):
    """The support with its labels, and the queries with theirs."""

    support: Any  # images [S, 3, H, W], or a list of their backbone maps
    labels: Tensor
    query: Any
    truth: Tensor  # the queries' labels
    names: list[str]


def sample(
    plan: Plan, accelerator: Accelerator, workers: int | None, steps: range, frozen: bool
) -> Iterator[Episode]:
    """This process's episodes for these steps, on the device."""
    model, recipe, images = plan.model, plan.recipe, plan.data.train
    load: Callable[[Tensor], Any]
    if plan.uses_stored_maps(frozen):
        copies = [augmented_maps(model.backbone, images, recipe.augment, n) for n in range(recipe.copies)]
        load, workers = partial(_any_copy, [backbone_maps(model.backbone, images), *copies]), 0
    elif accelerator.device.type == "cuda" and fits_on_device(images, model.backbone, recipe.augment):
        load, workers = DevicePictures(images, model.backbone, recipe.augment, accelerator.device), 0
    else:
        load = Pictures(images, model.backbone, recipe.augment, keep=True)
    numbers, start_method = range(steps.start * recipe.per_step, steps.stop * recipe.per_step), None
    if workers is None:
        many = len(numbers) * recipe.way * (recipe.shot + recipe.query) >= WORTH_WORKERS
        workers, start_method = (
            _spare_cores(accelerator) if many else 0,
            "fork" if sys.platform == "linux" else None,
        )
    feed = EpisodeFeed(images, load, recipe.way, recipe.shot, recipe.query, plan.seed, recipe.most_shot)
    mine = [number * accelerator.num_processes + accelerator.process_index for number in numbers]
    for number, episode in zip(numbers, feed.episodes(mine, workers, start_method)):
        torch.manual_seed(
            seed := derived_seed(plan.seed, number, 1 + accelerator.process_index)
        )  # for dropout
        seed_globals(seed)
        yield send_to_device(episode, accelerator.device)


def _any_copy(copies: list[list[Tensor]], rows: Tensor) -> list[Tensor]:
    """Each stage's stored maps of these images, each image from a copy that is drawn at random."""
    drawn = list(zip(torch.randint(len(copies), rows.shape).tolist(), rows.tolist()))
    if not drawn:  # an episode with no shots
        return [stage[rows] for stage in copies[0]]
    return [torch.stack([copies[copy][stage][row] for copy, row in drawn]) for stage in range(len(copies[0]))]


def _spare_cores(accelerator: Accelerator) -> int:
    """The cores that this process's training leaves idle, if it may start workers on them unasked."""
    ours = "fslkit" in (Path(sys.argv[0]).stem, Path(sys.argv[0]).parent.name)
    if sys.platform != "linux" and not ours:  # only Linux forks. Elsewhere a worker runs the script again.
        return 0
    if accelerator.device.type == "cpu" and "OMP_NUM_THREADS" in os.environ:
        return 0  # the user is keeping the other cores for something else
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    busy = torch.get_num_threads() if accelerator.device.type == "cpu" else 1
    return max(0, min(MOST_WORKERS, cores // accelerator.num_processes - busy))


@dataclass
class EpisodeFeed:
    """Episode i, augmentation included, depends only on the seed and i.

    So neither the number of workers nor a restart changes what a model is trained on.
    """

    images: ImageSet
    load: Callable[[Tensor], Any]
    way: int
    shot: int
    query: int
    seed: int
    most_shot: int = 0  # the shot counts from `shot` to this take turns, as far as the smallest class allows

    def __getitem__(self, index: int) -> Episode:
        most = max(self.shot, min(self.most_shot, self.images.smallest - self.query))
        shot = self.shot + index % (most - self.shot + 1)
        one = sample_episodes(self.images, self.way, shot, self.query, seed=[self.seed, index])[0]
        with seeded(derived_seed(self.seed, index, 0)):
            support, query = self.load(one.support), self.load(one.query)
        names = self.images.names
        return Episode(support, one.support_labels, query, one.query_labels, [names[n] for n in one.classes])

    def episodes(
        self, indices: Sequence[int], workers: int, start_method: str | None = None
    ) -> Iterator[Episode]:
        """These episodes, in order. Workers are for episodes of pictures."""
        if not workers:
            yield from (self[index] for index in indices)
            return
        options: dict[str, Any] = {"num_workers": workers, "multiprocessing_context": start_method}
        for packed in DataLoader(_Packed(self), None, sampler=indices, collate_fn=_as_it_is, **options):
            if isinstance(packed, FslkitError):
                raise packed
            support, labels, query, truth = map(torch.from_numpy, packed[:4])
            yield Episode(support / 255, labels, query / 255, truth, packed[4])


@dataclass
class _Packed(Dataset[Any]):
    """A worker sends 8-bit arrays. Tensors would need shared memory, of which a container has little."""

    feed: EpisodeFeed

    def __getitem__(self, index: int) -> Any:
        try:
            support, labels, query, truth, names = self.feed[index]
        except FslkitError as error:  # raised in a worker, it would come back wrapped in a traceback
            return error
        support, query = ((255 * images).round().byte().numpy() for images in (support, query))
        return support, labels.numpy(), query, truth.numpy(), names


def _as_it_is(packed: Any) -> Any:
    return packed
