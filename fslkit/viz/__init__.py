"""Figures. Each function returns a matplotlib Figure, and computes nothing that a model computes."""

from fslkit.viz.curves import accuracy_lines, accuracy_points, training_curves, validation_curves
from fslkit.viz.diagrams import diagram
from fslkit.viz.pictures import heatmaps, map_grid, picture_grid, principal_colours, show_episode

__all__ = [
    "accuracy_lines",
    "accuracy_points",
    "diagram",
    "heatmaps",
    "map_grid",
    "picture_grid",
    "principal_colours",
    "show_episode",
    "training_curves",
    "validation_curves",
]
