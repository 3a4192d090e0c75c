"""Where examples of two classes lie on the same pixels, which must not teach both."""

from typing import NamedTuple

import numpy as np
import shapely


class Overlap(NamedTuple):
    inner: int  # the smaller example, as an index
    outer: int
    inner_wins: bool  # or else the pixels teach neither


def footprint(shape: shapely.Geometry) -> shapely.Geometry:
    """The area that a shape covers, in pixels. A point covers its pixel, and a line is one pixel wide."""
    if isinstance(shape, shapely.Point):
        x, y = np.floor(shapely.get_coordinates(shape)[0])
        return shapely.box(x, y, x + 1, y + 1)
    return shapely.make_valid(shape) if isinstance(shape, shapely.Polygon) else shape.buffer(0.5)


def find_overlaps(footprints: np.ndarray, labels: np.ndarray) -> list[Overlap]:
    """The smaller of two wins if it lies mostly inside the other, as a pond does in a field."""
    areas = shapely.area(footprints)
    inner, outer = shapely.STRtree(footprints).query(footprints, "intersects")
    rank = np.argsort(np.argsort(areas))
    rivals = (labels[inner] != labels[outer]) & (rank[inner] < rank[outer])
    inner, outer = inner[rivals], outer[rivals]
    shared = shapely.area(shapely.intersection(footprints[inner], footprints[outer]))
    wins = (shared > areas[inner] / 2) & (areas[inner] < 0.9 * areas[outer])  # a near copy is no pond
    real = shared >= np.minimum(0.5, areas[inner] / 2)  # neighbours share a line, or a sliver
    return [Overlap(*one) for one in zip(inner[real].tolist(), outer[real].tolist(), wins[real].tolist())]


def lost_areas(footprints: np.ndarray, overlaps: list[Overlap]) -> dict[int, shapely.Geometry]:
    """For each example that gives way to others, where it does."""
    winners: dict[int, list[int]] = {}
    for inner, outer, inner_wins in overlaps:
        winners.setdefault(outer, []).append(inner)
        if not inner_wins:
            winners.setdefault(inner, []).append(outer)
    return {loser: shapely.union_all(footprints[others]) for loser, others in winners.items()}
