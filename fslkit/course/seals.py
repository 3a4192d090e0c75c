"""Tells the notebooks and figures that the course wrote from those that hold somebody's work.

Each carries a digest of its own content, its seal. An edit breaks the seal, and the file is then kept.
"""

import hashlib
from pathlib import Path
from typing import IO, Literal

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from fslkit.course.notebook import NotebookNode, has_tag, read_notebook
from fslkit.course.parameters import read_parameters
from fslkit.storage import atomic, check_output, digest

Writer = Literal["run", "notebooks"]  # the command that wrote a notebook
# 0.1.0 sealed nothing. Its executed lessons are known by `_written_cells`, and its figures by their dpi.
UNSEALED_LESSONS = {
    "fff7678d7ce0fe35",  # 01_episodes
    "fe4bd0580880fb60",  # 02_backbone_tokens
    "fbb1ab4343d3fa3d",  # 03_grc_gating
    "2a9d7a9f8d32eb8d",  # 04_igr_pdm_metrics
    "7bf58a7132cf7b8c",  # 05_training_grcd
    "b6e554d344d14d0f",  # 06_reconstruction
    "9c036db45508b99e",  # 07_rrnet
    "07974c1ed11ab30d",  # 08_ablations
    "e6a0ff1375e5aad2",  # 09_embeddings
    "09433d30e619fad5",  # 10_eigen_cam
    "d56c360bb9312237",  # 11_reproduction
    "663d08bf79c5cea3",  # 12_your_own_images
}
UNSEALED_DPI = 110


def seal_notebook(notebook: NotebookNode, writer: Writer) -> None:
    notebook.metadata["fslkit"] = {"writer": writer, "seal": _cells(notebook)}


def check_notebook_output(target: Path, writer: Writer, source: NotebookNode) -> None:
    """Refuse to write `source` over anything but an unedited notebook from the same command."""

    def is_ours(path: Path) -> bool:
        notebook = read_notebook(path)
        if "fslkit" in notebook.metadata:
            return notebook.metadata.fslkit == {"writer": writer, "seal": _cells(notebook)}
        return writer == "run" and _is_unsealed_run(notebook, source)

    check_output(target, f"an unedited notebook that `fslkit {writer}` wrote", is_ours)


def _cells(notebook: NotebookNode) -> str:
    """Changes when a cell is edited, added, moved or run. Opening and saving leaves it as it is."""
    return digest([(cell.cell_type, cell.source, cell.get("execution_count")) for cell in notebook.cells])


def _is_unsealed_run(notebook: NotebookNode, source: NotebookNode) -> bool:
    """Did papermill write this, from a lesson of 0.1.0 or from `source`, with its cells unchanged since?"""
    notes = notebook.metadata.get("papermill", {})
    injected = {
        name: parameter.default
        for cell in notebook.cells
        if has_tag(cell, "injected-parameters")
        for name, parameter in read_parameters(cell).items()
    }
    known = _written_cells(notebook) in {*UNSEALED_LESSONS, _written_cells(source)}
    return known and "output_path" in notes and injected == notes.get("parameters", {})


def _written_cells(notebook: NotebookNode) -> str:
    """A digest of the cells that the author wrote, without those that papermill adds."""
    added = ("injected-parameters", "papermill-error-cell-tag")
    return digest([cell.source for cell in notebook.cells if not any(has_tag(cell, tag) for tag in added)])


def save_figure(png: IO[bytes], target: Path) -> None:
    check_figure_output(target)
    with Image.open(png) as picture, atomic(target) as temporary:
        notes = PngInfo()
        notes.add_text("fslkit", _pixels(picture))
        picture.save(temporary, pnginfo=notes, dpi=picture.info.get("dpi"))


def check_figure_output(target: Path) -> None:
    def is_ours(path: Path) -> bool:
        with Image.open(path, formats=["PNG"]) as picture:
            if "fslkit" in picture.info:
                return picture.info["fslkit"] == _pixels(picture)
            from_matplotlib = picture.info["Software"].startswith("Matplotlib")
            return from_matplotlib and round(picture.info["dpi"][0]) == UNSEALED_DPI

    check_output(target, "an unedited figure that a lesson wrote", is_ours)


def _pixels(picture: Image.Image) -> str:
    return hashlib.sha256(picture.tobytes()).hexdigest()[:16]
