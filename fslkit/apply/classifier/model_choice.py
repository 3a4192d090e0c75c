"""What a classifier's `model` and `transductive` come to."""

from pathlib import Path
from typing import NamedTuple

import torch

from fslkit.apply.classifier.calibrations import shipped_calibrations
from fslkit.calibration import Calibration
from fslkit.devices import inference
from fslkit.errors import FslkitError
from fslkit.models.base import FewShotModel
from fslkit.models.frozen import FrozenPrototypes
from fslkit.runs import Run, open_model
from fslkit.transduction.wrapper import DEFAULT, Transductive


class Opened(NamedTuple):
    model: FewShotModel
    transduction: str  # "" for none, "own" for the model's own, or else the method that wraps it
    calibrations: dict[int, Calibration]  # by the examples a class that each was fitted with


def open_for_classifier(given: str | Path | Run | FewShotModel, transductive: bool, framing: str) -> Opened:
    subject = open_model(str(given)) if isinstance(given, str | Path) else given
    model = subject.model if isinstance(subject, Run) else subject
    if not isinstance(model, FewShotModel):
        raise FslkitError(
            f"`model` is a name, a run, a run's folder or a FewShotModel, not a {type(model).__name__}."
        )
    if isinstance(model, Transductive):  # `transductive` alone decides whether queries inform each other
        if transductive:
            return Opened(model.model, model.method, {})
        model = model.model
    calibrations = subject.calibrations if isinstance(subject, Run) else shipped_calibrations(model, framing)
    if transductive and model.transductive:
        return Opened(model, "own", calibrations)
    return Opened(model, DEFAULT if transductive and _compares_vectors(model) else "", calibrations)


def _compares_vectors(model: FewShotModel) -> bool:
    """A transduction sees one vector a picture. A model that uses more would lose more than it gained."""
    if model.adapts or model.uses_names:
        return False
    with inference(model) as device:
        size = model.backbone.size
        return model.encode(torch.zeros(1, 3, size, size, device=device)).ndim == 2


def wrapped(model: FewShotModel, transduction: str) -> FewShotModel:
    """The model, inside its transduction if that is not its own."""
    return model if transduction in ("", "own") else Transductive(model, transduction)


def whitens(model: FewShotModel, transduction: str) -> bool:
    """A trained model scores as it was trained to. A frozen one has only the examples to learn from."""
    frozen = type(model) is FrozenPrototypes and model.metric == "cosine"
    return frozen and transduction != "own" and not model.transductive
