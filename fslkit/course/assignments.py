"""The assignments, and the students' copies. nbgrader makes those, in a course folder that we then drop."""

import logging
import shutil
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from fslkit.course.handout import pip_source, write_copies
from fslkit.course.notebook import NotebookNode, read_notebook
from fslkit.errors import FslkitError
from fslkit.storage import shipped


def assignments() -> list[Path]:
    return sorted(shipped("notebooks").glob("A[0-9]*.ipynb"))


def copy_assignments(folder: Path, repo: str = "", force: bool = False) -> int:
    """Without solutions and hidden tests."""
    source = pip_source(repo)
    copies = _released(assignments())
    write_copies(copies, folder.expanduser(), source, force)
    return len(copies)


def _released(sources: list[Path]) -> dict[str, NotebookNode]:
    """The students' version of each assignment, by its file name."""
    try:
        from nbgrader.apps import NbGraderAPI
    except ImportError as error:
        raise FslkitError('This needs nbgrader: pip install "nbgrader>=0.9.3".') from error
    from traitlets.config import Config

    scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    # nbgrader would ask `alembic` for its database's version, and that program is often not on PATH.
    unversioned = patch("nbgrader.api.get_alembic_version", return_value="none")
    with scratch as folder, chdir(folder), unversioned, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="nbgrader")  # about its own use of its database
        config = Config()
        config.CourseDirectory.root, config.CourseDirectory.course_id = folder, "fslkit"
        config.Exchange.root = folder
        config.ClearSolutions.code_stub = {"python": "raise NotImplementedError  # your code goes here"}
        course = NbGraderAPI(config=config)
        course.log.setLevel(logging.ERROR)
        for source in sources:
            Path("source", source.stem).mkdir(parents=True)
            shutil.copyfile(source, Path("source", source.stem, source.name))
            if not (outcome := course.generate_assignment(source.stem))["success"]:
                raise FslkitError(f"nbgrader cannot use {source}:\n{outcome['log']}")
        return {path.name: read_notebook(path) for path in sorted(Path("release").glob("*/*.ipynb"))}
