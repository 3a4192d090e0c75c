"""Pictures that are measurements: 16-bit, float and multi-band files, which only rasterio reads exactly."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from fslkit.errors import FslkitError

MAX_PIXELS = 80_000_000
GDAL = {
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # or a truncated PNG reads as garbage, with no error
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",  # files that lie beside the picture do not change it
}


def check_size(name: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise FslkitError(f"{name} has over {MAX_PIXELS:,} pixels. Shrink it or cut it into tiles.")


def is_alpha(band: np.ndarray) -> bool:
    """GDAL tags a near-infrared fourth band as alpha. True alpha is mostly opaque where it is not clear."""
    return bool(2 * np.count_nonzero(band >= _full(band)) >= np.count_nonzero(band))


def _full(values: np.ndarray) -> int:
    return 1 if values.dtype.kind == "f" else 255 if values.dtype.itemsize == 1 else 65535


@dataclass
class Raster:
    name: str
    values: np.ndarray  # [1 or 3, H, W], as stored
    nodata: float | None = None
    alpha: np.ndarray | None = None
    orientation: int = 1
    inverted: bool = False  # is 0 white?

    @property
    def deep(self) -> bool:
        return self.values.dtype != np.uint8

    @property
    def valid(self) -> np.ndarray:
        """[H, W]: the pixels that hold data."""
        valid = np.isfinite(self.values).all(0)
        if self.nodata is not None:
            valid &= (self.values != self.nodata).any(0)
        return valid if self.alpha is None else valid & (self.alpha > 0)

    def sample(self) -> np.ndarray:
        """Up to about 12,000 of the values that are data."""
        pixels = self.values[:, self.valid]
        return pixels[:, :: pixels.shape[1] // 4000 + 1].ravel().astype(float)

    def picture(self, limits: tuple[float, ...]) -> Image.Image:
        """Scaled to 8 bits, with no-data pixels black."""
        low, high = (limits or self._own_limits()) if self.deep else (0, 255)
        scaled = (np.where(self.valid, self.values, low).astype(np.float32) - low) * (255 / (high - low))
        pixels = (255 - scaled if self.inverted else scaled).clip(0, 255).round().astype(np.uint8)
        picture = Image.merge("RGB", [Image.fromarray(band) for band in pixels] * (3 // len(pixels)))
        if self.alpha is not None:
            picture.putalpha(Image.fromarray((self.alpha / _full(self.alpha) * 255).round().astype(np.uint8)))
        picture.getexif()[ExifTags.Base.Orientation] = self.orientation
        return ImageOps.exif_transpose(picture)

    def _own_limits(self) -> tuple[int, int]:
        """For a job with no range: the format's own, if the picture is made for it, as a photo is."""
        values, full = self.values[:, self.valid], _full(self.values)
        low, high = (values.min(), values.max()) if values.size else (0, full)
        if low < 0 or not full / 4 <= high <= full:
            raise FslkitError(
                f"{self.name} holds {self.values.dtype} values from {low:g} to {high:g}. "
                "Say which are black and white with --range LOW,HIGH."
            )
        return 0, full


def read_raster(path: Path, driver: str, bands: tuple[int, ...]) -> Raster:
    import rasterio

    quiet = warnings.catch_warnings(action="ignore")  # about a picture that has no place on a map
    with quiet, rasterio.Env(**GDAL), rasterio.open("picture", driver=driver, opener=_only(path)) as file:
        check_size(path, file.width, file.height)
        tags = {colour.name: band for band, colour in reversed(list(enumerate(file.colorinterp, 1)))}
        chosen = bands or _colour_bands(tags, file.count)
        if not chosen or max(chosen) > file.count:
            problem = f"no band {max(chosen)}" if chosen else "no colour tags"
            raise FslkitError(
                f"{path} has {file.count} bands and {problem}. "
                "Name the red, green and blue ones with --bands, such as --bands 4,3,2 for Sentinel-2."
            )
        if "complex" in file.dtypes[0]:
            raise FslkitError(f"{path} holds complex numbers. Save their magnitude as a picture.")
        alpha = file.read(tags["alpha"]) if "alpha" in tags and tags["alpha"] not in chosen else None
        if alpha is not None and driver != "PNG" and not is_alpha(alpha):
            alpha = None
        inverted = file.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"
        return Raster(str(path), file.read(chosen), file.nodata, alpha, _orientation(path, driver), inverted)


def _only(path: Path) -> Callable[..., BinaryIO]:
    """An opener for this one file. GDAL never sees its name, which it could take for an address."""

    def opener(name: str, mode: str = "rb") -> BinaryIO:
        if name != "picture":
            raise FileNotFoundError(name)
        return path.open("rb")

    return opener


def _colour_bands(tags: dict[str, int], count: int) -> tuple[int, ...]:
    if {"red", "green", "blue"} <= set(tags):
        return tags["red"], tags["green"], tags["blue"]
    return {1: (1,), 3: (1, 2, 3)}.get(count - (count == 2 and "alpha" in tags), ())


def _orientation(path: Path, driver: str) -> int:
    """rasterio ignores EXIF."""
    with path.open("rb") as stream:
        if driver == "PNG":
            return Image.open(stream).getexif().get(ExifTags.Base.Orientation, 1)
        header = stream.read(16)
        if header.startswith(b"MM\0+"):  # Pillow cannot read the tags of a big-endian BigTIFF
            return 1
        tags = TiffImagePlugin.ImageFileDirectory_v2(header if header[2] == 43 else header[:8])
        stream.seek(tags.next)
        tags.load(stream)
        return tags.get(ExifTags.Base.Orientation, 1)
