from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from fslkit.data.feed import EpisodeFeed
from fslkit.data.transforms import Pictures, centre_crop

VIEW = SimpleNamespace(resize=36, size=32)


def test_a_strip_one_pixel_high_gives_its_middle():
    strip = Image.new("RGB", (9_000_000, 1))
    strip.paste("red", (4_499_000, 0, 4_501_000, 1))
    assert centre_crop(strip, VIEW).getcolors() == [(32 * 32, (255, 0, 0))]


@pytest.mark.parametrize("augment", ["none", "center", "crop"])
def test_only_augmentation_makes_two_reads_differ(toy, augment):
    first, second = Pictures(toy.train, VIEW, augment)([4, 4])
    assert first.shape == (3, 32, 32) and 0 <= first.min() < first.max() <= 1
    assert torch.equal(first, second) == (augment == "none")


def test_training_episodes_are_the_same_from_a_spawned_worker(toy):
    feed = EpisodeFeed(toy.train, Pictures(toy.train, VIEW, "crop"), way=2, shot=1, query=1, seed=3)
    loader = torch.utils.data.DataLoader(
        feed, None, sampler=[5, 6], num_workers=1, multiprocessing_context="spawn"
    )
    torch.testing.assert_close(list(loader), [feed[5], feed[6]], atol=0, rtol=0)
    assert not torch.equal(feed[5][0], feed[6][0])
