"""The command that maps a scene."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fslkit.cli import options
from fslkit.errors import check_name

if TYPE_CHECKING:
    from fslkit.apply.maps.job import SceneMap


def map_scene(
    scene: Annotated[Path, Argument(metavar="SCENE", help="A GeoTIFF, or a plain picture.")],
    examples: Annotated[
        Path,
        Argument(
            metavar="EXAMPLES", help="Labelled points or polygons: .geojson, .gpkg, .shp, .kml or .csv."
        ),
    ],
    out: Annotated[Path, Option(metavar="MAP.tif", help="The map. Its other files go beside it.")],
    label: Annotated[str, Option(metavar="COLUMN", help="The column that has the classes.")] = "",
    layer: Annotated[str, Option(metavar="NAME", help="Which layer of a GeoPackage.")] = "",
    crs: Annotated[str, Option(help="The examples' coordinates, such as EPSG:4326, pixels or scene.")] = "",
    encoding: Annotated[str, Option(metavar="NAME", help="A Shapefile's, such as cp1252 or gbk.")] = "",
    nodata: Annotated[str, Option(metavar="VALUE", help="The scene's value for no data, or none.")] = "",
    detail: Annotated[float, Option(help="0.25 to 4. Twice the detail takes four times as long.")] = 1.0,
    bands: options.Bands = "",
    limits: options.Range = "",
    changes: options.Changes = None,
    force: options.Force = False,
) -> None:
    """Map a scene's land cover from a few labelled points or polygons."""
    settings, reading = options.settings(changes), options.reading(bands, limits)

    from fslkit.apply.maps import job

    for name in settings:
        check_name("setting", name, job.SETTINGS)
    given: dict[str, Any] = {
        "label": label,
        "layer": layer,
        "crs": crs,
        "encoding": encoding,
        "nodata": nodata,
    }
    _report(job.map_scene(scene, examples, out, detail=detail, force=force, **(given | reading | settings)))


def _report(result: "SceneMap") -> None:
    width = max(len(name) for name in [*result.classes, "class"])
    print(f"\nvalue  {'class':<{width}}  {'pixels':>13}   share  {'hectares':>13}  held out")
    for area in result.areas:
        hectares = "-" if area.hectares is None else f"{area.hectares:,.2f}"
        recall = f"{result.held_out.recall[area.name]:.0%}" if result.held_out else "-"
        size = f"{area.pixels:>13,}  {area.percent:>5.1f}%  {hectares:>13}"
        print(f"{area.value:>5}  {area.name:<{width}}  {size}  {recall:>8}")
    first, *beside = result.files
    print(f"Wrote {first}, and beside it {', '.join(path.name for path in beside)}.")
