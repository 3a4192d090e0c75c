"""The ground under the aircraft. Nothing here knows which class is being drawn."""

import numpy as np
from PIL import Image, ImageChops, ImageDraw

# Each landscape lists the colours of its ground.
LANDSCAPES = [
    [(92, 122, 66), (104, 132, 72), (82, 110, 62)],  # Grass.
    [(112, 136, 70), (176, 160, 96), (124, 98, 70), (78, 108, 60)],  # Fields.
    [(190, 162, 120), (178, 146, 106), (200, 176, 136)],  # Desert.
    [(122, 124, 124), (138, 138, 134), (108, 111, 114)],  # Tarmac.
]
PAVINGS = [(68, 70, 76), (92, 93, 96), (156, 153, 144)]
FINISHES = [(216, 216, 210), (150, 158, 166), (164, 84, 64), (74, 108, 152), (212, 172, 64), (104, 120, 92)]
WHITE, YELLOW, SHADOW = (228, 228, 220), (222, 184, 60), (12, 16, 30, 105)
SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
DISC = np.array([(np.cos(a), np.sin(a)) for a in np.linspace(0, 2 * np.pi, 20, endpoint=False)])


class _Site:
    """A canvas at twice the picture's size, with its origin in the centre and its axes turned at random."""

    def __init__(self, rng: np.random.RandomState, size: int, sun: np.ndarray) -> None:
        angle = rng.uniform(0, 2 * np.pi)
        self.turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        self.rng, self.size, self.sun = rng, size, self.turn @ sun
        self.image = Image.new("RGB", (2 * size, 2 * size))
        self.brush = ImageDraw.Draw(self.image, "RGBA")
        self.runway = (0.0, -np.inf)  # Its centre line and half width, once there is one.

    def pick(self, colours: list[tuple[int, int, int]]) -> tuple[int, int, int]:
        """One of `colours`, at random."""
        return colours[self.rng.randint(len(colours))]

    def spots(self, most: int) -> np.ndarray:
        """Up to `most` random places, clear of the runway."""
        places = self.rng.uniform(-130, 130, (self.rng.randint(1, most + 1), 2))
        return places[abs(places[:, 1] - self.runway[0]) > self.runway[1] + 18]

    def fill(self, outline: np.ndarray, colour: tuple[int, ...], height: float = 0) -> None:
        """Paint a polygon, after its shadow if it stands above the ground."""
        if height:
            self.fill(outline - height * self.sun, SHADOW)
        self.brush.polygon(np.rint(2 * outline @ self.turn + self.size).ravel().tolist(), fill=colour)


def _paving(site: _Site) -> None:
    """Taxiways along one axis and, in most pictures, a runway along the other."""
    rng, surface = site.rng, site.pick(PAVINGS)
    for x in rng.uniform(-130, 130, rng.randint(3)):
        site.fill(SQUARE * (rng.uniform(10, 20), 190) + (x, 0), surface)
        site.fill(SQUARE * (0.4, 190) + (x, 0), YELLOW)
    if rng.rand() < 0.7:
        y, half, start = rng.uniform(-90, 90), rng.uniform(28, 46), rng.uniform(-260, 20)
        site.runway = (y, half)
        site.fill(SQUARE * (190, half) + (0, y), surface)
        for side in (-1, 1):
            site.fill(SQUARE * (190, 0.5) + (0, y + side * (half - 3)), WHITE)
            site.fill(SQUARE * (190, 3) + (0, y + side * 8), (0, 0, 0, 22))  # Tyre marks.
            for offset in np.arange(5, half - 7, 7):
                site.fill(SQUARE * (15, 1.5) + (start, y + side * offset), WHITE)
        for x in np.arange(start + 40, 190, 36):
            site.fill(SQUARE * (10, 0.8) + (x, y), WHITE)


def _trees(site: _Site) -> None:
    """A few copses."""
    rng = site.rng
    for copse in rng.uniform(-140, 140, (rng.randint(1, 6), 2)):
        for at in copse + rng.normal(0, 13, (rng.randint(2, 9), 2)):
            crown, green = DISC * rng.uniform(4, 9) * rng.uniform(0.85, 1.15, (20, 1)), rng.randint(68, 96)
            site.fill(crown + at, (44, green, 42), height=4)
            site.fill(0.55 * crown + at + 1.5 * site.sun, (170, 200, 100, 50))


def _clutter(site: _Site) -> None:
    """Rows of vehicles and tanks, and hangars."""
    rng = site.rng
    for row in site.spots(3):
        for i in range(rng.randint(1, 6)):
            site.fill(SQUARE * (2.5, 6) + row + (9 * i, 0), site.pick(FINISHES), height=1.5)
            site.fill(SQUARE * (1.8, 0.8) + row + (9 * i, 2.5), (36, 46, 58))
    for row in site.spots(2):
        radius, finish = rng.uniform(7, 13), site.pick(FINISHES[:2])
        for at in row + np.outer(np.arange(rng.randint(1, 4)), (2.6 * radius, 0)):
            site.fill(DISC * radius + at, finish, height=5)
            site.fill(DISC * radius * 0.8 + at, (0, 0, 0, 30))
            site.fill(DISC * 1.5 + at, WHITE)
    for at in site.spots(4):
        half = rng.uniform((16, 11), (34, 20))
        site.fill(SQUARE * half + at, site.pick(FINISHES), height=5)
        site.fill((SQUARE - (0, np.sign(site.sun[1]))) * half * (1, 0.5) + at, (0, 0, 0, 45))  # Shaded pitch.
        for x in np.arange(4 - half[0], half[0], 5):
            site.fill(SQUARE * (0.1, half[1]) + at + (x, 0), (0, 0, 0, 30))


def draw_terrain(rng: np.random.RandomState, size: int, sun: np.ndarray) -> Image.Image:
    """A random stretch of airfield, lit from the direction `sun`."""
    site, ground = _Site(rng, size, sun), LANDSCAPES[rng.randint(len(LANDSCAPES))]
    site.image.paste(site.pick(ground), (0, 0, *site.image.size))
    for at in rng.uniform(-140, 140, (7, 2)):
        half = rng.uniform(30, 80, 2)
        site.fill(SQUARE * half + at, site.pick(ground))
        if rng.rand() < 0.4:
            for y in np.arange(3 - half[1], half[1], 7):
                site.fill(SQUARE * (half[0], 0.8) + at + (0, y), (0, 0, 0, 18))  # Furrows.
    _trees(site)
    _paving(site)
    _clutter(site)

    # Noise at three scales gives the flat colours patches, mottle and grain.
    picture, noise = site.image.reduce(2), np.zeros((size, size), dtype=np.float32)
    for cells, strength in ((6, 11), (40, 6), (size, 6)):
        grid = Image.fromarray(rng.uniform(-strength, strength, (cells, cells)).astype(np.float32))
        noise += np.asarray(grid.resize((size, size), Image.Resampling.BILINEAR))
    texture = Image.fromarray((128 + noise).astype(np.uint8)).convert("RGB")
    return ImageChops.add(picture, texture, offset=-128)
