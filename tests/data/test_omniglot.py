"""Omniglot's protocol, on a few made-up files in its layout and on its drawn stand-in."""

import shutil
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from fslkit import FslkitError, load_dataset
from fslkit.data.benchmarks.cards import load_card
from fslkit.data.benchmarks.install import install, is_present
from fslkit.data.datasets import choose_dataset
from fslkit.data.drawn import glyphs

HALVES = {
    "images_background": ["Greek/character01", "Latin/character01", "Hebrew/character02"],
    "images_evaluation": ["Gurmukhi/character41", "Gurmukhi/character42", "Keble/character01"],
}


@pytest.fixture
def downloads(tmp_path):
    """Holds zips/ with the two archives, and unpacked/ with their folders."""
    random = np.random.RandomState(0)
    for half, characters in HALVES.items():
        for name in characters:
            (folder := tmp_path / "unpacked" / half / name).mkdir(parents=True)
            for writer in range(2):
                Image.fromarray(random.rand(105, 105) > 0.1).save(folder / f"0001_{writer:02}.png")
        shutil.make_archive(tmp_path / "zips" / half, "zip", tmp_path / "unpacked", half)
    return tmp_path


@pytest.mark.parametrize(
    "source", ["zips", "unpacked", "zips/images_evaluation.zip", "unpacked/images_background"]
)
def test_both_halves_are_found_from_either_or_from_their_folder(downloads, data_folder, source):
    install(load_card("omniglot"), downloads / source)
    data = load_dataset("omniglot", "smoke")
    assert data.train.classes == ["Greek/character01", "Gurmukhi/character41", "Latin/character01"]
    assert data.test.classes == ["Gurmukhi/character42", "Keble/character01"]
    assert (len(data.train), len(data.val), len(data.test)) == (6, 2, 4)


def test_one_half_alone_is_refused(downloads, data_folder):
    (downloads / "zips" / "images_background.zip").unlink()
    with pytest.raises(FslkitError, match="also needs images_background.zip"):
        install(load_card("omniglot"), downloads / "zips" / "images_evaluation.zip")
    assert not is_present("omniglot")


def test_each_quarter_turn_is_a_class_of_small_smooth_pictures(downloads, data_folder):
    install(load_card("omniglot"), downloads / "zips")
    data = load_dataset("omniglot")
    assert [len(split.classes) for split in (data.train, data.val, data.test)] == [12, 4, 8]
    test = data.test
    assert (test.flips, test.framing, test.prepare.size) == (False, "whole", 28)
    assert test.recipe == load_card("omniglot").recipe != {}
    assert test.classes[3] == "Keble/character01/turn90" and test.labels.tolist() == sorted([*range(8)] * 2)
    upright = np.asarray(test.read(3))
    assert upright.shape == (28, 28, 3) and upright.std() < 25  # picking pixels, not averaging, gives 76
    for turn in range(4):
        assert np.array_equal(test.read(3 + 4 * turn), np.rot90(upright, turn))
        assert np.array_equal(test.first(1).read(1 + 2 * turn), test.read(2 + 4 * turn))


def test_auto_is_the_real_dataset_or_its_stand_in(downloads, data_folder, capsys):
    assert (choose_dataset("omniglot"), choose_dataset("dogs")) == ("glyphs", "airfields")
    said = capsys.readouterr().out
    assert "fslkit data omniglot" in said and "fslkit data dogs" in said and "drawn" in said
    install(load_card("omniglot"), downloads / "zips")
    assert (choose_dataset("omniglot"), choose_dataset()) == ("omniglot", "airfields")


def test_a_glyph_is_always_drawn_alike_and_differs_by_writer():
    drawings = np.array(glyphs.draw("Lumar/character03"))
    assert drawings.shape == (20, 105, 105) and np.array_equal(drawings, glyphs.draw("Lumar/character03"))
    assert 0.01 < (~drawings).mean() < 0.2
    assert all((one != other).any() for one, other in combinations(drawings, 2))


@pytest.mark.slow
def test_glyphs_follow_omniglot_s_protocol_and_no_turn_is_like_its_character():
    data = load_dataset("glyphs")
    assert [len(split.classes) for split in (data.train, data.val, data.test)] == [960, 200, 280]
    assert data.train.smallest == data.val.smallest == data.test.smallest == 20
    assert data.val.caption == "glyphs (drawn), val classes, quick"
    assert (data.val.flips, data.val.recipe) == (False, load_card("omniglot").recipe)
    for strokes in (strokes for name in glyphs.CHARACTERS["val"] for strokes in glyphs.alphabet(name)):
        ink = glyphs._ink(strokes)
        assert min(glyphs._distance(ink, ink * 1j**turn) for turn in (1, 2, 3)) > 0.5
    smoke = load_dataset("glyphs", "smoke").train.classes
    assert smoke == [f"Aru/character0{number}" for number in range(1, 6)]
