"""What every notebook needs: its data, a place for its figures, and a check for its exercises."""

import io
import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import matplotlib.pyplot as plt
import numpy as np
import torch
from huggingface_hub.utils import disable_progress_bars
from IPython.display import Image, display
from matplotlib.figure import Figure

from fslkit.analysis import samples
from fslkit.data.datasets import choose_dataset, load_dataset
from fslkit.data.imageset import ImageSet
from fslkit.models.catalogue import shipped_runs
from fslkit.progress_bars import UNATTENDED
from fslkit.results import Result, read_results
from fslkit.runs import Run, load_run
from fslkit.storage import shipped
from fslkit.storage.outputs import writing
from fslkit.training.trainer import train
from fslkit.viz.style import use_style

CORRECT, UNSOLVED = "Correct.", "Not solved yet."


def display_figure(figure: Figure, description: str) -> None:
    kind = "jpeg" if any(axes.images for axes in figure.axes) else "png"  # photos are large as PNG
    shown = io.BytesIO()
    figure.savefig(shown, format=kind, bbox_inches="tight", dpi=90)
    plt.close(figure)
    display(Image(shown.getvalue(), format=kind, metadata={"alt": description}))  # Colab's has no `alt=`


class Lesson:
    def __init__(
        self, name: str, dataset: str | None, profile: str, out: str = "", real: str = "ucmerced"
    ) -> None:
        """`auto` is the `real` dataset that the lesson is about, if it is present, or its drawn stand-in."""
        if dataset is not None:  # or the lesson brings its own pictures
            self.data = load_dataset(choose_dataset(real) if dataset == "auto" else dataset, profile)
        self.folder = Path(out).expanduser() / name if out else None
        use_style()
        disable_progress_bars()  # a download's bar is a widget, which would stay in the saved notebook
        torch.manual_seed(0)
        if profile == "smoke":
            print("This is the smoke profile: it checks that the code runs, and its numbers mean nothing.")

    thinned = staticmethod(samples.thinned)

    def trained(self, model: str, seed: int = 0) -> Run:
        """The kit's own run of a model on this dataset. Another dataset, seed or recipe is trained now."""
        name = f"shipped:{model}-{self.data.name}"
        if name in shipped_runs() and seed == 0 and self.data.profile.name != "paper":
            print(f"Using {name}, which comes with the kit.")
            return load_run(name)
        return train(model, self.data, seed=seed, keep="trained")

    def show(self, figure: Figure, name: str, source: ImageSet | str = "", *, force: bool = False) -> None:
        """Display a figure with its dataset, split and profile below it, and save it if `out` is set."""
        caption = source if isinstance(source, str) else source.caption
        figure.text(1, 0, caption, ha="right", va="top", size=8, color="0.35")
        if self.folder:
            with writing(self.folder / f"{name}.png", force) as temporary:
                figure.savefig(temporary, bbox_inches="tight")
        display_figure(figure, f"{name.replace('_', ' ')}. {caption}".strip())

    def explore(self, draw: Callable[..., Figure], **choices: Sequence[Any]) -> None:
        """A slider for each argument of `draw`. Under `fslkit run` there is nobody to move one."""
        if UNATTENDED in os.environ:
            print(f"Run this cell in Jupyter for a slider: {', '.join(choices)}.")
            return
        sliders = {
            name: widgets.SelectionSlider(options=list(values), description=name, continuous_update=False)
            for name, values in choices.items()
        }
        picture = widgets.interactive_output(
            lambda **values: display_figure(draw(**values), str(values)), sliders
        )
        display(widgets.VBox([*sliders.values(), picture]))

    @staticmethod
    def committed(name: str) -> list[Result]:
        """The results in figures/records/NAME.json, which come with the kit."""
        return read_results(shipped("figures") / "records" / f"{name}.json")

    @staticmethod
    def check(answer: Any, expected: Any) -> None:
        """Say whether an exercise's answer is right. An unsolved one returns None, and stops nothing."""
        print(_verdict(answer, expected))

    @staticmethod
    def check_cases(function: Callable[..., Any], cases: Sequence[tuple[tuple, Any]], hint: str) -> None:
        """The same for a function, on several (arguments, expected). A mistake or an error gets the hint."""
        for arguments, expected in cases:
            try:
                verdict = _verdict(function(*deepcopy(arguments)), expected)
            except Exception as error:
                verdict = f"Not yet: {type(error).__name__}: {error}"
            if verdict != CORRECT:
                break
        print(verdict if verdict in (CORRECT, UNSOLVED) else f"{verdict}\nHint: {hint}")


def _verdict(answer: Any, expected: Any) -> str:
    if answer is None:
        return UNSOLVED
    expected = _as_tensor(expected)
    try:
        answer = _as_tensor(answer)
    except (TypeError, ValueError, RuntimeError):
        return (
            f"Not yet: return numbers of the shape {list(expected.shape)}, not this {type(answer).__name__}."
        )
    if answer.shape != expected.shape:
        return f"Not yet: the shape is {list(answer.shape)} and should be {list(expected.shape)}."
    if not torch.allclose(answer, expected, rtol=1e-3, atol=1e-4):
        return f"Not yet: the values are off by up to {(answer - expected).abs().max():.3g}."
    return CORRECT


def _as_tensor(value: Any) -> torch.Tensor:
    """A number, an array or a tensor, or lists of those."""
    if isinstance(value, list | tuple) and value:
        return torch.stack([_as_tensor(item) for item in value])
    return torch.as_tensor(value.copy() if isinstance(value, np.ndarray) else value).detach().double()
