"""Lesson 12's text agrees with its stored outputs, and with the records that it shows."""

import json
import re
import shutil

import nbformat
import pytest

from fslkit import viz
from fslkit.storage import shipped

CELLS = nbformat.read(shipped("notebooks") / "12_your_own_images.ipynb", 4).cells
TEXT = "\n".join(cell.source for cell in CELLS if cell.cell_type == "markdown")
OUTPUTS = [output for cell in CELLS for output in cell.get("outputs", [])]
PRINTED = "\n".join(output.get("text") or output["data"].get("text/plain", "") for output in OUTPUTS)
RIVALS = ("logistic regression", "on unit vectors")


def record(name):
    return json.loads((shipped("figures") / "records" / f"{name}.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("said", "printed"),
    [
        ("The broken file is named", "1 that cannot be read\n  IMG_cut.jpg"),
        ("only 1 of the 30", "Turned away: beach 4, river 3, golfcourse 1, sparseresidential 1"),
        ("4 of them beaches", "Turned away: beach 4,"),
        ("The 107 right labels", "107 of 150 are right"),
        ("added the missing class", "24 examples, of 5 classes"),
        ("37 of 50 right", "Checked: 37 of 50 right"),
        ("Now it has 49 of 50", "49 of 50 right, 98.0% (95% interval 89.5%"),
        ("136 of 140 right", "136 of 140 are right"),
        ("copies each photo", "Sorted 151 photos"),
    ],
)
def test_a_claim_is_in_the_stored_run(said, printed):
    assert said in TEXT and printed in PRINTED


def test_the_suggestions_beat_random_picks():
    for row in record("next-labels")["rows"]:
        lead = row["lead over random, in the mean of the rounds"]["suggested"]
        assert lead["mean"] > lead["ci95"]


def test_logistic_regression_never_leads_by_a_point_and_trails_with_unequal_counts():
    for row in record("many-examples")["rows"]:
        lead = row["classifier"]["mean"] - max(row[key]["mean"] for key in RIVALS)
        is_shown_and_unequal = row["dataset"] != "flowers" and re.search("and|but", row["examples"])
        assert lead > (1 if is_shown_and_unequal else -1)
    assert "leads in every row whose classes have unequal numbers" in TEXT


@pytest.mark.slow
def test_two_rounds_on_a_zip_of_your_own(tmp_path, make_folder, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_folder(tmp_path / "examples", ["a", "b"], 5)
    make_folder(tmp_path / "all" / "photos", ["a", "unsorted"], 3, seed=1)
    given = {"support": "examples", "queries": shutil.make_archive("photos", "zip", "all")}
    code = [cell.source for cell in CELLS if cell.cell_type == "code" and not cell.metadata.get("tags")]
    (defaults,) = [cell.source for cell in CELLS if "parameters" in cell.metadata.get("tags", [])]
    last = next(place for place, source in enumerate(code) if "sort_into" in source)

    def run(**more):
        names = {}
        for source in [defaults, *code[: last + 1]]:
            exec(source, names)
            names |= given | more
        return names

    first = run()
    assert first["classifier"].classes_.tolist() == ["a", "b"] and first["classifier"].unknown is None
    assert set(first["truth"].values()) == {"a"}
    (tmp_path / "corrections.csv").write_text("path,label\nunsorted00.png,mine\n")
    (tmp_path / "checks.csv").write_text("path,label\nunsorted01.png,other\n")
    second = run(corrections="corrections.csv", checks="checks.csv")
    page = (tmp_path / "lesson12" / "review.html").read_text(encoding="utf-8")
    assert '"corrections":"mine"' in page and '"checks":"other"' in page
    folders = {copy.name: copy.parent.name for copy in second["copies"]}
    assert (folders["unsorted00.png"], folders["unsorted01.png"]) == ("mine", "other")


def test_a_name_that_cannot_be_drawn_becomes_a_number_with_a_legend(capsys):
    names = ["café $x$", "кот", "柴犬", "قطة", "a name that would run into the next", "#3"]
    assert list(viz.legible(names).values()) == ["café $x$", "кот", "#3", "#4", "#5", "#6"]
    assert capsys.readouterr().out.splitlines() == [f"#{n + 1} is {names[n]}" for n in range(2, 6)]
