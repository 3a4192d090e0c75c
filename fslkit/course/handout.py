"""Copies of the lessons, to work in or to hand out."""

import json
import re
from pathlib import Path
from urllib.parse import quote, urlsplit

import nbformat

from fslkit.course.links import relinked
from fslkit.course.manual import Manual
from fslkit.course.notebook import NotebookNode, has_tag, lessons, paper_notebooks, read_notebook
from fslkit.errors import FslkitError
from fslkit.storage import shipped
from fslkit.storage.outputs import check_apart, write_texts

BADGE = "[![Open in Colab](https://colab.research.google.com/assets/colab-badge.svg)]({})\n\n"


def copy_lessons(folder: Path, repo: str = "", student: bool = False, force: bool = False) -> int:
    """With the papers' notebooks. Returns how many lessons were copied."""
    folder, source = folder.expanduser(), pip_source(repo)
    github = re.fullmatch(r"git\+https://github\.com/([^/]+/[^/@]+?)(?:\.git)?/?(?:@(.+))?", source)
    inside = "notebooks" if folder.is_absolute() or ".." in folder.parts else folder.as_posix()
    notebooks = {path.name: read_notebook(path) for path in [*lessons(), *paper_notebooks()]}
    for name, notebook in notebooks.items():
        if student:
            notebook.cells = _for_students(notebook.cells)
            notebook.metadata.pop("widgets", None)  # the sliders' saved pictures
        if github:  # Colab opens notebooks from GitHub only
            where = quote(f"{github[1]}/blob/{github[2] or 'HEAD'}/{Path(inside, name).as_posix()}")
            badge = BADGE.format(f"https://colab.research.google.com/github/{where}")
            notebook.cells[0].source = badge + notebook.cells[0].source
    write_copies(notebooks, folder, source, force)
    return len(lessons())


def write_copies(notebooks: dict[str, NotebookNode], folder: Path, source: str, force: bool) -> None:
    """Each under its file name, beside the manual."""
    check_apart([folder / name for name in notebooks], shipped("notebooks").glob("*.ipynb"))
    manual, texts = Manual(), {}
    for name, notebook in notebooks.items():
        _fit_to_folder(notebook, source, manual)
        texts[name] = nbformat.writes(notebook) + "\n"
    write_texts({folder / name: text for name, text in (texts | manual.files).items()}, folder, force)


def _fit_to_folder(notebook: NotebookNode, source: str, manual: Manual) -> None:
    """Point its first cell at `source`, and its links at the copy of the manual."""
    for cell in notebook.cells:
        if has_tag(cell, "install"):
            filled = f"SOURCE = {json.dumps(source, ensure_ascii=False)}"
            cell.source = cell.source.replace('SOURCE = ""', filled)
        if cell.cell_type == "markdown":
            cell.source = relinked(cell.source, "notebooks", "", manual.place)


def _for_students(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Without solutions or outputs, and without whatever a teacher has typed into the lesson as its reader.

    The exercises, the parameters and the first cell keep their first text in their metadata, as `blank`.
    """
    kept, among_exercises = [], False
    for cell in cells:
        among_exercises |= cell.cell_type == "markdown" and "## Exercises" in cell.source
        if cell.cell_type == "code":
            if among_exercises and not (has_tag(cell, "exercise") or has_tag(cell, "check")):
                continue
            cell.source = cell.metadata.get("blank", cell.source)
            cell.outputs, cell.execution_count = [], None
        if not has_tag(cell, "solution"):
            kept.append(cell)
    return kept


def pip_source(repo: str) -> str:
    """What pip is to install. A bare name is refused, since pip would look for it on PyPI."""
    address = urlsplit(repo.removeprefix("git+"))
    if address.password or (address.username and address.scheme != "ssh"):
        raise FslkitError("--repo holds a login, which every student would see. Give a public address.")
    if not repo or repo.endswith(".whl"):
        return repo
    if address.scheme not in ("https", "http", "ssh", "file"):
        raise FslkitError(
            f"--repo takes a git URL, such as https://HOST/YOU/fslkit.git, or a wheel, not {repo!r}."
        )
    return "git+" + repo.removeprefix("git+")
