"""A GeoJSON, GeoPackage, Shapefile or KML file, zipped or not -> its shapes and their columns."""

import codecs
import glob
import re
import shutil
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pyogrio
import shapely

from fslkit.errors import FslkitError, check_name
from fslkit.storage import cache_dir, scratch_folder

KML = (".kml", ".kmz")
SUFFIXES = (".geojson", ".json", ".gpkg", ".shp", *KML)
# The columns that GDAL gives every placemark, apart from its name and description
KML_OWN = "id timestamp begin end altitudeMode tessellate extrude visibility drawOrder icon snippet"
BYTES = "ISO-8859-1"  # the encoding that gives each byte a letter, and so loses nothing
USUAL = {"cp1252": "Western Europe", "cp1251": "Cyrillic", "gbk": "Chinese", "cp932": "Japanese"}
BROKEN = (
    RuntimeError,
    shapely.errors.GEOSException,
    zipfile.BadZipFile,
    zlib.error,
)  # pyogrio raises the first


class Feature(NamedTuple):
    place: str  # such as "fields.gpkg, feature 7", to start a message with
    cells: dict[str, Any]
    shape: shapely.Geometry | None


class Layer(NamedTuple):
    file: str  # as GDAL knows it
    name: str
    code_page: str  # what a Shapefile's .cpg file says

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.file).suffix.lower()


def read_features(path: Path, layer: str, encoding: str, most: int) -> tuple[list[Feature], str]:
    """Up to `most` features of each chosen layer, and their coordinate system, or "" if there is none."""
    try:
        quiet = warnings.catch_warnings(action="ignore")  # about heights and measures, which are left out
        with quiet, _plainly_named(path.absolute()) as file:
            chosen = _choose(path, _layers(file), layer)
            places = [f"{path}, {one.name}" if len(chosen) > 1 else str(path) for one in chosen]
            parts = [_read(place, one, encoding, most) for place, one in zip(places, chosen)]
    except UnicodeError as error:
        raise _unknown_encoding(path, getattr(error, "object", b"")) from error
    except BROKEN as error:
        advice = "Save the layer again."
        if path.suffix.lower() in (".shp", ".zip"):
            advice = "A Shapefile needs its .shx, .dbf and .prj files beside it."
        raise FslkitError(f"Cannot read points or polygons from {path}. {advice}") from error
    return [feature for features, _ in parts for feature in features], parts[0][1]


def check_text(path: Path, texts: Iterable[str], encoding: str) -> None:
    """Refuse cells or headings that still hold bytes which were no text in the encoding that was used."""
    for text in texts:
        if re.search("[\udc80-\udcff]", text):
            raise _unknown_encoding(path, text.encode(encoding or "utf-8", "surrogateescape"))


def _unknown_encoding(path: Path, text: bytes) -> FslkitError:
    if path.suffix.lower() not in (".shp", ".zip"):
        return FslkitError(f"The text in {path} is not in the encoding UTF-8. Save it again in that.")
    readings = [f"  {name} ({use}): {text.decode(name, 'replace')}" for name, use in USUAL.items()]
    question = (
        f"In which encoding is the text of {path}? Give it with --encoding. In some usual ones, it has:"
    )
    return FslkitError("\n".join([question, *readings]))


@contextmanager
def _plainly_named(path: Path) -> Iterator[Path]:
    """pyogrio reads a path as an address, in which some marks have a meaning. With those, it gets a copy."""
    if not set(str(path)) & set("!;?#"):
        yield path
        return
    with scratch_folder(cache_dir()) as scratch:
        for part in path.parent.glob(f"{glob.escape(path.stem)}.*"):
            if part == path or part.suffix.lower() in (".shx", ".dbf", ".prj", ".cpg", ".gpkg-wal"):
                shutil.copyfile(part, scratch / f"examples{part.suffix}")
        yield scratch / f"examples{path.suffix}"


def _layers(path: Path) -> list[Layer]:
    """Those that have shapes. GDAL looks into no folder of a zip by itself."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            names = [name for name in zipped.namelist() if not PurePosixPath(name).name.startswith(".")]
            pages = {name[:-4]: zipped.read(name) for name in names if name.lower().endswith(".cpg")}
        shapefiles = [name for name in names if name.lower().endswith(".shp")]
        members = shapefiles or [name for name in names if name.lower().endswith(SUFFIXES)]
        files = {f"/vsizip/{path.as_posix()}/{name}": pages.get(name[:-4], b"") for name in members}
    else:
        beside = [one for one in (path.with_suffix(".cpg"), path.with_suffix(".CPG")) if one.is_file()]
        files = {str(path): beside[0].read_bytes() if beside else b""}
    return [
        Layer(file, name, page.decode(BYTES))
        for file, page in files.items()
        for name, geometry in pyogrio.list_layers(file)
        if geometry
    ]


def _choose(path: Path, layers: list[Layer], name: str) -> list[Layer]:
    names = [layer.name for layer in layers]
    if not layers:
        raise FslkitError(f"{path} has no layer of points or polygons.")
    if name:
        check_name("layer", name, names)
        layers = [layer for layer in layers if layer.name == name]
    if len(layers) == 1 or all(layer.suffix in KML for layer in layers):  # whose layers are only folders
        return layers
    if name:
        raise FslkitError(f"{path} has several layers named {name}. Unpack it, and give one of them.")
    raise FslkitError(f"Which layer of {path} has the examples? Give one with --layer: {', '.join(names)}.")


def _read(place: str, layer: Layer, encoding: str, most: int) -> tuple[list[Feature], str]:
    codec = _codec(layer, encoding)
    facts, numbers, shapes, values = pyogrio.raw.read(
        layer.file,
        layer=layer.name,
        encoding=BYTES if codec else None,
        force_2d=True,
        return_fids=True,
        max_features=most,
    )

    def decoded(value: Any) -> Any:
        if codec and isinstance(value, str):  # bytes that are no text are kept, for `check_text`
            return value.encode(BYTES).decode(codec, "surrogateescape")
        return value

    idle = KML_OWN.lower().split() if layer.suffix in KML else []
    columns = {
        decoded(name): column for name, column in zip(facts["fields"], values) if name.lower() not in idle
    }
    features = [
        Feature(f"{place}, feature {number}", {name: decoded(one[n]) for name, one in columns.items()}, shape)
        for n, (number, shape) in enumerate(zip(numbers, shapely.from_wkb(shapes)))
    ]
    crs = facts["crs"] or ""
    return features, "" if '["Undefined' in crs else crs  # a GeoPackage's way to have none


def _codec(layer: Layer, given: str) -> str:
    """The encoding of a Shapefile's text, or "" where GDAL knows it. It takes any other for Latin-1."""
    if layer.suffix != ".shp":
        return ""
    if given:
        try:
            b"?".decode(given, "replace")
        except (LookupError, ValueError) as error:
            raise FslkitError(f"{given!r} is not an encoding. Give one such as cp1252 or gbk.") from error
        return given
    if pyogrio.read_info(layer.file, layer=layer.name)["encoding"] == "UTF-8":
        return ""
    with suppress(LookupError):
        return codecs.lookup("cp" + re.sub(r"\D", "", layer.code_page)).name  # as in "ANSI 1252"
    return "utf-8"
