import struct
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from fslkit import FslkitError
from fslkit.data import images
from fslkit.data.feed import EpisodeFeed
from fslkit.data.images import read_image
from fslkit.data.transforms import Pictures

PIXELS = np.random.RandomState(0).randint(0, 256, (6, 9, 3), dtype="uint8")
VIEW = SimpleNamespace(resize=36, size=32)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "WEBP"])
def test_the_content_decides_the_format(tmp_path, kind):
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", kind, lossless=True)
    assert np.array_equal(read_image(tmp_path / "a.jpg"), PIXELS)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_exif_rotation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / name, exif=exif)
    assert np.array_equal(read_image(tmp_path / name), PIXELS)


def test_hidden_colours_stay_hidden(tmp_path):
    Image.new("RGBA", (2, 2), (255, 0, 0, 0)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png").getpixel((0, 0)) == (255, 255, 255)


def test_deep_pictures_are_refused_and_not_turned_white_or_black(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    Image.fromarray(np.full((2, 2), 4000, "uint16")).save(tmp_path / "grey.png")
    Image.fromarray(np.full((2, 2), 0.5, "float32")).save(tmp_path / "float.tif")
    parts = [
        b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(bytes(7)),
        b"IEND",
    ]
    (tmp_path / "colour.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))
    for name, bits in {"grey.png": 16, "float.tif": 32, "colour.png": 16}.items():
        with pytest.raises(FslkitError, match=f"{name} has {bits} bits"):
            read_image(tmp_path / name)


def test_cut_and_huge_pictures_are_named(tmp_path, monkeypatch):
    Image.fromarray(PIXELS).resize((200, 200)).save(tmp_path / "a.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:1500])
    with pytest.raises(FslkitError, match="cut.jpg"):
        read_image(tmp_path / "cut.jpg")
    monkeypatch.setattr(images, "MAX_PIXELS", 39_999)
    with pytest.raises(FslkitError, match="a.jpg has over 39,999 pixels"):
        read_image(tmp_path / "a.jpg")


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
