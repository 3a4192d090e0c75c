"""A benchmark's class in words, for the methods that read names."""

import re
from functools import cache

from fslkit.data.benchmarks.cards import Card


def in_words(card: Card, name: str) -> str:
    """The card's own wording, or else the name without its number or WordNet id, and with spaces."""
    if name in card.words:
        return card.words[name]
    if re.fullmatch(r"n\d{8}", name):
        return _imagenet()[name].split(",")[0]  # the first of its synonyms
    return re.sub(r"^(n\d{8}-|\d{3}\.)", "", name).replace("_", " ")


@cache
def _imagenet() -> dict[str, str]:
    from timm.data import ImageNetInfo  # it loads torch

    return ImageNetInfo().label_descriptions(as_dict=True)  # type: ignore[return-value]
