"""Ablations, object shares, and published figures beside ours."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fslkit.results import Result, interval
from fslkit.viz.curves import ACCURACY, legend_above, marked

Variants = Mapping[str, Mapping[int | None, Result]]  # label -> training seed -> result


def _rows(count: int, panels: int = 1) -> tuple[Figure, np.ndarray]:
    figure, axes = plt.subplots(
        1, panels, figsize=(2.5 + 3.8 * panels, 1.5 + 0.33 * count), sharey=True, squeeze=False
    )
    axes[0, 0].set(ylim=(count - 0.4, -0.6))
    return figure, axes[0]


def ablation_points(panels: Mapping[str, Variants]) -> Figure:
    """Each variant's mean with its interval over episodes, and a mark for each training seed."""
    figure, axes = _rows(max(map(len, panels.values())), len(panels))
    for panel, (title, variants) in zip(axes, panels.items()):
        for name, runs in variants.items():
            values = np.stack([run.accuracies for run in runs.values()])
            label = marked(name, next(iter(runs.values())))
            error = interval(values.mean(0))
            panel.errorbar([values.mean()], [label], xerr=error, fmt="oC0", capsize=3, label="mean")
            if len(runs) > 1:
                panel.plot(values.mean(1), [label] * len(runs), "xC1", zorder=3, label="one training seed")
        panel.set(title=title, xlabel=f"{ACCURACY} over episodes")
    for text in axes[0].get_yticklabels():
        text.set_parse_math(False)
    legend_above(figure, axes[0])
    return figure


def sweep_lines(variants: Variants) -> Figure:
    """GRCD-Net's Fig. 7: a panel for each setting, from the variants of the grcd-depths grid."""
    sweeps: dict[str, dict[int, np.ndarray]] = {}
    for name, runs in variants.items():
        setting, _, value = name.partition("=")
        sweeps.setdefault(setting, {})[int(value)] = np.mean([run.accuracies for run in runs.values()], 0)
    figure, axes = plt.subplots(1, len(sweeps), figsize=(3.2 * len(sweeps), 3.2), sharey=True, squeeze=False)
    for panel, (setting, points) in zip(axes[0], sweeps.items()):
        means, errors = ([measure(values) for values in points.values()] for measure in (np.mean, interval))
        panel.errorbar(list(points), means, errors, marker="o", capsize=3)
        panel.set(xlabel=setting, xticks=list(points))
    axes[0, 0].set(ylabel=ACCURACY)
    return figure


def share_points(table: pd.DataFrame) -> Figure:
    """A row for each map of a `share_table`."""
    figure, (axes,) = _rows(len(table))
    axes.errorbar(table["trained"], table.index, xerr=table["±"], fmt="oC0", capsize=3, label="trained")
    for kind, style in {"untrained": "xC1", "uniform": "|k", "centre prior": "^C2"}.items():
        axes.plot(table[kind], table.index, style, label=kind)
    axes.set(xlabel="mass on the object (%), with 95% interval", xlim=(0, None))
    legend_above(figure, axes)
    return figure


def published_points(table: pd.DataFrame) -> Figure:
    """A `ledger.comparison`: a row for each dataset, and a panel for each shot count."""
    figure, axes = _rows(2 * table.dataset.nunique(), table.shot.nunique())
    styles = {"published": "sk", "ours": "oC0", "frozen-swin": "^C1", "frozen-dinov2": "vC2"}
    for panel, (shot, rows) in zip(axes, table.groupby("shot")):
        places = 2 * np.arange(len(rows))
        starred = np.zeros(len(rows), bool)
        for offset, (column, style) in enumerate(styles.items()):
            mean, error = ([getattr(cell, key, np.nan) for cell in rows[column]] for key in ("value", "ci95"))
            panel.errorbar(mean, places + 0.3 * offset, xerr=error, fmt=style, markersize=4, label=column)
            starred |= [getattr(cell, "starred", False) for cell in rows[column]]
        panel.set_yticks(places + 0.45, rows.dataset + np.where(starred, " (not the original files)", ""))
        panel.set(title=f"5-way {shot}-shot", xlabel=ACCURACY)
    legend_above(figure, axes[0])
    return figure
