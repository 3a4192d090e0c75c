"""Accuracies and training curves, always with their intervals."""

from collections.abc import Iterable, Mapping, Sequence

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from fslkit.results import Result
from fslkit.viz.style import MARKERS

History = Sequence[Mapping[str, float]]
ACCURACY = "accuracy (%), with 95% interval"


def legend_above(figure: Figure, axes: plt.Axes) -> None:
    handles = dict(zip(*reversed(axes.get_legend_handles_labels())))
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=len(handles), frameon=False)


def marked(label: str, result: Result) -> str:
    return f"{label} (transductive)" if result.facts["transductive"] else label


def accuracy_lines(x: Sequence[float], lines: Mapping[str, Sequence[Result]], xlabel: str) -> Figure:
    """A line for each model, with a result at each x."""
    figure, axes = plt.subplots(figsize=(6, 3.7))
    for marker, (label, results) in zip(MARKERS * len(lines), lines.items()):
        means, errors = [result.accuracy for result in results], [result.ci95 for result in results]
        axes.errorbar(x, means, errors, marker=marker, capsize=3, label=label)
    axes.set(xlabel=xlabel, ylabel=ACCURACY, xticks=x)
    axes.legend()
    return figure


def accuracy_points(results: Iterable[Result]) -> Figure:
    """A panel for each kind of episode, with a row for each label."""
    panels: dict[str, list[Result]] = {}
    for result in results:
        panels.setdefault("{way}-way {shot}-shot".format(**result.facts), []).append(result)
    rows = max(map(len, panels.values()))
    size = (1.8 + 3 * len(panels), 1.1 + 0.4 * rows)
    figure, axes = plt.subplots(1, len(panels), figsize=size, sharey=True, squeeze=False)
    for panel, (title, column) in zip(axes[0], panels.items()):
        for row, result in enumerate(column):
            label = marked(result.facts["label"], result)
            panel.errorbar([result.accuracy], [label], xerr=result.ci95, fmt="o", capsize=3, color=f"C{row}")
            panel.text(result.accuracy, row - 0.2, f"{result.accuracy:.1f}", ha="center", size=8)
        panel.set(title=title, xlabel=ACCURACY, ylim=(rows - 0.5, -0.7))
        panel.margins(x=0.12)
    return figure


def _validation(
    axes: plt.Axes, history: History, label: str, marker: str = "o", colour: str | None = None
) -> None:
    table = pd.DataFrame(history)
    (line,) = axes.plot(
        table.episode, table.val_accuracy, marker=marker, markersize=4, label=label, color=colour
    )
    low, high = table.val_accuracy - table.val_ci95, table.val_accuracy + table.val_ci95
    axes.fill_between(table.episode, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def validation_curves(histories: Mapping[str, History]) -> Figure:
    """Validation accuracy during training, for several runs."""
    figure, axes = plt.subplots(figsize=(6.5, 3.9))
    for marker, (label, history) in zip(MARKERS * len(histories), histories.items()):
        _validation(axes, history, label, marker)
    axes.set(xlabel="training episodes", ylabel=f"validation {ACCURACY}")
    axes.legend(loc="lower right")
    return figure


def validation_panels(panels: Mapping[str, Mapping[str, History]]) -> Figure:
    """RR-Net's Fig. 7 and 8: a panel of curves for each dataset. A label keeps its look in every panel."""
    labels = list(dict.fromkeys(label for histories in panels.values() for label in histories))
    figure, axes = plt.subplots(1, len(panels), figsize=(1 + 4 * len(panels), 3.7), squeeze=False)
    for panel, (title, histories) in zip(axes[0], panels.items()):
        for label, history in histories.items():
            number = labels.index(label)
            _validation(panel, history, label, MARKERS[number % len(MARKERS)], f"C{number}")
        panel.set(title=title, xlabel="training episodes")
        panel.legend(panel.lines, list(histories), loc="lower right")
    axes[0, 0].set(ylabel=f"validation {ACCURACY}")
    return figure


def training_curves(history: History, kept: int, baseline: Result | None = None) -> Figure:
    """One run's loss, its accuracy on training and validation classes, and the values that it tracks."""
    table = pd.DataFrame(history)
    tracked = [
        name for name in table if name not in ("episode", "loss", "accuracy", "val_accuracy", "val_ci95")
    ]
    figure, axes = plt.subplots(1, 2 + len(tracked), figsize=(3.7 * (2 + len(tracked)), 3.5), sharex=True)
    axes[0].plot(table.episode, table.loss, marker="s", markersize=4, color="C1")
    axes[0].set(ylabel="training loss", ylim=(0, None))
    _validation(axes[1], history, "validation classes")
    axes[1].plot(
        table.episode, table.accuracy, marker="s", markersize=4, color="C1", label="training classes"
    )
    if baseline:
        axes[1].axhline(
            baseline.accuracy, color="C2", ls="--", label=f"{baseline.facts['label']}, validation"
        )
    axes[1].set(ylabel=ACCURACY)
    for panel, name in zip(axes[2:], tracked):
        panel.plot(table.episode, table[name], marker="o", markersize=4, color="C4")
        panel.set(ylabel=name)
        panel.ticklabel_format(axis="y", useOffset=False)
    for panel in axes:
        panel.axvline(kept, color="0.4", ls=":", label="weights kept")
        panel.set(xlabel="training episodes")
    legend_above(figure, axes[1])
    return figure
