"""Dataset cards: data_prep/*.toml."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fslkit.errors import check_name
from fslkit.storage import shipped

Files = dict[str, list[Path]]  # class -> its pictures
Splits = dict[str, list[str]]  # "train", "val" and "test" -> their classes


@dataclass(frozen=True)
class Card:
    """The fields are described in data_prep/README.md."""

    name: str  # also the name of its folder in the data folder
    title: str
    citation: str
    terms: str
    images: int
    size: int
    query: int
    source: str
    splits: Splits
    split_status: str
    split_sources: list[str]
    unconfirmed: list[str] = field(default_factory=list)  # the splits whose class lists are
    layout: str = "folders"
    downloads: dict[str, str] = field(default_factory=dict)  # address -> checksum
    annotations: list[str] = field(default_factory=list)
    class_ids: list[str] = field(default_factory=list)
    words: dict[str, str] = field(default_factory=dict)
    skip: list[str] = field(default_factory=list)
    per_class: int | None = None
    crop: bool = False
    quarter_turns: bool = False
    flips: bool = True
    framing: str = "crop"
    recipe: dict[str, Any] = field(default_factory=dict)

    @property
    def archives(self) -> list[str]:
        """The file names of the downloads that hold pictures."""
        names = [address.rpartition("/")[2] for address in self.downloads]
        return [name for name in names if name not in self.annotations]


def _read(name: str) -> dict:
    return tomllib.loads((shipped("data_prep") / f"{name}.toml").read_text(encoding="utf-8"))


def card_names() -> list[str]:
    return sorted(path.stem for path in shipped("data_prep").glob("*.toml"))


def benchmark_names() -> dict[str, str]:
    """Each name that `--dataset` takes -> its card. A card's variants share its pictures."""
    return {name: card for card in card_names() for name in [card, *_read(card).get("variants", {})]}


def load_card(name: str) -> Card:
    check_name("dataset", name, homes := benchmark_names())
    fields = _read(homes[name])
    variant = fields.pop("variants", {}).get(name, {})
    named = fields.pop("named_splits", {})
    fields |= named.get(variant.pop("split", None), {}) | variant
    if "class_ids" in fields:  # the splits list ids, counted from 1
        names = fields["class_ids"]
        fields["splits"] = {split: [names[i - 1] for i in ids] for split, ids in fields["splits"].items()}
    if "alphabets" in fields:
        fields["splits"] = {split: _characters(spans) for split, spans in fields.pop("alphabets").items()}
    return Card(name=homes[name], **fields)


def _characters(spans: dict[str, list[int]]) -> list[str]:
    return [
        f"{alphabet}/character{number:02}"
        for alphabet, (first, last) in spans.items()
        for number in range(first, last + 1)
    ]


def class_key(name: str) -> str:
    """A class name without what copies differ in: case, punctuation, and all that follows a WordNet id."""
    wordnet = re.match(r"n\d{8}", name)
    return wordnet[0] if wordnet else "".join(filter(str.isalnum, name.lower())) or name
