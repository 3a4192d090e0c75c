"""The pictures that a GPU keeps are those that PIL would give. A CPU stands in for the device."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torchvision.transforms.v2 import functional

from fslkit.data.transforms import Pictures, to_batch
from fslkit.training.feed import EpisodeFeed
from fslkit.training.on_device import DevicePictures, fits_on_device, jitter

VIEW = SimpleNamespace(resize=(18, 18), size=16, interpolation="bilinear", border=())
CPU = torch.device("cpu")


def test_plain_pictures_are_the_same(toy):
    rows = torch.tensor([3, 0, 3, len(toy.train) - 1])
    assert torch.equal(DevicePictures(toy.train, VIEW, "none", CPU)(rows), Pictures(toy.train, VIEW)(rows))


def test_jitter_is_torchvision_s_in_every_order():
    changes = [functional.adjust_brightness, functional.adjust_contrast, functional.adjust_saturation]
    batch, order, factors = (
        torch.rand(40, 3, 5, 6),
        torch.rand(3, 40).argsort(0),
        0.6 + 0.8 * torch.rand(3, 40),
    )
    assert len(order.unique(dim=1).T) == 6
    for picture, got, kinds, own in zip(batch, jitter(batch, order, factors), order.T, factors.T):
        for kind, factor in zip(kinds, own.tolist()):
            picture = changes[kind](picture, factor)
        assert torch.allclose(got, picture, atol=1e-5)


@pytest.mark.parametrize("flips", [True, False])
@pytest.mark.parametrize("augment", ["center", "crop"])
def test_each_pixel_varies_as_it_does_through_pil(toy, flips, augment):
    images, rows = replace(toy.train, flips=flips), torch.zeros(1500, dtype=torch.long)
    ours = DevicePictures(images, VIEW, augment, CPU)(rows)
    theirs = Pictures(images, VIEW, augment, keep=True)(rows)
    assert torch.allclose(ours.mean(0), theirs.mean(0), atol=0.025)  # PIL rounds down at each change
    assert torch.allclose(ours.std(0), theirs.std(0), atol=0.01)


def test_an_episode_depends_only_on_the_seed_and_its_number(toy):
    feed = EpisodeFeed(toy.train, DevicePictures(toy.train, VIEW, "center", CPU), 2, 1, 2, seed=0)
    first, other, again = feed[5].query, feed[6].query, feed[5].query
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_a_random_crop_is_the_one_that_pil_takes_from_the_full_size_picture(toy):
    kept = DevicePictures(toy.train, VIEW, "crop", CPU)
    kept.varies = False
    for row in range(10):
        torch.manual_seed(row)
        ours = kept(torch.tensor([row]))
        torch.manual_seed(row)
        theirs = to_batch([Pictures(toy.train, VIEW, "crop").to_square(toy.train.read(row))])
        assert torch.allclose(ours, theirs, atol=1.5 / 255)


def test_what_is_too_large_stays_on_the_cpu(toy, monkeypatch):
    assert fits_on_device(toy.train, VIEW, "center") and fits_on_device(toy.train, VIEW, "crop")
    monkeypatch.setattr("fslkit.training.on_device.MOST_PIXELS", len(toy.train) * 40 * 48 - 1)
    assert fits_on_device(toy.train, VIEW, "center") and not fits_on_device(toy.train, VIEW, "crop")
    assert not fits_on_device(toy.train, SimpleNamespace(size=10_000), "center")
