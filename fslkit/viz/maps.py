"""Maps of classes, in which 0 is no data and the classes count from 1."""

import colorsys
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image, ImageColor

from fslkit.errors import check_name

Colour = tuple[int, int, int]
USUAL = {  # what a reader of maps expects
    "#2f7fc1": "water sea lake river",
    "#2e8b47": "vegetation forest tree trees woodland",
    "#a5d46a": "grass grassland meadow",
    "#f0c93d": "crop crops cropland field fields",
    "#c8442f": "building buildings built urban",
    "#3d3d46": "road roads",
    "#e3d3a8": "land bare soil sand desert",
}
OTHERS = ["#e69f00", "#56b4e9", "#8e5aa8", "#00b39b", "#f29ec4", "#8a5a2b", "#1b2a78", "#9a9a9a"]


def class_colours(classes: Sequence[str]) -> list[Colour]:
    """A colour of its own for each class: the usual one for a name such as water."""
    usual, colours = dict(USUAL), []
    wheel = (colorsys.hsv_to_rgb(0.618 * n % 1, 0.65, 0.95 - 0.002 * n) for n in range(len(classes)))
    others = iter([*OTHERS, *("#" + bytes(round(255 * level) for level in rgb).hex() for rgb in wheel)])
    for name in classes:
        words = set(re.findall(r"[a-z]+", name.lower()))
        colour = next((one for one, names in usual.items() if words & set(names.split())), None) or next(
            others
        )
        usual.pop(colour, None)
        red, green, blue = ImageColor.getrgb(colour)[:3]
        colours.append((red, green, blue))
    return colours


def paint(values: np.ndarray, colours: Sequence[Colour]) -> np.ndarray:
    """A map [H, W] -> a picture [H, W, 3], which is white where there is no data."""
    return np.array([(255, 255, 255), *colours], np.uint8)[values]


def legend_entries(names: Sequence[str], colours: Sequence[Colour]) -> list[Patch]:
    return [
        Patch(facecolor=f"#{bytes(colour).hex()}", edgecolor="0.4", label=textwrap.fill(name, 34))
        for name, colour in zip(names, colours)
    ]


def map_preview(
    scene: Image.Image, values: np.ndarray, names: Sequence[str], colours: Sequence[Colour]
) -> Figure:
    """The scene beside its map, over a legend. It needs no screen."""
    height = float(np.clip(6 * scene.height / scene.width, 1.5, 9))
    figure = Figure((12, height + 0.8 + 0.3 * (len(names) // 4)), dpi=130, layout="constrained")
    for panel, picture in zip(figure.subplots(1, 2), (scene, paint(values, colours))):
        panel.imshow(picture)
        panel.axis("off")
    legend = figure.legend(
        handles=legend_entries(names, colours), loc="outside lower center", ncols=4, frameon=False
    )
    families = _fonts_for("".join(names))
    for text in legend.get_texts():
        text.set(parse_math=False, fontfamily=families)
    return figure


def map_panels(
    panels: Mapping[str, np.ndarray],
    classes: Sequence[str] = (),
    points: Sequence[tuple[int, int, str]] = (),
    columns: int = 2,
) -> Figure:
    """Pictures [H, W, 3], maps of whole numbers [H, W], and floats [H, W]. `points` go on the first."""
    colours, (height, width) = class_colours(classes), next(iter(panels.values())).shape[:2]
    rows, side = -(-len(panels) // columns), 9.6 / columns
    size = (9.8, rows * (side * min(height / width, 1.2) + 0.3) + 0.4)
    figure, axes = plt.subplots(rows, columns, figsize=size, squeeze=False, layout="compressed")
    for panel in axes.flat[1:]:
        panel.axis("off")
    for panel, (title, values) in zip(axes.flat, panels.items()):
        values = np.asarray(values)
        is_map = values.ndim == 2 and values.dtype.kind in "iu"
        drawn = panel.imshow(paint(values, colours) if is_map else values, "viridis")
        panel.set_title(title)
        panel.grid(False)
        if values.ndim == 2 and not is_map:
            figure.colorbar(drawn, panel.inset_axes((1.02, 0, 0.03, 1)))
    for column, row, name in points:
        check_name("class", name, classes)
        axes[0, 0].plot(
            column, row, "o", color=np.divide(colours[classes.index(name)], 255), ms=6, mec="white"
        )
    if classes:
        figure.legend(
            handles=legend_entries(classes, colours), loc="outside lower center", ncols=6, frameon=False
        )
    return figure


def _fonts_for(text: str) -> list[str]:
    """matplotlib's own font, and then any of the machine's that have the letters which that one lacks."""
    families, fonts = ["DejaVu Sans"], font_manager.fontManager.ttflist
    missing = (
        set(map(ord, text)) - font_manager.get_font(font_manager.findfont(families[0])).get_charmap().keys()
    )
    for font in fonts if missing else []:
        usable = "Last" not in font.name and Path(font.fname).exists()  # Last Resort has only boxes
        if usable and (found := missing & font_manager.get_font(font.fname).get_charmap().keys()):
            families, missing = [*families, font.name], missing - found
    return families
