"""Pictures that a program already holds: arrays, tensors, PIL images and torch datasets.

Nothing here imports torch. A value can only be one of torch's if the user has imported it.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fslkit.data.reading.arrays import CHANNELS, as_picture
from fslkit.data.reading.images import Reader, Source
from fslkit.errors import FslkitError
from fslkit.progress_bars import tqdm
from fslkit.storage.digests import pixels_checksum

SAMPLED = 20  # this many items are read twice, which a random flip survives once in a million times
UNSTEADY = (
    "gave different pixels when it was read again. Leave random transforms out of a dataset, and do not "
    "change it while it is in use: fslkit stores features, and augments training pictures itself."
)


def _is_a(value: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind))


def is_torch_dataset(value: Any) -> bool:
    return _is_a(value, "torch.utils.data", "Dataset")


def is_array(value: Any) -> bool:
    """An array or tensor of numbers. An array of paths or of objects is only a list."""
    return _is_a(value, "torch", "Tensor") or (isinstance(value, np.ndarray) and value.dtype.kind not in "OU")


def is_list(value: Any) -> bool:
    """Something that can be gone through item by item, and is neither text nor a mapping."""
    scalar = getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) and not scalar


def is_pair(value: Any) -> bool:
    """Is this (images, labels)?"""
    return isinstance(value, tuple | list) and len(value) == 2 and all(map(is_list, value))


def is_one_picture(array: Any) -> bool:
    """As opposed to a batch. Three axes are a batch of grey pictures if neither end can be the channels."""
    return array.ndim < 3 or (array.ndim == 3 and (array.shape[0] in CHANNELS or array.shape[2] in CHANNELS))


def as_source(value: Any) -> Source:
    if isinstance(value, str | PathLike):
        return Path(value).expanduser()
    if not isinstance(value, Image.Image) and not is_array(value):
        raise FslkitError(
            f"A picture is a path, a PIL image, an array or a tensor, not a {type(value).__name__}."
        )
    return as_picture(value)


def as_labels(values: Any, count: int) -> list[Any]:
    """Plain numbers or text, one for each of `count` pictures."""
    if not is_list(values):
        raise FslkitError(f"The labels must be a list with one for each picture, not {values!r}.")
    labels = [_as_label(value) for value in values]
    if len(labels) != count:
        raise FslkitError(f"There are {count} pictures but {len(labels)} labels.")
    return labels


def _as_label(value: Any) -> Any:
    if hasattr(value, "item") and np.prod(value.shape) == 1:
        value = value.item()
    if not isinstance(value, str | int | float) or value != value:
        raise FslkitError(f"A label is one number or name, not {value!r}. For one-hot labels, use argmax.")
    return value


class DatasetPictures:
    """A torch dataset's pictures without their labels. Each is read when it is asked for."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        if _is_a(dataset, "torch.utils.data", "IterableDataset") or not hasattr(dataset, "__len__"):
            raise FslkitError(
                f"{type(dataset).__name__} has no numbered items. Give list(dataset) as pictures."
            )
        # A Subset only renumbers the items of another dataset.
        self.base, self.indices = dataset, list(range(len(dataset)))
        while type(self.base) is sys.modules["torch.utils.data"].Subset:
            self.base, self.indices = self.base.dataset, [int(self.base.indices[i]) for i in self.indices]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Any:
        if self._only_opens_files:  # then they are read as a folder's are, and have the same fingerprint
            return self.base.samples[self.indices[index]][0]
        item = self.dataset[index]
        return item[0] if isinstance(item, tuple | list) else item

    @cached_property
    def _only_opens_files(self) -> bool:
        folder = sys.modules.get("torchvision.datasets.folder")
        if folder is None or type(self.base) is not folder.ImageFolder:
            return False
        return self.base.transform is None and self.base.loader is folder.default_loader

    def labels(self) -> list[Any]:
        """One for each picture: a name from `.classes` if the dataset has them."""
        if getattr(self.base, "target_transform", None) is not None:  # `.classes` is about other numbers
            return self._labels_of_items()
        if type(self.base).__module__.startswith("torchvision.") and hasattr(self.base, "targets"):
            labels = [_as_label(self.base.targets[index]) for index in self.indices]  # no picture is read
        else:
            labels = self._labels_of_items()
        names = [str(name) for name in getattr(self.base, "classes", ())]
        if not all(isinstance(label, int) and 0 <= label < len(names) for label in labels):
            return labels
        if len(set(names)) < len(names):  # ImageNet has two cranes
            names = [f"{number} {name}" for number, name in enumerate(names)]
        return [names[label] for label in labels]

    def _labels_of_items(self) -> list[Any]:
        labels = []
        for index in tqdm(range(len(self)), "reading labels", leave=False, delay=3):
            item = self.dataset[index]
            if not isinstance(item, tuple | list) or len(item) < 2:
                raise FslkitError(f"The items of {type(self.dataset).__name__} must be (picture, label).")
            labels.append(_as_label(item[1]))
        return labels


@dataclass(frozen=True, eq=False, repr=False)
class Item:
    """What stands in the place of a path for a picture that is no file: its number among `pictures`."""

    pictures: Sequence[Any] | DatasetPictures
    index: int
    reader: Reader

    def __repr__(self) -> str:
        return f"picture {self.index}"

    @cached_property
    def checksum(self) -> str:
        return pixels_checksum(self._read())[:24]

    def picture(self) -> Image.Image:
        """Refuses pixels that have changed, since stored features would no longer be theirs."""
        picture = self._read()
        if pixels_checksum(picture)[:24] != self.checksum:
            raise FslkitError(f"Picture {self.index} {UNSTEADY}")
        return picture

    def _read(self) -> Image.Image:
        return self.reader(as_source(self.pictures[self.index]))


Stored = Path | Item  # where an ImageSet finds a picture


def check_steady(items: Sequence[Item]) -> None:
    """Refuse a random transform now, and not in the middle of a run."""
    for item in items[:: max(1, len(items) // SAMPLED)]:
        item.picture()
