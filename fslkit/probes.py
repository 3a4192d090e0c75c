"""Know a model by what it computes, and not by the text of its code.

A probe is a few numbers from one fixed episode of drawn pictures, on the CPU. An edit that changes the
computation changes them, wherever it was made. A changed comment does not.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import to_batch, transform
from fslkit.models.base import FewShotModel
from fslkit.recipes import Recipe

Probe = dict[str, list[float]]
LABELS, TRUTH = torch.arange(3).repeat_interleave(3), torch.arange(3)  # three shots tell a mean from a median
NAMES = ["red", "green", "blue"]
TOLERANCE = {"gradients": 2e-3, "answers": 1e-2}  # and 1e-4 for the rest: other CPUs round in other ways


def training_probe(model: FewShotModel, recipe: Recipe, images: ImageSet) -> Probe:
    """What training would compute: the augmentation, the loss and its gradients, the optimiser, the test."""
    with _fixed_randomness():
        model = _shaken(model)
        pictures = to_batch(
            map(transform(model.backbone, recipe.augment, images.framing, images.flips), _drawn())
        )
        support, query = pictures.split([len(LABELS), len(TRUTH)])
        frozen = recipe.stages()[-1][1]
        model.backbone.freeze(frozen)
        with torch.no_grad():
            if frozen and recipe.cache_maps and model.takes_maps:  # as training would
                support, query = model.backbone(support), model.backbone(query)
            tested = model.eval()(support, LABELS, query, NAMES)
        learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
        recipe.new_optimizer(learning)  # refuses a model that has nothing to learn
        loss, logits = model.train().loss(support, LABELS, query, TRUTH, NAMES)
        norms = torch.zeros(8)
        for index, gradient in enumerate(torch.autograd.grad(loss, learning, materialize_grads=True)):
            norms[index % len(norms)] += gradient.norm()
        values = {"test": tested, "logits": logits, "loss": loss, "gradients": norms, "steps": _steps(recipe)}
        return {name: _numbers(value) for name, value in values.items()}


def answers_probe(model: FewShotModel) -> Probe:
    """What a trained model, on the CPU and in eval mode, answers."""
    with _fixed_randomness(), torch.no_grad():
        side = model.backbone.size
        pictures = to_batch(picture.resize((side, side), Image.Resampling.BILINEAR) for picture in _drawn())
        return {"answers": _numbers(model(pictures[: len(LABELS)], LABELS, pictures[len(LABELS) :], NAMES))}


def agree(a: Mapping[str, list[float]], b: Mapping[str, list[float]]) -> bool:
    def close(name: str) -> bool:
        limit = TOLERANCE.get(name, 1e-4) * np.abs(a[name]).max(initial=0)
        return len(a[name]) == len(b[name]) and np.allclose(a[name], b[name], rtol=0, atol=limit)

    return a.keys() == b.keys() and all(map(close, a))


@contextmanager
def _fixed_randomness() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        yield


def _drawn() -> list[Image.Image]:
    """Blotches with a fine grain, so that neither a map's positions nor a pooling's inputs are alike."""
    random, pictures = np.random.RandomState(0), []
    for _ in range(len(LABELS) + len(TRUTH)):
        blotches = random.randint(0, 192, (4, 5, 3)).repeat(32, 0).repeat(32, 1)
        pictures.append(Image.fromarray((blotches + random.randint(0, 64, blotches.shape)).astype(np.uint8)))
    return pictures


def _shaken(model: FewShotModel) -> FewShotModel:
    """A copy with noise on its new weights. A branch that starts at zero would hide every edit to it."""
    model = deepcopy(model)
    pretrained = set(model.backbone.parameters()) if model.backbone.pretrained else set()
    for parameter in model.parameters():
        if parameter not in pretrained:
            noise = np.random.RandomState(parameter.numel() % 2**32).standard_normal(parameter.shape)
            spread = 0.5 * parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0.1
            parameter.data += spread * torch.as_tensor(noise, dtype=parameter.dtype)
    return model


def _steps(recipe: Recipe) -> Tensor:
    """How far the recipe's optimiser moves three numbers down a parabola, at rates from all over the run."""
    start = torch.tensor([1.0, -2.0, 3.0], dtype=torch.float64)
    weights = nn.Parameter(start.clone())
    optimizer = recipe.new_optimizer([weights])
    for step in np.linspace(0, recipe.episodes - 1, 12).astype(int).tolist():
        optimizer.param_groups[0]["lr"], weights.grad = recipe.rate(step), weights.detach().sin()
        optimizer.step()
    return weights - start


def _numbers(values: Tensor) -> list[float]:
    return [float(f"{value:.7g}") for value in values.detach().flatten().nan_to_num().tolist()]
