"""A CSV of pictures and their labels: examples, corrections or checks. It loads no heavy library."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fslkit.apply.labelling.finding import Finder
from fslkit.apply.labelling.picture_cache import content_key, picture_cache
from fslkit.apply.spreadsheet import NoHeading, Row, Sheet, folded, heading, read_sheet
from fslkit.data.notes import say, some
from fslkit.data.reading.classes import means_no_label
from fslkit.data.reading.images import Source
from fslkit.data.reading.walking import plain
from fslkit.errors import FslkitError
from fslkit.storage.digests import digest

NONE = "none of these"
TAKEN_BACK = ""  # in the place of a label: an earlier answer about this picture no longer holds
KEY = "picture key"  # the column in which the review page gives each picture's `content_key`
PATHS = ["path", "file path", "image path", "file", "file name", "image", "image name", "photo", "picture"]
PATHS += ["image id", "name", "id"]
FOLDERS = ["relative path", "folder", "folder name", "subfolder", "directory", "dir"]
LABELS = ["label", "labels", "class", "class name", "category", "species", "tag"]
MISSING = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"}  # how programs write a gap


class Columns(NamedTuple):
    """The headings that the user named. A CSV that lacks one is read by the usual headings."""

    path: str = ""  # such as "File", or "Site/File" if the folder has a column of its own
    label: str = ""

    def wanted(self) -> dict[str, list[str]]:
        path, label = self.path.rpartition("/")[2], self.label
        return {"path": [path, *PATHS] if path else PATHS, "label": [label, *LABELS] if label else LABELS}


USUAL = Columns()


class Answers(NamedTuple):
    sources: list[Source]
    labels: list[Any]


def is_sheet(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()


def has_guesses(table: Sheet) -> bool:
    """Is it a table that `classify` wrote, whatever was done to it since?"""
    return {"path", "label", "confidence"} <= set(map(heading, table.header))


def is_label(cell: str) -> bool:
    return bool(cell) and cell not in MISSING and not means_no_label(cell)


def read_labels(sheet: Path, photos: Sequence[Path] | None = None, columns: Columns = USUAL) -> Answers:
    """A CSV about `photos`, or else about the pictures in its own folder. A row with no label is left out.

    But on the review page's rows, which have a key, an empty label is `TAKEN_BACK`.
    """
    table = _read(sheet, columns)
    finder, found = finder_for(sheet, table, photos, columns), dict[str, tuple[Path, str]]()
    gaps, changed = list[str](), list[Row]()
    for row in table.rows:
        label, key = plain(row.cells["label"]), row.other(KEY)
        if not key and not is_label(label):
            gaps += [label] if label else []
            continue
        path = finder.find(row, key)
        if path and not key and photos is not None:
            path = finder.find(row, _first_key(sheet, path, label))
        if path is None:
            changed += [row] if label else []
            continue
        _, first = found.setdefault(os.path.realpath(path), (path, label))
        if folded(first) != folded(label):
            raise FslkitError(f"{row.place}: {path} is {label!r} here, and {first!r} above. Keep one.")
    if gaps:
        say(f"Left out {len(gaps):,} rows of {sheet}, since {some(sorted(set(gaps)))} means no label.")
    if changed:
        say(
            f"Left out {len(changed):,} rows about pictures that have been replaced or removed, such as "
            f"{changed[0].cells['path']} ({changed[0].place}). Label a new picture in a new CSV."
        )
    return Answers([path for path, _ in found.values()], [label for _, label in found.values()])


def finder_for(sheet: Path, table: Sheet, photos: Sequence[Path] | None, columns: Columns) -> Finder:
    present, (*folders, file) = set(map(heading, table.header)), columns.path.split("/")
    if file and {heading(one) for one in (*folders, file)} <= present:
        return Finder(sheet.parent, photos, folders, sure=True)
    return Finder(sheet.parent, photos, [one for one in FOLDERS if heading(one) in present][:1], sure=False)


def _first_key(sheet: Path, picture: Path, label: str) -> str:
    """The key of the file when this row was first read. The cache keeps it, since the row has none."""
    shelf, row = picture_cache("rows"), digest(str(sheet.resolve()), str(picture.resolve()), label)
    if (key := shelf.get(row)) is None:
        shelf.put(row, key := content_key(picture).encode())
    return key.decode()


def _read(sheet: Path, columns: Columns) -> Sheet:
    """It stops where it is unclear which column has a person's labels."""
    try:
        table = read_sheet(sheet, columns.wanted())
    except NoHeading as error:
        _check_no_column_for_each_class(sheet, columns)
        raise NoHeading(f"{error} Or name the columns, with --path COLUMN and --label COLUMN.") from None
    chosen = table.headings["label"]
    if chosen == columns.label:
        return table
    if has_guesses(table):
        raise FslkitError(
            f"{sheet} has the columns {', '.join(table.header)}, so its labels are the model's guesses. Put "
            "the labels that you have checked in a column of their own, and name it with --label COLUMN. "
            "If you have checked every row, give --label label, or remove the column confidence."
        )
    for name in table.header:
        if heading(name).endswith(("label", "truth")) and any(
            folded(row.other(name)) not in ("", folded(row.cells["label"])) for row in table.rows
        ):
            raise FslkitError(
                f"In {sheet}, the columns {chosen!r} and {name!r} differ. "
                "Name the one with the true labels with --label COLUMN, or remove the other."
            )
    return table


def _check_no_column_for_each_class(sheet: Path, columns: Columns) -> None:
    with suppress(NoHeading):
        table = read_sheet(sheet, {"path": columns.wanted()["path"]})
        ticked = [name for name in table.header if {row.other(name) for row in table.rows} == {"0", "1"}]
        if len(ticked) > 1:
            raise FslkitError(
                f"{sheet} seems to have a column for each class: {some(ticked)}. Add one column, headed "
                "label, with the name of each picture's class. Or export a folder for each class."
            )


def as_classes(labels: list[Any], classes: list[Any], unknown: Any) -> list[Any]:
    """Each label as the class that it names, in any letter case. None stands for none of the classes.

    A label that names no class is a new one, in its most common spelling.
    """
    if classes and not isinstance(classes[0], str):
        labels = [label if label == unknown else _as_number(label, type(classes[0])) for label in labels]
    exact = {str(name): name for name in classes}
    known: dict[str, Any] = {folded(str(label)): label for label, _ in Counter(labels).most_common()[::-1]}
    known |= {folded(str(name)): None for name in (NONE, unknown) if name is not None}
    known |= {folded(text): name for text, name in exact.items()}
    counts = Counter(map(folded, exact))
    for text in map(str, labels):
        if text not in exact and counts[folded(text)] > 1:
            raise FslkitError(f"The label {text!r} could be several classes. Spell it just as one of them.")
    return [exact.get(str(label), known[folded(str(label))]) for label in labels]


def _as_number(label: Any, kind: type) -> Any:
    """1, 1.0 and "1" are one label, of the classes' own `kind`. Any other label becomes text."""
    with suppress(ValueError, OverflowError):
        if not isinstance(label, kind) and kind(float(label)) == float(label):
            return kind(float(label))
    return label if isinstance(label, kind) else str(label)
