"""Copies of the lessons, to work in or to hand out."""

import json
import re
from pathlib import Path
from urllib.parse import quote, urlsplit

import nbformat

from fslkit.course.notebook import has_tag, lessons, read_notebook
from fslkit.course.seals import check_notebook_output, seal_notebook
from fslkit.errors import FslkitError
from fslkit.storage import atomic

BADGE = "[![Open in Colab](https://colab.research.google.com/assets/colab-badge.svg)]({})\n\n"


def copy_lessons(folder: Path, repo: str = "", student: bool = False) -> int:
    """Returns how many were copied. A notebook there that has been edited or run is never replaced."""
    folder, source = folder.expanduser(), _pip_source(repo)
    github = re.fullmatch(r"git\+https://github\.com/([^/]+/[^/@]+?)(?:\.git)?/?(?:@(.+))?", source)
    inside = "notebooks" if folder.is_absolute() or ".." in folder.parts else folder.as_posix()
    notebooks = {path: read_notebook(path) for path in lessons()}
    for path, notebook in notebooks.items():
        check_notebook_output(folder / path.name, "notebooks", notebook)
    for path, notebook in notebooks.items():
        for cell in notebook.cells:
            if has_tag(cell, "install"):
                cell.source = cell.source.replace(
                    'SOURCE = ""', f"SOURCE = {json.dumps(source, ensure_ascii=False)}"
                )
            if student and cell.cell_type == "code":
                cell.outputs, cell.execution_count = [], None
        if github:  # Colab opens notebooks from GitHub only
            where = quote(f"{github[1]}/blob/{github[2] or 'HEAD'}/{Path(inside, path.name).as_posix()}")
            badge = BADGE.format(f"https://colab.research.google.com/github/{where}")
            notebook.cells[0].source = badge + notebook.cells[0].source
        notebook.cells = [cell for cell in notebook.cells if not (student and has_tag(cell, "solution"))]
        seal_notebook(notebook, "notebooks")
        with atomic(folder / path.name) as temporary:
            nbformat.write(notebook, temporary)
    return len(notebooks)


def _pip_source(repo: str) -> str:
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
