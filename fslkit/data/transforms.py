"""Pictures -> the tensors that a backbone takes, with or without the papers' augmentation."""

from collections.abc import Iterable
from typing import Protocol

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

from fslkit.data.imageset import ImageSet
from fslkit.errors import check_name

AUGMENTATIONS = ("none", "center", "crop")
KEPT_PIXELS = 80_000_000  # resized training pictures stay in memory up to this many, about 320 MB


class View(Protocol):
    """How a backbone wants its pictures: resized, then cropped to a square."""

    resize: int | tuple[int, int]
    size: int


class Pictures:
    """`pictures(indices)` gives [B, 3, size, size] in 0..1.

    `none` resizes and crops the centre. `center` adds a flip and colour jitter (RR-Net).
    `crop` takes a random resized crop instead of the centre, with the same flip and jitter (GRCD-Net).
    """

    def __init__(self, images: ImageSet, view: View, augment: str = "none") -> None:
        check_name("augmentation", augment, AUGMENTATIONS)
        self.images = images
        centre = v2.Compose([v2.Resize(view.resize), v2.CenterCrop(view.size)])
        self.crop = v2.RandomResizedCrop(view.size) if augment == "crop" else centre
        jitter = [] if augment == "none" else [v2.RandomHorizontalFlip(), v2.ColorJitter(0.4, 0.4, 0.4)]
        self.finish = v2.Compose([*jitter, v2.PILToTensor()])
        self.kept: dict[int, Image.Image] = {}
        self.room = KEPT_PIXELS // view.size**2 if augment == "center" else 0

    def __call__(self, indices: Iterable[int] | Tensor) -> Tensor:
        return torch.stack([self.finish(self._cropped(int(index))) for index in indices]) / 255

    def _cropped(self, index: int) -> Image.Image:
        picture = self.kept.get(index) or self.crop(self.images.read(index))
        if len(self.kept) < self.room:
            self.kept[index] = picture
        return picture
