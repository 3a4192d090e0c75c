"""A name and its settings -> a model. The names are in `catalogue`."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from torch import nn

from fslkit.devices import seeded
from fslkit.errors import LAST_SEED, FslkitError, check_count, check_name, is_out_of_memory
from fslkit.models.aerial import AerialBackbone
from fslkit.models.backbones import TIMM_NAMES, Backbone, TimmBackbone
from fslkit.models.base import FewShotModel
from fslkit.models.catalogue import ARGUMENTS, MODELS, Entry, lookup
from fslkit.models.clip import DEFAULT_CLIP, ClipBackbone
from fslkit.models.convnets import CONVNETS, ConvNet
from fslkit.models.own_backbone import OwnBackbone
from fslkit.settings import override, refuse_unused

__all__ = ["MODELS", "Entry", "build", "build_backbone", "default_settings", "lookup", "rebuild"]

SHARED = {"backbone": "", "stages": [], "size": 0, "weights": "", "preprocess": ""}  # of every backbone
OWN = "module:"  # the `backbone` setting of a user's own nn.Module is this and its class's name


def method_of(name: str) -> type[FewShotModel]:
    method = lookup(name).method
    method = resolve_name(f"fslkit.models.{method}") if isinstance(method, str) else method
    if not (isinstance(method, type) and issubclass(method, FewShotModel)):
        raise FslkitError(f"The method of {name} must be a subclass of FewShotModel, not {method!r}.")
    return method


def keywords_of(method: type) -> dict[str, Any]:
    """A class's keyword arguments after the backbone, with their defaults. `**options` adds its parent's."""
    keywords: dict[str, Any] = {}
    for keyword in list(inspect.signature(method).parameters.values())[1:]:
        if keyword.kind is keyword.VAR_KEYWORD:
            keywords = keywords_of(method.__mro__[1]) | keywords
        elif keyword.kind is not keyword.VAR_POSITIONAL:
            keywords[keyword.name] = keyword.default
    return keywords


def default_settings(name: str) -> dict[str, Any]:
    """All that can be set for a model: its backbone's settings, and its class's keyword arguments."""
    own = keywords_of(method_of(name))
    if taken := [key for key in own if key in SHARED or key in ARGUMENTS]:
        raise FslkitError(f"{name} has a setting {taken[0]}, but fslkit uses that name itself. Rename it.")
    return SHARED | own | _named(lookup(name).settings)


def choose_settings(name: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that these changes give, as plain values."""
    defaults = default_settings(name)
    settings = override(defaults, _named(changes))
    own_vector = settings["backbone"] != defaults["backbone"] and _takes_one_vector(name)
    if own_vector and not ("stages" in changes and settings["stages"]):
        settings["stages"] = []  # the backbone's own vector, which for a ViT is not the mean of a map
    elif len(settings["stages"]) != len(defaults["stages"]):
        raise FslkitError(f"{name} takes {len(defaults['stages'])} stages, not {settings['stages']}.")
    if any(type(stage) is not int for stage in settings["stages"]):
        raise FslkitError(f"stages must be whole numbers such as 2,3, not {settings['stages']}.")
    return settings | {"preprocess": settings["preprocess"] or usual_preprocess(settings["backbone"])}


def _takes_one_vector(name: str) -> bool:
    """Does the method only pool the last stage, whatever other stages its entry names?"""
    method = method_of(name)
    pools = method.embed is FewShotModel.embed and method.encode is FewShotModel.encode
    return pools and default_settings(name)["stages"][-1:] == [-1]


def usual_preprocess(backbone: str) -> str:
    """The kit's own backbones resize as its papers do, and the others as they were trained."""
    return "pretrained" if backbone.partition(":")[0] in ("timm", "clip") else "plain"


def check_effect(name: str, settings: Mapping[str, Any]) -> None:
    refuse_unused(method_of(name).unused(settings), settings, override(default_settings(name), {}))


def _named(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A backbone that is a module is stored by its class's name."""
    module = settings.get("backbone")
    return (
        {**settings, "backbone": OWN + type(module).__name__}
        if isinstance(module, nn.Module)
        else {**settings}
    )


def stored_settings(model: FewShotModel) -> dict[str, Any]:
    """A model's settings as a file keeps them: with no path of this machine."""
    if not hasattr(model, "settings"):
        raise FslkitError(
            f"Add {type(model).__name__} to MODELS and make it with `fslkit.build`, to name it."
        )
    return model.settings | {"weights": Path(model.settings["weights"]).name}


def build_backbone(
    backbone: str | nn.Module,
    stages: list[int],
    size: int = 0,
    weights: str = "",
    pretrained: bool = True,
    preprocess: str = "",
) -> Backbone:
    """A backbone alone. `preprocess` names how it resizes pictures, if not in its usual way."""
    made = _backbone(backbone, stages, size, weights, pretrained)
    made.set_preprocess(preprocess or usual_preprocess(backbone if isinstance(backbone, str) else OWN))
    return made


def _backbone(
    backbone: str | nn.Module, stages: list[int], size: int, weights: str, pretrained: bool
) -> Backbone:
    if size:
        check_count(16, 2048, size=size)
    if isinstance(backbone, str):
        if backbone.startswith("timm:"):
            return TimmBackbone(backbone.removeprefix("timm:"), stages, size, weights, pretrained)
        if backbone.partition(":")[0] == "clip":
            if stages:
                raise FslkitError("A CLIP backbone gives one vector an image, and this model needs maps.")
            return ClipBackbone(backbone.partition(":")[2] or DEFAULT_CLIP, size, weights, pretrained)
        check_name("backbone", backbone, [*TIMM_NAMES, "aerial", "clip", *CONVNETS, "timm:NAME"])
        if backbone in TIMM_NAMES:
            return TimmBackbone(TIMM_NAMES[backbone], stages, size or 224, weights, pretrained)
    if weights:
        raise FslkitError("This backbone takes no weights file. Only a single timm or CLIP backbone does.")
    if isinstance(backbone, nn.Module):
        return OwnBackbone(backbone, stages, size or 224)
    if backbone == "aerial":
        if stages:
            raise FslkitError("The aerial backbone gives one vector an image, and this model needs maps.")
        return AerialBackbone(size or 224, pretrained)
    return ConvNet(backbone, stages, size)


def build(name: str, *, seed: int = 0, pretrained: bool = True, **changes: Any) -> FewShotModel:
    """A model in eval mode, with its new layers drawn from `seed`. `pretrained=False` loads no weights."""
    settings = choose_settings(name, changes)
    check_effect(name, settings)
    return assemble(name, settings, changes.get("backbone"), seed, pretrained)


def rebuild(
    name: str, settings: Mapping[str, Any], backbone: nn.Module | None = None, pretrained: bool = False
) -> FewShotModel:
    """A stored model, ready for its weights. `backbone` is the user's own module, if it was made with one."""
    if name not in MODELS and not name.startswith("timm:"):
        raise FslkitError(
            f"This was made with the method {name!r}, which is not registered. "
            "Run the code that adds it to MODELS first, or give that file with --import FILE.py."
        )
    # A setting that a user's method has gained since takes its class's default.
    settings = override(default_settings(name) | keywords_of(method_of(name)), settings)
    if backbone is not None and not (
        isinstance(backbone, nn.Module) and settings["backbone"].startswith(OWN)
    ):
        raise FslkitError(
            f"This was made on {settings['backbone']}. `backbone` is only for your own nn.Module."
        )
    return assemble(name, settings, backbone, seed=0, pretrained=pretrained)


def assemble(name: str, settings: dict[str, Any], module: Any, seed: int, pretrained: bool) -> FewShotModel:
    """The model of exactly these settings. `module` is used if they name a user's own backbone."""
    check_count(0, LAST_SEED, seed=seed)
    own = dict(settings)
    shared = {key: own.pop(key) for key in SHARED}
    if shared["backbone"].startswith(OWN):
        shared["backbone"] = (
            module if isinstance(module, nn.Module) else lookup(name).settings.get("backbone")
        )
        if not isinstance(shared["backbone"], nn.Module):
            raise FslkitError(
                f"This needs your own backbone, a {settings['backbone'].removeprefix(OWN)}. "
                "Give one in Python, as in `fslkit.load_run(folder, backbone=module)`."
            )
    try:
        with seeded(seed):
            model = method_of(name)(build_backbone(**shared, pretrained=pretrained), **own)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise FslkitError(f"With these settings {name} does not fit in memory. Lower its sizes.") from error
    model.name, model.settings = name, settings
    return model.eval()
