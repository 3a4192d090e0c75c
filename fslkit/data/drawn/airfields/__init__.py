"""Airfields: overhead views of fine-grained aircraft types on cluttered terrain, drawn from a seed."""

import zlib

import numpy as np
from PIL import Image, ImageChops, ImageFilter

from .aircraft import catalogue, draw_aircraft
from .terrain import draw_terrain

VERSION = 1  # Part of the cache key: raise it whenever the pictures change.
IMAGES_PER_CLASS = 30
SIZE = 256
CROP = 224  # The whole aircraft lies inside the central square of this side.

TYPES = catalogue(50)
_NAMES = list(TYPES)
SPLITS: dict[str, list[str]] = {"train": _NAMES[:32], "val": _NAMES[32:40], "test": _NAMES[40:]}


def draw(name: str, index: int) -> tuple[Image.Image, Image.Image]:
    """Return picture `index` of class `name` (RGB) and its aircraft mask (mode "L", 0 or 255)."""
    if name not in TYPES:
        raise ValueError(f"unknown airfields class {name!r}; the classes are listed in SPLITS")
    rng = np.random.RandomState([zlib.crc32(name.encode()), index])

    # Light and terrain are settled before the type is looked up, so they cannot give the class away.
    bearing = rng.uniform(0, 2 * np.pi)
    sun = np.array([np.cos(bearing), np.sin(bearing)])
    light = rng.uniform(0.85, 1.12) * (1 + rng.uniform(-0.06, 0.08) * np.array([1, 0.2, -1]))
    dx, dy = np.rint(-sun * rng.uniform(4, 10)).astype(int).tolist()
    picture = draw_terrain(rng, SIZE, sun)

    aircraft = draw_aircraft(TYPES[name], rng, SIZE, CROP, sun)
    alpha = aircraft.getchannel("A")
    shadow = ImageChops.offset(alpha, dx, dy).filter(ImageFilter.BoxBlur(1.5))
    picture.paste((12, 16, 30), mask=shadow.point(lambda v: v // 2))
    picture.paste(aircraft, mask=alpha)

    levels = np.clip(np.outer(light, np.arange(256)), 0, 255).astype(int)
    return picture.point(levels.ravel().tolist()), alpha.point(lambda v: 255 * (v >= 128))
