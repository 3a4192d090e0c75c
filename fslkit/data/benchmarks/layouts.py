"""Find a benchmark's pictures and their classes, in the layouts that copies really have."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from PIL import Image

from fslkit.data.benchmarks.cards import Card, Files, class_key
from fslkit.data.reading.images import is_picture
from fslkit.data.reading.walking import walk
from fslkit.errors import FslkitError

Notes = dict[str, Path]  # the annotation files that were found, by name
Labeller = Callable[[Path], str | None]
Box = tuple[int, int, int, int]  # left, top, right, bottom


def find_pictures(card: Card, root: Path) -> tuple[Files, Notes]:
    """The benchmark's pictures and annotation files, at any depth below `root`."""
    paths = walk(root)
    notes = {path.name: path for path in paths if path.name in card.annotations}
    with _naming(card, notes):
        label_of = LAYOUTS[card.layout](card, notes)
    files: Files = {}
    for path in paths:
        if (name := label_of(path)) and is_picture(path):
            files.setdefault(name, []).append(path)
    if not files:
        missing = [name for name in card.annotations if name not in notes]
        hint = f" It has no {' or '.join(missing)}." if missing else ""
        raise FslkitError(f"Found no {card.title} pictures in {root}.{hint} {card.source}")
    in_order = {name: sorted(paths, key=lambda path: path.name) for name, paths in files.items()}
    return {name: paths[: card.per_class] for name, paths in in_order.items()}, notes


@contextmanager
def _naming(card: Card, notes: Notes) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # SciPy raises many kinds for a damaged file
        raise FslkitError(f"Cannot read {' or '.join(notes)}: {error!r}. {card.source}") from error


def _folders(card: Card, notes: Notes) -> Labeller:
    """A folder for each class. Folders above them, such as train/ and val/, are pooled."""
    classes = {class_key(name): name for split in card.splits.values() for name in split}
    return lambda path: classes.get(class_key(path.parent.name))


def _wordnet(card: Card, notes: Notes) -> Labeller:
    """ImageNet's classes: the folder's name, or else the file's, starts with the WordNet id."""
    by_folder = _folders(card, notes)
    return lambda path: by_folder(path) or by_folder(path / "picture")


def _cub(card: Card, notes: Notes) -> Labeller:
    """Some copies add *_rgb.jpg twins of the greyscale photos, and class folders of PNG masks."""
    by_folder = _folders(card, notes)
    return lambda path: by_folder(path) if re.search(r"(?<!_rgb)\.jpe?g$", path.name.lower()) else None


def _cars(card: Card, notes: Notes) -> Labeller:
    """The devkit's labels for cars_train/ and cars_test/, which reuse file names. Or class folders."""
    from scipy.io import loadmat

    by_folder, listed = _folders(card, notes), {}
    for name, file in notes.items():
        for row in loadmat(file)["annotations"].ravel():
            folder = "cars_test" if "test" in name else "cars_train"
            listed[folder, str(row["fname"].item())] = card.class_ids[int(row["class"].item()) - 1]
    return lambda path: listed.get((path.parent.name, path.name)) or by_folder(path)


def _flowers(card: Card, notes: Notes) -> Labeller:
    """imagelabels.mat has the class of image_00001.jpg and so on. Or folders named 1 to 102."""
    from scipy.io import loadmat

    labels = loadmat(notes["imagelabels.mat"])["labels"].ravel() if notes else []
    listed = {f"image_{number:05}.jpg": card.class_ids[label - 1] for number, label in enumerate(labels, 1)}
    numbered = {str(number): name for number, name in enumerate(card.class_ids, 1)}
    return lambda path: listed.get(path.name) or numbered.get(path.parent.name.lstrip("0"))


def _alphabets(card: Card, notes: Notes) -> Labeller:
    """A class is a character's folder together with its alphabet's, since each alphabet counts from 1."""
    classes = {class_key(name): name for split in card.splits.values() for name in split}
    of_folders = cache(lambda alphabet, character: classes.get(class_key(alphabet + character)))
    return lambda path: of_folders(*path.parts[-3:-1])


LAYOUTS = {
    "folders": _folders,
    "wordnet": _wordnet,
    "cub": _cub,
    "cars": _cars,
    "flowers": _flowers,
    "alphabets": _alphabets,
}


def find_boxes(card: Card, files: Files, notes: Notes) -> dict[Path, Box]:
    """CUB's box around each bird, or nothing if the copy lacks any."""
    if not {"images.txt", "bounding_boxes.txt"} <= set(notes):
        return {}
    with _naming(card, notes):
        names = dict(line.split() for line in notes["images.txt"].read_text().splitlines() if line.strip())
        boxes = {}
        for number, *box in map(str.split, notes["bounding_boxes.txt"].read_text().strip().splitlines()):
            x, y, width, height = (round(float(value)) for value in box)
            boxes[Path(names[number]).name] = (x, y, x + width, y + height)
        return {path: boxes[path.name] for paths in files.values() for path in paths}


def unpack_cifar(batches: Path, folder: Path) -> Path:
    """cifar-100-python/ -> class folders of PNGs. torchvision checks each file before it loads it."""
    from torchvision.datasets import CIFAR100

    try:
        halves = [CIFAR100(batches.parent, train) for train in (True, False)]
    except RuntimeError as error:
        raise FslkitError(f"{batches} is incomplete, or not the official CIFAR-100. Get it again.") from error
    for name, half in zip(("train", "test"), halves):
        for number, (pixels, label) in enumerate(zip(half.data, half.targets)):
            (folder / half.classes[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / half.classes[label] / f"{name}_{number:05}.png")
    return folder
