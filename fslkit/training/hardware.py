"""What the loop need not know: the device, the precision, the processes, and how to save memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fslkit.devices import chosen_device
from fslkit.errors import FslkitError, check_name
from fslkit.models.base import FewShotModel


def new_accelerator(**options: Any) -> Accelerator:
    device = chosen_device().type
    precision = os.environ.get("ACCELERATE_MIXED_PRECISION", "").lower() or (
        "fp16" if device == "cuda" else "no"
    )
    check_name("ACCELERATE_MIXED_PRECISION", precision, ["no", "fp16", "bf16"])
    if precision == "fp16" and device == "cpu":
        raise FslkitError("A CPU does not train in fp16. Set ACCELERATE_MIXED_PRECISION to bf16 or no.")
    try:
        accelerator = Accelerator(cpu=device == "cpu", mixed_precision=precision, **options)
        if accelerator.device.type != device:
            raise ValueError(f"it is on {accelerator.device.type}")
    except ValueError as error:
        raise FslkitError(
            f"Cannot train on {device} with the precision {precision!r}. A process keeps the "
            "device and the precision that it first trained with: restart the kernel to change them."
        ) from error
    return accelerator


def can_chunk(model: FewShotModel) -> bool:
    """A training BatchNorm must see the whole episode: a chunk's statistics would give its class away."""
    norms = (nn.BatchNorm1d, nn.BatchNorm2d)
    return not model.adapts and not any(isinstance(m, norms) and m.training for m in model.modules())


@contextmanager
def encoding_in_chunks(model: FewShotModel, chunk: int) -> Iterator[None]:
    """Within this, a training `model.encode` holds the activations of only `chunk` images at a time.

    The backward pass encodes each chunk again, and must drop the same paths as the forward pass. So each
    chunk gets a seed. `checkpoint` would replay the random state itself, but not on MPS.
    """

    def whole(images: Tensor, seed: int) -> Tensor:
        torch.manual_seed(seed)
        return type(model).encode(model, images)

    def encode(images: Tensor) -> Tensor:
        if not (model.training and 0 < chunk < len(images) and can_chunk(model)):
            return type(model).encode(model, images)
        parts = images.split(chunk)
        seeds = torch.randint(2**31, (len(parts),)).tolist()
        again = partial(checkpoint, whole, use_reentrant=False, preserve_rng_state=False)
        return torch.cat([again(part, seed) for part, seed in zip(parts, seeds)])

    if chunk and not model.adapts:  # a method that adapts may copy itself, and must get its own `encode`
        vars(model)["encode"] = encode
    try:
        yield
    finally:
        vars(model).pop("encode", None)
