"""A frozen backbone for overhead imagery, where a picture has no up and no centre."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fslkit.models.backbones import TIMM_NAMES, Backbone, TimmBackbone


class AerialBackbone(Backbone):
    """DINOv2 and Swin-T on the uncropped picture, averaged over its quarter turns, and joined."""

    pretrained = True

    def __init__(self, size: int, load: bool) -> None:
        super().__init__([], 0, mean=[0.0] * 3, std=[1.0] * 3)  # each part normalises for itself
        self.dinov2 = TimmBackbone(TIMM_NAMES["dinov2"], [], size, "", load)
        self.swin = TimmBackbone(TIMM_NAMES["swin"], [-2, -1], size, "", load)
        self.size, self.resize = size, (size, size)
        self.freeze()

    def parts(self, images: Tensor) -> dict[str, Tensor]:
        """Each of the four descriptions of one view, as unit vectors [B, C]."""
        tokens = self.dinov2.net.forward_features((images - self.dinov2.mean) / self.dinov2.std)
        third, fourth = (stage.mean((2, 3)) for stage in self.swin(images))
        parts = {"cls": tokens[:, 0], "patches": tokens[:, 1:].mean(1), "swin3": third, "swin4": fourth}
        return {name: F.normalize(part, dim=1) for name, part in parts.items()}

    def maps(self, normalised: Tensor) -> list[Tensor]:
        views = [self.parts(normalised.rot90(turns, (2, 3))) for turns in range(4)]
        return [join(views, CHOSEN)[:, :, None, None]]


CHOSEN = ("cls", "swin3", "swin4")  # on validation classes: see figures/records/aerial-choice.json


def join(views: Sequence[dict[str, Tensor]], names: Sequence[str]) -> Tensor:
    """The named parts, each averaged over the views, as one unit vector in which they weigh the same."""
    means = [F.normalize(torch.stack([view[name] for view in views]).mean(0), dim=1) for name in names]
    return F.normalize(torch.cat(means, 1), dim=1)
