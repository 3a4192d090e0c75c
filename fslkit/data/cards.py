"""Dataset cards (data_prep/*.toml), and how to find a benchmark's pictures in a user's copy."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from fslkit.data.folders import Files, Splits, is_picture, walk
from fslkit.errors import FslkitError, check_name
from fslkit.storage import shipped


@dataclass(frozen=True)
class Card:
    """The fields are described in data_prep/README.md."""

    name: str
    title: str
    citation: str
    terms: str
    images: int
    query: int
    source: str
    splits: Splits
    split_status: str
    split_sources: list[str]
    url: str = ""
    checksum: str = ""
    skip: list[str] = field(default_factory=list)
    annotations: dict[str, str] = field(default_factory=dict)
    class_ids: list[str] = field(default_factory=list)


def card_names() -> list[str]:
    return sorted(path.stem for path in shipped("data_prep").glob("*.toml"))


def load_card(name: str) -> Card:
    check_name("dataset", name, card_names())
    fields = tomllib.loads((shipped("data_prep") / f"{name}.toml").read_text(encoding="utf-8"))
    if "class_ids" in fields:  # the splits list ids, counted from 1
        names = fields["class_ids"]
        fields["splits"] = {split: [names[i - 1] for i in ids] for split, ids in fields["splits"].items()}
    return Card(name=name, **fields)


def loose(name: str) -> str:
    """A class name without the case and punctuation in which copies differ."""
    return "".join(filter(str.isalnum, name.lower())) or name


def find_pictures(card: Card, root: Path) -> Files:
    """The benchmark's pictures at any depth below `root`: by their class folder, or by an annotation file."""
    classes = {loose(name): name for split in card.splits.values() for name in split}
    paths = list(walk(root))
    annotated = _read_annotations(card, paths)
    files: Files = {}
    for path in paths:
        name = annotated.get((path.parent.name, path.name)) or classes.get(loose(path.parent.name))
        if name and is_picture(path):
            files.setdefault(name, []).append(path)
    if not files:
        raise FslkitError(f"Found no {card.title} pictures in {root}. {card.source}")
    return {name: sorted(paths, key=lambda path: path.name) for name, paths in files.items()}


def _read_annotations(card: Card, paths: list[Path]) -> dict[tuple[str, str], str]:
    """(folder, file) -> class, from MATLAB files in the form of the Stanford Cars devkit."""
    classes = {}
    for path in paths:
        if path.name in card.annotations:
            from scipy.io import loadmat

            try:
                for row in loadmat(path)["annotations"].ravel():
                    key = (card.annotations[path.name], str(row["fname"].item()))
                    classes[key] = card.class_ids[int(row["class"].item()) - 1]
            except Exception as error:  # SciPy raises many kinds for a damaged file
                raise FslkitError(f"Cannot read class labels from {path}: {error}. {card.source}") from error
    return classes
