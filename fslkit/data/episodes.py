"""Seeded N-way K-shot episodes: the same for every model, on every machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fslkit.data.imageset import ImageSet
from fslkit.errors import LAST_SEED, MOST_EPISODES, FslkitError, check_count, check_type


@dataclass(frozen=True)
class Episodes:
    """Indices into an ImageSet, and labels in 0..N-1. `episodes[i]` is one episode, without the E axis."""

    support: Tensor  # [E, N*K]
    support_labels: Tensor
    query: Tensor  # [E, N*Q]
    query_labels: Tensor
    classes: Tensor  # [E, N]: the ImageSet's class behind each label

    def __len__(self) -> int:
        return len(self.support)

    def __getitem__(self, index: int | slice) -> "Episodes":
        return Episodes(*(part[index] for part in vars(self).values()))


def check_images(images: object) -> None:
    check_type(
        "images", images, ImageSet, "one split of a dataset, such as `fslkit.load_dataset(source).test`"
    )


def check_episode(images: ImageSet, way: int, shot: int, query: int) -> None:
    """Refuse an episode that the split cannot fill."""
    check_images(images)
    check_count(2, 100_000, way=way)
    check_count(0, 100_000, shot=shot)
    check_count(1, 100_000, query=query)
    limit = (
        f" The {images.profile.name} profile uses only part of a large split."
        if images.profile.images
        else ""
    )
    if len(images.classes) < way:
        raise FslkitError(
            f"A {way}-way episode needs {way} classes, but the {images.split} split of {images.dataset} has "
            f"{len(images.classes)}. Lower `way`, or add classes.{limit}"
        )
    counts = np.bincount(images.labels, minlength=len(images.classes))
    if counts.min() < shot + query:
        raise FslkitError(
            f"Class {images.classes[counts.argmin()]!r} of {images.dataset} has {counts.min()} distinct "
            f"images, but {shot} shots and {query} queries need {shot + query}. "
            f"Lower `shot` or `query`, or add images.{limit}"
        )


def _without_replacement(uniform: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Numbers in [0, 1) of shape [..., k] -> k different integers below sizes [...].

    Draw j picks one of the size - j items still left. Stepping over the earlier picks gives its index.
    """
    count = uniform.shape[-1]
    picks = (uniform * (sizes[..., None] - np.arange(count))).astype(np.int64)
    for j in reversed(range(count - 1)):
        picks[..., j + 1 :] += picks[..., j + 1 :] >= picks[..., j, None]
    return picks


def episode_batches(
    images: ImageSet, way: int, shot: int, query: int, episodes: int, seed: int | Sequence[int], batch: int
) -> Iterator[Episodes]:
    """The episodes of a seed, `batch` at a time. They depend on neither `batch` nor how many follow."""
    check_episode(images, way, shot, query)
    check_count(1, MOST_EPISODES, episodes=episodes)
    for number in seed if isinstance(seed, Sequence) else [seed]:
        check_count(0, LAST_SEED, seed=number)
    random = np.random.RandomState(seed)  # NumPy never changes this generator's stream
    counts = np.bincount(images.labels)
    starts = counts.cumsum() - counts
    at_once = batch * max(1, 256 // batch)  # drawing a few takes as long as drawing many
    for done in range(0, episodes, at_once):
        uniform = random.random_sample((min(at_once, episodes - done), way, 1 + shot + query))
        classes = _without_replacement(uniform[..., 0], np.array(len(counts)))  # [E, N]
        rows = torch.from_numpy(
            starts[classes, None] + _without_replacement(uniform[..., 1:], counts[classes])
        )
        labels = torch.arange(way)[:, None].expand_as(rows)  # rows: [E, N, K+Q]
        parts = (rows[..., :shot], labels[..., :shot], rows[..., shot:], labels[..., shot:])
        support, support_labels, queries, query_labels = (part.flatten(1) for part in parts)
        drawn = Episodes(support, support_labels, queries, query_labels, torch.from_numpy(classes))
        yield from (drawn[start : start + batch] for start in range(0, len(drawn), batch))


def sample_episodes(
    images: ImageSet,
    way: int = 5,
    shot: int = 1,
    query: int = 5,
    episodes: int = 1,
    seed: int | Sequence[int] = 0,
) -> Episodes:
    """The first episodes of a seed, as one batch."""
    return next(episode_batches(images, way, shot, query, episodes, seed, batch=episodes))
