"""Encode each image once, then score episodes in batches."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from tqdm.auto import tqdm

from fslkit.data.cards import loose
from fslkit.data.episodes import check_episode, episode_batches
from fslkit.data.imageset import ImageSet
from fslkit.devices import inference
from fslkit.errors import FslkitError, check_at_least
from fslkit.features import encode
from fslkit.models.base import FewShotModel
from fslkit.results import Result
from fslkit.runs import Run, environment

BATCH_VALUES = 2**19  # feature values in one batch of episodes


def score_episodes(
    model: FewShotModel,
    features: Tensor,
    images: ImageSet,
    way: int,
    shot: int,
    query: int,
    episodes: int,
    seed: int,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Logits [E, Q, N] and true labels [E, Q], a batch of episodes at a time, from all the features."""
    batch = max(1, BATCH_VALUES // (way * (shot + query) * features[0].numel()))
    with inference(model) as device, tqdm(desc="scoring", total=episodes, leave=False, delay=1) as progress:
        for group in episode_batches(images, way, shot, query, episodes, seed, batch):
            support, queries = (
                features.index_select(0, rows.flatten()).unflatten(0, rows.shape).to(device)
                for rows in (group.support, group.query)
            )
            logits = model.score(support, group.support_labels.to(device), queries).cpu()
            if not logits.isfinite().all():
                raise FslkitError("The model's scores are not finite. Train it again with a lower `lr`.")
            yield logits, group.query_labels
            progress.update(len(group))


def accuracies_of(batches: Iterable[tuple[Tensor, Tensor]]) -> np.ndarray:
    """Each episode's accuracy in percent."""
    shares = (share for logits, labels in batches for share in (logits.argmax(-1) == labels).numpy().mean(-1))
    return 100 * np.fromiter(shares, float)


def evaluate(
    subject: FewShotModel | Run,
    images: ImageSet,
    way: int = 5,
    shot: int = 1,
    query: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    features: Tensor | None = None,
) -> Result:
    """A model's or a run's accuracy. By default `query` is the dataset's and `episodes` the profile's.

    `features`, a row for each image, are scored in the place of the model's own.
    """
    query = images.query if query is None else query
    episodes = images.profile.test_episodes if episodes is None else episodes
    check_episode(images, way, shot, query)
    check_at_least(2, episodes=episodes)
    if isinstance(subject, Run):
        check_unseen(subject, images)
    model = subject.model if isinstance(subject, Run) else subject
    features = encode(model, images) if features is None else features
    accuracies = accuracies_of(score_episodes(model, features, images, way, shot, query, episodes, seed))
    facts: dict[str, Any] = {
        "label": model.name,
        "model": model.name,
        "dataset": images.dataset,
        "split": images.split,
        "profile": images.profile.name,
        "way": way,
        "shot": shot,
        "query": query,
        "episodes": episodes,
        "seed": seed,
        "transductive": model.transductive,
        "partial": images.partial,
        "split_confirmed": images.confirmed,
        "images": len(images),
        "per_class": int(np.bincount(images.labels).max()),
        "fingerprint": images.fingerprint,
        "settings": model.settings | {"weights": Path(model.settings["weights"]).name},
        "environment": environment(),
    }
    if isinstance(subject, Run):
        facts["training"] = subject.summary()
        if images.profile.name != "smoke":  # smoke on either side makes the figure meaningless
            facts["profile"] = subject.config["profile"]
    return Result(accuracies, facts)


def check_unseen(run: Run, images: ImageSet) -> None:
    """Few-shot accuracy is about new classes. Only a split that is called `train` may hold old ones."""
    trained = set(map(loose, run.config["train"]["classes"]))
    seen = [name for name in images.classes if loose(name) in trained]
    if seen and images.split != "train":
        raise FslkitError(
            f"This run was trained on {len(seen)} of the {images.split} classes of {images.dataset}, such as "
            f"{seen[0]!r}. Evaluate it on classes that it has not seen."
        )
