"""The lesson helper. .ci/run repeats these tests on Colab's IPython and widgets."""

import base64
import io

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from fslkit import FslkitError, Lesson
from fslkit.course.kernel import execute

IN_A_KERNEL = """
import matplotlib.pyplot as plt
import fslkit

def line(width):
    figure, axes = plt.subplots(figsize=(width, 1), layout="none")
    return figure

lesson = fslkit.Lesson("mine", {dataset!r}, "smoke", out={dataset!r} + "-figures")
photo, axes = plt.subplots()
axes.imshow([[0, 1]])
lesson.show(photo, "a_photo", "drawn")
lesson.show(line(2), "a_line")
"""
MOVE_THE_SLIDER = """
import os
from unittest.mock import patch
from IPython.display import display

del os.environ["FSLKIT_UNATTENDED"]  # as in JupyterLab
with patch("fslkit.course.lesson.display", wraps=display) as shown:
    lesson.explore(line, width=[2, 6])
shown.call_args.args[0].children[0].value = 6
"""


@pytest.fixture
def lesson(toy_folder, tmp_path):
    return Lesson("mine", str(toy_folder), "smoke", str(tmp_path))


def line(*values):
    figure, axes = plt.subplots(figsize=(2, 1.5))
    axes.plot(values)
    return figure


@pytest.mark.slow
def test_a_kernel_displays_figures_and_redraws_when_a_slider_moves(toy_folder, tmp_path):
    sources = [IN_A_KERNEL.format(dataset=str(toy_folder)), MOVE_THE_SLIDER]
    file = tmp_path / "mine.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)]), file)
    assert execute(file) is None
    done = nbformat.read(file, 4)
    assert [output.metadata for output in done.cells[0].outputs if "data" in output] == [
        {"image/jpeg": {"alt": "a photo. drawn"}},
        {"image/png": {"alt": "a line."}},
    ]
    assert ["application/vnd.jupyter.widget-view+json" in one.data for one in done.cells[1].outputs] == [True]
    widgets = done.metadata.widgets["application/vnd.jupyter.widget-state+json"].state.values()
    (drawn,) = [output for widget in widgets for output in widget.state.get("outputs", [])]
    picture = Image.open(io.BytesIO(base64.b64decode(drawn.data["image/png"])))
    assert drawn.metadata["image/png"].alt == "{'width': 6}" and picture.width > 3 * picture.height


BAR_AND_ERROR = """
import fslkit
from fslkit.progress_bars import tqdm

for _ in tqdm(range(3), "counting", leave=False, disable=False):
    pass
for _ in tqdm(range(3), "staying", disable=False):
    pass
raise fslkit.FslkitError("Go online once.")
"""


@pytest.mark.slow
def test_a_finished_bar_leaves_nothing_and_a_mistake_gets_one_line(tmp_path):
    file = tmp_path / "mine.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(BAR_AND_ERROR)]), file)
    assert "Go online once." in execute(file)
    gone, kept, error = next(
        cell for cell in nbformat.read(file, 4).cells if cell.cell_type == "code"
    ).outputs
    assert gone.data == {} and kept.data["text/plain"].startswith("staying: 100%")
    assert error.traceback == ["Error: Go online once."]


def test_a_lesson_replaces_its_own_figures(lesson):
    file = lesson.folder / "curve.png"
    lesson.folder.mkdir()
    file.write_text("mine")
    lesson.show(line(0, 0), "curve", force=True)
    seen = {file.read_bytes()}
    for values in [(0, 1), (1, 0)]:
        lesson.show(line(*values), "curve")
        seen.add(file.read_bytes())
    assert len(seen) == 3


@pytest.mark.parametrize("kind", ["photo", "plot", "text", "annotated"])
def test_a_lesson_keeps_any_other_file(lesson, kind):
    file = lesson.folder / "curve.png"
    lesson.show(line(0, 1), "curve")
    if kind == "photo":
        Image.new("RGB", (8, 8)).save(file)
    elif kind == "plot":
        line(0, 1).savefig(file, dpi=100)
    elif kind == "text":
        file.write_text("notes")
    else:
        picture = Image.open(io.BytesIO(file.read_bytes()))
        ImageDraw.Draw(picture).line([0, 0, 20, 20], "red")
        picture.save(file)
    before = file.read_bytes()
    with pytest.raises(FslkitError, match="curve.png exists, and has been changed"):
        lesson.show(line(1, 0), "curve")
    assert file.read_bytes() == before
    plt.close("all")


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (None, "Not solved"),
        ([1, 2], "Correct"),
        ([torch.tensor(1.0, requires_grad=True), np.float32(2)], "Correct"),
        (np.array([2, 1])[::-1], "Correct"),
        ([1, 2.1], "off by up to 0.1"),
        (1, "shape"),
        ([torch.ones(2), torch.ones(2)], "shape"),
        ([torch.ones(2), torch.ones(3)], "not this list"),
        ("two", "not this str"),
    ],
)
def test_the_exercise_check_tells_right_from_wrong(answer, verdict, capsys):
    Lesson.check(answer, [1.0, 2.0])
    assert verdict in capsys.readouterr().out
