"""Pictures -> the tensors that a backbone takes, with or without the papers' augmentation."""

from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Protocol

import torch
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.transforms import v2

from fslkit.data.imageset import ImageSet
from fslkit.errors import check_name

FRAMINGS = ("whole", "crop")
JITTER = 0.4  # brightness, contrast and saturation each change by up to this share
KEPT_PIXELS = 80_000_000  # resized training pictures stay in memory up to this many, about 320 MB
Step = Callable[[Image.Image], Image.Image]


class View(Protocol):
    """How a backbone wants its pictures: resized, then cropped to a square."""

    resize: int | tuple[int, int]
    size: int
    interpolation: str
    border: tuple[int, ...]


def centre_crop(picture: Image.Image, view: View) -> Image.Image:
    """Resize, and keep the middle. A long strip is shortened first, or resizing it could fill the memory."""
    longest = 8 * min(picture.size)
    if isinstance(view.resize, int) and max(picture.size) > longest:
        picture = v2.CenterCrop((min(picture.height, longest), min(picture.width, longest)))(picture)
    if view.border:
        side = max(picture.size)
        picture = ImageOps.pad(picture, (side, side), color=view.border)
    resize = v2.Resize(view.resize, v2.InterpolationMode(view.interpolation))
    return v2.CenterCrop(view.size)(resize(picture))


def whole(picture: Image.Image, view: View, fill: str = "grey") -> Image.Image:
    """All of the picture, stretched halfway to a square, on `fill`: a picture of 4:1 becomes 2:1.

    That did best on validation classes: see docs/classifier.md. A long strip gets a quarter of the square.
    """
    size = view.size
    width, height = (round(size * max(0.25, (side / max(picture.size)) ** 0.5)) for side in picture.size)
    # Without `reducing_gap`, resizing a long strip could fill the memory.
    shrunk = picture.resize((width, height), Image.Resampling[view.interpolation.upper()], reducing_gap=8)
    square = Image.new(picture.mode, (size, size), fill)
    square.paste(shrunk, ((size - width) // 2, (size - height) // 2))
    return square


def frame(picture: Image.Image, view: View, framing: str, fill: str = "grey") -> Image.Image:
    """The square that a backbone sees: the `whole` picture, or the papers' `crop` of its middle."""
    check_name("framing", framing, FRAMINGS)
    return whole(picture, view, fill) if framing == "whole" else centre_crop(picture, view)


def transform(view: View, augment: str = "none", framing: str = "crop", flips: bool = True) -> Step:
    """All that is done to one picture. The random choices come from torch's generator.

    `none` only frames it. `center` adds a flip, if `flips`, and colour jitter (RR-Net).
    `crop` takes a random resized crop in the place of the frame, with the same flip and jitter (GRCD-Net).
    """
    return v2.Compose([_to_square(view, augment, framing), *_variations(augment, flips)])


def _to_square(view: View, augment: str, framing: str) -> Step:
    check_name("augmentation", augment, ["none", "center", "crop"])
    if augment == "crop":
        return v2.RandomResizedCrop(view.size, interpolation=v2.InterpolationMode(view.interpolation))
    return partial(frame, view=_sizes(view), framing=framing)


def _sizes(view: View) -> View:
    """Without the backbone itself, which would be copied to each of a loader's workers."""
    return SimpleNamespace(
        resize=view.resize, size=view.size, interpolation=view.interpolation, border=view.border
    )


def _variations(augment: str, flips: bool) -> list[Step]:
    if augment == "none":
        return []
    jitter = v2.ColorJitter(JITTER, JITTER, JITTER)
    return [v2.RandomHorizontalFlip(), jitter] if flips else [jitter]


def to_batch(pictures: Iterable[Image.Image]) -> Tensor:
    """[B, 3, H, W] in 0..1."""
    return torch.stack([v2.functional.pil_to_tensor(picture) for picture in pictures]) / 255


class Pictures:
    """`pictures(indices)` gives [B, 3, size, size] in 0..1, through the steps of `transform`.

    With `keep`, each is read and resized only once, as far as memory allows. A random crop cannot be kept.
    """

    def __init__(self, images: ImageSet, view: View, augment: str = "none", keep: bool = False) -> None:
        self.images, self.view = images, _sizes(view)
        self.to_square = _to_square(view, augment, images.framing)
        self.variations = _variations(augment, images.flips)
        self.kept: dict[int, Image.Image] = {}
        self.room = KEPT_PIXELS // view.size**2 if keep and augment != "crop" else 0

    def __call__(self, indices: Iterable[int] | Tensor) -> Tensor:
        pictures = [self._picture(int(index)) for index in indices]
        return to_batch(pictures) if pictures else torch.empty(0, 3, self.view.size, self.view.size)

    def masks(self, indices: Iterable[int] | Tensor) -> Tensor:
        """[B, size, size] in 0..1: where the object is in each picture, without augmentation."""
        masks = (self.images.mask(int(index)) for index in indices)
        view = _sizes(self.view)
        view.border = (0, 0, 0) if view.border else ()
        return to_batch(frame(mask, view, self.images.framing, "black") for mask in masks)[:, 0]

    def _picture(self, index: int) -> Image.Image:
        picture = self.kept.get(index) or self.to_square(self.images.read(index))
        if len(self.kept) < self.room:
            self.kept[index] = picture
        for vary in self.variations:
            picture = vary(picture)
        return picture
