"""The book builds with no warning, which includes a broken link."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from fslkit import FslkitError
from fslkit.course.links import relinked
from fslkit.course.notebook import lessons, paper_notebooks

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_book_has_every_lesson_and_page_and_no_assignment(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/release/book.py", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert sorted(page.stem for page in tmp_path.glob("notebooks/*.html")) == [
        path.stem for path in [*lessons(), *paper_notebooks()]
    ]
    assert len(list(tmp_path.glob("docs/*.html"))) == len(list(ROOT.glob("docs/*.md")))
    page = (tmp_path / "notebooks" / "06_reconstruction.html").read_text(encoding="utf-8")
    assert 'class="math' in page and "<img" in page and "models/frn.py.html" in page
    assert "<table" in (tmp_path / "notebooks" / "P2_rr_net.html").read_text(encoding="utf-8")
    assert "ridge" in (tmp_path / "searchindex.js").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_page_that_was_edited_is_kept(tmp_path, monkeypatch):
    def sphinx(arguments):
        Path(arguments[-1], "docs").mkdir(parents=True)
        Path(arguments[-1], "docs", "a.html").write_text("built")

    monkeypatch.setattr("sphinx.cmd.build.build_main", sphinx)
    build, page = runpy.run_path(str(ROOT / "scripts/release/book.py"))["build"], tmp_path / "docs" / "a.html"
    assert build(tmp_path) == build(tmp_path) == 0
    page.write_text("mine")
    with pytest.raises(FslkitError, match="a.html exists, and has been changed"):
        build(tmp_path)
    assert build(tmp_path, force=True) == 0 and page.read_text() == "built"


def test_links_follow_their_files_or_become_words():
    text = "[a](../docs/a.md#top), [b](b.ipynb), [gone](../weights), [web](https://example.org), x[0](1)"
    places = {"docs/a.md": "manual/a.md", "notebooks/b.ipynb": "b.ipynb"}
    moved = relinked(text, "notebooks", "", places.get)
    assert moved == "[a](manual/a.md#top), [b](b.ipynb), gone, [web](https://example.org), x[0](1)"
