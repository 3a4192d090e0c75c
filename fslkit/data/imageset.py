"""The labelled pictures of one split. It holds paths, never pixels."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fslkit.data.images import read_image
from fslkit.errors import FslkitError
from fslkit.profiles import Profile
from fslkit.storage import digest


@dataclass(frozen=True, repr=False, eq=False)
class ImageSet:
    dataset: str
    split: str
    profile: Profile
    query: int  # the usual number of queries a class
    partial: bool  # does this copy lack some of the benchmark's pictures?
    classes: list[str]
    paths: list[Path]  # class after class
    labels: np.ndarray  # an index into `classes` for each path
    fingerprint: str  # of the labels and the files' bytes, wherever those are stored

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"{self.caption}: {len(self.classes)} classes, {len(self)} images"

    @property
    def caption(self) -> str:
        return f"{self.dataset}{' (partial copy)' * self.partial}, {self.split} classes, {self.profile.name}"

    @property
    def smallest(self) -> int:
        """The number of images in the smallest class."""
        return int(np.bincount(self.labels, minlength=1).min())

    def examples(self, count: int) -> tuple[list[int], list[str]]:
        """The index of the first image of each of the first classes, and those classes' names."""
        return np.unique(self.labels, return_index=True)[1][:count].tolist(), self.classes[:count]

    def read(self, index: int) -> Image.Image:
        return read_image(self.paths[index])

    def mask(self, index: int) -> Image.Image:
        """The object's mask, which only `airfields` has."""
        path = self.paths[index]
        if self.dataset != "airfields":
            raise FslkitError(f"{self.dataset} has no masks. The airfields dataset does.")
        return read_image(path.parents[2] / "masks" / path.parent.name / f"{path.stem}.png")

    def describe(self) -> dict[str, Any]:
        return {"classes": self.classes, "images": len(self), "fingerprint": self.fingerprint}


def distinct(files: dict[str, list[Path]], per_class: int | None) -> tuple[list[Path], np.ndarray, str]:
    """Paths, labels and fingerprint of each class's first `per_class` files.

    A copy of an earlier file is left out, or an episode could have one picture as both support and query.
    """
    kept: dict[str, tuple[Path, int]] = {}
    for label, paths in enumerate(files.values()):
        start = len(kept)
        for path, checksum in _checksums(paths):
            kept.setdefault(checksum, (path, label))
            if len(kept) - start == per_class:
                break
    labels = [label for _, label in kept.values()]
    return [path for path, _ in kept.values()], np.array(labels, dtype=np.int64), digest(list(kept), labels)


def _checksums(paths: list[Path]) -> Iterable[tuple[Path, str]]:
    for path in paths:
        try:
            yield path, hashlib.sha256(path.read_bytes()).hexdigest()[:24]
        except OSError as error:
            raise FslkitError(f"Cannot read the picture {path}: {error.strerror}.") from error
