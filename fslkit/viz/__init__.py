"""Figures. Each function returns a matplotlib Figure, and computes nothing that a model computes."""

from fslkit.viz.comparisons import ablation_points, published_points, share_points, sweep_lines
from fslkit.viz.curves import (
    accuracy_lines,
    accuracy_points,
    training_curves,
    validation_curves,
    validation_panels,
)
from fslkit.viz.diagrams import diagram
from fslkit.viz.maps import map_panels
from fslkit.viz.names import legible
from fslkit.viz.pictures import (
    confusion,
    contact_sheet,
    heatmaps,
    map_grid,
    picture_grid,
    principal_colours,
    show_episode,
    through_gate,
)
from fslkit.viz.spaces import scatter_grid, similarity_matrices
