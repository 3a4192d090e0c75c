"""Know a model by what it computes, and not by the text of its code.

A probe is a few numbers from fixed pictures. An edit that changes the computation changes them, wherever it
was made. A changed comment does not.
"""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fslkit.data.transforms import to_batch
from fslkit.devices import seeded
from fslkit.models.base import FewShotModel

Probe = dict[str, list[float]]
SHOT = 3  # three tell a mean from a median
# As a share of the largest number, and 1e-4 for the rest. Other processors round in other ways.
TOLERANCE = {"gradients": 2e-3, "answers": 1e-2, "features": 1e-2, "scores": 1e-2}


def drawn_episode(way: int) -> tuple[list[Image.Image], Tensor, list[str]]:
    """The support's pictures and then a query for each class, the support's labels, and the classes' names.

    They are blotches with a fine grain, so that neither a map's positions nor a pooling's inputs are alike.
    """
    random, pictures = np.random.RandomState(0), []
    for _ in range(way * (SHOT + 1)):
        blotches = random.randint(0, 192, (4, 5, 3)).repeat(32, 0).repeat(32, 1)
        pictures.append(Image.fromarray((blotches + random.randint(0, 64, blotches.shape)).astype(np.uint8)))
    names = ["red", "green", "blue", *(f"colour {number}" for number in range(3, way))]
    return pictures, torch.arange(way).repeat_interleave(SHOT), names[:way]


def answers_probe(model: FewShotModel, way: int = 3) -> Probe:
    """What a trained model, on the CPU and in eval mode, answers."""
    (pictures, labels, names), side = drawn_episode(way), model.backbone.size
    batch = to_batch(picture.resize((side, side), Image.Resampling.BILINEAR) for picture in pictures)
    with seeded(0), torch.no_grad():
        return {"answers": as_numbers(model(batch[: len(labels)], labels, batch[len(labels) :], names))}


def as_numbers(values: Tensor) -> list[float]:
    return [float(f"{value:.7g}") for value in values.detach().flatten().nan_to_num().tolist()]


def differences(a: Mapping[str, list[float]], b: Mapping[str, list[float]]) -> set[str]:
    """The parts of `a` that `b` does not have, beyond rounding."""

    def agrees(name: str) -> bool:
        limit = TOLERANCE.get(name, 1e-4) * np.abs(a[name]).max(initial=0)
        return len(a[name]) == len(b.get(name, [])) and np.allclose(a[name], b[name], rtol=0, atol=limit)

    return {name for name in a if not agrees(name)}


def still_computes(stored: Probe, now: Probe, probe: Callable[[], Probe]) -> bool:
    """Does the code compute what was stored? `now` is what `probe` gave, which may be called again.

    No seed reaches a generator of a method's own. So a part that differs from call to call says nothing.
    """
    changed = differences(stored, now)
    for _ in range(3):
        if changed:
            changed -= differences(now, probe())
    return not changed
