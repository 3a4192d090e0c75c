"""The benchmarks' classes in words."""

import re

import pytest

from fslkit import load_dataset
from fslkit.data.benchmarks.cards import card_names, load_card
from fslkit.data.benchmarks.wording import in_words


@pytest.mark.parametrize(
    ("card", "name", "words"),
    [
        ("ucmerced", "golfcourse", "golf course"),
        ("flowers", "flower 54", "sunflower"),
        ("cub", "001.Black_footed_Albatross", "Black footed Albatross"),
        ("dogs", "n02086240-Shih-Tzu", "Shih-Tzu"),
        ("mini-imagenet", "n02129165", "lion"),
        ("cars", "Audi 100 Sedan 1994", "Audi 100 Sedan 1994"),
        ("nwpu", "sea_ice", "sea ice"),
    ],
)
def test_a_class_in_words(card, name, words):
    assert in_words(load_card(card), name) == words


@pytest.mark.parametrize("name", [name for name in card_names() if name != "omniglot"])
def test_every_class_has_words_and_no_split_has_the_same_twice(name):
    card = load_card(name)
    assert set(card.words) <= {one for classes in card.splits.values() for one in classes}
    for classes in card.splits.values():
        words = [in_words(card, one) for one in classes]
        assert len(set(words)) == len(words)
        assert [one for one in words if re.search(r"_|n\d{8}|^\d|flower \d", one)] == []


def test_a_benchmark_gives_words_and_your_folders_serve_as_they_are(data_folder, make_folder):
    make_folder(data_folder / "ucmerced", ["golfcourse", "river"], 2)
    assert load_dataset("ucmerced").test.names == ["golf course", "river"]
    assert load_dataset(data_folder / "ucmerced").test.names == ["golfcourse", "river"]
