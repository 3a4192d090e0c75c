"""The flat black or white around a scene that was turned or clipped, which is no ground to be mapped."""

from math import ceil
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window
from scipy import ndimage

from fslkit.data.reading.raster_files import RasterFile
from fslkit.data.reading.rasters import UNSEEN, Raster, edge, full_scale

LEAST = 0.02  # of the scene's edge. Less is a shadow or a roof.
# Lossy compression speckles a border by about this many levels, for this many pixels from the ground.
SPECKLE, REACH = 12, 16
VOTE = 5  # so a pixel there goes with most of a square of this side


class Border(NamedTuple):
    value: float
    zone: np.ndarray  # [h, w]: where it may be, on the scene's small copy
    lossy: bool
    doubtful: bool  # might it be snow, or a photo's background?

    def among(self, raster: Raster, zone: np.ndarray) -> np.ndarray:
        """[H, W]: its pixels. Black is border anywhere, but a white roof in the middle is not."""
        found = _near(raster, self.value, 0) & (zone | (self.value == 0))
        if self.lossy:
            near = _near(raster, self.value, SPECKLE).astype(np.float32)
            found |= zone & (ndimage.uniform_filter(near, VOTE) > 0.5)
        return found

    def within(self, source: RasterFile, window: Window) -> np.ndarray:
        """The same for a window of the file. It reads a margin, so that the windows agree."""
        (top, bottom), (left, right) = window.toranges()
        height, width = source.file.shape
        rows = np.arange(max(0, top - VOTE), min(height, bottom + VOTE))
        columns = np.arange(max(0, left - VOTE), min(width, right + VOTE))
        raster = source.read(Window(columns[0], rows[0], len(columns), len(rows)))
        found = self.among(raster, self.zone_at(rows[:, None], columns, (height, width)))
        return found[top - rows[0] : bottom - rows[0], left - columns[0] : right - columns[0]]

    def zone_at(self, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """`zone` for pixels of the scene itself, which has this shape."""
        return self.zone[rows * self.zone.shape[0] // shape[0], columns * self.zone.shape[1] // shape[1]]


def find_border(source: RasterFile, overview: Raster, placed: bool, guess: bool) -> Border | None:
    """The speckled border of a lossy file's no-data value, or else with `guess` one that no tag names."""
    compression = source.structure.get("COMPRESSION", source.file.driver)
    lossy = not overview.deep and ("JPEG" in compression or compression == "WEBP")
    step = source.file.width / overview.values.shape[2]
    margin = ceil(REACH / step) + 1 if lossy else ceil(step > 1)

    def border(value: float, flat: np.ndarray, doubtful: bool) -> Border:
        parts = ndimage.label(flat)[0]
        outer = flat & np.isin(parts, edge(parts))
        return Border(value, ndimage.maximum_filter(outer, 2 * margin + 1), lossy, doubtful)

    if lossy and source.nodata is not None and edge(flat := _near(overview, source.nodata, UNSEEN)).any():
        return border(source.nodata, flat, doubtful=False)
    is_photo = not (placed or overview.deep)  # in which the sky may be white, or the night black
    whites = [] if overview.values.dtype.kind != "u" else [full_scale(overview.values)]
    for value in [0, *whites] if guess else []:
        flat = _near(overview, value, UNSEEN if lossy else 0) & overview.complete
        corners = np.count_nonzero(flat[[0, 0, -1, -1], [0, -1, 0, -1]])
        needed = 4 if is_photo else 1 if value else 0
        rest = overview.complete & ~flat
        if edge(flat).mean() > LEAST and corners >= needed and not overview.is_drawing(rest):
            return border(value, flat, doubtful=is_photo or value != 0)
    return None


def _near(raster: Raster, value: float, levels: int) -> np.ndarray:
    """[H, W]: the pixels that are within `levels` of `value` in every band."""
    return np.all((raster.values >= value - levels) & (raster.values <= value + levels), axis=0)
