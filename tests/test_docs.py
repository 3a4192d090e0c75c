"""The docs' snippets run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from fslkit import train
from fslkit.cli import app
from fslkit.models import registry
from fslkit.models.protonet import ProtoNet

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("[df]*/README.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(autouse=True)
def _own_registry():
    before = dict(registry.MODELS)
    yield
    registry.MODELS.clear()
    registry.MODELS.update(before)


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


def test_a_method_that_is_edited_in_a_notebook_is_trained_again(toy):
    folders = []
    for factor in (2, 2, 3):
        space = {"ProtoNet": ProtoNet, "__name__": "notebook"}
        exec(f"class Mine(ProtoNet):\n def embed(self, maps): return {factor} * maps[-1].flatten(1)", space)
        registry.MODELS["mine"] = registry.Entry(space["Mine"], {"backbone": "conv4"})
        folders.append(train("mine", toy, size=32).folder)
    assert folders[0] == folders[1] != folders[2]
