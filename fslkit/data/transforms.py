"""Pictures -> the tensors that a backbone takes, with or without the papers' augmentation."""

from collections.abc import Iterable
from functools import partial
from types import SimpleNamespace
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


def centre_crop(picture: Image.Image, view: View) -> Image.Image:
    """Resize, and keep the middle. A long strip is shortened first, or resizing it could fill the memory."""
    longest = 8 * min(picture.size)
    if isinstance(view.resize, int) and max(picture.size) > longest:
        picture = v2.CenterCrop((min(picture.height, longest), min(picture.width, longest)))(picture)
    return v2.CenterCrop(view.size)(v2.Resize(view.resize)(picture))


def to_batch(pictures: Iterable[Image.Image]) -> Tensor:
    """[B, 3, H, W] in 0..1."""
    return torch.stack([v2.functional.pil_to_tensor(picture) for picture in pictures]) / 255


class Pictures:
    """`pictures(indices)` gives [B, 3, size, size] in 0..1.

    `none` resizes and crops the centre. `center` adds a flip and colour jitter (RR-Net).
    `crop` takes a random resized crop instead of the centre, with the same flip and jitter (GRCD-Net).
    """

    def __init__(self, images: ImageSet, view: View, augment: str = "none") -> None:
        check_name("augmentation", augment, AUGMENTATIONS)
        self.images = images
        self.centre = partial(centre_crop, view=SimpleNamespace(resize=view.resize, size=view.size))
        self.crop = v2.RandomResizedCrop(view.size) if augment == "crop" else self.centre
        jitter = v2.Compose([v2.RandomHorizontalFlip(), v2.ColorJitter(0.4, 0.4, 0.4)])
        self.finish = v2.Identity() if augment == "none" else jitter
        self.kept: dict[int, Image.Image] = {}
        self.room = KEPT_PIXELS // view.size**2 if augment == "center" else 0

    def __call__(self, indices: Iterable[int] | Tensor) -> Tensor:
        return to_batch(self.finish(self._cropped(int(index))) for index in indices)

    def masks(self, indices: Iterable[int] | Tensor) -> Tensor:
        """[B, size, size] in 0..1: where the object is in each picture, without augmentation."""
        return to_batch(self.centre(self.images.mask(int(index))) for index in indices)[:, 0]

    def _cropped(self, index: int) -> Image.Image:
        picture = self.kept.get(index) or self.crop(self.images.read(index))
        if len(self.kept) < self.room:
            self.kept[index] = picture
        return picture
