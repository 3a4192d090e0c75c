"""Encode each image once, then score episodes in batches. A method that adapts gets them one by one."""

from collections.abc import Iterable, Iterator

import numpy as np
from torch import Tensor

from fslkit.data.benchmarks.cards import benchmark_names, class_key, load_card
from fslkit.data.datasets import classes_by_profile
from fslkit.data.episodes import check_episode, check_images, episode_batches
from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import Pictures
from fslkit.devices import environment, inference
from fslkit.errors import LAST_SEED, MOST_EPISODES, FslkitError, check_count, check_type
from fslkit.features import check_finite, encode
from fslkit.models.base import FewShotModel, score_episode, takes_pictures
from fslkit.models.registry import stored_settings
from fslkit.profiles import PROFILES
from fslkit.progress_bars import tqdm
from fslkit.records import Facts
from fslkit.results import Result
from fslkit.runs import Run, as_seen_by
from fslkit.transduction.wrapper import Transductive

BATCH_VALUES = 2**19  # feature values in one batch of episodes


def inputs_of(model: FewShotModel, images: ImageSet, cache: bool = True) -> Tensor | Pictures:
    """What the model scores: every image's features, or if it adapts, the pictures themselves."""
    if takes_pictures(model):
        return Pictures(images, model.backbone, keep=True)
    return encode(model, images, cache)


def score_episodes(
    model: FewShotModel,
    features: Tensor | Pictures,
    images: ImageSet,
    way: int,
    shot: int,
    query: int,
    episodes: int,
    seed: int,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Logits [E, Q, N] and true labels [E, Q], a batch of episodes at a time, from what `inputs_of` gives."""
    together = model.batched and not model.adapts and not model.uses_names
    batch = 1
    if together and isinstance(features, Tensor):
        batch = max(1, BATCH_VALUES // (way * (shot + query) * features[0].numel()))
    with inference(model) as device, tqdm(desc="scoring", total=episodes, leave=False, delay=1) as progress:

        def load(rows: Tensor) -> Tensor:
            if isinstance(features, Tensor):
                return features.index_select(0, rows.flatten()).unflatten(0, rows.shape).to(device)
            return features(rows).to(device)

        for group in episode_batches(images, way, shot, query, episodes, seed, batch):
            if together:
                logits = model.score(load(group.support), group.support_labels.to(device), load(group.query))
            else:
                one, names = group[0], [images.names[number] for number in group[0].classes]
                labels = one.support_labels.to(device)
                logits = score_episode(model, load(one.support), labels, load(one.query), names)[None]
            if logits.shape != (len(group), way * query, way):
                raise FslkitError(
                    f"{type(model).__name__} gave logits {list(logits.shape)} for {len(group)} episodes of "
                    f"{way * query} queries and {way} classes. "
                    "If `score` takes one episode at a time, set batched = False."
                )
            yield check_finite(logits.cpu(), "scores"), group.query_labels
            progress.update(len(group))


def accuracies_of(batches: Iterable[tuple[Tensor, Tensor]]) -> np.ndarray:
    """Each episode's accuracy in percent."""
    shares = [(logits.numpy().argmax(-1) == labels.numpy()).mean(-1) for logits, labels in batches]
    return 100 * np.concatenate(shares)


def evaluate(
    subject: FewShotModel | Run,
    images: ImageSet,
    way: int = 5,
    shot: int = 1,
    query: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    features: Tensor | None = None,
    transduction: str = "",
) -> Result:
    """A model's or a run's accuracy. By default `query` is the dataset's and `episodes` the profile's.

    `features`, a row for each image, are scored in the place of the model's own.
    `transduction` names a way to use the queries together, on the model's features.
    """
    check_type("What is evaluated", subject, (FewShotModel, Run), "a run, or a model from `fslkit.build`")
    check_images(images)
    query = images.query if query is None else query
    episodes = images.profile.test_episodes if episodes is None else episodes
    model = subject.model if isinstance(subject, Run) else subject
    settings = stored_settings(model)
    scorer = Transductive(model, transduction) if transduction else model
    check_test(images, way, shot, query, episodes, seed, scorer.uses_names)
    if isinstance(subject, Run):
        check_unseen(subject, images)
        images = as_seen_by(subject.config, images)
    if features is not None and (takes_pictures(scorer) or len(features) != len(images)):
        raise FslkitError("`features` needs a row for each image, and a model that does not adapt.")
    by_hand = features is not None or (isinstance(subject, Run) and not _had_usual_classes(subject, images))
    if features is None and not takes_pictures(scorer):
        features = encode(model, images)
    inputs = inputs_of(scorer, images) if features is None else features
    accuracies = accuracies_of(score_episodes(scorer, inputs, images, way, shot, query, episodes, seed))
    facts = Facts(
        label=model.name,
        model=model.name,
        dataset=images.dataset,
        split=images.split,
        profile=images.profile.name,
        data_profile=images.profile.name,
        thinned=images.thinned,
        changed_split=images.classes != images.usual_classes.get(images.profile.name, {}).get(images.split),
        by_hand=by_hand,
        way=int(way),
        shot=int(shot),
        query=int(query),
        episodes=int(episodes),
        seed=int(seed),
        transductive=scorer.transductive,
        partial=images.partial,
        split_confirmed=images.confirmed,
        images=len(images),
        per_class=int(np.bincount(images.labels).max()),
        framing=images.framing,
        fingerprint=images.fingerprint,
        settings=settings,
        environment=environment(),
    )
    if images.copy:
        facts["copy"] = images.copy
    if images.own_split:
        facts["own_split"] = images.own_split
    if images.prepare.reader.bands:
        facts["bands"] = [int(band) for band in images.prepare.reader.bands]
    if images.prepare.limits_chosen:
        facts["limits"] = [float(limit) for limit in images.prepare.reader.limits]
    if isinstance(scorer, Transductive):
        facts["transduction"] = scorer.method
    if isinstance(subject, Run):
        facts["training"] = subject.summary()
        both = (images.profile.name, subject.config["profile"])
        facts["profile"] = next(name for name in PROFILES if name in both)  # they run from smoke to paper
    return Result(accuracies, facts)


def _had_usual_classes(run: Run, images: ImageSet) -> bool:
    """Is the run known to have trained and validated on the classes that its dataset's name gives?"""
    config, usual = run.config, images.usual_classes
    if config["dataset"] != images.dataset:
        if config["dataset"] not in benchmark_names():
            return False
        card = load_card(config["dataset"])
        usual = classes_by_profile(card.splits, card.quarter_turns)
    splits = usual.get(config["profile"], {})
    return (config["train"]["classes"], config["val"]["classes"]) == (splits.get("train"), splits.get("val"))


def check_test(
    images: ImageSet, way: int, shot: int, query: int, episodes: int, seed: int, named: bool
) -> None:
    """Refuse a test that cannot be run. `named` says that the model reads the classes' names."""
    check_count(2, MOST_EPISODES, episodes=episodes)
    check_count(0, LAST_SEED, seed=seed)
    check_episode(images, way, shot, query)
    if not shot and not named:
        raise FslkitError("shot must be at least 1, unless the method classifies from the classes' names.")


def check_unseen(run: Run, images: ImageSet) -> None:
    """Few-shot accuracy is about new classes. Only a split that is called `train` may hold old ones.

    Another copy may spell a class otherwise. But a dataset that has both `a` and `A` means two classes.
    """
    trained = set(run.seen_classes)
    own = {name for classes in images.usual_classes.get("paper", {}).values() for name in classes}
    respelt = {class_key(name) for name in trained - own}
    seen = [name for name in images.classes if name in trained or class_key(name) in respelt]
    if seen and images.split != "train":
        raise FslkitError(
            f"This run was trained on {len(seen)} of the {images.split} classes of {images.dataset}, such as "
            f"{seen[0]!r}. Evaluate it on classes that it has not seen, with its own --split if it had one, "
            "or rename mere namesakes."
        )
