"""Figures. Each function returns a matplotlib Figure, and computes nothing that a model computes."""

from fslkit.viz.comparisons import ablation_points, share_points, sweep_lines
from fslkit.viz.curves import accuracy_lines, accuracy_points, training_curves, validation_curves
from fslkit.viz.diagrams import diagram
from fslkit.viz.pictures import heatmaps, map_grid, picture_grid, principal_colours, show_episode
from fslkit.viz.spaces import scatter_grid, similarity_matrices

__all__ = [
    "ablation_points",
    "accuracy_lines",
    "accuracy_points",
    "diagram",
    "heatmaps",
    "map_grid",
    "picture_grid",
    "principal_colours",
    "scatter_grid",
    "share_points",
    "show_episode",
    "similarity_matrices",
    "sweep_lines",
    "training_curves",
    "validation_curves",
]
