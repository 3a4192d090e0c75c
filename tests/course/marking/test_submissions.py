"""A download is read as it comes."""

import random
import shutil
from pathlib import Path

import pandas as pd
import pytest

from fslkit.course.marking.submissions import read_students


def zipped(folder, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    Path(shutil.make_archive(str(folder), "zip", folder)).rename(target)
    return target


@pytest.fixture
def students(rubric, tmp_path_factory):
    def read(download):
        return {one.name: one for one in read_students(download, tmp_path_factory.mktemp("copy"), [rubric])}

    return read


@pytest.mark.parametrize("packing", ["folder", "zip", "zip of the folder"])
@pytest.mark.parametrize(
    ("files", "names"),
    [
        (
            ["Ann/week 3/a.ipynb", "Ann/.ipynb_checkpoints/a.ipynb", "Bo/a.ipynb", "__MACOSX/a.ipynb"],
            ["Ann", "Bo"],
        ),
        (["Ann/week 3/a.ipynb"], ["Ann"]),
        (["Ann/work.zip", "Bo/a.ipynb"], ["Ann", "Bo"]),
        (["ann_11_901_A9.ipynb", "bo_LATE_12_902_A9-1.zip"], ["ann_11", "bo_LATE_12"]),
        (["Li Na_7_file_a.ipynb", "Li Na_8_file_a.ipynb"], ["Li Na_7", "Li Na_8"]),
        (["task_2_ann.ipynb", "task_2_bo.zip"], ["task_2_ann", "task_2_bo"]),
        (["ann.ipynb", "bo.ZIP", "Cy/a.ipynb"], ["Cy", "ann", "bo"]),
    ],
)
def test_each_student_is_found_once(students, solved, save, tmp_path, files, names, packing):
    download = tmp_path / "outer" / "class"
    save(tmp_path / "inner" / "a.ipynb", solved.values())
    for name in files:
        if name.endswith(".ipynb"):
            save(download / name, solved.values())
        else:
            zipped(tmp_path / "inner", download / name)
    (download / "index.html").write_text("a list of the class")
    if packing != "folder":
        download = zipped(download if packing == "zip" else download.parent, tmp_path / "class.zip")
    found = students(download)
    assert list(found) == names
    assert all(len(one.notebooks["A9"]) == 1 and not one.notes for one in found.values())


@pytest.mark.parametrize("seed", range(5))
def test_under_any_names_each_loose_notebook_has_one_row(students, solved, save, tmp_path, seed):
    draw, words = random.Random(seed), ["ann", "Zoë B", "2", "11", "2027-01-05", "A9 (1)", "a.b"]
    names = {"_".join(draw.choices(words, k=draw.randint(1, 4))) + ".ipynb" for _ in range(8)}
    for name in names:
        save(tmp_path / "class" / name, solved.values())
    found = [[path.name for path in one.notebooks["A9"]] for one in students(tmp_path / "class").values()]
    assert sorted(found) == sorted([name] for name in names)


def test_a_notebook_with_no_title_is_known_by_its_answers(students, solved, save, tmp_path):
    pasted = [solved["double"].source, solved["root"].source]
    save(tmp_path / "class" / "ann" / "Untitled.ipynb", pasted)
    save(tmp_path / "class" / "bo" / "draft.ipynb", pasted)
    solved["title"].source += " (Bo)"
    save(tmp_path / "class" / "bo" / "final.ipynb", solved.values())
    found = students(tmp_path / "class")
    assert [path.name for one in found.values() for path in one.notebooks["A9"]] == [
        "Untitled.ipynb",
        "final.ipynb",
    ]
    assert found["bo"].notes == ["draft.ipynb is no assignment"]


def test_files_that_cannot_be_used_are_named(students, tmp_path):
    (tmp_path / "class").mkdir()
    for name in ("ann_1_a.ipynb", "bo_2_a.zip", "cy_3_a.pdf"):
        (tmp_path / "class" / name).write_text("cut short")
    ann, bo, cy = (one.notes[0] for one in students(tmp_path / "class").values())
    assert ann == "ann_1_a.ipynb is not a Jupyter notebook, or is damaged"
    assert bo.startswith("Cannot unpack bo_2_a.zip") and cy == "cy_3_a.pdf is no assignment"


@pytest.mark.slow
def test_a_flat_download_is_marked_with_each_students_own_files(fslkit, rubric, solved, save, tmp_path):
    work, table = tmp_path / "class", tmp_path / "marks.csv"
    solved["double"].source = "from my_tools import double\nopen('log.txt', 'w').close()"
    save(work / "=ann_11_901_A9.ipynb", solved.values())
    save(work / "bo_12_903_A9.ipynb", solved.values())  # who has not handed in that module
    (work / "=ann_11_902_my_tools-1.py").write_text(
        "def double(x):\n    return x * int(open('two.txt').read())"
    )
    (work / "=ann_11_904_two.txt").write_text("2")
    save(work / "cy" / "a.ipynb", solved.values())
    save(work / "cy" / "old" / "a.ipynb", [*solved.values(), "1"])
    before = sorted(work.rglob("*"))

    printed = fslkit("grade", work, "--csv", table)
    marks = pd.read_csv(table, index_col="student", keep_default_na=False, dtype=str)
    assert marks.loc["'=ann_11"].tolist() == ["A9", "10.0", "10.0", "", "4.0", "6.0", "'=ann_11_901_A9.ipynb"]
    assert marks.loc["bo_12", ["marks", "part 1", "part 2"]].tolist() == ["", "", "6.0"]
    assert "No module named 'my_tools'" in marks.note["bo_12"] and marks.note["bo_12"] in printed
    assert marks.loc["cy", ["marks", "note"]].tolist() == ["", "which one: a.ipynb, old/a.ipynb?"]
    assert sorted(work.rglob("*")) == before
    table.write_bytes(table.read_bytes() + b"a mark of my own")
    assert "marks.csv exists" in fslkit("grade", work, "--csv", table, fails=True)
    handed_in = next(path for path in work.rglob("*") if path.is_file())
    assert "is an input" in fslkit("grade", work, "--csv", handed_in, "--force", fails=True)


def test_a_download_with_no_assignment_is_refused(fslkit, solved, rubric, save, tmp_path):
    table, work = ["--csv", tmp_path / "marks.csv"], tmp_path / "class"
    save(work / "ann" / "notes.ipynb", ["1"])
    assert "no assignment in it. notes.ipynb is no assignment." in fslkit("grade", work, *table, fails=True)
    assert "Give a whole zip or tar file" in fslkit("grade", work / "ann" / "notes.ipynb", *table, fails=True)
