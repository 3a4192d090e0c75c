import importlib.util
import subprocess

import nbformat
import pytest

from fslkit.course.handout import has_tag, lessons


def first_cell(path):
    return next(cell for cell in nbformat.read(path, 4).cells if has_tag(cell, "install")).source


def test_a_student_s_copy_has_no_solution_or_output_and_is_never_overwritten(fslkit, tmp_path):
    fslkit("notebooks", tmp_path, "--student")
    for original in lessons():
        cells, before = (nbformat.read(path, 4).cells for path in (tmp_path / original.name, original))
        assert [cell.source for cell in cells] == [
            cell.source for cell in before if "<details>" not in cell.source
        ]
        assert len(cells) < len(before) and not any(cell.get("outputs") for cell in cells)
    assert "already has 01_episodes.ipynb" in fslkit("notebooks", tmp_path, fails=True)


def test_the_first_cell_installs_only_what_it_is_told_and_only_where_needed(fslkit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fslkit("notebooks", "week 1", "--repo", "https://github.com/OWNER/NAME.git@main")
    copy, calls = tmp_path / "week 1" / lessons()[0].name, []
    assert (
        "colab.research.google.com/github/OWNER/NAME/blob/main/week%201/01_episodes.ipynb)"
        in copy.read_text()
    )
    monkeypatch.setattr(subprocess, "run", lambda command, check: calls.append(command[2:]))
    exec(first_cell(copy))
    assert calls == []
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    exec(first_cell(copy))
    for path in lessons():
        with pytest.raises(SystemExit, match="Set SOURCE"):
            exec(first_cell(path))
    assert calls == [["pip", "install", "--quiet", "git+https://github.com/OWNER/NAME.git@main"]]


@pytest.mark.parametrize(
    ("repo", "message"), [("fslkit", "takes a git URL"), ("https://token@HOST/a.git", "holds a login")]
)
def test_an_address_that_is_unsafe_to_hand_out_is_refused(fslkit, tmp_path, repo, message):
    assert message in fslkit("notebooks", tmp_path, "--repo", repo, fails=True)
