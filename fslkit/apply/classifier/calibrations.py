"""The calibrations that come with the frozen models.

`python scripts/experiments/own_images.py calibration` fits them.
"""

import json
from pathlib import Path
from typing import NamedTuple

from torch import nn

from fslkit.calibration import Calibration
from fslkit.models.base import FewShotModel
from fslkit.models.frozen import FrozenPrototypes
from fslkit.storage.digests import checksum, digest

FILE = Path(__file__).with_name("calibrations.json")


class Identity(NamedTuple):
    """All that decides a frozen model's logits. Its name, and the file that its weights came from, do not."""

    weights: str
    size: int
    stage: int  # the one that is pooled, or 0 for the backbone's own output
    metric: str
    scale: float
    refine: int
    sharpness: float
    interpolation: str = "bilinear"


def identity(model: FrozenPrototypes) -> Identity:
    backbone = model.backbone
    stage = backbone.indices[-1] + 1 if backbone.indices else 0
    sharpness = model.sharpness if model.refine else 0.0
    weights = _layers_digest(backbone)
    scoring = model.metric, model.scale.item(), model.refine, sharpness
    return Identity(weights, backbone.size, stage, *scoring, backbone.interpolation)


def _layers_digest(module: nn.Module) -> str:
    """Of the layers' matrices, in any order and by any name.

    A ViT's position table is left out: it is resampled as it loads, and machines round that differently.
    """
    matrices = [
        value for name, value in module.named_parameters() if name.endswith("weight") and value.ndim > 1
    ]
    return digest(sorted(checksum(m.float()) for m in matrices))


def shipped_calibrations(model: FewShotModel, framing: str) -> dict[int, Calibration]:
    """Shots -> the calibration that was fitted with that many. Empty for all but the kit's frozen models."""
    if type(model) is not FrozenPrototypes:
        return {}
    records = json.loads(FILE.read_text(encoding="utf-8"))
    mine = identity(model)
    for record in records:
        if Identity(**record["identity"]) == mine and framing in record["framings"]:
            return dict(zip(record["shots"], map(Calibration, record["scales"], record["floors"])))
    return {}
