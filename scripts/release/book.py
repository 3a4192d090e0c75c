"""Build the stored lessons and the manual into a website: `python scripts/release/book.py FOLDER [--force]`.

No notebook is run. A broken link, or any other warning, fails the build.
"""

import shutil
import sys
import tempfile
from pathlib import Path, PurePosixPath

import nbformat
from sphinx.cmd.build import build_main

from fslkit.course.links import relinked
from fslkit.course.notebook import has_tag
from fslkit.errors import FslkitError
from fslkit.storage.outputs import check_outputs, writing_all, written

ROOT = Path(__file__).resolve().parents[2]
PARTS = {
    "Foundations": "notebooks/00* notebooks/01* notebooks/02*",
    "GRCD-Net": "notebooks/03* notebooks/04* notebooks/05*",
    "Reconstruction and RR-Net": "notebooks/06* notebooks/07*",
    "Weighing evidence": "notebooks/08* notebooks/09* notebooks/10* notebooks/11*",
    "The wider field, and practice": "notebooks/1[2-6]*",
    "The papers' tables and figures": "notebooks/P[0-9]*",
    "Manual": "docs/*.md weights/README.md figures/README.md data_prep/README.md CHANGELOG.md",
}
SETTINGS = {
    "project": "fslkit",
    "html_title": "fslkit: few-shot learning",
    "extensions": ["myst_nb", "sphinx-mathjax-offline"],
    "nb_execution_mode": "off",
    "nb_merge_streams": True,
    "nb_render_markdown_format": "myst",  # plain Markdown has no tables
    "myst_enable_extensions": ["dollarmath"],
    "myst_dmath_double_inline": True,
    "myst_heading_anchors": 4,
    "suppress_warnings": ["myst.header", "misc.highlighting_failure"],
    "html_theme": "sphinx_book_theme",
    "html_theme_options": {"use_download_button": False},
    "html_context": {"default_mode": "light"},
    "html_show_copyright": False,
    "html_copy_source": False,
    "html_static_path": ["static"],
    "html_css_files": ["book.css"],
}
# On a phone, what is too wide scrolls by itself and leaves the page still.
STYLE = "div.math, .cell_output .output { overflow-x: auto; } table code { overflow-wrap: anywhere; }"


def pages(part: str) -> list[str]:
    found = [path for pattern in PARTS[part].split() for path in sorted(ROOT.glob(pattern))]
    return [path.relative_to(ROOT).as_posix() for path in found]


def stage(folder: Path) -> None:
    """Sphinx's sources. A linked Python file becomes a page, and any other linked file is copied."""
    listed = {page: page for part in PARTS for page in pages(part)} | {"README.md": "index.md"}

    def write(name: str, text: str) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

    def place(name: str) -> str | None:
        file = ROOT / name
        if name in listed or not file.exists():  # Sphinx reports one that is missing
            return listed.get(name, name)
        if file.is_dir() or file.suffix == ".ipynb":  # an assignment holds its solutions
            return None
        if file.suffix == ".py":
            code = file.read_text(encoding="utf-8")
            write(f"{name}.md", f"---\norphan: true\n---\n# `{name}`\n\n````python\n{code}````\n")
            return f"{name}.md"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / name)
        return name

    for page, copy in listed.items():
        home, text = str(PurePosixPath(page).parent), (ROOT / page).read_text(encoding="utf-8")
        if page.endswith(".ipynb"):
            notebook = nbformat.reads(text, 4)
            notebook.cells = [cell for cell in notebook.cells if not has_tag(cell, "install")]
            for cell in notebook.cells:
                if cell.cell_type == "markdown":
                    cell.source = relinked(cell.source, home, home, place)
                if has_tag(cell, "check"):
                    cell.outputs, cell.metadata.tags = [], ["hide-input"]
            notebook.metadata.language_info["pygments_lexer"] = "ipython3"
            write(copy, nbformat.writes(notebook))
        else:
            write(copy, relinked(text, home, home, place) + (contents() if copy == "index.md" else ""))
    write("conf.py", "".join(f"{name} = {value!r}\n" for name, value in SETTINGS.items()))
    write("static/book.css", STYLE)


def contents() -> str:
    trees = [
        "\n".join(["```{toctree}", f":caption: {part}", ":hidden:", *pages(part), "```"]) for part in PARTS
    ]
    return "\n\n".join(["", *trees])


def build(site: Path, force: bool = False) -> int:
    check_outputs([site / name for name in ["index.html", *written(site)]], force, site)
    with tempfile.TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "site")
        stage(source)
        if status := build_main(
            ["-q", "-W", "--keep-going", "-d", f"{scratch}/trees", str(source), str(built)]
        ):
            return status
        files = [file for file in sorted(built.rglob("*")) if file.is_file()]
        with writing_all([site / file.relative_to(built) for file in files], site, force) as temporaries:
            for file, temporary in zip(files, temporaries):
                shutil.copyfile(file, temporary)
    return 0


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--force"]):
        sys.exit(__doc__)
    try:
        failed = build(Path(sys.argv[1]), "--force" in sys.argv)
    except FslkitError as error:
        sys.exit(f"Error: {error}")
    if failed:
        sys.exit("The book has the faults above.")
    print(f"Open {Path(sys.argv[1], 'index.html')}.")
