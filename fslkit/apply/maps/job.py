"""`fslkit map` in Python. Every input is checked before torch is loaded, so a mistake is told at once."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import rasterio

from fslkit.apply.maps.examples import read_examples
from fslkit.apply.maps.outputs import Area, Files, check_files
from fslkit.apply.maps.samples import shortened, take_samples
from fslkit.apply.maps.scene import open_scene
from fslkit.data.notes import say
from fslkit.data.reading.images import Reader
from fslkit.errors import FslkitError, check_type
from fslkit.settings import convert, override

if TYPE_CHECKING:
    from fslkit.apply.maps.labeller import HeldOut

SETTINGS = {"backbone": "dinov2", "size": 224, "weights": ""}  # `size` is a window's, as the backbone sees it


@dataclass(frozen=True)
class SceneMap:
    files: Files
    classes: list[str]  # the map's value 1 is the first of these, and 0 is no data
    areas: list[Area]
    held_out: "HeldOut | None"
    left_out: list[str]  # a sentence for each example that was of no use
    overlaps: list[str]  # and one for each two of different classes that claim the same pixels

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The whole map, and its confidences in percent: [H, W] each."""
        quiet = warnings.catch_warnings(action="ignore")  # about a picture that has no place on the Earth
        with quiet, rasterio.open(self.files.map) as values, rasterio.open(self.files.confidence) as percent:
            return values.read(1), percent.read(1)


def map_scene(
    scene: str | Path,
    examples: str | Path | Iterable[Sequence[Any]],
    out: str | Path,
    *,
    label: str = "",
    layer: str = "",
    crs: str = "",
    encoding: str = "",
    nodata: float | str = "",
    bands: Sequence[int] = (),
    limits: Sequence[float] = (),
    detail: float = 1.0,
    force: bool = False,
    **changes: Any,
) -> SceneMap:
    """Give every pixel of `scene` a class, and write the GeoTIFF `out` with its companions.

    `examples` is a file of labelled points or polygons, or a list of (x, y, label). The other arguments are
    the options of `fslkit map`, with `limits` for --range, and `changes` for --set.
    """
    check_type("scene", scene, (str, Path), "a file's path")
    check_type("out", out, (str, Path), "a file's path")
    settings, detail = override(SETTINGS, changes), convert("detail", detail, 1.0)
    if not 0.25 <= detail <= 4:
        raise FslkitError(f"detail must be from 0.25 to 4, not {detail:g}.")
    marked = read_examples(examples, label, layer, encoding)
    with open_scene(Path(scene).expanduser(), Reader(tuple(bands), tuple(limits)), str(nodata)) as opened:
        samples = take_samples(opened, marked, str(crs or ""))
        inputs = [
            Path(one) for one in (scene, examples, settings["weights"]) if isinstance(one, str | Path) and one
        ]
        files = check_files(Path(out).expanduser(), inputs, force)
        if samples.left_out:
            say("\n  ".join(["These examples are left out:", *shortened(samples.left_out)]))
        if samples.overlaps:
            say("\n  ".join(["Examples of different classes overlap:", *shortened(samples.overlaps)]))

        from fslkit.apply.maps.mapping import make_map

        held_out, areas = make_map(opened, samples, files, settings, detail, force)
    return SceneMap(files, samples.classes, areas, held_out, samples.left_out, samples.overlaps)
