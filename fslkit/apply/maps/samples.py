"""Examples -> the pixels of the scene that the labeller learns from."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import shapely
from rasterio._err import CPLE_BaseError, CPLE_NotSupportedError
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.warp import transform
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fslkit.apply.maps.examples import DEGREES, MOST, PIXELS, SCENE, Annotations, Example
from fslkit.apply.maps.overlaps import Overlap, find_overlaps, footprint, lost_areas
from fslkit.apply.maps.scene import NONE, Scene
from fslkit.apply.spreadsheet import folded
from fslkit.errors import FslkitError

EACH = 100  # the most pixels that are taken from one polygon or line
MOST_CLASSES = 255


@dataclass(frozen=True)
class Samples:
    classes: list[str]
    rows: np.ndarray  # [N], as are the next three
    columns: np.ndarray
    labels: np.ndarray  # indices into `classes`
    groups: np.ndarray  # which example each is from. Examples of one class that touch count as one.
    bands: np.ndarray  # [N, B]
    left_out: list[str]  # a sentence for each example that is of no use
    overlaps: list[str] = field(default_factory=list)  # and one for each two that claim the same pixels

    @property
    def members(self) -> list[np.ndarray]:
        """Each class's groups."""
        return [np.unique(self.groups[self.labels == label]) for label in range(len(self.classes))]


def take_samples(scene: Scene, examples: Annotations, crs: str) -> Samples:
    """`crs` is the examples' coordinate system, where their file does not say, or is wrong."""
    items, left_out = _usable(examples)
    classes = _classes(examples.name, [item.label for item in items])
    labels = np.array([classes.index(item.label) for item in items])
    shapes = _on_pixels(scene, np.array([item.shape for item in items]), crs or examples.crs)
    most = min(EACH, MOST // len(items))
    whole = [_pixels(scene, shape, most) for shape in shapes]
    if not any(map(len, whole)):
        raise _all_outside(scene, items[0], crs or examples.crs)
    _check_spread(scene, np.concatenate(whole))

    footprints = np.array([footprint(shape) if len(own) else None for shape, own in zip(shapes, whole)])
    overlaps, pixels = find_overlaps(footprints, labels), list(whole)
    for index, area in lost_areas(footprints, overlaps).items():
        pixels[index] = _pixels(scene, shapes[index], most, without=area)
    owners = np.arange(len(items)).repeat([len(some) for some in pixels])
    columns, rows = np.concatenate(pixels).T
    bands, valid = scene.bands_at(rows, columns)
    for index in np.setdiff1d(np.arange(len(items)), owners[valid]):
        if len(pixels[index]):
            _check_border(scene, items[index], pixels[index])
            problem = "is on no data"
        else:
            problem = (
                "shares all its pixels with another class" if len(whole[index]) else "is outside the scene"
            )
        left_out.append(f"{_describe(items[index])} {problem}.")
    kept = owners[valid]
    if lost := [name for index, name in enumerate(classes) if index not in labels[kept]]:
        problem = (
            f"No example is left of {', '.join(lost)}. Add one that is on the scene, or remove the class."
        )
        raise FslkitError("\n".join([problem, *shortened(left_out)]))
    groups = _groups(shapes, labels)[kept]
    notes = [_about(overlap, items) for overlap in overlaps]
    return Samples(classes, rows[valid], columns[valid], labels[kept], groups, bands[valid], left_out, notes)


def shortened(lines: list[str]) -> list[str]:
    return lines if len(lines) <= 21 else [*lines[:20], f"So it is with {len(lines) - 20} more."]


def _check_spread(scene: Scene, pixels: np.ndarray) -> None:
    if np.ptp(pixels, axis=0).max() < min(10, scene.width / 20) and len(pixels) > 1:
        raise FslkitError(
            f"All the examples fall on one spot of {scene.path}. If they are in degrees, "
            "the scene needs coordinates too: export it from QGIS as a GeoTIFF."
        )


def _check_border(scene: Scene, item: Example, pixels: np.ndarray) -> None:
    """An example on what only seemed a border may show that it is ground."""
    border = scene.border
    if border and border.doubtful and border.zone_at(pixels[:, 1], pixels[:, 0], scene.file.shape).all():
        raise FslkitError(
            f"{_describe(item)} is on what looks like a border of {scene.path}, "
            f"of the value {border.value:g}. "
            f"If that is to be mapped, as snow is, give --nodata {NONE}. If not, remove the example."
        )


def _about(overlap: Overlap, items: list[Example]) -> str:
    inner, outer = items[overlap.inner], items[overlap.outer]
    if overlap.inner_wins:
        return f"{_describe(inner)} lies in {_describe(outer)}. What they share teaches only {inner.label}."
    return f"{_describe(inner)} overlaps {_describe(outer)}. What they share teaches neither."


def _usable(examples: Annotations) -> tuple[list[Example], list[str]]:
    """An example for each part of each shape, and a sentence for each that lacks a label or a shape."""
    items, left_out = [], []
    for item in examples.items:
        if item.shape is None or item.shape.is_empty:
            left_out.append(f"{item.place} has no point or polygon.")
        elif not item.label:
            left_out.append(f"{_describe(item)} has no label.")
        else:
            label = unicodedata.normalize("NFC", item.label)
            parts = shapely.get_parts(shapely.get_parts(item.shape))  # a collection may hold multipolygons
            items += [Example(item.place, label, part) for part in parts if not part.is_empty]
    if max(len(items), len(examples.items)) > MOST:
        raise FslkitError(f"{examples.name} has over {MOST:,} examples. Keep some dozens of each class.")
    return items, left_out


def _classes(name: str, labels: list[str]) -> list[str]:
    """In sorted order, and by value if all are whole numbers."""
    classes = sorted(set(labels))
    if not 2 <= len(classes) <= MOST_CLASSES:
        found = f"only the class {classes[0]}" if len(classes) == 1 else f"{len(classes)} classes"
        raise FslkitError(f"{name} has {found}, and a map takes 2 to {MOST_CLASSES}. Is --label right?")
    spellings = Counter(map(folded, classes))
    if alike := [repr(label) for label in classes if spellings[folded(label)] > 1]:
        raise FslkitError(f"{name} has the labels {' and '.join(alike)}. Spell each class in one way.")
    are_numbers = all(label.removeprefix("-").isdecimal() for label in classes)
    return sorted(classes, key=int) if are_numbers else classes


def _on_pixels(scene: Scene, shapes: np.ndarray, crs: str) -> np.ndarray:
    """The shapes with the scene's columns as x, and its rows as y."""
    if crs == PIXELS:
        return shapes
    if not scene.placed:
        if np.median(shapely.get_coordinates(shapes)[:, 1]) >= 0:
            return shapes
        if scene.turned:
            raise FslkitError(
                f"QGIS ignores that {scene.path} is turned. Save it upright, and mark that copy."
            )
        return shapely.transform(shapes, lambda xy: xy * (1, -1))  # QGIS hangs a plain picture below y = 0
    try:
        source = CRS.from_user_input(int(crs) if crs.isdecimal() else crs) if crs and crs != SCENE else None
    except (CRSError, ValueError) as error:
        raise FslkitError(f"{crs!r} is not a coordinate system. Give --crs one such as {DEGREES}.") from error
    if source and scene.crs and source != scene.crs:
        shapes = shapely.transform(shapes, lambda xy: _reprojected(xy, source, scene.crs))
    inverse = np.reshape(tuple(~scene.file.transform), (3, 3))[:2]
    return shapely.transform(shapes, lambda xy: xy @ inverse[:, :2].T + inverse[:, 2])


def _reprojected(xy: np.ndarray, source: CRS, target: CRS) -> np.ndarray:
    """[N, 2] -> [N, 2]. A place that `target` does not reach ends up far outside any scene."""
    try:
        return np.nan_to_num(
            np.transpose(transform(source, target, *xy.T)), nan=1e15, posinf=1e15, neginf=1e15
        )
    except CPLE_NotSupportedError as error:
        raise FslkitError(
            f"The examples' coordinate system, {_name(source)}, cannot be converted to the scene's, "
            f"{_name(target)}. If the two are really the same, give --crs {SCENE}. "
            "Otherwise assign the scene its true one, with Raster > Projections > Assign Projection in QGIS."
        ) from error
    except CPLE_BaseError:  # one such place fails them all
        if len(xy) == 1:
            return np.full((1, 2), 1e15)
        return np.concatenate([_reprojected(half, source, target) for half in np.array_split(xy, 2)])


def _pixels(
    scene: Scene, shape: shapely.Geometry, most: int, without: shapely.Geometry | None = None
) -> np.ndarray:
    """[N, 2]: the column and row of up to `most` pixels of the shape on the scene, outside `without`."""
    size = np.array([scene.width, scene.height])
    if isinstance(shape, shapely.Polygon):
        low, high = np.reshape(shape.bounds, (2, 2)).clip(0, size)
        lattice = np.floor(np.random.RandomState(0).uniform(low, high, (40 * most, 2))) + 0.5
        places = lattice[shapely.contains_xy(shape, *lattice.T)]
        if not len(places):  # it is thinner than a pixel, or elsewhere
            places = shapely.get_coordinates(shape.point_on_surface())
    elif isinstance(shape, shapely.LineString):
        steps = np.random.RandomState(0).rand(10 * most)
        places = shapely.get_coordinates(shapely.line_interpolate_point(shape, steps, normalized=True))
    else:
        places = shapely.get_coordinates(shape)
    places = places[((places >= 0) & (places < size)).all(1)].astype(int)
    if without is not None:
        places = places[~shapely.intersects_xy(without, *(places + 0.5).T)]
    _, firsts = np.unique(places, axis=0, return_index=True)
    return places[np.sort(firsts)[:most]]


def _groups(shapes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A number for each shape, which it shares with those of its class that it touches."""
    one, other = shapely.STRtree(shapes).query(shapes, "intersects")
    alike = labels[one] == labels[other]
    touching = coo_array((np.ones(alike.sum()), (one[alike], other[alike])), (len(shapes), len(shapes)))
    return connected_components(touching, directed=False)[1]


def _describe(item: Example) -> str:
    x, y = shapely.get_coordinates(item.shape)[0]
    return f"{item.place} ({item.label or 'no class'}, at {x:.9g}, {y:.9g})"


def _name(crs: CRS | str) -> str:
    """Its code, or else the name with which its page of text begins."""
    named = re.match(r'\w+\["([^"]*)"', str(crs))
    return repr(named[1]) if named else str(crs)


def _all_outside(scene: Scene, first: Example, crs: str) -> FslkitError:
    left, bottom, right, top = scene.file.bounds
    span = f"x from {left:.9g} to {right:.9g}, and y from {min(bottom, top):.9g} to {max(bottom, top):.9g}"
    if not scene.placed:
        advice = (
            "It has no coordinates but its pixels. Export it from QGIS as a GeoTIFF, or mark it as it is."
        )
    elif not scene.crs:
        advice = "It does not say in which coordinate system. Assign one, or save the examples in the same."
    else:
        own, theirs = _name(scene.crs), _name(crs or "the same")
        advice = (
            f"That is in {own}, and the examples were read in {theirs}. If that is wrong, "
            f"give --crs, such as {DEGREES} for longitude and latitude, or {PIXELS}. Are x and y swapped?"
        )
    return FslkitError(
        f"Every example is outside the scene, such as {_describe(first)}. {scene.path} has {span}. {advice}"
    )
