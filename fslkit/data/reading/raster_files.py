"""A file that GDAL reads -> a `Raster`, whole or by windows, with every band and bit."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import rasterio
from PIL import Image
from rasterio._err import CPLE_BaseError
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from fslkit.data.reading.headers import Header, read_header
from fslkit.data.reading.rasters import Raster, check_size, full_scale, is_alpha
from fslkit.errors import FslkitError

GDAL = {
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # or a truncated PNG reads as garbage, with no error
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",  # files that lie beside the picture do not change it
}
Shape = tuple[int, int]  # a height and a width


class RasterFile:
    """What an open file's bands mean. That is decided once, so a window reads as it does in the whole.

    `bands` count from 1, and by default are the file's colours. A file that is too large to read at once
    gives a `small` shape, at which it is looked over.
    """

    def __init__(
        self,
        path: Path,
        file: DatasetReader,
        header: Header,
        bands: tuple[int, ...],
        small: Shape | None = None,
    ) -> None:
        if "complex" in file.dtypes[0]:
            raise FslkitError(f"{path} holds complex numbers. Save their magnitude as a picture.")
        self.path, self.file, self.deep = path, file, file.dtypes[0] != "uint8"
        self.pages = _channel_pages(path, file)  # their tags only say how a viewer tints each channel
        self.header = Header(header.orientation) if self.pages else header
        self.structure = {} if self.pages else _structure(file)
        self.tags = {} if self.pages else _colour_tags(file)
        if self.header.rgba and set(self.tags) == {"undefined"}:
            self.tags = {"red": 1, "green": 2, "blue": 3, "alpha": 4}
        if self.header.palette and "palette" not in self.tags:  # GDAL would show the indices as grey
            raise OSError("its palette is missing")
        self.nodata: float | None = None if self.pages else file.nodata
        profile = "" if bands else file.tags(ns="COLOR_PROFILE").get("SOURCE_ICC_PROFILE", "")
        self.profile = base64.b64decode(profile)

        self.alpha: int | None = None
        self.others: tuple[int, ...] = ()  # the bands that are neither shown nor alpha
        if self.structure.get("SOURCE_COLOR_SPACE") in ("CMYK", "CIELAB"):
            self.mode = self.structure["SOURCE_COLOR_SPACE"].removeprefix("CIE")
            self.shown = tuple(range(1, Image.getmodebands(self.mode) + 1))
        else:
            count = len(self.pages) or file.count
            self.shown = _check_bands(path, bands or _colour_bands(self.tags, count), count)
            self.mode = "RGB" if len(self.shown) == 3 else "L"
            if self.header.ycc and self.shown == (1, 2, 3):
                self.mode = "YCbCr"
            self.alpha = self._alpha_band(small)
            self.others = tuple(n for n in range(1, count + 1) if n not in (*self.shown, self.alpha))

    def read(self, window: Window | None = None, shape: Shape | None = None) -> Raster:
        """The bands that are shown, as they lie in the file. `shape` asks for a smaller copy."""
        file, part = self.file, {"window": window, "out_shape": shape}
        values, inverted = self.stored(self.shown, window, shape), self.structure.get("MINISWHITE") == "YES"
        raster = Raster(str(self.path), values, self.mode, inverted=inverted, profile=self.profile)
        if self.alpha:
            raster.alpha = alpha = file.read(self.alpha, **part)
            if self.header.premultiplied:
                opacity = np.where(alpha > 0, alpha / full_scale(alpha), 1)
                raster.values = (values / opacity).clip(max=full_scale(alpha)).astype(values.dtype)
        if file.driver == "PNG" and self.nodata is not None and self.nodata == file.nodata:
            colour = [file.nodatavals[band - 1] for band in self.shown]  # its transparent one
            clear = (values == np.reshape(colour, (-1, 1, 1))).all(0)
            raster.alpha = np.where(clear, np.uint8(0), np.uint8(255))
        elif self.nodata is not None:
            raster.hidden = (values == self.nodata).all(0)
            if self.deep and "palette" not in self.tags:  # with 8 bits, 0 or 255 in one band is a colour
                raster.nodata = (self.nodata,)
        if file.mask_flag_enums[0] == [MaskFlags.per_dataset]:  # a mask that is stored in the file
            masked = file.read_masks(1, **part) == 0
            raster.hidden = masked if raster.hidden is None else raster.hidden | masked

        bits = int(file.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8))
        if "palette" in self.tags and not inverted:  # GDAL makes one up for a file in which 0 is white
            colours = np.array(list(file.colormap(1).values()), np.uint8)[values[0]].transpose(2, 0, 1)
            raster.values, raster.mode = colours[:3], "RGB"
            if file.driver == "PNG":  # a TIFF's palette has no alpha
                raster.alpha = colours[3]
        elif bits < 8 and not self.deep:
            raster.values = (raster.values * (255 / (2**bits - 1))).round().astype(np.uint8)
        return raster

    def stored(self, bands: Sequence[int], window: Window | None, shape: Shape | None = None) -> np.ndarray:
        """[bands, H, W]: the values themselves."""
        part = {"window": window, "out_shape": shape}
        if self.pages:
            return np.concatenate([_read_part(self.pages[band - 1], [1], **part) for band in bands])
        if self.mode in ("CMYK", "LAB"):  # GDAL's own conversion to RGB would ignore the colour profile
            values = _read_part(f"GTIFF_RAW:{self.file.name}", bands, **part)
            if self.mode == "LAB":
                values[1:] += 128  # a and b are stored with a sign
            return values
        if self.structure.get("COMPRESSION") == "YCbCr JPEG" and not (self.deep or window or shape):
            return _jpeg_blocks(self.path, self.file)[[band - 1 for band in bands]]
        return self.file.read(bands, **part)

    def _alpha_band(self, small: Shape | None) -> int | None:
        band = self.tags.get("alpha")
        if band is None or band in self.shown:
            return None
        is_certain = self.file.driver == "PNG" or self.file.count == 2
        return band if is_certain or is_alpha(self.file.read(band, out_shape=small)) else None


def read_raster(path: Path, driver: str, bands: tuple[int, ...]) -> Raster:
    """`driver` is GDAL's name for the format. `bands` count from 1, and by default are the file's colours."""
    quiet = warnings.catch_warnings(action="ignore")  # about a picture that has no place on a map
    try:
        with quiet, rasterio.Env(**GDAL), rasterio.open("picture", driver=driver, opener=_only(path)) as file:
            check_size(path, file.width, file.height)
            source = RasterFile(path, file, read_header(path, driver), bands)
            if not (source.deep or bands or "undefined" in source.tags):
                source.nodata = None  # in a photo, 255 may be a cloud, whatever the tag
            raster = source.read()
            raster.orientation = source.header.orientation
            return raster
    except (RasterioError, CPLE_BaseError) as error:  # their text names GDAL's inner files
        raise OSError("it is damaged, cut short, or compressed in a way that GDAL does not know") from error


def _only(path: Path) -> Callable[..., BinaryIO]:
    """An opener for this one file. GDAL never sees its name, which it could take for an address."""

    def opener(name: str, mode: str = "rb") -> BinaryIO:
        if name != "picture":
            raise FileNotFoundError(name)
        return path.open("rb")

    return opener


def _structure(file: DatasetReader) -> dict[str, str]:
    """How a TIFF is stored. Asked the same of a damaged JPEG 2000, GDAL may never return."""
    return file.tags(ns="IMAGE_STRUCTURE") if file.driver == "GTiff" else {}


def _read_part(name: str, bands: Sequence[int], **part: object) -> np.ndarray:
    """From a page of a TIFF, or another view of it that GDAL has a name for."""
    with rasterio.open(name, driver="GTiff") as file:
        return file.read(bands, **part)


def _colour_tags(file: DatasetReader) -> dict[str, int]:
    """The first band that has each tag, such as red or alpha."""
    return {colour.name: band for band, colour in reversed(list(enumerate(file.colorinterp, 1)))}


def _colour_bands(tags: dict[str, int], count: int) -> tuple[int, ...]:
    """The bands to show, or none if that would be a guess."""
    if {"red", "green", "blue"} <= set(tags):
        return tags["red"], tags["green"], tags["blue"]
    if count == 1 or (count == 2 and "alpha" in tags):
        return (1,)
    return (1, 2, 3) if count == 3 else ()


def _check_bands(path: Path, chosen: tuple[int, ...], count: int) -> tuple[int, ...]:
    if not chosen or max(chosen) > count:
        problem = f"no band {max(chosen)}" if chosen else "no colour tags"
        raise FslkitError(
            f"{path} has {count} bands and {problem}. "
            "Name the red, green and blue ones with --bands, such as --bands 4,3,2 for Sentinel-2."
        )
    return chosen


def _jpeg_blocks(path: Path, file: DatasetReader) -> np.ndarray:
    """[3, H, W] from a TIFF whose blocks are JPEG files, which Pillow decodes like any other JPEG.

    Builds of GDAL differ in their JPEG decoder, so with theirs a benchmark's pixels would differ too.
    """
    tables = bytes.fromhex(file.get_tag_item("JPEGTABLES", "TIFF", bidx=1) or "")  # shared by the blocks
    picture = Image.new("RGB", (file.width, file.height))
    with path.open("rb") as stream:
        for (row, column), window in file.block_windows(1):
            if offset := file.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", bidx=1):  # or it is empty
                stream.seek(int(offset))
                block = stream.read(file.block_size(1, row, column))
                jpeg = tables[:-2] + block[2:] if tables else block  # without the markers where they meet
                picture.paste(
                    Image.open(io.BytesIO(jpeg), formats=["JPEG"]), (window.col_off, window.row_off)
                )
    return np.asarray(picture).transpose(2, 0, 1)


def _channel_pages(path: Path, file: DatasetReader) -> list[str]:
    """GDAL's names for the pages of a TIFF that has a channel on each. Any other stack is refused."""
    description = file.tags().get("TIFFTAG_IMAGEDESCRIPTION", "")

    def length(imagej: str, ome: str) -> int:
        found = re.search(rf'(?:^{imagej}=|\b{ome}=")(\d{{1,9}})', description, re.MULTILINE)
        return int(found[1]) if found else 1

    advice = "Save the one that you want, or a projection, as a picture of its own."
    if (slices := length("slices", "SizeZ")) > 1:
        raise FslkitError(f"{path} is a stack of {slices} slices in depth. {advice}")
    if (frames := length("frames", "SizeT")) > 1:
        raise FslkitError(f"{path} is a stack of {frames} frames in time. {advice}")
    pages = [name for name in file.subdatasets if _shape(name) == file.shape]  # smaller ones are previews
    if len(pages) < 2:
        return []
    if file.count > 1 or length("channels", "SizeC") != len(pages):
        raise FslkitError(f"{path} is a stack of {len(pages)} pages, as in depth or time. {advice}")
    return pages


def _shape(page: str) -> tuple[int, int]:
    with rasterio.open(page, driver="GTiff") as file:
        return file.shape
