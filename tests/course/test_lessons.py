"""Every lesson runs through papermill at the smoke profile, with its solutions put to their checks."""

import re

import nbformat
import pytest

from fslkit.course.notebook import has_tag as tagged
from fslkit.course.notebook import lessons, read_notebook
from fslkit.course.runner import STANDARD, parameters_of, run_notebooks

every_lesson = pytest.mark.parametrize("path", lessons(), ids=lambda path: path.stem)
REAL = {  # the datasets of each lesson's stored figures
    **dict.fromkeys(["00", "13"], {"omniglot"}),
    **dict.fromkeys(["01", "02", "12", "14", "15"], {"ucmerced"}),
    **dict.fromkeys(["03", "04", "08", "09"], {"cub"}),
    **dict.fromkeys(["05", "10"], {"cub", "ucmerced"}),
    **dict.fromkeys(["06", "07"], {"dogs"}),
    **dict.fromkeys(["11", "16"], set()),
}
CHEATS = """
def cheat(function, cases, hint):
    type(lesson).check_cases(lambda *_: cases[0][1], cases, hint)
    type(lesson).check_cases(lambda *_: 1 / 0, cases, hint)

lesson.check_cases = cheat
"""


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def live_datasets(cells):
    """The datasets that the captions of the figures name, but for figures that are the same on any."""
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    captions = [image["alt"] for output in outputs for image in output.get("metadata", {}).values()]
    live = [caption for caption in captions if not re.search("committed|masks:", caption)]
    return set(re.findall(r"([\w:-]+)(?: \([a-z ]+\))*, (?:train|val|test)", " ".join(live)))


@pytest.mark.slow
@every_lesson
def test_a_lesson_runs_unsolved_and_its_solutions_are_correct(path, tmp_path):
    notebook = nbformat.read(path, 4)
    checks = [cell.source for cell in notebook.cells if tagged(cell, "check")]
    solutions = [cell.source for cell in notebook.cells if tagged(cell, "solution")]
    assert len(checks) == len(solutions) >= 2
    for solution, check in zip(solutions, checks):
        code = re.search(r"```python\n(.*?)```", solution, re.DOTALL)[1]
        notebook.cells.append(nbformat.v4.new_code_cell(f"{code}\n{check}", metadata={"tags": ["solved"]}))
    for check in [CHEATS, *checks]:
        notebook.cells.append(nbformat.v4.new_code_cell(check, metadata={"tags": ["cheated"]}))
    nbformat.write(notebook, tmp_path / path.name)

    run_notebooks([str(tmp_path / path.name)], {"dataset": "auto", "profile": "smoke"}, tmp_path / "out")

    cells = [
        cell for cell in nbformat.read(tmp_path / "out" / path.name, 4).cells if cell.cell_type == "code"
    ]
    assert [printed(cell) for cell in cells if tagged(cell, "check")] == ["Not solved yet.\n"] * len(checks)
    assert [printed(cell) for cell in cells if tagged(cell, "solved")] == ["Correct.\n"] * len(checks)
    for said in [printed(cell) for cell in cells if tagged(cell, "cheated")][1:]:
        assert re.fullmatch(r"Not yet: .*\nHint: .+\nNot yet: ZeroDivisionError.*\nHint: .+\n", said)
    assert [output.text for cell in cells for output in cell.outputs if output.get("name") == "stderr"] == []
    assert "widget-view" not in str([cell.outputs for cell in cells])  # such as a progress bar's remains
    kinds = [kind for cell in cells for output in cell.outputs for kind in output.get("data", {})]
    shown = [kind for kind in kinds if kind.startswith("image/")]
    assert len(list((tmp_path / "out" / path.stem).glob("*.png"))) == len(shown) > 0
    stand_ins = {"glyphs" if name == "omniglot" else "airfields" for name in REAL[path.name[:2]]}
    assert live_datasets(cells) == stand_ins


@every_lesson
def test_the_stored_outputs_are_from_the_lesson_s_own_data(path):
    assert live_datasets(read_notebook(path).cells) == REAL[path.name[:2]]


@every_lesson
def test_what_a_reader_edits_keeps_its_first_text(path):
    cells = read_notebook(path).cells
    edited = [
        cell for cell in cells if any(tagged(cell, tag) for tag in ("install", "parameters", "exercise"))
    ]
    assert len(edited) == 2 + sum(tagged(cell, "check") for cell in cells)
    assert [cell.metadata.blank for cell in edited] == [cell.source for cell in edited]


@every_lesson
def test_a_lesson_links_its_sources_and_the_glossary(path):
    text = "\n".join(cell.source for cell in read_notebook(path).cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\(([^)#\s]+)", text)
    assert "../docs/glossary.md" in links and "urther reading" in text
    assert any(link.startswith("https://") for link in links) and any(link.endswith(".py") for link in links)
    assert [link for link in links if "://" not in link and not (path.parent / link).exists()] == []


@every_lesson
def test_a_stored_lesson_reads_without_running(path):
    text, cells = path.read_text(encoding="utf-8"), nbformat.read(path, 4).cells
    assert len(text) < 1_500_000
    assert [parameters_of(path, read_notebook(path))[name].default for name in STANDARD] == [
        "auto",
        "quick",
        "",
    ]
    assert all(cell.execution_count for cell in cells if cell.cell_type == "code")
    assert "injected-parameters" not in text and "widget-view" not in text
    assert not re.search(r"[\s\"'(]/(home|root|tmp|Users|work)/|site-packages", text)
    assert max(len(cell.source.splitlines()) for cell in cells if cell.cell_type == "code") <= 22
