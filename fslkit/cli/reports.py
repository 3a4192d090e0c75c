"""The table and figure files of `compare`. Each is marked, so that only such a file is ever replaced."""

from pathlib import Path
from typing import TYPE_CHECKING

from fslkit.errors import check_name
from fslkit.storage import atomic, check_output, digest

if TYPE_CHECKING:
    from fslkit.analysis.comparison import Comparison

MARK = "Written by fslkit compare"
COMMENT = {".md": "<!-- {} -->", ".tex": "% {}"}
FIGURES = {
    ".png": b"\x89PNG",
    ".svg": b"<?xml",
    ".pdf": b"%PDF-1.4\n%\xac\xdc \xab\xba",
}  # as Matplotlib starts them


def check_reports(table: Path | None, figure: Path | None) -> None:
    if table:
        check_name("--table ending", table.suffix.lower(), COMMENT)
        check_output(table, "an unedited table from `fslkit compare`", _is_our_table)
    if figure:
        check_name("--figure ending", figure.suffix.lower(), FIGURES)
        check_output(figure, "a figure from `fslkit compare`", _is_our_figure)


def write_reports(comparison: "Comparison", table: Path | None, figure: Path | None) -> None:
    check_reports(table, figure)
    if table:
        body = comparison.markdown() if table.suffix.lower() == ".md" else comparison.latex()
        with atomic(table) as temporary:
            temporary.write_text(f"{_first_line(table, body)}\n{body}\n", encoding="utf-8")
    if figure:
        import matplotlib

        matplotlib.use("agg")
        from fslkit.viz.style import use_style

        use_style()
        with atomic(figure) as temporary:
            comparison.figure().savefig(temporary, bbox_inches="tight", metadata={"Creator": MARK})


def _first_line(table: Path, body: str) -> str:
    return COMMENT[table.suffix.lower()].format(f"{MARK}, {digest(body.strip())}")


def _is_our_table(table: Path) -> bool:
    first, _, body = table.read_text(encoding="utf-8").partition("\n")
    return first == _first_line(table, body)


def _is_our_figure(figure: Path) -> bool:
    content = figure.read_bytes()
    return content.startswith(FIGURES[figure.suffix.lower()]) and MARK.encode() in content
