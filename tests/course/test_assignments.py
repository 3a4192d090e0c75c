"""The assignments' solutions get full marks, and the students' blanks get none."""

import os
import shutil

import nbformat
import pandas as pd
import pytest

from fslkit.course.assignments import assignments

WARNS = """
def effect(a, b):
    import warnings
    warnings.warn(str(a))
    return helper(a, b)
"""


@pytest.mark.slow
def test_solutions_pass_and_blanks_fail(fslkit, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)  # as when the environment is not activated
    handout, work, table = tmp_path / "handout", tmp_path / "work", tmp_path / "marks.csv"
    fslkit("assignments", handout)
    copies = sorted(handout.glob("*.ipynb"))
    assert [copy.name for copy in copies] == [path.name for path in assignments()] and len(copies) == 3
    for copy in copies:
        text = copy.read_text(encoding="utf-8")
        assert not any(words in text for words in ("SOLUTION", "HIDDEN", "Marking guide", "../docs"))

    shutil.copytree(handout, work / "=blank")
    for copy, source in zip(copies, assignments()):
        notebook, solved = nbformat.read(copy, 4), {cell.id: cell for cell in nbformat.read(source, 4).cells}
        for cell in notebook.cells:
            if cell.metadata.get("nbgrader", {}).get("solution"):
                cell.source = solved[cell.id].source
        if copy.name.startswith("A2"):  # an answer that warns, and has a helper in a cell below it
            place = next(n for n, cell in enumerate(notebook.cells) if cell.source.startswith("def effect"))
            helper = notebook.cells[place].source.replace("def effect", "def helper")
            notebook.cells[place].source = WARNS
            notebook.cells.insert(place + 1, nbformat.v4.new_code_cell(helper))
        if copy.name.startswith("A3"):  # names that the hidden tests use too
            notebook.cells.insert(3, nbformat.v4.new_code_cell("digits = truth = None"))
        (work / "Zoë" / "week 3").mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, work / "Zoë" / "week 3" / f"{copy.stem} (1).ipynb")
    notebook = nbformat.read(copies[1], 4)  # with its tests made to pass
    for cell in notebook.cells:
        cell.source = "pass" if cell.metadata.get("nbgrader", {}).get("locked") else cell.source
    nbformat.write(notebook, work / "=blank" / copies[1].name)
    (work / "late").mkdir()
    (work / "late" / "notes.pdf").write_text("not a notebook")

    fslkit("grade", work, "--csv", table)
    marks = pd.read_csv(table).groupby("student").agg(list)
    assert marks.loc["Zoë", "marks"] == marks.loc["Zoë", "out of"] == [10, 10, 10]
    assert marks.loc["'=blank", "marks"] == [0, 0, 0]
    assert marks.loc["Zoë", ["part 1", "part 2", "part 3"]].tolist() == [[3, 4, 2], [4, 3, 2], [3, 3, 6]]
    assert marks.loc["'=blank", "note"] == ["; ".join(f"part {n}: not answered" for n in (1, 2, 3))] * 3
    assert marks.loc["late", "note"] == ["not handed in; notes.pdf is no assignment"] * 3
