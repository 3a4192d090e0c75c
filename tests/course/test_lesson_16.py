"""Lesson 16 says what its stored outputs show."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageColor

from fslkit import FslkitError, Lesson
from fslkit.course.notebook import find_notebook, read_notebook
from fslkit.course.scenes import MASK, check_clicks, random_points, read_known, read_marked
from fslkit.course.town import draw_town
from fslkit.storage import shipped


def test_the_text_has_the_stored_figures():
    cells = read_notebook(find_notebook("16")).cells
    text = " ".join(cell.source for cell in cells if cell.cell_type == "markdown")
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    shown = "\n".join(one.get("text") or one.data["text/plain"] for one in outputs)

    def rows(name):
        return [[*map(float, row.split())] for row in re.findall(rf"(?m)^{name} +([\d. ]+)$", shown)]

    [forest], [tokens], [both] = map(rows, ["forest on colours", "tokens alone", "tokens and colours"])
    (wide, _), (thin, thin_after) = rows("IoU, roads 24 wide"), rows("IoU, roads 3 wide")
    (shadow, shadow_after), (_, whole) = rows("right in shadow"), rows("right in all")
    means = json.loads((shipped("figures") / "records" / "maps.json").read_text())["test"]["means"]
    leads = [means[name] - means[f"forest's {name}"] for name in ("accuracy", "mean IoU")]
    claims = [
        f"accuracy from {forest[0]}% to {tokens[0]}%, and the mean IoU from {forest[1]}% to {tokens[1]}%",
        f"by {leads[0]:.0f} points of pixel accuracy, and by {leads[1]:.0f} of mean IoU",
        f"the held-out accuracy is {re.findall(r'Held-out accuracy: (..%)', shown)[-1]}",
        f"from {wide[0]:.0f}% on the widest roads to {thin[0]:.0f}% on the thinnest",
        f"Now {shadow_after[1]:.0f}% of the shadow is right",
        f"get {shadow_after[2]:.0f}% of the shadow right",
        f"rises from {whole[0]:.0f}% to {whole[2]:.0f}%",
        f"their IoU falls to {thin_after[3]:.0f}%",
    ]
    assert [claim for claim in claims if claim not in text] == []
    assert np.subtract(both, tokens).round().tolist() == [1, 1] and shadow == [0, 0] and thin[1] > thin[0]
    assert rows("accuracy") == [[means["accuracy"]]] and "the scene tile4_001" in str(outputs)


def test_a_scene_comes_with_its_mask_or_with_examples(tmp_path):
    known = draw_town().known
    Image.fromarray(known.picture).resize((2000, 1400)).save(tmp_path / "large.jpg")
    (tmp_path / "points.csv").write_text("x,y,class\n100,1200,water\n1600,300,trees")
    small, points = read_marked(tmp_path / "large.jpg", tmp_path / "points.csv", [])
    assert small.picture.shape == (700, 1000, 3) and points == [(50, 600, "water"), (800, 150, "trees")]

    Image.fromarray(known.picture).save(tmp_path / "town.png")
    with pytest.raises(FslkitError, match="no town_mask.png"):
        read_known(tmp_path / "town.png")
    colours = np.array([(155, 155, 155), *map(ImageColor.getrgb, MASK.values())], np.uint8)
    Image.fromarray(colours[known.truth * (known.truth != 2)]).save(tmp_path / "town_mask.png")
    read = read_known(tmp_path / "town.png")
    assert read.classes == ["building", "road", "vegetation", "water"]
    assert all(known.classes[known.truth[y, x] - 1] == name for x, y, name in random_points(read, 5, 0))


@pytest.mark.parametrize("click", [(-1, 5), (560, 5), (5, 392), (5, -3), (2.5, 5)])
def test_a_click_outside_the_scene_is_named(click):
    picture = np.zeros((392, 560, 3))
    check_clicks([(0, 0, "land"), (559, 391, "land")], picture, ["land"])
    with pytest.raises(FslkitError, match=rf"click \({click[0]}, {click[1]}, 'land'\) must be .* from 0 to"):
        check_clicks([(*click, "land")], picture, ["land"])


def test_a_student_s_new_clicks_and_labels_are_mapped_and_drawn():
    """The lesson's own cells, with the town's colours in the place of a backbone's tokens."""
    code = [cell.source for cell in read_notebook(find_notebook("16")).cells if cell.cell_type == "code"]
    town, figures, names = draw_town(), [], {}

    def run(start, end=None, edit=("", "")):
        [source] = [source for source in code if start in source]
        exec((source[: source.index(end)] if end else source).replace(*edit), names)

    run("import tempfile", "lesson = ")
    names |= {"town": town, "scene": "", "lesson": SimpleNamespace(show=lambda one, *_: figures.append(one))}
    names["grid"] = torch.tensor(town.known.picture[7::14, 7::14] / 255).float().permute(2, 0, 1)
    run("def token_logits", "by_tokens = ")
    run("def both_logits", "confidence, best = ")
    run("def town_map")
    names["first"] = names["town_map"](names["clicks"])
    run("additions = {", edit=("additions = {", "additions = {'mine': [(80, 58, 'deep shadow')],"))
    assert names["legend"][5:] == ["deep shadow"] and names["tries"]["mine"][58, 80] == 6
    assert len(figures[0].axes[0].lines) == 1 + 3 * 4
    assert figures[0].legends[0].get_texts()[-1].get_text() == "deep shadow"
    with pytest.raises(FslkitError, match="from 0 to 559, not 600"):
        run("additions = {", edit=("(80, 58)", "(600, 58)"))


def test_an_exercise_is_checked_on_every_case(capsys):
    for function in (lambda x: 2 * x, lambda x: None, lambda x: 2, lambda x: x[0]):
        Lesson.check_cases(function, [((1,), 2), ((3,), 6)], "Double it.")
    assert capsys.readouterr().out.splitlines() == [
        "Correct.",
        "Not solved yet.",
        "Not yet: the values are off by up to 4.",
        "Hint: Double it.",
        "Not yet: TypeError: 'int' object is not subscriptable",
        "Hint: Double it.",
    ]
