"""After `make figures` on the real data: keep its outputs in the notebooks, and some figures in figures/."""

import shutil
import sys
from pathlib import Path

import nbformat
from PIL import Image

from fslkit.course.notebook import has_tag, lessons, paper_notebooks
from fslkit.storage import shipped

REFERENCE = {  # the figures that the papers have too, and those that the README shows
    "00": ["learning"],
    "01": ["predictions"],
    "03": ["gates", "a_gate_learns"],
    "05": ["training_*"],
    "06": ["frn_reconstruction"],
    "07": ["curves"],
    "08": ["ablation_*"],
    "09": ["episode_umap", "cosine_matrix", "tsne_variants"],
    "10": ["grcd_rows*", "masks", "committed_*"],
    "11": ["published_grcd"],
    "12": ["committed_frozen"],
}


def store(lesson: Path, out: Path) -> None:
    """Only outputs are taken over. papermill's own notes hold local paths."""
    notebook, executed = nbformat.read(lesson, 4), nbformat.read(out / lesson.name, 4)
    ours = [cell for cell in notebook.cells if cell.cell_type == "code"]
    theirs = [c for c in executed.cells if c.cell_type == "code" and not has_tag(c, "injected-parameters")]
    if executed.metadata.papermill.exception or [c.source for c in ours] != [c.source for c in theirs]:
        sys.exit(f"{out / lesson.name} failed, or is from other code. Run it again.")
    for count, (cell, done) in enumerate(zip(ours, theirs), 1):
        cell.execution_count, cell.outputs = count, done.outputs
        for output in cell.outputs:
            output |= {"execution_count": count} if "execution_count" in output else {}
        if any(has_tag(cell, tag) for tag in ("install", "parameters", "exercise")):
            cell.metadata["blank"] = cell.source  # what a student's copy gets, whatever is typed there later
    nbformat.write(notebook, lesson)
    for pattern in REFERENCE.get(lesson.name[:2], []):
        for figure in (out / lesson.stem).glob(f"{pattern}.png"):
            (shipped("figures") / lesson.stem).mkdir(exist_ok=True)
            shutil.copy(figure, shipped("figures") / lesson.stem)


def store_paper(written: Path) -> None:
    """Its tables, and its figures as PNG. In 256 colours a figure with photos has a third of the size."""
    kept = shipped("figures") / written.name
    kept.mkdir(exist_ok=True)
    for file in [*written.glob("table*.tex"), *written.glob("*.md")]:
        shutil.copy(file, kept)
    for file in written.glob("figure*.png"):
        with Image.open(file) as figure:
            figure.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(
                kept / file.name, optimize=True
            )


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    for path in [*lessons(), *paper_notebooks()]:
        if (folder / path.name).exists():
            store(path, folder)
            if path in paper_notebooks():
                store_paper(folder / path.stem)
