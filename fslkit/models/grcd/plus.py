"""grcd-plus: our own variant of GRCD-Net. It is not in the paper."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fslkit.errors import FslkitError
from fslkit.models.backbones import Backbone
from fslkit.models.grcd.start import at_zero
from fslkit.models.protonet import ProtoNet


class GRCDPlus(ProtoNet):
    """Our own variant, not the paper's: GRCD-Net's two branches and gate, as a correction to the backbone.

    It starts as cosine prototypes on the frozen backbone, exactly. Training adds two things. The gate says
    how much each position counts in a picture's mean, and one linear layer corrects that mean from both
    branches. There are no transformer blocks and no IGR, so it is quick, and not transductive.
    """

    def __init__(self, backbone: Backbone, gate: bool = True, dropout: float = 0.6) -> None:
        super().__init__(backbone, "cosine")
        if not 0 <= dropout < 1:
            raise FslkitError(f"dropout must be at least 0 and below 1, not {dropout}.")
        nn.init.constant_(self.scale, 30.0)  # so the loss lets go of training classes that are already apart
        backbone.add_class_token()  # a ViT's own vector, as a third map of one position
        channels = [shape[0] for shape in backbone.shapes]
        self.correction = nn.Sequential(nn.Dropout(dropout), at_zero(nn.Linear(sum(channels), channels[-1])))
        layers = (nn.Conv2d(channels[1], 64, 1), nn.GELU(), at_zero(nn.Conv2d(64, 1, 1)), nn.Sigmoid())
        self.gate = nn.Sequential(*layers) if gate else None  # Eq. 5

    def embed(self, maps: list[Tensor]) -> Tensor:
        """The detail map, the global map and perhaps a class token, each [B, C, H, W] -> [B, C]."""
        detail, global_ = maps[:2]
        gate = torch.ones_like(global_[:, :1]) if self.gate is None else self.gate(global_)
        detail = F.layer_norm(detail.movedim(1, -1), detail.shape[1:2]).movedim(-1, 1)  # each token alike
        means = [weighted_mean(one, gate) for one in (detail, *maps[1:])]
        return means[-1] + self.correction(torch.cat(means, 1))


def weighted_mean(feature_map: Tensor, gate: Tensor) -> Tensor:
    """[B, C, H, W] and a gate [B, 1, h, w] -> [B, C]. Where the gate points matters. Its level does not."""
    gate = F.interpolate(gate.to(feature_map.dtype), feature_map.shape[2:], mode="bilinear")  # Eq. 6
    weights = gate + 1e-6
    return (weights * feature_map).sum((2, 3)) / weights.sum((2, 3))
