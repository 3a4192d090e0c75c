"""The table of labels that `classify` writes. It loads no heavy library."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from fslkit.apply.spreadsheet import FORMULA, as_text
from fslkit.data.reading.images import Source

COLUMNS = ["path", "label", "confidence"]


def path_cell(source: Source) -> str:
    """A path that a spreadsheet shows as text, and that is still the same file."""
    path = str(source if isinstance(source, Path) else getattr(source, "filename", ""))
    path = path.encode("utf-8", "backslashreplace").decode()  # a file's name may be invalid Unicode
    return f"./{path}" if path.startswith((*FORMULA, " ", "'")) else path


def write_table(rows: Iterable[tuple[Source, Any, float]], stream: TextIO, line_end: str) -> None:
    """From each picture, its label and its confidence."""
    csv.writer(stream, lineterminator=line_end).writerow(COLUMNS)
    for source, label, confidence in rows:
        row = [path_cell(source), as_text(str(label)), f"{confidence:.4f}"]
        # Before Python 3.13, csv quotes a carriage return only if the line end has one.
        quoting: Any = csv.QUOTE_ALL if "\r" in "".join(row) else csv.QUOTE_MINIMAL
        csv.writer(stream, lineterminator=line_end, quoting=quoting).writerow(row)
