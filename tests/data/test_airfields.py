"""The built-in airfields dataset."""

import itertools
import re
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageFilter

from fslkit.data.drawn import airfields
from fslkit.data.drawn.airfields import SPLITS, TYPES, aircraft, draw

NAME = SPLITS["train"][0]


@pytest.fixture(scope="module")
def samples():
    return [draw(name, 0) for name in TYPES]


def test_formats(samples):
    for picture, mask in samples:
        assert (picture.mode, mask.mode) == ("RGB", "L")
        assert picture.size == mask.size == (256, 256)
        assert np.unique(mask).tolist() == [0, 255]


def test_draw_depends_only_on_its_arguments():
    first = draw(NAME, 3)
    assert draw(NAME, 4)[0] != first[0]
    assert draw(NAME, 3) == first


def test_another_process_draws_the_same_picture():
    code = f"import zlib, {airfields.__name__} as a; print(zlib.crc32(a.draw({NAME!r}, 3)[0].tobytes()))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2])
    assert int(output) == zlib.crc32(draw(NAME, 3)[0].tobytes())


def test_unknown_class_is_refused():
    with pytest.raises(ValueError, match="zeppelin"):
        draw("zeppelin", 0)


def test_splits_are_disjoint_with_safe_names():
    assert {split: len(names) for split, names in SPLITS.items()} == {"train": 32, "val": 8, "test": 10}
    names = set(itertools.chain(*SPLITS.values()))
    assert len(names) == 50
    assert all(re.fullmatch(r"[a-z0-9-]+", name) for name in names)


def test_types_are_distinct():
    for one, other in itertools.combinations(TYPES.values(), 2):
        assert sum(a != b for a, b in zip(one, other, strict=True)) >= 4


def test_every_attribute_occurs_in_training():
    seen = {pair for name in SPLITS["train"] for pair in enumerate(TYPES[name])}
    assert seen == {pair for kind in TYPES.values() for pair in enumerate(kind)}


def test_aircraft_is_large_and_inside_the_central_crop(samples):
    for _, mask in samples:
        left, top, right, bottom = mask.getbbox()
        assert min(left, top) >= 16 and max(right, bottom) <= 240
        assert 1500 < np.count_nonzero(mask) < 15000


def test_position_varies(samples):
    centres = [np.argwhere(np.asarray(mask)).mean(axis=0) for _, mask in samples]
    assert np.std(centres, axis=0).min() > 20


@pytest.mark.parametrize("name", SPLITS["val"])
def test_mask_covers_the_aircraft_and_nothing_else(name, monkeypatch):
    def painted(grey):
        repainted = [(outline, (grey,) * 3, height) for outline, _, height in parts]
        monkeypatch.setattr(aircraft, "_parts", lambda kind: repainted)
        return np.asarray(draw(name, 0)[0], dtype=int)

    parts, mask = aircraft._parts(TYPES[name]), np.asarray(draw(name, 0)[1]) > 0
    change = (painted(200) - painted(0)).mean(axis=2)
    assert change[mask].min() > 30
    assert change[~mask].max() < 140  # An antialiased edge pixel outside the mask is under half aircraft.


def test_terrain_does_not_depend_on_the_type(monkeypatch):
    picture, mask = draw(NAME, 0)
    for other in SPLITS["val"]:
        monkeypatch.setitem(TYPES, NAME, TYPES[other])
        other_picture, other_mask = draw(NAME, 0)
        reach = ImageFilter.BoxBlur(14)  # Far enough to take in the shadow.
        away = (np.asarray(mask.filter(reach)) == 0) & (np.asarray(other_mask.filter(reach)) == 0)
        change = np.abs(np.asarray(picture, dtype=int) - np.asarray(other_picture)).max(axis=2)
        assert change.any()
        assert np.mean(change[away] > 0) < 0.001


def test_terrain_colour_varies_no_more_between_classes_than_within():
    strips = [[np.asarray(draw(name, i)[0])[:8] for i in range(8)] for name in SPLITS["train"][:12]]
    colours = np.mean(strips, axis=(2, 3))
    between, within = 8 * colours.mean(axis=1).var(axis=0, ddof=1), colours.var(axis=1, ddof=1).mean(axis=0)
    assert (between / within).max() < 3
