"""CLIP (Radford et al. 2021, arXiv 2103.00020): classify from the classes' names, examples, or both."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fslkit.errors import FslkitError, check_at_least, check_name
from fslkit.models.backbones import Backbone, unloadable
from fslkit.models.balance import fair_prototypes
from fslkit.models.base import FewShotModel
from fslkit.models.downloads import fetch_weights

DEFAULT_CLIP = "ViT-B-32-quickgelu/openai"  # what the backbone `clip` stands for


class Clip(FewShotModel):
    """A class is a sentence about its name, mixed with the prototype of its examples.

    `mix` is the examples' share: 0 goes by the names alone, and 1 by the examples alone.
    """

    backbone: "ClipBackbone"

    def __init__(self, backbone: Backbone, prompt: str = "a photo of a {}.", mix: float = 0.3) -> None:
        if not isinstance(backbone, ClipBackbone):
            raise FslkitError("clip needs a backbone that reads text too: clip, or clip:MODEL/WEIGHTS.")
        if "{}" not in prompt:
            raise FslkitError(f"prompt needs {{}} for the name, as in 'a photo of a {{}}.', not {prompt!r}.")
        if not 0 <= mix <= 1:
            raise FslkitError(f"mix is the examples' share, from 0 to 1, not {mix}.")
        super().__init__(backbone)
        self.prompt, self.mix, self.uses_names = prompt, mix, mix < 1

    def embed(self, maps: list[Tensor]) -> Tensor:
        return F.normalize(super().embed(maps), dim=-1)

    def score(
        self, support: Tensor, support_labels: Tensor, query: Tensor, names: Sequence[str] = ()
    ) -> Tensor:
        """100 is the scale that CLIP was trained with."""
        if not self.uses_names:
            return 100 * query @ fair_prototypes(support, support_labels).mT
        classes = self.backbone.read([self.prompt.replace("{}", name) for name in names]).to(query)  # [N, D]
        if support_labels.numel():
            prototypes = fair_prototypes(support, support_labels)
            if prototypes.shape[-2] != len(names):
                raise FslkitError("Give at least one image of each class that is named, or none at all.")
            classes = (1 - self.mix) * classes + self.mix * prototypes
        return 100 * query @ classes.mT

    @staticmethod
    def unused(settings: Mapping[str, Any]) -> dict[str, str]:
        return {"prompt": "with mix=1 no name is read. Lower mix"} if settings["mix"] == 1 else {}


class ClipBackbone(Backbone):
    """One of open_clip's models, frozen: a network for pictures and one for text, which share a space."""

    pretrained = True

    def __init__(self, name: str, size: int, weights: str, load: bool) -> None:
        import open_clip  # it takes seconds to load

        architecture, _, tag = name.partition("/")
        config = open_clip.get_model_config(architecture) if architecture in open_clip.list_models() else None
        source = open_clip.get_pretrained_cfg(architecture, tag)
        if not config or not (source or weights):
            raise FslkitError(
                f"open_clip has no {name!r}. Give clip:MODEL/WEIGHTS, as in clip:{DEFAULT_CLIP}. "
                "`open_clip.list_pretrained()` gives the pairs."
            )
        if config.keys() - {"embed_dim", "vision_cfg", "text_cfg", "quick_gelu"} or any(
            "tokenizer" in key for key in config["text_cfg"]
        ):
            raise FslkitError(f"{architecture} does not read text as CLIP does. Choose another model.")
        size = config["vision_cfg"]["image_size"] = size or config["vision_cfg"]["image_size"]
        check_at_least(32, size=size)
        config["quick_gelu"] = source.get("quick_gelu", config.get("quick_gelu", False))  # as it was trained
        mean, std = open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD
        super().__init__([], 0, source.get("mean", mean), source.get("std", std))
        self.net, self.size, self.resize = open_clip.CLIP(**config), size, size
        self.source = source  # open_clip's description of these weights
        if load:
            self._load(name, weights)
        self.known: dict[str, Tensor] = {}  # each sentence is read once, until the weights are replaced
        self.register_load_state_dict_post_hook(_forget)
        self.freeze()

    def _load(self, name: str, weights: str) -> None:
        import open_clip

        if weights:
            file = Path(weights).expanduser()
        else:
            repository, _, own_name = self.source["hf_hub"].rpartition("/")
            usual = ["open_clip_model.safetensors", "open_clip_pytorch_model.bin"]
            file = fetch_weights(repository, [own_name] if own_name else usual)
        try:
            open_clip.load_checkpoint(self.net, str(file), weights_only=True)
        except Exception as error:  # the file formats and open_clip each raise their own kinds
            raise unloadable(name, str(file), error) from error

    def set_preprocess(self, name: str) -> None:
        """With "pretrained", as open_clip says that these weights want their pictures."""
        check_name("preprocess", name, ["plain", "pretrained"])
        if name == "pretrained":
            self.resize = (self.size, self.size) if self.source.get("resize_mode") == "squash" else self.size
            self.interpolation = self.source.get("interpolation", "bicubic")

    def maps(self, normalised: Tensor) -> list[Tensor]:
        return [self.net.encode_image(normalised)[:, :, None, None]]

    @torch.no_grad()
    def read(self, sentences: Sequence[str]) -> Tensor:
        """A unit vector for each sentence [N, D]."""
        import open_clip

        for sentence in sentences:
            if sentence not in self.known:
                tokens = open_clip.tokenize(sentence, self.net.context_length).to(self.mean.device)
                self.known[sentence] = self.net.encode_text(tokens, normalize=True)[0].cpu()
        return torch.stack([self.known[sentence] for sentence in sentences])


def _forget(backbone: ClipBackbone, _: object) -> None:
    backbone.known.clear()
