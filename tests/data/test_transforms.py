from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import Pictures, centre_crop, frame, to_batch, transform
from fslkit.training.feed import EpisodeFeed

VIEW = SimpleNamespace(resize=36, size=32, interpolation="bilinear", border=())


def test_a_strip_one_pixel_high_gives_its_middle():
    strip = Image.new("RGB", (9_000_000, 1))
    strip.paste("red", (4_499_000, 0, 4_501_000, 1))
    assert centre_crop(strip, VIEW).getcolors() == [(32 * 32, (255, 0, 0))]


@pytest.mark.parametrize("augment", ["none", "center", "crop"])
def test_only_augmentation_makes_two_reads_differ(toy, augment):
    first, second = Pictures(toy.train, VIEW, augment)([4, 4])
    assert first.shape == (3, 32, 32) and 0 <= first.min() < first.max() <= 1
    assert torch.equal(first, second) == (augment == "none")


@pytest.mark.slow
def test_training_episodes_are_the_same_from_a_spawned_worker(toy):
    feed = EpisodeFeed(toy.train, Pictures(toy.train, VIEW, "crop"), way=2, shot=1, query=1, seed=3)
    loader = torch.utils.data.DataLoader(
        feed, None, sampler=[5, 6], num_workers=1, multiprocessing_context="spawn"
    )
    torch.testing.assert_close([one[:4] for one in loader], [feed[5][:4], feed[6][:4]], atol=0, rtol=0)
    assert not torch.equal(feed[5][0], feed[6][0])


def test_a_whole_square_is_only_resized(toy):
    square = toy.train.read(0).crop((0, 0, 40, 40))
    assert frame(square, VIEW, "whole") == square.resize((32, 32), Image.Resampling.BILINEAR)


@pytest.mark.parametrize("augment", ["center", "crop"])
def test_benchmarks_get_the_papers_steps_with_the_same_random_numbers(toy, augment):
    first = [v2.RandomResizedCrop(32)] if augment == "crop" else [v2.Resize(36), v2.CenterCrop(32)]
    papers = v2.Compose([*first, v2.RandomHorizontalFlip(), v2.ColorJitter(0.4, 0.4, 0.4)])
    images, rows = replace(toy.train, framing="crop"), [0, 1, 0, 2, 1]
    torch.manual_seed(1)
    expected = to_batch(papers(images.read(row)) for row in rows)
    for keep in (False, True):
        torch.manual_seed(1)
        assert torch.equal(Pictures(images, VIEW, augment, keep)(rows), expected)
    torch.manual_seed(1)
    assert torch.equal(to_batch(transform(VIEW, augment)(images.read(row)) for row in rows), expected)


@pytest.mark.parametrize("flips", [True, False])
def test_a_set_s_framing_and_flips_are_honoured(toy, monkeypatch, flips):
    picture = Image.new("RGB", (64, 32))
    picture.paste("white", (0, 0, 8, 32))  # the crop would cut this off
    monkeypatch.setattr(ImageSet, "read", lambda self, index: picture)
    batch = Pictures(replace(toy.train, framing="whole", flips=flips), VIEW, "center")([0] * 20)
    on_the_left = batch[:, 0, 16, 0] > batch[:, 0, 16, -1]
    assert on_the_left.any() and bool(on_the_left.all()) != flips


@pytest.mark.parametrize(
    ("augment", "keep", "kept"),
    [("none", True, 2), ("center", True, 2), ("crop", True, 0), ("none", False, 0)],
)
def test_pictures_are_kept_only_when_asked_and_not_random(toy, augment, keep, kept):
    pictures = Pictures(toy.train, VIEW, augment, keep)
    pictures([3, 5, 3])
    assert len(pictures.kept) == kept


def test_a_wide_picture_is_stretched_halfway_and_its_mask_is_padded_with_nothing(toy, monkeypatch):
    wide = Image.new("RGB", (400, 100), "white")
    assert sorted(frame(wide, VIEW, "whole").getcolors()) == [(512, (128,) * 3), (512, (255,) * 3)]
    monkeypatch.setattr(ImageSet, "mask", lambda self, index: wide)
    assert Pictures(replace(toy.train, framing="whole"), VIEW).masks([0]).mean() == 0.5


@pytest.mark.parametrize("tall", [False, True])
def test_a_whole_strip_keeps_both_its_ends(tall):
    strip = Image.new("RGB", (9_000_000, 1), "blue")
    strip.paste("red", (0, 0, 900_000, 1))
    strip.paste("lime", (8_100_000, 0, 9_000_000, 1))
    square = frame(strip.transpose(Image.Transpose.TRANSPOSE) if tall else strip, VIEW, "whole")
    assert square.size == (32, 32) and {(255, 0, 0), (0, 255, 0)} <= {rgb for _, rgb in square.getcolors()}
