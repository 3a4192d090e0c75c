"""Pictures held in memory: NumPy arrays and torch tensors, without importing torch."""

from typing import Any

import numpy as np
from PIL import Image

from fslkit.data.reading.rasters import check_size, is_alpha
from fslkit.errors import FslkitError

CHANNELS = (1, 3, 4)
ROUNDING = 1 / 255  # how far arithmetic may carry a float outside 0..1


def as_picture(value: Any) -> Image.Image:
    """A PIL image as it is, or an array or tensor [H, W], [H, W, C] or [C, H, W] as an L, RGB or RGBA one.

    The type alone sets the scale, so that dark and bright pictures are treated alike: floats run from
    0 to 1, and integers from 0 to 255. A `Reader` turns the result into RGB.
    """
    if isinstance(value, Image.Image):
        return value
    if hasattr(value, "detach"):  # a tensor. NumPy has no bfloat16.
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()
    if not isinstance(value, np.ndarray):
        raise FslkitError(f"A picture is a PIL image, an array or a tensor, not a {type(value).__name__}.")
    pixels = _to_bytes(_channels_last(np.ma.filled(value, 0)))
    if pixels.shape[2] == 4 and not is_alpha(pixels[..., 3]):
        raise FslkitError(
            "An array's fourth channel does not look like transparency. Pass only red, green and blue."
        )
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _channels_last(values: np.ndarray) -> np.ndarray:
    shape = values.shape
    if values.ndim == 2:
        values = values[..., None]
    elif values.ndim == 3 and shape[0] in CHANNELS:
        if shape[2] in CHANNELS:
            raise FslkitError(f"An array of shape {shape} could have its channels first or last. Use PIL.")
        values = values.transpose(1, 2, 0)
    if values.ndim != 3 or values.shape[2] not in CHANNELS or not values.size:
        raise FslkitError(
            f"An array of shape {shape} is not one picture. "
            "A picture is [H, W], [H, W, C] or [C, H, W], with 1, 3 or 4 channels."
        )
    check_size("An array", values.shape[1], values.shape[0])
    return values


def _to_bytes(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    if values.dtype == bool:
        return values.astype(np.uint8) * 255
    if values.dtype.kind not in "iuf":
        raise FslkitError(f"An array of {values.dtype} is not a picture. Use uint8, or floats from 0 to 1.")
    if not np.isfinite(values).all():
        raise FslkitError("An array holds NaN or infinite values. Replace them, as np.nan_to_num does.")
    low, high = values.min(), values.max()
    found = f"An array holds {values.dtype} values from {low:g} to {high:g}"
    if values.dtype.kind != "f":
        if low < 0 or high > 255:
            raise FslkitError(f"{found}, but integers must be from 0 to 255. Scale all your pictures alike.")
        if high == 1:
            raise FslkitError(f"{found}. Make it bool if 1 is white, or uint8 if 255 is.")
        return values.astype(np.uint8)
    if low < -ROUNDING:
        raise FslkitError(
            f"{found}, so it looks normalised. Pass it from 0 to 1, as it was before Normalize: "
            "each model normalises for itself."
        )
    if high > 1 + ROUNDING:
        raise FslkitError(
            f"{found}, but floats must be from 0 to 1. Divide all your pictures by their white, such as "
            "255, or leave out Normalize if you use it."
        )
    return (values.astype(np.float32).clip(0, 1) * 255).round().astype(np.uint8)
