"""The map, and the files that go beside it."""

import csv
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.io import DatasetWriter
from rasterio.transform import xy
from rasterio.warp import transform
from rasterio.windows import Window

from fslkit.apply.maps.scene import BLOCK, Scene
from fslkit.apply.spreadsheet import ENCODING, as_text
from fslkit.errors import FslkitError
from fslkit.storage.outputs import check_apart, check_outputs, writing_all

MAKER = "fslkit map"
COLUMNS = ["value", "class", "pixels", "percent", "hectares"]
Block = tuple[Window, np.ndarray, np.ndarray]  # its place, and its classes and confidences [H, W] as uint8


class Files(NamedTuple):
    map: Path
    names: Path  # GDAL keeps the names of a GeoTIFF's classes beside it
    confidence: Path
    preview: Path
    areas: Path


class Area(NamedTuple):
    value: int  # in the map
    name: str
    pixels: int
    percent: float  # of the pixels that hold data
    hectares: float | None  # None for a scene that has no place on the Earth


def check_files(out: Path, inputs: Iterable[Path], force: bool) -> Files:
    """The files of the map `out`, if they may be written."""
    if out.suffix.lower() not in (".tif", ".tiff"):
        raise FslkitError(f"The map is a GeoTIFF, so --out needs a name such as map.tif, not {out}.")
    beside = [out.with_name(f"{out.stem}-{end}") for end in ("confidence.tif", "preview.png", "areas.csv")]
    files = Files(out, Path(f"{out}.aux.xml"), *beside)
    check_apart(files, inputs)
    check_outputs(files, force)
    return files


def write_map(
    files: Files, scene: Scene, classes: list[str], blocks: Iterable[Block], force: bool
) -> list[Area]:
    """Nothing takes its place until all is written."""
    from fslkit.viz.maps import class_colours, map_preview

    colours, counts, ground = class_colours(classes), np.zeros(256, int), np.zeros(256)
    # The map moves first, since a program that has it open may prevent that.
    with writing_all(files, files.map.parent, force) as temporaries:
        new = Files(*temporaries)
        with (
            _create(new.map, scene, "classes") as values,
            _create(new.confidence, scene, "confidence") as sure,
        ):
            values.write_colormap(1, {0: (0, 0, 0, 0), **dict(enumerate(colours, 1))})
            values.update_tags(1, **{f"CLASS_{value}": name for value, name in enumerate(classes, 1)})
            sure.units = ["percent"]
            for window, labels, confidence in blocks:
                values.write(labels, 1, window=window)
                sure.write(confidence, 1, window=window)
                by_row = np.stack([np.bincount(row, minlength=256) for row in labels])
                counts += by_row.sum(0)
                ground += square_metres(scene, window) @ by_row
            for file in (values, sure):  # smaller copies, from which QGIS draws a large map quickly
                file.build_overviews([step for step in (4, 16, 64) if max(file.shape) > step * BLOCK])
            small = values.read(1, out_shape=scene.overview.size[::-1])
        areas = _areas(classes, counts[1:].tolist(), ground[1:].tolist())
        _write_names(new.names, classes, colours)
        _write_areas(new.areas, areas)
        legend = [f"{area.value}  {area.name}, {area.percent:.1f}%" for area in areas]
        with warnings.catch_warnings(action="ignore"):  # about letters that none of the machine's fonts has
            preview = map_preview(scene.overview, small, legend, colours)
            preview.savefig(new.preview, metadata={"Software": MAKER})
    for stale in (f"{files.map}.ovr", f"{files.confidence}.ovr", f"{files.confidence}.aux.xml"):
        Path(stale).unlink(missing_ok=True)  # QGIS's pyramids and statistics of the map that was replaced
    return areas


def square_metres(scene: Scene, window: Window) -> np.ndarray:
    """[H]: the ground that a pixel covers in each row of a block, or NaN if that is unknown.

    The grid's own figure is used where it is within 1% of the truth, as in UTM. In Web Mercator it is not.
    """
    unknown = np.full(window.height, np.nan)
    if not (scene.crs and (scene.crs.is_projected or scene.crs.is_geographic)):
        return unknown
    grid, rows = scene.file.transform, np.arange(*window.toranges()[0])
    columns = np.full_like(rows, window.col_off + window.width // 2)
    xs, ys = xy(grid, np.r_[rows, rows, rows + 1], np.r_[columns, columns + 1, columns], offset="ul")
    try:  # to metres from the Earth's centre
        in_space = np.transpose(transform(scene.crs, "EPSG:4978", xs, ys, np.zeros(len(xs))))
    except CPLE_BaseError:  # it is of another planet, or reaches past this one's edge
        return unknown
    corner, right, below = in_space.reshape(3, -1, 3)
    true = np.linalg.norm(np.cross(right - corner, below - corner), axis=1)
    if scene.crs.is_geographic:
        return true
    nominal = abs(grid.determinant) * scene.crs.linear_units_factor[1] ** 2
    return np.where(np.isclose(nominal, true, rtol=0.01, atol=0), nominal, true)


def _areas(classes: list[str], counts: list[int], ground: list[float]) -> list[Area]:
    return [
        Area(
            value, name, pixels, 100 * pixels / sum(counts), square / 10_000 if np.isfinite(square) else None
        )
        for value, (name, pixels, square) in enumerate(zip(classes, counts, ground), 1)
    ]


def _create(path: Path, scene: Scene, kind: str) -> DatasetWriter:
    place = {"crs": scene.crs, "transform": scene.file.transform} if scene.placed else {}
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "compress": "deflate", "zlevel": 3}
    shape = {"width": scene.width, "height": scene.height, "count": 1, "dtype": "uint8", "nodata": 0}
    file = rasterio.open(
        path.absolute(), "w+", driver="GTiff", bigtiff="if_safer", **shape, **place, **layout
    )
    file.update_tags(TIFFTAG_SOFTWARE=MAKER)
    file.descriptions = [kind]
    return file


def _write_names(path: Path, classes: list[str], colours: list[tuple[int, int, int]]) -> None:
    """rasterio has no call for names. The colours are repeated, since a TIFF's own table has 256 entries."""
    root = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    names, table = ElementTree.SubElement(band, "CategoryNames"), ElementTree.SubElement(band, "ColorTable")
    entries = [("no data", (0, 0, 0, 0)), *((name, (*colour, 255)) for name, colour in zip(classes, colours))]
    for name, colour in entries:
        ElementTree.SubElement(names, "Category").text = name
        ElementTree.SubElement(table, "Entry", {f"c{n}": str(level) for n, level in enumerate(colour, 1)})
    ElementTree.ElementTree(root).write(path, encoding="utf-8")


def _write_areas(path: Path, areas: list[Area]) -> None:
    with path.open("w", encoding=ENCODING, newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(COLUMNS)
        for value, name, pixels, percent, hectares in areas:
            size = "" if hectares is None else f"{hectares:.4f}"
            writer.writerow([value, as_text(name), pixels, f"{percent:.2f}", size])
