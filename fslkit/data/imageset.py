"""The labelled pictures of one split. It holds where they are, and reads each when it is asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fslkit.data.benchmarks.cards import Splits
from fslkit.data.benchmarks.layouts import Box
from fslkit.data.benchmarks.names import DRAWN
from fslkit.data.reading.images import Reader
from fslkit.data.reading.memory import Item, Stored
from fslkit.errors import FslkitError, check_at_least
from fslkit.profiles import Profile
from fslkit.storage.digests import digest


@dataclass(frozen=True)
class Preparation:
    """What a benchmark or a user does to each file, before any model's own resizing."""

    reader: Reader = Reader()
    boxes: Mapping[Any, Box] = field(default_factory=dict)  # path -> the box around its object
    crop: bool = False  # to the box, with black where it runs past the edge
    size: int = 0  # shrink or stretch to this square
    limits_chosen: bool = False  # did the user give the reader's range, or was it fitted?

    def __call__(self, path: Stored) -> Image.Image:
        picture = path.picture() if isinstance(path, Item) else self.reader(path)
        picture = picture.crop(self.boxes[path]) if self.crop else picture
        return picture.resize((self.size, self.size), Image.Resampling.BILINEAR) if self.size else picture

    def mark(self, fingerprint: str, paths: list[Stored]) -> str:
        """The fingerprint of the files -> that of the pictures."""
        changes = [
            self.reader.bands,
            self.reader.limits,
            self.size,
            self.crop and [self.boxes[p] for p in paths],
        ]
        return digest(fingerprint, changes) if any(changes) else fingerprint

    def essential(self, paths: list[Stored]) -> "Preparation":
        """Without the bands or the range where they change no picture, as for a range on 8-bit files."""
        reader = self.reader
        if reader.limits and _same_pictures(reader, replace(reader, limits=()), paths):
            reader = replace(reader, limits=())
        if reader.bands and _same_pictures(reader, replace(reader, bands=()), paths):
            reader = replace(reader, bands=())
        return replace(self, reader=reader)


def _same_pictures(one: Reader, other: Reader, paths: list[Stored]) -> bool:
    files = [path for path in paths if isinstance(path, Path)]  # an Item is known by its pixels already
    try:
        return all(one(file).tobytes() == other(file).tobytes() for file in files)
    except FslkitError:  # such as for a file that cannot be read without its bands
        return False


def with_turned(classes: list[str]) -> list[str]:
    """The classes, and then a name for each quarter turn of each."""
    return classes + [f"{name}/turn{degrees}" for degrees in (90, 180, 270) for name in classes]


@dataclass(frozen=True, repr=False, eq=False)
class ImageSet:
    dataset: str
    split: str
    profile: Profile
    query: int  # the usual number of queries a class
    partial: bool  # does this copy lack some of the benchmark's pictures?
    confirmed: bool  # are these known to be the split's classes?
    prepare: Preparation
    classes: list[str]
    paths: list[Stored]  # class after class
    labels: np.ndarray  # an index into `classes` for each path
    checksums: list[str]  # one for each path
    framing: str = "crop"  # "crop" shows a model the middle square, as the papers do. "whole" shows it all.
    flips: bool = True  # does a mirrored picture keep its class?
    recipe: Mapping[str, Any] = field(default_factory=dict)  # the benchmark's own: see `recipes`
    wording: Callable[[str], str] = str  # a class -> its name in words. A user's own serve as they are.
    turns: Sequence[int] = ()  # for each class, the quarter turns that its pictures get, anticlockwise
    copy: str = ""  # words on which copy of a benchmark this is
    thinned: bool = False  # did the profile, or `first`, leave pictures out?
    # Profile -> split -> the classes that `load_dataset` gives it. They stay when a split is changed.
    usual_classes: Mapping[str, Splits] = field(default_factory=dict)
    own_split: Splits | None = None  # the user's lists, if they took the place of those

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"{self.caption}: {len(self.classes)} classes, {len(self)} images"

    @property
    def caption(self) -> str:
        dataset = f"{self.dataset} (drawn)" if self.dataset in DRAWN else self.dataset
        dataset = f"{dataset} (partial copy)" if self.partial else dataset
        split = f"{self.split} classes" if self.confirmed else f"{self.split} classes (list unconfirmed)"
        return f"{dataset}, {split}, {self.profile.name}"

    @cached_property
    def fingerprint(self) -> str:
        """Of the pictures, their labels and their preparation, however they were stored or chosen."""
        prepare = self.prepare.essential(self.paths)
        marked = prepare.mark(digest(self.checksums, self.labels.tolist()), self.paths)
        return digest(marked, self.turns) if any(self.turns) else marked

    @cached_property
    def names(self) -> list[str]:
        """Each class in words, for the methods that read names."""
        return [self.wording(name) for name in self.classes]

    @property
    def smallest(self) -> int:
        """The number of images in the smallest class."""
        return int(np.bincount(self.labels, minlength=1).min())

    @property
    def has_masks(self) -> bool:
        return self.dataset == "airfields" or (bool(self.prepare.boxes) and not self.prepare.crop)

    def _check_not_empty(self) -> None:
        if not self.paths:
            raise FslkitError(
                f"{self.dataset} has no {self.split} classes, since a split needs 15 classes in all. "
                "The frozen models of lessons 1 and 12 need only the test classes."
            )

    def examples(self, count: int) -> tuple[list[int], list[str]]:
        """The index of the first image of each of the first classes, and those classes' names."""
        self._check_not_empty()
        return np.unique(self.labels, return_index=True)[1][:count].tolist(), self.classes[:count]

    def first(self, count: int) -> "ImageSet":
        """No more than the first `count` images of each class."""
        check_at_least(1, per_class=count)
        kept = np.flatnonzero(np.arange(len(self)) - np.searchsorted(self.labels, self.labels) < count)
        if len(kept) == len(self):
            return self
        paths, checksums = [self.paths[i] for i in kept], [self.checksums[i] for i in kept]
        labels = self.labels[kept]
        return replace(self, paths=paths, labels=labels, checksums=checksums, thinned=True)

    def with_quarter_turns(self) -> "ImageSet":
        """Each class four times: all of them upright, then all turned by 90 degrees, and so on."""
        count = len(self.classes)
        return replace(
            self,
            classes=with_turned(self.classes),
            paths=self.paths * 4,
            labels=np.concatenate([self.labels + turn * count for turn in range(4)]),
            checksums=self.checksums * 4,
            turns=[turn for turn in range(4) for _ in range(count)],
        )

    @cached_property
    def _upright(self) -> dict[str, Image.Image]:
        """The small pictures read so far, by checksum, since four classes share each."""
        return {}

    def read(self, index: int) -> Image.Image:
        self._check_not_empty()
        if not self.turns:
            return self.prepare(self.paths[index])
        if (checksum := self.checksums[index]) not in self._upright:
            self._upright[checksum] = self.prepare(self.paths[index])
        return self._upright[checksum].rotate(90 * self.turns[self.labels[index]], expand=True)

    def mask(self, index: int) -> Image.Image:
        """White on the object: its outline in `airfields`, and its box in CUB."""
        path = self.paths[index]
        if not self.has_masks:
            raise FslkitError(f"{self.dataset} does not say where its objects are. airfields and cub do.")
        if self.dataset == "airfields" and isinstance(path, Path):
            return Reader()(path.parents[2] / "masks" / path.parent.name / f"{path.stem}.png")
        mask = Image.new("RGB", self.read(index).size)
        mask.paste("white", self.prepare.boxes[path])
        return mask

    def describe(self) -> dict[str, Any]:
        return {"classes": self.classes, "images": len(self), "fingerprint": self.fingerprint}
