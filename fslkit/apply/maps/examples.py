"""A file of labelled points or polygons -> examples, still in the file's own coordinates."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from fslkit.apply.maps.layers import SUFFIXES, check_text, read_features
from fslkit.apply.spreadsheet import folded, read_sheet
from fslkit.errors import FslkitError, check_name

MOST = 20_000  # examples
TABLES, LAYERS = (".csv", ".tsv", ".txt"), (*SUFFIXES, ".zip")
LABELS = ("label", "class", "class_name", "classname", "category", "cover", "landcover", "land_cover")
COUNTERS = ("id", "fid", "objectid")  # columns that programs add by themselves
DEGREES, PIXELS, SCENE = "EPSG:4326", "pixels", "scene"
# The headings of a table's coordinates, and the system that they stand for. "" is the scene's own.
ACROSS = {"x": "", "easting": "", "longitude": DEGREES, "lon": DEGREES, "long": DEGREES, "lng": DEGREES}
ACROSS |= {"column": PIXELS, "col": PIXELS}
DOWN = {"y": "", "northing": "", "latitude": DEGREES, "lat": DEGREES, "row": PIXELS}


class Example(NamedTuple):
    place: str  # such as "points.csv, line 7", to start a message with
    label: str  # "" if it has none
    shape: shapely.Geometry | None


class Annotations(NamedTuple):
    name: str
    items: list[Example]
    crs: str  # "" if the file does not say, or PIXELS


def read_examples(
    source: str | Path | Iterable[Sequence[Any]], label: str, layer: str, encoding: str = ""
) -> Annotations:
    """From a file, or from (x, y, label) triples. `label` and `layer` choose a column and a layer by name."""
    if not isinstance(source, str | Path):
        return _from_triples(source)
    path = Path(source).expanduser()
    if not path.is_file():
        raise FslkitError(f"The examples {path} are not a file. Check the path.")
    if path.suffix.lower() in TABLES:
        return _from_table(path, label)
    if path.suffix.lower() not in LAYERS:
        raise FslkitError(
            f"{path} is not a file of examples. Those come after the scene, "
            "as .geojson, .gpkg, .shp, .kml or .csv. "
            "In QGIS, right-click the layer: Export > Save Features As."
        )
    return _from_layer(path, label, layer, encoding)


def _from_triples(triples: Iterable[Sequence[Any]]) -> Annotations:
    try:
        items = [
            Example(f"Example {number}", _text(label), shapely.Point(float(x), float(y)))
            for number, (x, y, label) in enumerate(triples, 1)
        ]
    except (TypeError, ValueError) as error:
        raise FslkitError("examples must be a file's path, or a list of (x, y, label).") from error
    return Annotations("The list", items, "")


def _from_table(path: Path, label: str) -> Annotations:
    coordinates = {"x": list(ACROSS), "y": list(DOWN)}
    headings = read_sheet(path, coordinates).headings
    if ACROSS[headings["x"]] != DOWN[headings["y"]]:
        raise FslkitError(f"In {path}, {headings['x']} and {headings['y']} are not a pair. Rename one.")
    sheets = []
    for heading in [label] if label else LABELS:
        with suppress(FslkitError):  # it has no such column
            sheets.append(read_sheet(path, coordinates | {"label": [heading]}))
    if label and not sheets:
        raise FslkitError(f"{path} needs exactly one column that is headed {label}. Check --label.")
    if not sheets or any(sheet.rows != sheets[0].rows for sheet in sheets):
        raise FslkitError(f"Which column of {path} has the classes? Give its heading with --label.")
    sheet = sheets[0]
    places = zip(sheet.rows, sheet.numbers("x"), sheet.numbers("y"))
    items = [Example(row.place, _text(row.cells["label"]), shapely.Point(x, y)) for row, x, y in places]
    return Annotations(str(path), items, ACROSS[headings["x"]])


def _from_layer(path: Path, label: str, layer: str, encoding: str) -> Annotations:
    features, crs = read_features(path, layer, encoding, MOST + 1)
    if not features:
        raise FslkitError(f"{path} is empty. In QGIS, choose Layer > Save Layer Edits after adding points.")
    names = dict.fromkeys(name for feature in features for name in feature.cells)
    columns = {name: [_text(feature.cells.get(name)) for feature in features] for name in names}
    if not label.isascii():
        check_text(path, names, encoding)
    labels = columns[_label_column(path, columns, label)]
    check_text(path, labels, encoding)  # what the other columns hold does not matter
    return Annotations(
        str(path), [Example(one.place, text, one.shape) for one, text in zip(features, labels)], crs
    )


def _label_column(path: Path, columns: dict[str, list[str]], given: str) -> str:
    """The one that is named like a label, or else the only one that was filled in, if its values repeat."""
    if not columns:
        raise FslkitError(
            f"{path} has no columns. Add one named class, or bring a Shapefile's .dbf file too."
        )
    if given:
        given = {folded(name): name for name in columns}.get(folded(given), given)
        check_name("label column", given, columns)
        return given
    filled = [name for name, values in columns.items() if any(values) and folded(name) not in COUNTERS]
    named = [name for name in filled if folded(name) in LABELS]
    if len(named) == 1:
        return named[0]
    if len(filled) == 1 and len(set(columns[filled[0]])) < len(columns[filled[0]]):
        return filled[0]
    choices = [
        f"  {name}: {', '.join([*filter(None, dict.fromkeys(values))][:4]) or '(empty)'}"
        for name, values in columns.items()
    ]
    question = f"Which column of {path} has the classes? Give one with --label. They begin:"
    raise FslkitError("\n".join([question, *choices]))


def _text(value: Any) -> str:
    """A cell as a label, on one line. A column of whole numbers comes as floats if it has a gap."""
    if value is None or (isinstance(value, float) and value != value):
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return re.sub(r"[\s\x00-\x1f]+", " ", text).strip()  # GDAL's XML cannot hold control characters
