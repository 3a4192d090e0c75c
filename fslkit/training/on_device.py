"""Small training pictures, kept and augmented on a GPU, which would otherwise wait for PIL."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.v2 import RandomResizedCrop
from torchvision.transforms.v2.functional import pil_to_tensor, rgb_to_grayscale

from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import JITTER, Pictures, View

MOST_PIXELS = 700_000_000  # 2.1 GB, which holds CUB's training birds at full size, cropped to their boxes


def fits_on_device(images: ImageSet, view: View, augment: str) -> bool:
    """A random crop needs the picture at its full size. A sample says how large the pictures are."""
    if augment != "crop":
        return len(images) * view.size**2 <= MOST_PIXELS
    sample = [images.read(row) for row in range(0, len(images), max(1, len(images) // 100))]
    return len(images) * sum(one.width * one.height for one in sample) / len(sample) <= MOST_PIXELS


class DevicePictures:
    """As `Pictures`, with the same kinds of variation, but made for a whole batch at once."""

    def __init__(self, images: ImageSet, view: View, augment: str, device: torch.device) -> None:
        self.size, self.interpolation = view.size, view.interpolation
        self.crops, self.varies, self.flips = augment == "crop", augment != "none", images.flips
        plain = Pictures(images, view)
        read = images.read if self.crops else lambda row: plain.to_square(images.read(row))
        self.kept = [pil_to_tensor(read(row)).to(device) for row in range(len(images))]

    def _square(self, picture: Tensor) -> Tensor:
        """A kept picture [3, H, W] in 0..255 -> [3, size, size], by torchvision's random crop if need be."""
        if not self.crops:
            return picture
        top, left, height, width = RandomResizedCrop.get_params(picture, [0.08, 1.0], [3 / 4, 4 / 3])
        part = picture[None, :, top : top + height, left : left + width].float()
        return F.interpolate(part, self.size, mode=self.interpolation, antialias=True)[0].clamp_(0, 255)

    def __call__(self, indices: Tensor) -> Tensor:
        """[B, 3, size, size] in 0..1. The random choices come from the CPU's generator."""
        if not (count := len(indices)):
            return torch.empty(0, 3, self.size, self.size, device=self.kept[0].device)
        batch = torch.stack([self._square(self.kept[row]) for row in indices.tolist()]) / 255
        if not self.varies:
            return batch
        mirrored, order, factors = (
            torch.rand(count) < 0.5,
            torch.rand(3, count).argsort(0),
            torch.rand(3, count),
        )
        if self.flips:
            batch = torch.where(mirrored.to(batch.device).view(-1, 1, 1, 1), batch.flip(-1), batch)
        return jitter(batch, order.to(batch.device), 1 + JITTER * (2 * factors.to(batch.device) - 1))


def jitter(batch: Tensor, order: Tensor, factors: Tensor) -> Tensor:
    """torchvision's colour jitter. Row i of `order` and `factors` [3, B] is each picture's i-th change.

    Brightness (0) moves a picture away from black, contrast (1) from its mean grey, saturation (2) from grey.
    """
    for kind, factor in zip(order[..., None, None, None], factors[..., None, None, None]):
        grey = rgb_to_grayscale(batch)
        start = (kind == 1) * grey.mean((1, 2, 3), keepdim=True) + (kind == 2) * grey
        batch = start.lerp(batch, factor).clamp_(0, 1)
    return batch
