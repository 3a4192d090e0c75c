"""Feature spaces, as points in a plane and as a matrix of cosines."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from torch import Tensor

from fslkit.viz.style import MARKERS


def scatter_grid(
    panels: Mapping[str, np.ndarray],
    labels: ArrayLike,
    names: Sequence[str],
    stars: int = 0,
    columns: int = 3,
) -> Figure:
    """A panel for each set of points [B, 2], all with the same labels. The last `stars` are prototypes."""
    labels, columns = np.asarray(labels), min(columns, len(panels))
    rows, star = -(-len(panels) // columns), np.arange(len(labels)) >= len(labels) - stars
    figure, axes = plt.subplots(rows, columns, figsize=(3.1 * columns + 1.5, 3.2 * rows), squeeze=False)
    for panel, (title, points) in zip(axes.flat, panels.items()):
        for label, name in enumerate(names):
            own, colour, marker = labels == label, f"C{label}", MARKERS[label % len(MARKERS)]
            panel.scatter(*points[own & ~star].T, s=14, color=colour, marker=marker, label=name, linewidth=0)
            panel.scatter(*points[own & star].T, s=260, color=colour, marker="*", edgecolor="black", zorder=3)
        panel.set(xticks=[], yticks=[], xlabel="axis 1 (no unit)", ylabel="axis 2 (no unit)")
        panel.set_title(title, size=9)
    for panel in axes.flat[len(panels) :]:
        panel.axis("off")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center", markerscale=1.6)
    return figure


def similarity_matrices(vectors: Mapping[str, Tensor], labels: ArrayLike, names: Sequence[str]) -> Figure:
    """The cosine of every pair of unit vectors [B, D], grouped by class, all on one colour scale."""
    order, counts = np.argsort(labels, kind="stable"), np.bincount(np.asarray(labels))
    matrices = {title: (v[order] @ v[order].T).numpy() for title, v in vectors.items()}
    low, middles = min(matrix.min() for matrix in matrices.values()), counts.cumsum() - counts / 2 - 0.5
    figure, axes = plt.subplots(
        1, len(vectors), figsize=(3.6 * len(vectors) + 2, 4.2), sharey=True, squeeze=False
    )
    for panel, (title, matrix) in zip(axes[0], matrices.items()):
        drawn = panel.imshow(matrix, "viridis", vmin=low, vmax=1)
        panel.set_xticks(middles, names, rotation=35, ha="right")
        panel.set_yticks(middles, names)
        panel.set_title(title, size=9)
        panel.grid(False)
    figure.colorbar(drawn, ax=axes, label="cosine", shrink=0.8)
    return figure
