"""A picture's values as they are stored, and how they become 8 bits."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps

from fslkit.errors import FslkitError

MAX_PIXELS = 250_000_000  # phones reach 200 million
USUAL_FILLS = (-9999, -32768)  # these stand for no data, often with no tag to say so
HUGE = 1e19  # and so does anything beyond this, such as the lowest float
FEW_TONES = 16  # a drawing or a mask has no more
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


def find_gaps(values: np.ndarray, fills: Iterable[float]) -> np.ndarray:
    """Which values are no measurement: NaN, a huge number, or a fill. 8-bit values have no gaps."""
    gaps = ~(np.abs(values) < HUGE) if values.dtype.kind == "f" else np.zeros(values.shape, bool)
    if values.dtype != np.uint8:
        for fill in (*USUAL_FILLS, *fills):
            with np.errstate(over="ignore"):  # the fill may be too large for this type
                gaps |= values == fill
    return gaps


def edge(mask: np.ndarray) -> np.ndarray:
    """[H, W] -> its outermost pixels."""
    return np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])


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
    nodata: tuple[float, ...] = ()  # values that the file marks as no data, in whichever band

    @property
    def deep(self) -> bool:
        return self.values.dtype != np.uint8

    @property
    def valid(self) -> np.ndarray:
        """[H, W]: the pixels that a viewer draws."""
        valid = np.isfinite(self.values).all(0)
        if self.hidden is not None:
            valid &= ~self.hidden
        return valid if self.alpha is None else valid & (self.alpha > 0)

    @property
    def complete(self) -> np.ndarray:
        """[H, W]: the `valid` pixels that have a measurement in every band."""
        return self.valid & ~find_gaps(self.values, self.nodata).any(0)

    @property
    def scene(self) -> np.ndarray:
        """[H, W]: the `complete` pixels, without those that seem to be filled in, though no tag says so."""
        scene = self.complete
        for fill in self.lone_values():
            scene &= (self.values != fill).all(0)
        black = (self.values == 0).all(0)
        if edge(black).any() and not self.is_drawing(scene & ~black):
            scene &= ~black
        return scene

    def lone_values(self) -> tuple[float, ...]:
        """The lowest and the highest value, if it repeats and lies far from all others, as a fill does."""
        if not self.deep:
            return ()
        step = max(self.values.shape[1:]) // 1000 + 1
        some = self.values[:, ::step, ::step][:, self.complete[::step, ::step]]
        tones, counts = np.unique(some, return_counts=True)
        if len(tones) <= FEW_TONES + 2:
            return ()
        lowest, low, high, highest = tones[[0, 1, -2, -1]].tolist()
        ends = [(lowest, low - lowest, counts[0]), (highest, highest - high, counts[-1])]
        bands = len(self.values)  # one odd pixel may have its value in each
        return tuple(value for value, gap, count in ends if gap > (high - low) / 2 and count > bands)

    def is_drawing(self, where: np.ndarray) -> bool:
        """Have these pixels [H, W] so few tones that the black or white around them is a tone too?"""
        return 0 < len(np.unique(_thin(self.values[:, where]))) <= FEW_TONES

    def sample(self) -> np.ndarray:
        """Up to about 12,000 of the scene's values."""
        return _thin(self.values[:, self.scene])

    def picture(self, limits: tuple[float, ...], may_be_blank: bool = False) -> Image.Image:
        """Upright and in 8 bits, with `limits` as the black and white of deep values. No data is black."""
        pixels = self._scaled(limits, may_be_blank) if self.deep or self.hidden is not None else self.values
        picture = Image.merge(self.mode, [Image.fromarray(255 - b if self.inverted else b) for b in pixels])
        if self.alpha is not None:
            alpha = (self.alpha / np.float32(full_scale(self.alpha)) * 255).round().astype(np.uint8)
            picture = picture.convert("L" if self.mode == "L" else "RGB")
            picture.putalpha(Image.fromarray(alpha))
        picture.getexif()[ExifTags.Base.Orientation] = self.orientation
        ImageOps.exif_transpose(picture, in_place=True)
        picture.info["icc_profile"] = self.profile
        return picture

    def _scaled(self, limits: tuple[float, ...], may_be_blank: bool) -> np.ndarray:
        valid = self.valid
        if not (valid.any() or may_be_blank):
            raise FslkitError(f"{self.name} is empty: every pixel is transparent or no data. Remove it.")
        low, high = (limits or self._own_limits(valid)) if self.deep else (0, 255)
        pixels = np.empty(self.values.shape, np.uint8)
        with np.errstate(over="ignore"):  # a huge value becomes infinite, and then white
            for index, band in enumerate(self.values):  # one at a time, to spare memory
                known = valid & ~np.isin(band, self.nodata)
                levels = (np.where(known, band, low).astype(np.float32) - low) * (255 / (high - low))
                pixels[index] = levels.clip(0, 255).round()
        if self.deep and not may_be_blank and (scene := self.scene).any():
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
        complete = self.complete
        values, full = self.values[:, complete if complete.any() else valid], full_scale(self.values)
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
