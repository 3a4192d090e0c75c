"""Images, episodes, feature maps and matrices."""

import textwrap
from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from torch import Tensor

from fslkit.data.episodes import Episodes
from fslkit.data.imageset import ImageSet


def _panels(
    rows: Sequence[str], columns: int, titles: Sequence[str], size: float
) -> tuple[Figure, np.ndarray]:
    shape = (size * columns + 1.2, size * len(rows) + 0.3)
    figure, axes = plt.subplots(len(rows), columns, figsize=shape, squeeze=False, layout="compressed")
    for panel in axes.flat:
        panel.set(xticks=[], yticks=[])
    for panel, row in zip(axes[:, 0], rows):
        panel.set_ylabel(textwrap.fill(row, 17), size=9)
    for panel, title in zip(axes[0], titles):
        panel.set_title(textwrap.fill(title, 18), size=9)
    return figure, axes


def _draw(panel: plt.Axes, picture: Tensor) -> None:
    pixels = picture.detach().permute(1, 2, 0).clamp(0, 1).numpy()
    panel.imshow(pixels, extent=(0, 1, 1, 0), interpolation="nearest" if len(pixels) < 64 else "antialiased")


def picture_grid(rows: Mapping[str, Tensor], titles: Sequence[str] = (), size: float = 1.5) -> Figure:
    """A labelled row for each batch of pictures [B, 3, H, W] in 0..1."""
    figure, axes = _panels(list(rows), len(next(iter(rows.values()))), titles, size)
    for panels, pictures in zip(axes, rows.values()):
        for panel, picture in zip(panels, pictures):
            _draw(panel, picture)
    return figure


def map_grid(
    pictures: Tensor | Mapping[str, Tensor],
    rows: Mapping[str, Tensor],
    label: str,
    titles: Sequence[str] = (),
    limits: tuple[float, float] | None = None,
    overlay: bool = False,
) -> Figure:
    """Rows of pictures, then a row for each batch of maps [B, H, W]. Without `limits`, each has its own."""
    above = {"input": pictures} if isinstance(pictures, Tensor) else pictures
    first = next(iter(above.values()))
    figure, axes = _panels([*above, *rows], len(first), titles, 1.5)
    grey = [first.mean(1, keepdim=True).expand_as(first)] * len(rows) * overlay
    for panels, batch in zip(axes, [*above.values(), *grey]):
        for panel, picture in zip(panels, batch):
            _draw(panel, picture)
    for panels, maps in zip(axes[len(above) :], rows.values()):
        low, high = limits or np.quantile(maps.detach().numpy(), [0.005, 0.995])  # an odd cell sets no scale
        for panel, values in zip(panels, maps.detach()):
            look = {"alpha": 0.65, "interpolation": "bilinear"} if overlay else {}
            drawn = panel.imshow(values.numpy(), "viridis", vmin=low, vmax=high, extent=(0, 1, 1, 0), **look)
        figure.colorbar(drawn, ax=list(panels), label=label, pad=0.015, aspect=10)
    return figure


def through_gate(pictures: Tensor, gate: Tensor) -> Tensor:
    """Pictures [B, 3, H, W], darkened where their gates [B, h, w] are below each gate's highest value."""
    gate = F.interpolate(gate.detach()[:, None], pictures.shape[2:], mode="bilinear")
    return pictures * gate / gate.amax((2, 3), keepdim=True)


def principal_colours(maps: Tensor) -> Tensor:
    """Maps [B, C, H, W] -> pictures [B, 3, H, W]: the first three principal components as colours.

    Positions with like features get like colours, across the batch. The colours themselves mean nothing.
    """
    tokens = F.normalize(
        maps.detach().permute(0, 2, 3, 1).flatten(0, 2)
    )  # a few are far longer than the rest
    tokens = tokens - tokens.mean(0)
    components = tokens @ torch.linalg.eigh(tokens.T @ tokens).eigenvectors[:, -3:].flip(1)
    components = components * components.pow(3).sum(0).sign()  # an eigenvector's sign is arbitrary
    low, high = components.quantile(torch.tensor([0.02, 0.98]), dim=0)
    colours = ((components - low) / (high - low + 1e-12)).clamp(0, 1)
    return colours.view(len(maps), *maps.shape[2:], 3).permute(0, 3, 1, 2)


def show_episode(images: ImageSet, episode: Episodes, predicted: Tensor | None = None) -> Figure:
    """A row for each class: its support, then its queries. Wrong predictions are framed and named."""
    names = [images.names[index] for index in episode.classes]
    support, query = episode.support.view(len(names), -1), episode.query.view(len(names), -1)
    shot, columns = support.shape[1], torch.cat([support, query], 1)
    figure, axes = _panels(names, columns.shape[1], ["support"] * shot + ["query"] * query.shape[1], 1.3)
    guesses = (episode.query_labels if predicted is None else predicted).view_as(query)
    for (row, column), panel in np.ndenumerate(axes):
        panel.imshow(ImageOps.fit(images.read(int(columns[row, column])), (160, 160)))
        wrong = column >= shot and guesses[row, column - shot] != row
        if column < shot or wrong:
            plt.setp(panel.spines.values(), color="C3" if wrong else "C0", linewidth=3.5)
        if wrong:
            guess = f"✗ {names[guesses[row, column - shot]]}"
            panel.text(80, 150, guess, ha="center", size=7, bbox={"facecolor": "white", "pad": 1.5})
    return figure


def heatmaps(
    matrices: Mapping[str, Tensor], x: str, y: str, label: str, columns: Sequence[str] | None = None
) -> Figure:
    """Matrices side by side, each with its title and colour bar."""
    figure, axes = plt.subplots(1, len(matrices), figsize=(3.7 * len(matrices), 3.6), squeeze=False)
    for panel, (title, matrix) in zip(axes[0], matrices.items()):
        ticks = "auto" if columns is None else list(columns)
        sns.heatmap(
            matrix.detach().numpy(), ax=panel, cmap="viridis", xticklabels=ticks, cbar_kws={"label": label}
        )
        panel.set(title=title, xlabel=x, ylabel=y)
        panel.tick_params(labelsize=8)
    return figure


def contact_sheet(pictures: Sequence[Image.Image], titles: Sequence[str], columns: int = 6) -> Figure:
    """Whole pictures, each under its title."""
    rows = -(-len(pictures) // columns)
    figure, axes = plt.subplots(rows, columns, figsize=(1.5 * columns, 1.85 * rows), squeeze=False)
    for panel in axes.flat:
        panel.axis("off")
    for panel, picture, title in zip(axes.flat, pictures, titles):
        panel.imshow(ImageOps.pad(picture, (160, 160), color="white"))
        panel.set_title(title, size=8)
    return figure


def confusion(truth: Sequence[str], predicted: Sequence[str]) -> Figure:
    """How many pictures of each true class got each label."""
    counts = pd.crosstab(pd.Series(truth, name="true class"), pd.Series(predicted, name="predicted"))
    both = [name for name in counts.index if name in counts.columns]  # first, so that they make a diagonal
    counts = counts.loc[[*both, *counts.index.difference(both)], [*both, *counts.columns.difference(both)]]
    figure, axes = plt.subplots(figsize=np.minimum(16, 0.5 * np.array(counts.shape[::-1]) + (3.5, 2.5)))
    sns.heatmap(
        counts, ax=axes, cmap="Blues", annot=len(counts) <= 25, fmt="d", cbar_kws={"label": "pictures"}
    )
    axes.tick_params("y", rotation=0)
    plt.setp(axes.get_xticklabels(), rotation=35, ha="right", rotation_mode="anchor")
    return figure
