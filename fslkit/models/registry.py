"""Every model by name. A new method is one file and one line in `MODELS`."""

import inspect
from typing import Any, NamedTuple

import torch

from fslkit.errors import FslkitError, check_at_least, check_name
from fslkit.models.aerial import AerialBackbone
from fslkit.models.backbones import TIMM_NAMES, Backbone, TimmBackbone
from fslkit.models.base import FewShotModel
from fslkit.models.bifrn import BiFRN
from fslkit.models.convnets import CONVNETS, ConvNet
from fslkit.models.frn import FRN
from fslkit.models.frozen import FrozenPrototypes
from fslkit.models.grcd.net import GRCDNet
from fslkit.models.linear_probe import LinearProbe
from fslkit.models.matchingnet import MatchingNet
from fslkit.models.protonet import ProtoNet
from fslkit.models.relationnet import RelationNet
from fslkit.models.rrnet.net import RRNet
from fslkit.settings import override


class Entry(NamedTuple):
    method: type[FewShotModel]
    settings: dict[str, Any]  # the backbone, the stages whose maps the method takes, and other defaults
    trains: bool = True


SWIN = {"backbone": "swin", "stages": [-2, -1]}  # the baselines use the last map, but share GRCD-Net's cache
MODELS = {
    "grcd": Entry(GRCDNet, SWIN),
    "rrnet": Entry(RRNet, {"backbone": "conv4", "stages": [-1]}),
    "bifrn": Entry(BiFRN, {"backbone": "conv4", "stages": [-1]}),
    "frn": Entry(FRN, {"backbone": "conv4", "stages": [-1]}),
    "relationnet": Entry(RelationNet, {"backbone": "conv4", "stages": [-1]}),
    "matchingnet": Entry(MatchingNet, {"backbone": "conv4"}),
    "protonet": Entry(ProtoNet, {"backbone": "conv4"}),
    "frozen-swin": Entry(FrozenPrototypes, SWIN, trains=False),
    "frozen-dinov2": Entry(FrozenPrototypes, {"backbone": "dinov2"}, trains=False),
    "frozen-aerial": Entry(FrozenPrototypes, {"backbone": "aerial", "sharpness": 10.0}, trains=False),
    "linear-probe": Entry(LinearProbe, SWIN, trains=False),
}


def lookup(name: str) -> Entry:
    if name.startswith("timm:"):
        return Entry(FrozenPrototypes, {"backbone": name}, trains=False)
    check_name("model", name, [*MODELS, "timm:NAME"])
    return MODELS[name]


def default_settings(name: str) -> dict[str, Any]:
    """All that can be set for a model: its backbone's settings, and its class's keyword arguments."""
    entry = lookup(name)
    keywords = list(inspect.signature(entry.method).parameters.values())[1:]
    own = {keyword.name: keyword.default for keyword in keywords}
    return {"backbone": "", "stages": [], "size": 0, "weights": "", **own, **entry.settings}


def build_backbone(
    backbone: str, stages: list[int], size: int = 0, weights: str = "", pretrained: bool = True
) -> Backbone:
    if size:
        check_at_least(32, size=size)
    if backbone.startswith("timm:"):
        return TimmBackbone(backbone.removeprefix("timm:"), stages, size, weights, pretrained)
    check_name("backbone", backbone, [*TIMM_NAMES, "aerial", *CONVNETS, "timm:NAME"])
    if backbone in TIMM_NAMES:
        return TimmBackbone(TIMM_NAMES[backbone], stages, size or 224, weights, pretrained)
    if weights:
        raise FslkitError(f"{backbone} takes no weights file. Only a single timm backbone does.")
    if backbone == "aerial":
        if stages:
            raise FslkitError("The aerial backbone gives one vector an image, and this model needs maps.")
        return AerialBackbone(size or 224, pretrained)
    return ConvNet(backbone, stages, size)


def build(name: str, *, seed: int = 0, pretrained: bool = True, **changes: Any) -> FewShotModel:
    """A model in eval mode, with its new layers drawn from `seed`. `pretrained=False` loads no weights."""
    defaults = default_settings(name)
    settings = override(defaults, changes)
    if len(settings["stages"]) != len(defaults["stages"]):
        raise FslkitError(f"{name} takes {len(defaults['stages'])} stages, not {settings['stages']}.")
    own = dict(settings)
    shared = {key: own.pop(key) for key in ("backbone", "stages", "size", "weights")}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = lookup(name).method(build_backbone(**shared, pretrained=pretrained), **own)
    model.name, model.settings = name, settings
    return model.eval()
