"""The labelled pictures of one split. It holds paths, never pixels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fslkit.data.images import Reader
from fslkit.errors import FslkitError, check_at_least
from fslkit.profiles import Profile
from fslkit.storage import digest

Box = tuple[int, int, int, int]  # left, top, right, bottom


@dataclass(frozen=True)
class Preparation:
    """What a benchmark or a user does to each file, before any model's own resizing."""

    reader: Reader = Reader(exact=True)
    boxes: Mapping[Path, Box] = field(default_factory=dict)  # around each picture's object
    crop: bool = False  # to the box, with black where it runs past the edge
    size: int = 0  # shrink or stretch to this square

    def __call__(self, path: Path) -> Image.Image:
        picture = self.reader(path)
        picture = picture.crop(self.boxes[path]) if self.crop else picture
        return picture.resize((self.size, self.size), Image.Resampling.BILINEAR) if self.size else picture

    def mark(self, fingerprint: str, paths: list[Path]) -> str:
        """The fingerprint of the files -> that of the pictures."""
        changes = [
            self.reader.bands,
            self.reader.limits,
            self.size,
            self.crop and [self.boxes[p] for p in paths],
        ]
        return digest(fingerprint, changes) if any(changes) else fingerprint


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
    paths: list[Path]  # class after class
    labels: np.ndarray  # an index into `classes` for each path
    fingerprint: str  # of the labels and the pictures, wherever those are stored
    framing: str = "crop"  # "crop" shows a model the middle square, as the papers do. "whole" shows it all.
    flips: bool = True  # does a mirrored picture keep its class?
    recipe: Mapping[str, Any] = field(default_factory=dict)  # the benchmark's own: see `recipes`

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"{self.caption}: {len(self.classes)} classes, {len(self)} images"

    @property
    def caption(self) -> str:
        dataset = self.dataset + " (partial copy)" * self.partial
        split = f"{self.split} classes" + " (list unconfirmed)" * (not self.confirmed)
        return f"{dataset}, {split}, {self.profile.name}"

    @property
    def names(self) -> list[str]:
        """Each class in words, for the methods that read names."""
        return self.classes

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
        paths, fingerprint = [self.paths[index] for index in kept], digest(self.fingerprint, count)
        return replace(self, paths=paths, labels=self.labels[kept], fingerprint=fingerprint)

    def read(self, index: int) -> Image.Image:
        self._check_not_empty()
        return self.prepare(self.paths[index])

    def mask(self, index: int) -> Image.Image:
        """White on the object: its outline in `airfields`, and its box in CUB."""
        path = self.paths[index]
        if not self.has_masks:
            raise FslkitError(f"{self.dataset} does not say where its objects are. airfields and cub do.")
        if self.dataset == "airfields":
            return Reader()(path.parents[2] / "masks" / path.parent.name / f"{path.stem}.png")
        mask = Image.new("RGB", self.read(index).size)
        mask.paste("white", self.prepare.boxes[path])
        return mask

    def describe(self) -> dict[str, Any]:
        return {"classes": self.classes, "images": len(self), "fingerprint": self.fingerprint}
