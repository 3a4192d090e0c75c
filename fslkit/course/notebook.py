"""Find and read notebooks. Nothing here loads torch or a kernel."""

import ast
import re
from pathlib import Path
from typing import Any

from fslkit.errors import FslkitError, check_name
from fslkit.storage import shipped

NotebookNode = Any  # nbformat's notebook or cell. nbformat takes a second to load, so it loads when used.


def lessons() -> list[Path]:
    return sorted(shipped("notebooks").glob("[0-9]*.ipynb"))


def paper_notebooks() -> list[Path]:
    """Those that write a paper's tables and figures."""
    return sorted(shipped("notebooks").glob("P[0-9]*.ipynb"))


def has_tag(cell: NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", [])


def find_notebook(name: str) -> Path:
    """A path to a notebook, or one of the kit's by its number or name."""
    path = Path(name).expanduser()
    if path.suffix == ".ipynb" and path.is_file():
        return path
    known = {one.stem: one for one in [*lessons(), *paper_notebooks()]}
    stem = {stem[:2]: stem for stem in known}.get(name.zfill(2).upper(), name.removesuffix(".ipynb"))
    if stem not in known and path.exists():
        raise FslkitError(f"{name} is not a notebook. Give a lesson's number, or an .ipynb file.")
    if stem not in known and path.suffix == ".ipynb":
        raise FslkitError(f"{name} does not exist. Check the path, or give a lesson's number.")
    check_name("notebook", stem, known)
    return known[stem]


def read_notebook(path: Path) -> NotebookNode:
    """In today's format. It may stray from the schema, as Colab's do, so long as its cells can be read."""
    import nbformat

    stored = path.read_bytes()
    try:
        notebook = nbformat.v4.upgrade(nbformat.convert(nbformat.reader.reads(stored.decode("utf-8-sig")), 4))
        for cell in notebook.cells:
            if not (isinstance(cell.source, str) and cell.cell_type and isinstance(cell.metadata, dict)):
                raise ValueError("a cell has no text")
    except Exception as error:  # nbformat raises many kinds, by what is missing
        raise FslkitError(f"{path} is not a Jupyter notebook, or is damaged.") from error
    return notebook


def parse(cell: NotebookNode) -> ast.Module:
    """A code cell's syntax tree, without its %magic and !shell lines."""
    return ast.parse(re.sub(r"(?m)^[%!].*", "", cell.source))
