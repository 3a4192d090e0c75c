"""The docs' snippets run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import nbformat
import pytest
import typer

from fslkit.cli import app
from fslkit.recipes import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("[dfw]*/README.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.mark.slow
@every_page
def test_python_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for snippet in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        exec(snippet, {"__name__": "snippet"})


@every_page
def test_commands_take_the_options_that_they_are_given(page):
    commands = typer.main.get_command(app).commands
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        for line in re.findall(r"(?:^|[ /])fslkit (.*)", block.replace("\\\n", " "), re.MULTILINE):
            name, *words = shlex.split(line.split("&&")[0].rstrip(";"), comments=True)
            known = {option for parameter in commands[name].params for option in parameter.opts}
            assert {word for word in words if word.startswith("--")} <= known, line


@every_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_has_every_name_that_a_lesson_imports_and_every_recipe_field():
    page, names = (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), set(Recipe.__dataclass_fields__)
    for path in ROOT.glob("notebooks/*.ipynb"):
        cells = nbformat.read(path, 4).cells
        code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
        for imported in re.findall(r"^from fslkit\S* import (.*)", code, re.MULTILINE):
            names |= set(imported.split(", "))
        names |= set(
            re.findall(r"\b(?:fslkit|viz|ablations|ledger|saliency|background|lesson)\.(\w+)(?=[(\[])", code)
        )
    assert len(names) > 70
    assert sorted(name for name in names if not re.search(rf"`[\w.]*\b{name}\b[^`]*`", page)) == []
