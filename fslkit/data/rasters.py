"""A picture's values as they are stored, and how they become 8 bits."""

from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps

from fslkit.errors import FslkitError

MAX_PIXELS = 250_000_000  # phones reach 200 million
UNTAGGED_FILLS = (0, -9999, -32768)  # what scenes are padded with, often with no tag to say so
UNSEEN = 2  # a difference of this many levels in 255 cannot be seen


def too_large(name: object) -> FslkitError:
    return FslkitError(f"{name} has over {MAX_PIXELS:,} pixels. Shrink it or cut it into tiles.")


def check_size(name: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise too_large(name)


def is_alpha(band: np.ndarray) -> bool:
    """GDAL tags a near-infrared fourth band as alpha. True alpha is mostly opaque where it is not clear."""
    return bool(2 * np.count_nonzero(band >= full_scale(band)) >= np.count_nonzero(band))


def full_scale(values: np.ndarray) -> int:
    """The value of white, or of opaque, in a photo of this type."""
    if values.dtype.kind == "f":
        return 1
    return 255 if values.dtype.itemsize == 1 else 65535


@dataclass
class Raster:
    name: str
    values: np.ndarray  # [bands, H, W], with the bands of `mode`
    mode: str = "L"  # Pillow's name for those bands: L, RGB, YCbCr, CMYK or LAB
    hidden: np.ndarray | None = None  # [H, W]: the pixels that the file marks as no data
    alpha: np.ndarray | None = None  # [H, W]
    orientation: int = 1  # as in EXIF
    inverted: bool = False  # is 0 white?
    profile: bytes = b""  # ICC

    @property
    def deep(self) -> bool:
        return self.values.dtype != np.uint8

    @property
    def valid(self) -> np.ndarray:
        """[H, W]: the pixels that hold data."""
        valid = np.isfinite(self.values).all(0)
        if self.hidden is not None:
            valid &= ~self.hidden
        return valid if self.alpha is None else valid & (self.alpha > 0)

    @property
    def scene(self) -> np.ndarray:
        """[H, W]: `valid`, without the pixels that have a usual fill value, if that reaches the edge."""
        valid = self.valid
        for fill in UNTAGGED_FILLS:
            filled = (self.values == fill).all(0)
            if filled[[0, -1]].any() or filled[:, [0, -1]].any():
                tones = len(np.unique(_thin(self.values[:, valid & ~filled])))
                is_drawing = 0 < tones <= 16  # or a mask: its black is a part of it
                return valid if is_drawing else valid & ~filled
        return valid

    def sample(self) -> np.ndarray:
        """Up to about 12,000 of the scene's values."""
        return _thin(self.values[:, self.scene])

    def picture(self, limits: tuple[float, ...]) -> Image.Image:
        """Upright and in 8 bits, with `limits` as the black and white of deep values. No data is black."""
        pixels = self._scaled(limits) if self.deep or self.hidden is not None else self.values
        picture = Image.merge(self.mode, [Image.fromarray(255 - b if self.inverted else b) for b in pixels])
        if self.alpha is not None:
            alpha = (self.alpha / np.float32(full_scale(self.alpha)) * 255).round().astype(np.uint8)
            picture = picture.convert("L" if self.mode == "L" else "RGB")
            picture.putalpha(Image.fromarray(alpha))
        picture.getexif()[ExifTags.Base.Orientation] = self.orientation
        ImageOps.exif_transpose(picture, in_place=True)
        picture.info["icc_profile"] = self.profile
        return picture

    def _scaled(self, limits: tuple[float, ...]) -> np.ndarray:
        valid = self.valid
        if not valid.any():
            raise FslkitError(f"{self.name} is empty: every pixel is transparent or no data. Remove it.")
        low, high = (limits or self._own_limits(valid)) if self.deep else (0, 255)
        pixels = np.empty(self.values.shape, np.uint8)
        with np.errstate(over="ignore"):  # a huge value becomes infinite, and then white
            for index, band in enumerate(self.values):  # one at a time, to spare memory
                levels = (np.where(valid, band, low).astype(np.float32) - low) * (255 / (high - low))
                pixels[index] = levels.clip(0, 255).round()
        if self.deep and (scene := self.scene).any():
            self._check_visible(self.values[:, scene], pixels[:, scene], low, high)
        return pixels

    def _check_visible(self, values: np.ndarray, pixels: np.ndarray, low: float, high: float) -> None:
        """Refuse a range that turns `values` into blank `pixels`. Both are [bands, pixels]."""
        least, most = values.min(1).astype(float), values.max(1).astype(float)
        if (least == most).all():  # it really is one colour
            return
        black_or_white = pixels.max() <= UNSEEN or pixels.min() >= 255 - UNSEEN
        had_contrast = (most - least).max() > np.abs([least, most]).max() / 2
        flattened = had_contrast and np.ptp(pixels, axis=1).max() <= UNSEEN
        in_other_units = np.mean(values.max(0) > high + 10 * (high - low)) > 0.9  # a few zeros stay black
        if black_or_white or flattened or in_other_units:
            raise FslkitError(
                f"{self.name} holds {self.values.dtype} values from {least.min():g} to {most.max():g}, "
                f"so the range in use, {low:g} (black) to {high:g} (white), leaves it blank. "
                "Save all the pictures in the same units, or give a --range LOW,HIGH that suits them all."
            )

    def _own_limits(self, valid: np.ndarray) -> tuple[int, int]:
        """For a job with no range: the format's own, if the picture is made for it, as a photo is."""
        values, full = self.values[:, valid], full_scale(self.values)
        low, high = values.min(), values.max()
        if low < 0 or not full / 4 <= high <= full:
            raise FslkitError(
                f"{self.name} holds {self.values.dtype} values from {low:g} to {high:g}. "
                "Say which are black and white with --range LOW,HIGH."
            )
        return 0, full


def _thin(pixels: np.ndarray) -> np.ndarray:
    """[bands, N] -> the values of up to 4,000 evenly spaced pixels."""
    return pixels[:, :: pixels.shape[1] // 4000 + 1].ravel().astype(float)
