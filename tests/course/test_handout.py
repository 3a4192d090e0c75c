import importlib.metadata
import importlib.util
import re
import subprocess
import sys
from importlib.machinery import PathFinder
from types import SimpleNamespace

import nbformat
import pytest

from fslkit.course.notebook import has_tag, lessons


def first_cell(path):
    return next(cell for cell in nbformat.read(path, 4).cells if has_tag(cell, "install")).source


def test_a_student_s_copy_has_no_solution_or_output(fslkit, tmp_path):
    fslkit("notebooks", tmp_path)  # nobody has worked in these, so they are replaced
    fslkit("notebooks", tmp_path, "--student")
    for original in lessons():
        cells, before = (nbformat.read(path, 4).cells for path in (tmp_path / original.name, original))
        assert [cell.id for cell in cells] == [cell.id for cell in before if "<details>" not in cell.source]
        assert len(cells) < len(before) and not any(cell.get("outputs") for cell in cells)


def test_a_teacher_s_answers_and_settings_stay_out_of_a_student_s_copy(fslkit, tmp_path, monkeypatch):
    worked, notebook = tmp_path / lessons()[1].name, nbformat.read(lessons()[1], 4)
    clean = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    for cell in notebook.cells:
        if any(has_tag(cell, tag) for tag in ("install", "parameters", "exercise")):
            cell.source = "mine = 42"
    notebook.cells.insert(-2, nbformat.v4.new_code_cell("another_try = 42"))
    notebook.metadata["widgets"] = {"state": "the teacher's photos"}
    nbformat.write(notebook, worked)
    monkeypatch.setattr("fslkit.course.handout.lessons", lambda: [worked])
    fslkit("notebooks", tmp_path / "class", "--student")
    cells = nbformat.read(tmp_path / "class" / worked.name, 4).cells
    assert [cell.source for cell in cells if cell.cell_type == "code"] == clean
    assert "the teacher's photos" not in (tmp_path / "class" / worked.name).read_text(encoding="utf-8")


def test_the_copies_bring_the_manual_and_every_link_leads_somewhere(fslkit, tmp_path):
    fslkit("notebooks", tmp_path, "--student")
    pages, links = [*tmp_path.glob("*.ipynb"), *tmp_path.glob("manual/*.md")], set()
    for page in pages:
        found = re.findall(r"\]\((?!https?:)([\w./-]+)[)#]", page.read_text(encoding="utf-8"))
        links |= {(page.parent / link).resolve() for link in found}
    assert {tmp_path / "manual" / "glossary.md", tmp_path / "manual/source/models/frn.py"} <= links
    assert [link for link in links if not (link.is_file() and link.is_relative_to(tmp_path))] == []

    (tmp_path / "manual" / "glossary.md").write_text("my notes")
    assert "glossary.md exists" in fslkit("notebooks", tmp_path, "--student", fails=True)
    assert (tmp_path / "manual" / "glossary.md").read_text() == "my notes"
    fslkit("notebooks", tmp_path, "--student", "--force")
    fslkit("notebooks", tmp_path)
    assert (tmp_path / "manual" / "glossary.md").read_text(encoding="utf-8") != "my notes"


@pytest.mark.parametrize("work", [{"source": "answer = 42"}, {"execution_count": 1}])
def test_a_copy_that_was_edited_or_run_stops_the_copying_before_it_starts(fslkit, tmp_path, work):
    fslkit("notebooks", tmp_path, "--student")
    first, last = tmp_path / lessons()[0].name, tmp_path / lessons()[-1].name
    notebook = nbformat.read(last, 4)
    next(cell for cell in notebook.cells if cell.cell_type == "code").update(work)
    nbformat.write(notebook, last)
    before = first.read_bytes(), last.read_bytes()
    assert f"{last.name} exists, and has been changed" in fslkit("notebooks", tmp_path, fails=True)
    assert (first.read_bytes(), last.read_bytes()) == before


def test_a_copy_names_its_source_and_its_place_on_colab(fslkit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fslkit("notebooks", "week 1", "--repo", "https://github.com/OWNER/NAME.git@main")
    copy = tmp_path / "week 1" / lessons()[0].name
    badge = f"colab.research.google.com/github/OWNER/NAME/blob/main/week%201/{copy.name})"
    assert badge in copy.read_text(encoding="utf-8")
    assert 'SOURCE = "git+https://github.com/OWNER/NAME.git@main"' in first_cell(copy)
    assert len({first_cell(path) for path in lessons()}) == 1


def test_the_first_cell_installs_only_what_it_is_told_and_only_where_needed(tmp_path, monkeypatch):
    """scripts/release/colab.py runs the cell with a real pip."""
    monkeypatch.chdir(tmp_path)
    calls, pip = [], SimpleNamespace(returncode=0, stderr=b"no such wheel")
    monkeypatch.setattr(subprocess, "run", lambda command, **_: calls.append(command[-1]) or pip)
    monkeypatch.setitem(sys.modules, "fslkit", sys.modules["fslkit"])  # the cell forgets it

    def run(source):
        exec(first_cell(lessons()[0]).replace('SOURCE = ""', f"SOURCE = {source!r}"), {})

    run("git+https://HOST/fslkit.git")
    assert calls == []
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [])
    run("git+https://HOST/fslkit.git")
    run("fslkit")  # a clone's folder, which pip would take for a name on PyPI
    assert calls == ["git+https://HOST/fslkit.git", str(tmp_path / "fslkit")]
    pip.returncode = 1
    with pytest.raises(SystemExit, match="no such wheel"):
        run("gone.whl")
    (tmp_path / "fslkit").mkdir()
    for found in (None, PathFinder.find_spec("fslkit", [str(tmp_path)])):  # nothing, and a clone
        monkeypatch.setattr(importlib.util, "find_spec", lambda name, found=found: found)
        with pytest.raises(SystemExit, match="Set SOURCE"):
            run("")


@pytest.mark.parametrize(
    ("repo", "message"), [("fslkit", "takes a git URL"), ("https://token@HOST/a.git", "holds a login")]
)
def test_an_address_that_is_unsafe_to_hand_out_is_refused(fslkit, tmp_path, repo, message):
    assert message in fslkit("notebooks", tmp_path, "--repo", repo, fails=True)
