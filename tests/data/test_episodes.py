from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fslkit import FslkitError, sample_episodes
from fslkit.data.episodes import episode_batches
from fslkit.data.imageset import ImageSet, Preparation
from fslkit.profiles import PROFILES


def images_of(counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    classes = [f"c{i}" for i in range(len(counts))]
    facts = ("toy", "test", PROFILES["paper"], 5, False, True, Preparation())
    return ImageSet(*facts, classes, [Path()] * len(labels), labels, "")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.integers(2, 6),
    st.integers(1, 5),
    st.integers(1, 5),
    st.lists(st.integers(0, 4), min_size=6, max_size=9),
)
def test_no_image_or_class_comes_twice_and_labels_are_true(way, shot, query, spare):
    images = images_of([shot + query + extra for extra in spare])
    for episode in sample_episodes(images, way, shot, query, episodes=10, seed=sum(spare)):
        indices = torch.cat([episode.support, episode.query])
        labels = torch.cat([episode.support_labels, episode.query_labels])
        assert len(indices.unique()) == way * (shot + query)
        assert len(episode.classes.unique()) == way
        assert images.labels[indices].tolist() == episode.classes[labels].tolist()
        assert episode.support_labels.bincount().tolist() == [shot] * way


def test_episodes_equal_plain_draws_from_the_frozen_stream():
    """This pins the episodes of a seed, so that results stay comparable between machines and versions."""
    counts, random = [4, 6, 5], np.random.RandomState(7)
    for episode in sample_episodes(images_of(counts), 2, 1, 2, episodes=20, seed=7):
        left = [0, 1, 2]
        for row in range(2):
            label = left.pop(int(random.random_sample() * len(left)))
            pool = list(range(sum(counts[:label]), sum(counts[: label + 1])))
            picks = [pool.pop(int(random.random_sample() * len(pool))) for _ in range(3)]
            assert [episode.support[row], *episode.query[2 * row : 2 * row + 2]] == picks


def test_episodes_do_not_depend_on_batching_or_on_their_number():
    images = images_of([9] * 7)
    batches = torch.cat([batch.query for batch in episode_batches(images, 5, 2, 3, 10, seed=1, batch=3)])
    assert torch.equal(batches, sample_episodes(images, 5, 2, 3, episodes=50, seed=1).query[:10])
    assert not torch.equal(batches, sample_episodes(images, 5, 2, 3, episodes=10, seed=2).query)


def test_every_image_is_drawn_equally_often():
    counts = sample_episodes(images_of([5] * 4), 2, 1, 2, episodes=20_000).support.flatten().bincount()
    assert (counts / 2000 - 1).abs().max() < 0.08


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((4, 1, 1), "needs 4 classes, but the test split of toy has 3"),
        ((2, 2, 3), "Class 'c1' of toy has 4 distinct images, but 2 shots and 3 queries need 5"),
        ((2, -1, 1), "shot must be a whole number from 0"),
        ((1, 1, 1), "way must be a whole number from 2"),
    ],
)
def test_an_impossible_episode_names_the_cause(shape, message):
    with pytest.raises(FslkitError, match=message):
        sample_episodes(images_of([9, 4, 9]), *shape)


def test_the_message_says_when_the_profile_is_the_limit():
    with pytest.raises(FslkitError, match="smoke profile uses only part"):
        sample_episodes(replace(images_of([7] * 5), profile=PROFILES["smoke"]), shot=5, query=5)
