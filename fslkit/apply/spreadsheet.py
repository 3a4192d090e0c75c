"""CSV files as spreadsheets save them, and cells that they show as text. It loads no heavy library."""

import csv
import io
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fslkit.errors import FslkitError

ENCODING = "utf-8-sig"  # without the byte-order mark, Excel garbles accents
DELIMITERS = ",;\t|"
FORMULA = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet would run a cell that starts with one of these
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", re.ASCII)
Columns = Mapping[str, Sequence[str]]  # our name for a column -> the headings that it may have, best first


class NoHeading(FslkitError):
    """A table lacks a column that is needed."""


class Row(NamedTuple):
    place: str  # such as "labels.csv, line 7", to start a message with
    cells: dict[str, str]  # by our name for the column. A missing cell is "".
    others: dict[str, str]  # the other columns' cells, by their headings

    def other(self, name: str) -> str:
        """Its cell in one of the other columns, or "" if there is no such column."""
        return next((cell for own, cell in self.others.items() if heading(own) == heading(name)), "")


class Sheet(NamedTuple):
    rows: list[Row]
    headings: dict[str, str]  # which of its possible headings each column has
    delimiter: str
    header: list[str]

    def numbers(self, column: str) -> list[float]:
        """With a decimal point or a decimal comma. A mark that may be between thousands is refused."""
        cells = [row.cells[column] for row in self.rows]
        has_points = any("." in cell for cell in cells)
        for row, cell in zip(self.rows, cells):
            if not NUMBER.fullmatch(cell):
                raise FslkitError(f"{row.place}: {column} must be a plain number, not {cell!r}.")
            may_be_thousands = self.delimiter != ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell)
            if "," in cell and (has_points or may_be_thousands):
                raise FslkitError(
                    f"{row.place}: the comma in {cell!r} may mark decimals or thousands. "
                    "Write every number with a decimal point, and with no mark between thousands."
                )
        return [float(cell.replace(",", ".")) for cell in cells]


def read_sheet(path: Path, columns: Columns) -> Sheet:
    """The rows below the first one that has a heading for each of `columns`.

    Other columns, empty rows, a title above the header and the header's letter case make no difference.
    """
    text = _text(path)
    for delimiter in DELIMITERS:
        lines = _lines(path, text, delimiter)
        with suppress(FslkitError):  # with another file's delimiter, the quotes seem to be out of place
            if header := next((cells for _, cells in lines if _headings(cells, columns)), None):
                break
    else:
        raise _no_heading(path, text, columns)
    headings, names = _headings(header, columns), [heading(cell) for cell in header]
    if twice := [one for one in headings.values() if names.count(heading(one)) > 1]:
        raise FslkitError(f"{path} has two columns headed {twice[0]}. Remove or rename one.")
    rows, used = [], set(map(heading, headings.values()))
    for place, cells in lines:
        if any(cells[len(header) :]):
            raise FslkitError(
                f"{place} has more cells than the header. Put quotes around a cell with {delimiter!r} in it."
            )
        by_name = dict(zip(names, cells))
        own = {column: by_name.get(heading(one), "") for column, one in headings.items()}
        if any(own.values()) and cells != header:  # files that were joined repeat their header
            others = {one: cell for one, name, cell in zip(header, names, cells) if name not in used}
            rows.append(Row(place, {column: _unescaped(cell) for column, cell in own.items()}, others))
    return Sheet(rows, headings, delimiter, header)


def _no_heading(path: Path, text: str, columns: Columns) -> NoHeading:
    """It shows the row that is most like a header: the first of the longest."""
    rows: list[list[str]] = [[]]
    for delimiter in DELIMITERS:
        with suppress(FslkitError):
            rows += [list(filter(None, cells)) for _, cells in islice(_lines(path, text, delimiter), 10)]
    header = max(rows, key=len)
    lacking = [known for column, known in columns.items() if not _headings(header, {column: known})]
    wanted = " and ".join(f"one of {', '.join(known)}" for known in lacking)
    if not header:
        return NoHeading(f"{path} has no header row. It needs these headings: {wanted}.")
    found = textwrap.shorten(", ".join(header), 300, placeholder=" ...")
    return NoHeading(f"{path} has the headings {found}. It needs a header row with {wanted}.")


def as_text(cell: str) -> str:
    """With an apostrophe in front if a spreadsheet would run it. `read_sheet` takes that off again."""
    return f"'{cell}" if cell.lstrip(" '").startswith(FORMULA) else cell


def folded(text: str) -> str:
    """One spelling for texts that differ only in letter case, spacing, or how their accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _unescaped(cell: str) -> str:
    return cell[1:] if cell == as_text(cell[1:]) else cell


def _text(path: Path) -> str:
    try:
        return path.read_bytes().decode(ENCODING)
    except OSError as error:
        raise FslkitError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise FslkitError(
            f"{path} is not text in UTF-8. In your spreadsheet, save it as 'CSV UTF-8'."
        ) from error


def _lines(path: Path, text: str, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    """Each row's place, and its cells without the spaces around them."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    start = 1
    try:
        for cells in reader:
            yield f"{path}, line {start}", [cell.strip() for cell in cells]
            start = reader.line_num + 1
    except csv.Error as error:
        raise FslkitError(
            f"{path}, line {start}: a quotation mark is not closed, or is out of place."
        ) from error


@lru_cache(1000)
def heading(cell: str) -> str:
    """`File name`, `file_name` and `FILENAME` are one heading."""
    return re.sub(r"[\W_]", "", folded(cell))


def _headings(cells: list[str], columns: Columns) -> dict[str, str]:
    """Each column's heading among these cells. Empty unless every column has one."""
    present = set(map(heading, cells))
    found = {column: [one for one in known if heading(one) in present] for column, known in columns.items()}
    return {column: own[0] for column, own in found.items()} if all(found.values()) else {}
