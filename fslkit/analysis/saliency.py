"""Where a model looks. Every map is [B, H, W] and not negative, at whatever resolution it has."""

from typing import Any

import numpy as np
import torch
from pytorch_grad_cam import EigenCAM, GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from timm.layers import SelectAdaptivePool2d
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from fslkit.analysis.gates import gate_product
from fslkit.analysis.inspection import watch
from fslkit.errors import FslkitError
from fslkit.models.base import FewShotModel, to_tokens
from fslkit.models.grcd.net import GRCDNet
from fslkit.models.grcd.pdm import three_means


@torch.no_grad()
def grcd_maps(model: GRCDNet, pictures: Tensor, support: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """The rows of GRCD-Net's Fig. 6 and 8, and its gates, on the detail grid. `support` is encoded.

    before guidance: the first block's G2D weights (Eq. 8), on the patches P'_d that no gate has touched.
    gates: the product of all the blocks' G_guided (Eq. 6).
    guided attention: the last block's G2D weights, on the gated patches P''_d. Heads are averaged.
    fine-grained saliency: how far F_qpi (Eq. 19) for PDM's best class is above its mean over the classes.
    """
    blocks: list[Any] = list(model.grc)
    if model.pdm is None or blocks[0].gate is None:
        raise FslkitError("These maps need a GRCD-Net with gates and PDM: the variant M3 or M4.")
    first, last = blocks[0], blocks[-1]
    backbone_maps = model.backbone(pictures)
    with watch(first.detail_block, first.g2d, last.g2d) as (detail, g2d, guided):
        _, f_p = model.extract(backbone_maps)
    ungated = detail.output[:, 1:]
    each_patch = three_means(model.pdm.encode(f_p).flatten(0, 1)[:, None])  # as an image of one patch
    scores = model.pdm(support[:, 1:], labels, each_patch).unflatten(0, (len(pictures), -1))  # [B, M, N]
    best = scores.take_along_dim(scores.mean(1, keepdim=True).argmax(2, keepdim=True), 2)[..., 0]
    maps = {
        "before guidance": first.g2d(g2d.inputs[0], ungated, ungated)[1],
        "gates": gate_product(model, backbone_maps),
        "guided attention": guided.output[1],
        "fine-grained saliency": (best - scores.mean(2)).relu(),
    }
    return {name: values.reshape(-1, *model.detail_tokens.grid) for name, values in maps.items()}


class Tapped(nn.Module):
    """A few-shot model as the plain image classifier that grad-cam expects.

    The support is fixed, and each picture is scored alone. The backbone's last map passes through `tap`, as
    [B, C, H, W] whatever its own layout. A backbone that gives one vector is tapped further in: a ViT where
    its patches enter the last block, and a convolutional network before its pooling.
    """

    def __init__(self, model: FewShotModel, support: Tensor | None, labels: Tensor | None) -> None:
        super().__init__()
        self.model, self.support, self.labels, self.tap = model, support, labels, nn.Identity()
        self.tapped = False

    def through(self, feature_map: Tensor) -> Tensor:
        """The gradient starts here, also in a frozen backbone. Of several views, only the first is tapped."""
        first, self.tapped = not self.tapped, True
        return self.tap(feature_map.detach().requires_grad_()) if first else feature_map

    def hook(self) -> RemovableHandle:
        backbone: Any = getattr(self.model.backbone, "dinov2", self.model.backbone)
        net: Any = getattr(backbone, "net", None)
        if backbone.shapes[-1][1:].numel() > 1:
            return backbone.register_forward_hook(lambda _, __, maps: [*maps[:-1], self.through(maps[-1])])
        if isinstance(net, VisionTransformer):

            def patches(block: nn.Module, inputs: tuple[Tensor]) -> Tensor:
                prefix, tokens = inputs[0].tensor_split([net.num_prefix_tokens], 1)
                feature_map = self.through(tokens.mT.unflatten(2, net.patch_embed.grid_size))
                return torch.cat([prefix, to_tokens(feature_map)], 1)

            return net.blocks[-1].register_forward_pre_hook(patches)
        for pool in backbone.modules():
            if isinstance(pool, SelectAdaptivePool2d) and getattr(net, "output_fmt", "NCHW") == "NCHW":
                return pool.register_forward_pre_hook(lambda _, inputs: self.through(inputs[0]))
        raise FslkitError(f"{self.model.name} gives one vector an image, and has no map that we can draw.")

    def forward(self, pictures: Tensor) -> Tensor:
        self.tapped = False
        with self.hook():
            features = self.model.encode(pictures)
        if self.support is None or self.labels is None:
            return features.flatten(1)
        return torch.cat([self.model.score(self.support, self.labels, one[None]) for one in features])


class SignedEigenCAM(EigenCAM):
    """A principal component's sign is arbitrary. We take the one that makes the map's third moment positive.

    So the bright side is the one that departs furthest from the rest of the image.
    """

    def get_cam_image(self, *arguments: object, **options: object) -> np.ndarray:
        cam = super().get_cam_image(*arguments, **options)
        return cam * np.where((cam**3).sum((1, 2), keepdims=True) < 0, -1, 1)


def _cam(kind: type, tapped: Tapped, pictures: Tensor, targets: list | None) -> Tensor:
    cam = kind(tapped, [tapped.tap])  # not in a `with` block, which would swallow an IndexError
    try:
        with torch.enable_grad():
            return torch.from_numpy(cam(pictures, targets)).float()
    finally:
        cam.activations_and_grads.release()
        tapped.zero_grad()


def eigen_cam(model: FewShotModel, pictures: Tensor) -> Tensor:
    """The first principal component of the backbone's last map, scaled to 0..1. It ignores the classes."""
    return _cam(SignedEigenCAM, Tapped(model, None, None), pictures, None)


def grad_cam(
    model: FewShotModel, pictures: Tensor, support: Tensor, labels: Tensor, classes: Tensor
) -> Tensor:
    """What raises the logit of `classes` [B] in an episode with this encoded support, scaled to 0..1."""
    targets = [ClassifierOutputTarget(int(label)) for label in classes]
    return _cam(GradCAM, Tapped(model, support.detach(), labels), pictures, targets)
