"""Start from another run's weights: all of them for the same method, and its backbone's for another."""

from copy import deepcopy
from typing import Any

from fslkit.data.imageset import ImageSet
from fslkit.errors import FslkitError
from fslkit.evaluation import check_unseen
from fslkit.models.base import FewShotModel
from fslkit.models.own_backbone import OwnBackbone
from fslkit.records import Start
from fslkit.runs import Run
from fslkit.storage.digests import weights_digest


def settings_from(run: Run, name: str) -> dict[str, Any]:
    """Those of its settings that the weights belong with. They are the new run's defaults."""
    settings = dict(run.model.settings)
    if isinstance(run.model.backbone, OwnBackbone):
        net = deepcopy(run.model.backbone.net)
        settings["backbone"] = net.requires_grad_(False) if run.model.backbone.pretrained else net
    if run.config["model"] == name:
        return settings
    return {key: settings[key] for key in ("backbone", "size", "preprocess")}


def take_weights(run: Run, model: FewShotModel, val: ImageSet) -> None:
    check_unseen(run, val)
    source, target = (
        (run.model, model) if run.config["model"] == model.name else (run.model.backbone, model.backbone)
    )
    weights = source.state_dict()
    for key, value in target.state_dict().items():
        if key not in weights or weights[key].shape != value.shape:
            raise FslkitError(
                f"{run.folder} has no {key} of the shape that this {model.name} needs. "
                "Leave out the settings that change its layers, or start from another run."
            )
    target.load_state_dict({key: weights[key] for key in target.state_dict()})


def describe_start(run: Run) -> Start:
    config = run.config
    return Start(
        model=config["model"],
        dataset=config["dataset"],
        weights=weights_digest(run.model),
        classes=run.seen_classes,
    )
