"""Aircraft types, each a combination of shared attributes, and how one is drawn.

Shapes are laid out in fuselage lengths: x runs from the tail (-0.5) to the nose (0.5), y along the wing.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

Colour = tuple[int, int, int]
Part = tuple[np.ndarray, Colour, float]  # Outline, paint, and height (0 to 1) for the shading.

# A wing or tailplane is: half span, then x of the leading and trailing edge at the root and at the tip.
WINGS = {
    "straight": (0.52, 0.19, -0.03, 0.16, 0.03),
    "tapered": (0.42, 0.23, -0.14, 0.07, -0.01),
    "swept": (0.48, 0.23, -0.06, -0.14, -0.23),
    "delta": (0.37, 0.33, -0.29, -0.23, -0.30),
    "forward": (0.45, 0.06, -0.22, 0.19, 0.09),
}
TAILS = {
    "plain": (0.19, -0.35, -0.47, -0.39, -0.46),
    "arrow": (0.19, -0.31, -0.45, -0.47, -0.53),
    "twin": (0.20, -0.37, -0.47, -0.37, -0.47),
    "canard": (0.17, 0.40, 0.28, 0.30, 0.26),
}
BODIES = {"slim": (0.043, 0.28), "wide": (0.070, 0.15)}  # Radius and length of the nose.
# Engines sit at these fractions of the half span; 0 means the nose (propeller) or the tail (jet).
ENGINES = {
    "1prop": (0.0,),
    "2prop": (0.4,),
    "4prop": (0.33, 0.64),
    "1jet": (0.0,),
    "2jet": (0.4,),
    "4jet": (0.33, 0.62),
}
PAINTS = {"white": (216, 216, 210), "grey": (138, 150, 164), "sand": (200, 176, 124), "olive": (108, 122, 78)}
TRIMS = {"red": (204, 48, 42), "yellow": (244, 196, 40), "blue": (38, 92, 190), "black": (38, 40, 48)}
# A pattern is a list of wing patches: from and to along the span, from and to along the chord.
PATTERNS = {
    "tips": [(0.68, 1.0, 0.0, 1.0)],
    "bands": [(0.46, 0.57, 0.0, 1.0), (0.72, 0.83, 0.0, 1.0)],
    "edge": [(0.0, 1.0, 0.0, 0.36)],
    "checks": [(0.5, 0.75, 0.0, 0.5), (0.75, 1.0, 0.5, 1.0), (0.25, 0.5, 0.5, 1.0)],
    "body": [(0.92, 1.0, 0.0, 1.0)],
}
METAL, GLASS = (52, 54, 60), (30, 54, 80)


class AircraftType(NamedTuple):
    """One class of the dataset: a key from each of the tables above."""

    wing: str
    tail: str
    body: str
    engines: str
    paint: str
    trim: str
    pattern: str


def catalogue(count: int) -> dict[str, AircraftType]:
    """Name `count` types, any two of which differ in at least four of the seven attributes."""
    rng = np.random.RandomState(0)
    options = [list(table) for table in (WINGS, TAILS, BODIES, ENGINES, PAINTS, TRIMS, PATTERNS)]
    types: list[AircraftType] = []
    while len(types) < count:
        new = AircraftType(*(keys[rng.randint(len(keys))] for keys in options))
        if all(sum(a != b for a, b in zip(new, old, strict=True)) >= 4 for old in types):
            types.append(new)
    return {f"{kind.wing}-{kind.engines}-{i:02d}": kind for i, kind in enumerate(types)}


def _panel(plan: tuple[float, ...], patch: tuple[float, ...] = (0, 1, 0, 1)) -> np.ndarray:
    """Outline of a patch of a wing or tailplane; by default all of it."""
    span, root_front, root_back, tip_front, tip_back = plan
    s, c = np.take(patch, [0, 1, 1, 0]), np.take(patch, [2, 2, 3, 3])
    front, back = root_front + s * (tip_front - root_front), root_back + s * (tip_back - root_back)
    return np.stack([front + c * (back - front), s * span], axis=1)


def _tube(front: float, back: float, y: float, radius: float, nose: float, colour: Colour) -> list[Part]:
    """A streamlined body, as nested outlines that rise towards its spine."""
    t = np.linspace(0, 1, 7)
    x = np.r_[front - nose * t**2, 0.65 * back + 0.35 * (front - nose), back]
    r = radius * np.r_[np.sin(t * np.pi / 2), 1, 0.35]
    return [
        (np.stack([np.r_[x, x[::-1]], y + w * np.r_[r, -r[::-1]]], axis=1), colour, 0.35 + 9 * radius * h)
        for w, h in ((1.0, 0.3), (0.75, 0.7), (0.4, 1.0))
    ]


@cache
def _parts(kind: AircraftType) -> list[Part]:
    """The aircraft's parts from the lowest up. Each is drawn on both sides of the fuselage."""
    wing, tail, (radius, nose) = WINGS[kind.wing], TAILS[kind.tail], BODIES[kind.body]
    paint, trim = PAINTS[kind.paint], TRIMS[kind.trim]
    parts = [
        (_panel(wing), paint, 0.3),
        (_panel(tail), paint, 0.3),
        (_panel(tail, (0.6, 1, 0, 1)), trim, 0.3),
    ]
    parts += [(_panel(wing, patch), trim, 0.3) for patch in PATTERNS[kind.pattern]]
    parts.append((_panel(wing, (0.1, 0.9, 0.76, 0.77)), METAL, 0.25))  # The hinge of the flaps.
    for station in ENGINES[kind.engines]:
        x, y = wing[1] + station * (wing[3] - wing[1]) + 0.09, station * wing[0]
        if kind.engines.endswith("prop"):
            x, blade = (x, 0.062) if station else (0.5, 0.11)
            parts.append((_panel((2 * blade, x, x - 0.018, x, x - 0.018)) + (0, y - blade), METAL, 0.3))
            parts += _tube(x + 0.02, x - 0.19, y, 0.023, 0.06, paint)
        else:
            x = x if station else -0.38
            parts += _tube(x, x - 0.18, y, 0.034, 0.02, METAL)
            parts += _tube(x - 0.02, x - 0.13, y, 0.034, 0.005, paint)
    parts += _tube(0.5, -0.5, 0, radius, nose, trim if kind.pattern == "body" else paint)
    parts += _tube(0.5 - 0.45 * nose, 0.44 - 0.8 * nose, 0, 0.6 * radius, 0.04, GLASS)
    return parts + _tube(-0.31, -0.52, tail[0] if kind.tail == "twin" else 0, 0.013, 0.08, trim)


def draw_aircraft(
    kind: AircraftType, rng: np.random.RandomState, size: int, crop: int, sun: np.ndarray
) -> Image.Image:
    """An RGBA layer with the aircraft at a random heading, scale and place inside the central `crop`."""
    heading, length = rng.uniform(0, 2 * np.pi), rng.uniform(110, 165)
    turn = length * np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
    parts = [(xy * (1, side) @ turn, colour, h) for xy, colour, h in _parts(kind) for side in (1, -1)]
    points = np.concatenate([xy for xy, _, _ in parts])
    origin = points.min(axis=0) - 2
    extent = np.ceil(points.max(axis=0) + 2 - origin).astype(int)
    place = np.sin(rng.uniform(0, np.pi / 2, 2)) ** 2  # From 0 to 1, more often near the ends.
    left, top = np.rint((size - crop) / 2 + place * (crop - extent)).astype(int).tolist()

    # Drawing at twice the size and then reducing smooths the outlines.
    canvas = tuple((2 * extent).tolist())
    sprite, relief = Image.new("RGBA", canvas), Image.new("L", canvas)
    brush, chisel = ImageDraw.Draw(sprite), ImageDraw.Draw(relief)
    for xy, colour, height in parts:
        outline = np.rint(2 * (xy - origin)).ravel().tolist()
        brush.polygon(outline, fill=colour)
        chisel.polygon(outline, fill=int(255 * height))

    # Slopes that face the sun are lit, and the others are shaded.
    dy, dx = np.gradient(np.asarray(relief.reduce(2).filter(ImageFilter.BoxBlur(1)), dtype=np.float32))
    shade = np.clip(1 - (dx * float(sun[0]) + dy * float(sun[1])) / 90, 0.55, 1.25)
    pixels = np.array(sprite.reduce(2))
    pixels[..., :3] = np.minimum(pixels[..., :3] * shade[..., None], 255)
    layer = Image.new("RGBA", (size, size))
    layer.paste(Image.fromarray(pixels), (left, top))
    return layer
