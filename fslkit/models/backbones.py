"""Backbones: images in 0..1 -> a list of feature maps, one for each of the chosen stages."""

import inspect
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import timm
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from fslkit.errors import FslkitError, check_at_least, check_name, is_out_of_memory
from fslkit.models.downloads import fetch_weights, first_line, not_fetched
from fslkit.models.timm_versions import prune, resize_swin, windows_are_short
from fslkit.storage import cache_dir

TIMM_NAMES = {
    "swin": "swin_tiny_patch4_window7_224.ms_in1k",
    "dinov2": "vit_small_patch14_dinov2.lvd142m",
}


class Backbone(nn.Module):
    """Stages count from 1, as in the papers, or back from -1. No stages gives the model's own output."""

    pretrained = False
    frozen = False
    resize: int | tuple[int, int]  # pictures are resized to this shorter side, or to this shape...
    size: int  # ...and then cropped to this square
    interpolation = "bilinear"  # or "bicubic"
    border: tuple[int, ...] = ()  # a colour, if a picture is first padded to a square with it
    mean: Tensor
    std: Tensor

    def __init__(
        self, stages: Sequence[int], depth: int, mean: Sequence[float], std: Sequence[float]
    ) -> None:
        super().__init__()
        self.indices = [stage - 1 if stage > 0 else depth + stage for stage in stages]
        if self.indices != sorted(set(self.indices) & set(range(depth))):
            raise FslkitError(f"stages must be rising numbers from 1 to {depth}, not {list(stages)}.")
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1), persistent=False)

    def maps(self, normalised: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def forward(self, images: Tensor) -> list[Tensor]:
        """[B, 3, size, size] -> maps [B, C, H, W]."""
        return self.maps((images - self.mean) / self.std)

    def vector(self, feature_map: Tensor) -> Tensor:
        """[B, C, H, W] -> one vector an image: the mean over positions."""
        return feature_map.mean((2, 3))

    def set_preprocess(self, name: str) -> None:
        """Choose how pictures are resized. Every backbone starts as "plain", and some know other ways."""
        check_name("preprocess for this backbone", name, ["plain"])

    def add_class_token(self) -> None:
        """If the model's own output is a class token, give that too, as a last map of one position."""

    @cached_property
    def shapes(self) -> list[torch.Size]:
        """(C, H, W) of each map, found by running a blank image."""
        was_training = self.training
        with torch.no_grad():
            maps = self.eval()(self.mean.new_zeros(1, 3, self.size, self.size))
        self.train(was_training)
        return [feature_map.shape[1:] for feature_map in maps]

    def freeze(self, frozen: bool = True) -> None:
        self.frozen = frozen
        self.requires_grad_(not frozen).train(self.training)

    def train(self, mode: bool = True) -> Self:
        """A frozen backbone stays in eval mode: DropPath and BatchNorm would change its maps."""
        return super().train(mode and not self.frozen)


class TimmBackbone(Backbone):
    """A pretrained timm model, frozen until training says otherwise."""

    pretrained = True
    with_class_token = False

    def __init__(self, name: str, stages: Sequence[int], size: int, weights: str, load: bool) -> None:
        if size:
            check_at_least(32, size=size)
        net, size = _create(name, size, weights, load)
        if stages and not hasattr(net, "forward_intermediates"):
            raise FslkitError(f"timm gives no feature maps for {name}. Choose another backbone.")
        config = net.pretrained_cfg
        try:
            depth = _depth(net, size, bool(stages))
        except Exception as error:  # each of timm's models objects in its own way
            raise _unfit(name, size, error, bool(stages)) from error
        super().__init__(stages, depth, config["mean"], config["std"])
        if windows_are_short(net):
            net = resize_swin(_create(name, 0, weights, load)[0], size)
        self.has_class_token = isinstance(net, VisionTransformer) and net.global_pool == "token"
        if stages:  # later layers would be parameters that never get a gradient
            try:
                prune(net, self.indices, size)
            except Exception as error:
                raise _unfit(name, size, error, maps=True) from error
        self.net, self.size, self.resize = net, size, round(size * 256 / 224)
        self.freeze()

    def set_preprocess(self, name: str) -> None:
        """With "pretrained", as timm says that these weights want their pictures."""
        check_name("preprocess", name, ["plain", "pretrained"])
        if name == "pretrained":
            config = self.net.pretrained_cfg
            side, mode = math.floor(self.size / config["crop_pct"]), config["crop_mode"]
            self.resize = (side, side) if mode == "squash" else side
            self.interpolation = config["interpolation"]
            self.border = tuple(round(255 * mean) for mean in config["mean"]) if mode == "border" else ()

    def add_class_token(self) -> None:
        self.with_class_token = self.has_class_token

    def maps(self, normalised: Tensor) -> list[Tensor]:
        if not self.indices:
            return [self.net(normalised)[:, :, None, None]]
        options = {"indices": self.indices, "norm": True, "intermediates_only": True}
        if not self.with_class_token:
            return self.net.forward_intermediates(normalised, **options)
        maps, prefixes = zip(
            *self.net.forward_intermediates(normalised, return_prefix_tokens=True, **options)
        )
        return [*maps, prefixes[-1][:, 0, :, None, None]]


@torch.no_grad()
def _depth(net: Any, size: int, maps: bool) -> int:
    """Run a blank picture, and count the model's stages if its maps are wanted."""
    blank = torch.zeros(1, 3, size, size)
    if maps:
        return len(net.eval().forward_intermediates(blank, intermediates_only=True))
    net.eval()(blank)
    return 0


def _create(name: str, size: int, weights: str, load: bool) -> tuple[Any, int]:
    """timm's model without its classifier, and its input size. Size 0 means the size it was trained at."""
    if not timm.is_model(name) or ("." in name and name not in timm.list_pretrained()):
        raise FslkitError(f"timm has no model {name!r}. `timm.list_pretrained()` gives the names.")
    if load and weights and not Path(weights).expanduser().is_file():
        raise FslkitError(f"The weights file {weights} does not exist. Check the path, or leave it out.")
    config: Any = timm.get_pretrained_cfg(name)
    size = size or config.input_size[-1]
    options: dict[str, Any] = {"img_size": size} if config.fixed_input_size else {}
    if load and not weights:
        options |= {"pretrained": True, "pretrained_cfg_overlay": _downloaded(name, config)}
    try:
        net = timm.create_model(name, cache_dir=cache_dir() / "weights", num_classes=0, **options)
    except OSError as error:  # from a download of timm's own
        raise not_fetched(name, error) from error
    except Exception as error:  # each of timm's models objects in its own way
        raise _unfit(name, size, error) from error
    if load and weights:
        _load_file(net, name, weights)
    return net, size


def _downloaded(name: str, config: Any) -> dict[str, Any]:
    """What tells timm to read the checked download. The few weights that lie elsewhere are left to timm."""
    if not config.has_weights:
        raise FslkitError(
            f"timm has no pretrained weights for {name}. Choose a name from `timm.list_pretrained()`, "
            "or give a file of your own with the setting weights=FILE."
        )
    if not config.hf_hub_id or config.hf_hub_filename:
        return {}
    file = fetch_weights(config.hf_hub_id, ["model.safetensors", "pytorch_model.bin"])
    return {"file": str(file), "custom_load": False}


def _load_file(net: Any, name: str, weights: str) -> None:
    """timm's own route would leave the layers that the file lacks at random."""
    rename = getattr(inspect.getmodule(net), "checkpoint_filter_fn", None)
    file = str(Path(weights).expanduser())
    try:
        loaded = timm.models.load_checkpoint(net, file, strict=False, filter_fn=rename, weights_only=True)
        if loaded.missing_keys:
            raise ValueError(f"it has no {loaded.missing_keys[0]}, so it is for another model.")
    except Exception as error:  # the file formats and timm each raise their own kinds
        raise unloadable(name, weights, error) from error


def _unfit(name: str, size: int, error: Exception, maps: bool = False) -> FslkitError:
    if is_out_of_memory(error):
        return FslkitError(f"At size {size}, {name} does not fit in memory. Choose a smaller size or model.")
    trained = timm.get_pretrained_cfg_value(name, "input_size")[-1]  # type: ignore[index]
    failure = "gives no feature maps" if maps else "does not run"
    advice = "Choose another backbone" if size == trained else f"It was trained at size={trained}"
    return FslkitError(f"timm's {name} {failure} at size {size} ({first_line(error)}). {advice}.")


def unloadable(name: str, file: str, error: Exception) -> FslkitError:
    return FslkitError(f"Could not load the weights of {name} from {file}: {first_line(error)}")
