"""Read the gates of GRCD-Net or grcd-plus, or overwrite them and see what that costs."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from fslkit.analysis.inspection import watch
from fslkit.data.imageset import ImageSet
from fslkit.evaluation import evaluate
from fslkit.features import encode
from fslkit.models.base import FewShotModel
from fslkit.models.grcd.net import GRCDNet
from fslkit.models.grcd.plus import GRCDPlus
from fslkit.results import Result


def gates_of(model: FewShotModel) -> list[nn.Module]:
    """The model's gates, in the order that a picture meets them. Most models have none."""
    owners: list[Any] = []
    if isinstance(model, GRCDNet):
        owners = list(model.grc)
    elif isinstance(model, GRCDPlus):
        owners = [model]
    return [owner.gate for owner in owners if owner.gate is not None]


@torch.no_grad()
def gate_product(model: FewShotModel, maps: list[Tensor]) -> Tensor:
    """The backbone's maps -> how much of each position passes all the gates: [B, H, W]."""
    with watch(*gates_of(model)) as gates:
        model.embed(maps)
    grid = model.backbone.shapes[0 if isinstance(model, GRCDNet) else 1][1:]
    return torch.stack([gate.output for gate in gates]).prod(0).view(-1, *grid)


def shuffled(gate: Tensor) -> Tensor:
    """The same values at other positions. Every picture and every gate is shuffled in the same way."""
    order = torch.randperm(gate[0].numel(), generator=torch.Generator().manual_seed(0))
    return gate.flatten(1)[:, order].view_as(gate)


def with_gates(model: FewShotModel, images: ImageSet, change: Callable[[Tensor], Tensor]) -> Result:
    """The 5-way 1-shot accuracy while every gate is replaced by `change(gate)`."""
    with ExitStack() as hooks:
        for gate in gates_of(model):
            hooks.enter_context(gate.register_forward_hook(lambda _, __, values: change(values)))
        features = encode(model, images, cache=False)
    return evaluate(model, images, features=features)
