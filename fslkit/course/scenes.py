"""Scenes whose truth is known, and how a map is scored. In a truth [H, W], 0 is unlabelled."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageColor
from sklearn.ensemble import RandomForestClassifier

from fslkit.apply.maps.examples import read_examples
from fslkit.apply.maps.samples import take_samples
from fslkit.apply.maps.scene import open_scene
from fslkit.data.reading.images import Reader
from fslkit.errors import FslkitError, check_count, check_name

# The classes of the Dubai scenes, and their colours in those scenes' masks.
MASK = {
    "building": "#3C1098",
    "land": "#8429F6",
    "road": "#6EC1E4",
    "vegetation": "#FEDD3A",
    "water": "#E2A929",
}
Point = tuple[int, int, str]  # a column, a row and a class


class Known(NamedTuple):
    picture: np.ndarray  # [H, W, 3], uint8
    truth: np.ndarray  # [H, W], in which 1 is the first of `classes`
    classes: list[str]


class Score(NamedTuple):
    accuracy: float  # in percent, as is the next
    mean_iou: float


def read_known(scene: str | Path) -> Known:
    """A picture NAME.jpg, with the truth from NAME_mask.png. Its classes are those that the mask has."""
    path = Path(scene).expanduser()
    picture, mask = np.array(Reader(exact=True)(path)), path.with_name(f"{path.stem}_mask.png")
    if not mask.is_file():
        raise FslkitError(f"{path} has no {mask.name} beside it. Set `examples` to a file of points.")
    colours = np.asarray(Reader(exact=True)(mask))
    places = {name: (colours == ImageColor.getrgb(colour)).all(2) for name, colour in MASK.items()}
    classes = [name for name in MASK if places[name].any()]
    if len(classes) < 2 or colours.shape != picture.shape:
        raise FslkitError(f"{mask} must have the picture's size, and two or more of these colours: {MASK}.")
    return Known(picture, np.select([places[name] for name in classes], range(1, len(classes) + 1)), classes)


def read_marked(scene: str | Path, examples: str | Path, bands: list[int]) -> tuple[Known, list[Point]]:
    """A small copy of any scene, with no truth, and a point on it for each example."""
    with open_scene(Path(scene).expanduser(), Reader(tuple(bands))) as opened:
        samples = take_samples(opened, read_examples(examples, "", ""), "")
    picture, firsts = np.array(opened.overview), np.unique(samples.groups, return_index=True)[1]
    columns = samples.columns * picture.shape[1] // opened.width
    rows = samples.rows * picture.shape[0] // opened.height
    points = [(int(columns[n]), int(rows[n]), samples.classes[samples.labels[n]]) for n in firsts]
    return Known(picture, np.zeros(picture.shape[:2], int), samples.classes), points


def random_points(known: Known, count: int, seed: int) -> list[Point]:
    """`count` pixels of each class, from anywhere in it."""
    random, width = np.random.RandomState(seed), known.truth.shape[1]
    return [
        (int(pixel % width), int(pixel // width), name)
        for value, name in enumerate(known.classes, 1)
        for pixel in random.choice(np.flatnonzero(known.truth == value), count, replace=False)
    ]


def check_clicks(clicks: list[Point], picture: np.ndarray, classes: list[str]) -> None:
    """Refuse a click that is not on a pixel of the picture, or is of none of the classes."""
    height, width = picture.shape[:2]
    for column, row, name in clicks:
        where = f"the click ({column}, {row}, {name!r})"
        check_count(0, width - 1, **{f"The column of {where}": column})
        check_count(0, height - 1, **{f"The row of {where}": row})
        check_name("class", name, classes)


def forest_map(known: Known, points: list[Point]) -> np.ndarray:
    """The usual baseline, [H, W]: a random forest of 100 trees, which sees each pixel's colour alone."""
    check_clicks(points, known.picture, known.classes)
    colours = [known.picture[row, column] for column, row, _ in points]
    values = [known.classes.index(name) + 1 for *_, name in points]
    forest = RandomForestClassifier(100, random_state=0).fit(colours, values)
    _, firsts, places = np.unique(known.picture @ [65536, 256, 1], return_index=True, return_inverse=True)
    return forest.predict(known.picture.reshape(-1, 3)[firsts])[places].reshape(known.truth.shape)


def score(values: np.ndarray, truth: np.ndarray) -> Score:
    """Over the labelled pixels, and over the classes that they have. With none, both are NaN."""
    if not truth.any():
        return Score(np.nan, np.nan)
    true, given = truth[truth > 0], np.asarray(values)[truth > 0]
    present = np.flatnonzero(np.bincount(true))
    overlaps = [np.sum((true == n) & (given == n)) / np.sum((true == n) | (given == n)) for n in present]
    return Score(float(100 * np.mean(true == given)), float(100 * np.mean(overlaps)))
