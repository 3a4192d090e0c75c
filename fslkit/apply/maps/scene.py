"""A scene that is read a window at a time, so that it may be of any size."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader, MemoryFile
from rasterio.windows import Window

from fslkit.apply.maps.borders import Border, find_border
from fslkit.data.notes import say
from fslkit.data.reading.colours import to_rgb
from fslkit.data.reading.headers import Header, read_header
from fslkit.data.reading.images import BROKEN, Reader, gdal_driver, is_picture
from fslkit.data.reading.raster_files import RasterFile
from fslkit.data.reading.rasters import Raster, find_gaps
from fslkit.errors import FslkitError

GDAL = {
    "GDAL_CACHEMAX": 256 * 2**20,  # or it keeps up to a twentieth of the machine's memory
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # without these two, a truncated file reads with no error
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",
}
BLOCK = 512  # pixels along the side of a block, which is read and written at once
OVERVIEW = 1000  # pixels along the longer side of the small copy
NONE = "none"  # for --nodata
UNDO = f"--nodata {NONE} maps it too."


class Scene:
    """What must hold for all of a scene, such as its range, is decided once, on a small copy.

    `nodata` is a number or NONE, in the place of the file's own no-data value and of any guess at one.
    """

    def __init__(self, path: Path, file: DatasetReader, header: Header, reader: Reader, nodata: str) -> None:
        self.path, self.file = path, file
        self.height, self.width = file.shape
        self.placed = not file.transform.is_identity  # does it have coordinates other than its pixels?
        self.crs = file.crs if self.placed else None
        self.turned = not self.placed and header.turned
        if not self.placed and (file.gcps[0] or file.rpcs):
            raise FslkitError(
                f"{path} is placed by control points, and not on a grid. "
                "Warp it first, with gdalwarp or Raster > Projections > Warp in QGIS."
            )
        step = max(1, max(file.shape) / OVERVIEW)
        small = (max(1, round(self.height / step)), max(1, round(self.width / step)))
        with _reading(path):
            self.source = RasterFile(path, file, header, reader.bands, small)
            if nodata:
                self.source.nodata = _nodata_value(nodata)
            overview = self.source.read(shape=small)

        self.fills = () if nodata else overview.lone_values()
        self.border: Border | None = find_border(self.source, overview, self.placed, guess=not nodata)
        for fill in self.fills:
            say(f"In {path.name}, {fill:g} lies far from all other values, so it counts as no data. {UNDO}")
        if self.border:
            say(self._about(self.border))
        border = self.border.among(overview, self.border.zone) if self.border else None
        overview = self._masked(overview, border)
        if not overview.valid.any():
            raise FslkitError(f"{path} is empty: every pixel is transparent or no data.")
        self.limits = reader.fitted_to([overview.sample()]).limits if overview.deep else (0.0, 255.0)
        picture = overview.picture(self.limits)  # refuses a range that leaves it blank
        self.overview = to_rgb(picture, path, use_profile=True)
        self.mean_colour = np.asarray(self.overview)[overview.valid].mean(0, dtype=np.float32) / 255

    def picture(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """What the backbone sees, [3, H, W] in 0..1, and which pixels [H, W] hold data.

        The others get the scene's mean colour. Black would make an edge, which changes the tokens near it.
        """
        raster = self._raster(window)
        picture = to_rgb(raster.picture(self.limits, may_be_blank=True), self.path, use_profile=True)
        levels, valid = np.asarray(picture, np.float32).transpose(2, 0, 1) / 255, raster.valid
        return np.where(valid, levels, self.mean_colour[:, None, None]), valid

    def bands(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Every band as stored, [B, H, W], and which pixels [H, W] hold data. A band's own gaps are NaN."""
        raster, others = self._raster(window), self.source.others
        with _reading(self.path):
            stored = np.concatenate(
                [raster.values, *([self.source.stored(others, window)] if others else [])]
            )
        return np.where(find_gaps(stored, raster.nodata), np.nan, stored).astype(np.float32), raster.valid

    def bands_at(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for N pixels: [N, B] and [N]."""
        count = len(self.bands(Window(0, 0, 1, 1))[0])
        place = rows // BLOCK * self.width + columns // BLOCK  # a number for each pixel's block
        values, valid = np.zeros((len(rows), count), np.float32), np.zeros(len(rows), bool)
        for block in np.unique(place):  # from the top down, which is the only quick way through a JPEG
            here = place == block
            down, across = rows[here], columns[here]
            window = Window.from_slices((down.min(), down.max() + 1), (across.min(), across.max() + 1))
            bands, has_data = self.bands(window)
            down, across = down - down.min(), across - across.min()
            values[here], valid[here] = bands[:, down, across].T, has_data[down, across]
        return values, valid

    def blocks(self) -> Iterator[Window]:
        for top, left in product(range(0, self.height, BLOCK), range(0, self.width, BLOCK)):
            yield Window(left, top, BLOCK, BLOCK).crop(self.height, self.width)

    def _raster(self, window: Window) -> Raster:
        with _reading(self.path):
            border = self.border.within(self.source, window) if self.border else None
            return self._masked(self.source.read(window), border)

    def _masked(self, raster: Raster, border: np.ndarray | None) -> Raster:
        """With every kind of no data hidden. A pixel needs all the bands that the backbone sees."""
        raster = replace(raster, nodata=(*raster.nodata, *self.fills))
        hidden = ~raster.complete
        return replace(raster, alpha=None, hidden=hidden if border is None else hidden | border)

    def _about(self, border: Border) -> str:
        note = f"{self.path.name} has a border of the value {border.value:g}, which counts as no data. {UNDO}"
        return f"{note} Compression has blurred its rim by a few pixels." if border.lossy else note


@contextmanager
def open_scene(path: Path, reader: Reader, nodata: str = "") -> Iterator[Scene]:
    """GDAL reads it, as in QGIS, with any world file beside it. An unusual photo is read whole instead."""
    if not path.is_file():
        raise FslkitError(f"The scene {path} is not a file. Give a GeoTIFF or a picture.")
    with rasterio.Env(**GDAL), warnings.catch_warnings(), ExitStack() as opened:
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        header = Header()
        if driver := _driver(path):
            with _reading(path):
                file = opened.enter_context(rasterio.open(path.absolute(), driver=driver))
                header = read_header(path, driver)
        if not driver or (header.turned and file.transform.is_identity):
            picture, mask = reader.fitted([path]).with_mask(path)
            memory, shape = opened.enter_context(MemoryFile()), (picture.width, picture.height, 4)
            with memory.open("GTiff", *shape, dtype="uint8", photometric="RGB", alpha="YES") as copy:
                copy.write(np.dstack([np.asarray(picture), mask * np.uint8(255)]).transpose(2, 0, 1))
            file, header, reader = opened.enter_context(memory.open()), Header(header.orientation), Reader()
        yield Scene(path, file, header, reader, nodata)


def _driver(path: Path) -> str | None:
    """GDAL's name for a format that it reads by windows."""
    with path.open("rb") as stream:
        start = stream.read(25)
    if not is_picture(path):
        raise FslkitError(f"The scene {path} is neither a GeoTIFF nor a picture. Export it as a GeoTIFF.")
    return gdal_driver(start) or {b"\x89PN": "PNG", b"\xff\xd8\xff": "JPEG"}.get(start[:3])


def _nodata_value(text: str) -> float | None:
    try:
        return None if text.lower() == NONE else float(text)
    except ValueError as error:
        raise FslkitError(f"--nodata takes a number, such as 255, or {NONE}, not {text!r}.") from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (RasterioError, CPLE_BaseError, *BROKEN) as error:
        raise FslkitError(
            f"Cannot read the scene {path}: "
            "it is damaged, cut short, or compressed in a way that GDAL does not know."
        ) from error
