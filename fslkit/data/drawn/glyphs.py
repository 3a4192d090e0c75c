"""Glyphs: invented alphabets of handwritten characters, in Omniglot's shape, drawn from a seed.

A stroke is a few points of a 3 x 3 grid, which the pen joins with straight lines or with a smooth curve.
An alphabet has a small stock of first strokes, so its characters resemble each other. Each writer misplaces
the points a little, and has their own size, tilt and slant.
"""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

VERSION = 1  # Part of the cache key: raise it whenever the pictures change.
WRITERS = 20
SIZE = 105
CHARACTERS = {  # alphabet -> how many it has
    "train": {"Aru": 22, "Belic": 26, "Cawa": 18, "Dorvan": 24, "Eshi": 20, "Fenric": 28, "Golu": 16}
    | {"Hask": 24, "Iriat": 22, "Jomo": 20, "Kelt": 20},
    "val": {"Lumar": 18, "Mizu": 14, "Norve": 18},
    "test": {"Oshan": 16, "Pell": 20, "Quor": 14, "Runa": 20},
}
SPLITS = {
    split: [f"{name}/character{n:02}" for name, count in alphabets.items() for n in range(1, count + 1)]
    for split, alphabets in CHARACTERS.items()
}
GRID = np.array([complex(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])
DIFFERENT = 0.55  # the least `_distance` between two characters, or one and its own turn


class Stroke(NamedTuple):
    points: np.ndarray  # [P]: complex numbers x + iy, so that multiplying turns and scales them
    smooth: bool


def _trace(points: np.ndarray, smooth: bool) -> np.ndarray:
    """The pen's path: [..., P] control points -> [..., 25]. Cutting the corners again and again rounds it."""
    return points @ _path_weights(points.shape[-1], smooth)


@cache
def _path_weights(count: int, smooth: bool) -> np.ndarray:
    rows = np.eye(count)
    for _ in range(3 if smooth else 0):
        cuts = np.stack([3 * rows[:-1] + rows[1:], rows[:-1] + 3 * rows[1:]], 1).reshape(-1, count) / 4
        rows = np.concatenate([rows[:1], cuts, rows[-1:]])
    places = np.linspace(0, len(rows) - 1, 25)
    return np.stack([np.interp(places, range(len(rows)), column) for column in rows.T])


def _ink(strokes: list[Stroke]) -> np.ndarray:
    return np.concatenate([_trace(*stroke) for stroke in strokes])


def _distance(one: np.ndarray, other: np.ndarray) -> float:
    """How far the ink of either strays from the other's, where a character spans -1 to 1."""
    gaps = np.abs(one[:, None] - other)
    return max(gaps.min(0).max(), gaps.min(1).max())


def _new_stroke(random: np.random.RandomState, roundness: float) -> Stroke:
    """A small ring, or a walk on the grid that never turns back: a line, a hook, an arc or a zigzag."""
    points = [random.choice(GRID)]
    if random.rand() < 0.1:
        return Stroke(0.75 * points[0] + 0.3 * 1j ** np.arange(6), smooth=True)
    smooth = random.rand() < roundness
    for _ in range(random.randint(2, 6) if smooth else random.randint(1, 4)):
        steps = GRID - points[-1]
        straight, diagonal = steps.real * steps.imag == 0, abs(steps.real) == abs(steps.imag)
        weights = (4 * straight + diagonal) * ~np.isin(GRID, points)
        if len(points) > 1:
            weights *= (steps / (points[-1] - points[-2])).imag != 0  # every point is a corner
        if weights.any():
            points.append(random.choice(GRID, p=weights / weights.sum()))
    return Stroke(np.array(points), smooth)


def _new_character(random: np.random.RandomState, stock: list[Stroke], roundness: float) -> list[Stroke]:
    """Two or three strokes, of which none runs along another, moved together to the middle."""
    strokes, count = [stock[random.randint(len(stock))]], random.choice([2, 3], p=[0.6, 0.4])
    for _ in range(30):
        stroke = _new_stroke(random, roundness)
        gaps = np.abs(_trace(*stroke)[:, None] - _ink(strokes)).min(1)
        if gaps.min() < 0.5 and np.mean(gaps < 0.25) < 0.3:
            strokes.append(stroke)
        if len(strokes) == count:
            break
    ink = _ink(strokes)
    middle = complex(ink.real.min() + ink.real.max(), ink.imag.min() + ink.imag.max()) / 2
    return [Stroke(points - middle, smooth) for points, smooth in strokes]


@cache
def alphabet(name: str) -> list[list[Stroke]]:
    """Its characters. None is like another, nor like any quarter turn of itself or of another."""
    count = next(counts[name] for counts in CHARACTERS.values() if name in counts)
    random = np.random.RandomState(zlib.crc32(name.encode()))
    roundness = random.uniform(0.2, 1)
    stock = [_new_stroke(random, roundness) for _ in range(5)]
    characters: list[list[Stroke]] = []
    taken: list[np.ndarray] = []
    while len(characters) < count:
        strokes = _new_character(random, stock, roundness)
        ink = _ink(strokes)
        turns = [ink * 1j, -ink, ink * -1j]
        if all(_distance(ink, other) > DIFFERENT for other in turns + taken):
            characters.append(strokes)
            taken += [ink, *turns]
    return characters


def draw(name: str) -> list[Image.Image]:
    """Each writer's drawing of a class such as "Aru/character01": black on white, in mode "1"."""
    family, _, number = name.partition("/character")
    random = np.random.RandomState(zlib.crc32(name.encode()))

    def noise(spread: float, count: int = 1) -> np.ndarray:
        return random.normal(0, spread, (WRITERS, count, 2)) @ np.array([1, 1j])

    size, place = 27 * np.exp(noise(0.14)), SIZE * (0.5 + 0.5j) + noise(5)  # a complex size also tilts
    slant = noise(0.1) - 0.08  # and taller than wide
    paths = []
    for points, smooth in alphabet(family)[int(number) - 1]:
        path = _trace(points + noise(0.11, len(points)) + noise(0.06), smooth)  # [writers, 25]
        path += _trace(noise(0.02, 9), smooth=True)  # the hand's tremor
        path = place + size * (path + slant * path.conj())
        paths.append(np.stack([path.real, path.imag], 2).clip(2, SIZE - 3).reshape(WRITERS, -1).tolist())
    pictures = [Image.new("1", (SIZE, SIZE), 1) for _ in range(WRITERS)]
    for picture, *own in zip(pictures, *paths):
        pen = ImageDraw.Draw(picture)
        for line in own:
            pen.line(line, fill=0, width=4)
    return pictures
