"""A CSV that lies among the examples: does it have their labels? It loads no heavy library."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fslkit.apply.labelling.label_sheets import USUAL, Columns, finder_for, has_guesses, is_label, is_sheet
from fslkit.apply.spreadsheet import NoHeading, Sheet, folded, read_sheet
from fslkit.data.notes import say, some
from fslkit.data.reading.images import is_picture
from fslkit.data.reading.walking import walk
from fslkit.errors import FslkitError


def sheet_in(folder: Path, columns: Columns = USUAL) -> Path | None:
    """The CSV of a flat folder, or the one that has the label column that the user named. Or else None."""
    files = walk(folder) if folder.is_dir() else []
    sheets = [file for file in files if is_sheet(file)]
    if named := [sheet for sheet in sheets if columns.label and _table(sheet, {"label": [columns.label]})]:
        sheets = named
    elif len({file.parent for file in files if is_picture(file)}) != 1:
        return None
    sheets = [sheet for sheet in sheets if not _is_output(sheet)] or sheets
    if len(sheets) > 1:
        names = some([str(sheet.relative_to(folder)) for sheet in sheets])
        raise FslkitError(
            f"{folder} has several CSV files: {names}. Give the one with the labels in its place."
        )
    return sheets[0] if sheets else None


def check_folders_agree(folder: Path, classes: Mapping[Path, str], columns: Columns) -> None:
    """Subfolders may be sites or days, and no classes. Stop if a CSV sorts their pictures in another way."""
    for sheet in filter(is_sheet, walk(folder)):
        wanted = columns.wanted()
        try:
            table = read_sheet(sheet, wanted)
        except NoHeading:
            if (table_of_paths := _table(sheet, {"path": wanted["path"]})) is None:
                continue
            table = table_of_paths
        except FslkitError as error:
            say(f"The folders are taken as the classes, since a CSV among them cannot be read. {error}")
            continue
        if has_guesses(table):
            continue
        finder = finder_for(sheet, table, list(classes), columns)
        homes = [{folded(classes[f]) for f in finder.candidates(row) if f in classes} for row in table.rows]
        for column, cells in _possible_labels(table).items():
            if not _agree(homes, cells):
                raise FslkitError(
                    f"The classes could be the folders ({some(sorted(set(classes.values())))}), or the "
                    f"column {column!r} of {sheet} ({some(sorted(set(filter(is_label, cells))))}). For the "
                    f"column, give --label {column!r}. For the folders, move the CSV out of {folder}."
                )


def _possible_labels(table: Sheet) -> dict[str, list[str]]:
    """The label column. If no heading is known as that, each column in which a few words repeat."""
    if "label" in table.headings:
        return {table.headings["label"]: [row.cells["label"] for row in table.rows]}
    columns = {name: [row.other(name) for row in table.rows] for name in table.header}
    return {
        name: cells
        for name, cells in columns.items()
        if 1 < len({cell for cell in cells if cell[:1].isalpha()}) <= len(cells) / 2
    }


def _agree(homes: list[set[str]], cells: list[str]) -> bool:
    """From the classes that each row's path fits, and its label: does each label stand for one class?"""
    pairs = set()
    for classes, label in zip(homes, cells):
        if classes and is_label(label):
            pairs |= {(name, folded(label)) for name in classes & {folded(label)} or classes}
    return len(pairs) == len({name for name, _ in pairs}) == len({label for _, label in pairs})


def _is_output(sheet: Path) -> bool:
    table = _table(sheet, USUAL.wanted())
    return has_guesses(table) if table else not sheet.stat().st_size  # as `> labels.csv` has just made it


def _table(sheet: Path, wanted: dict[str, list[str]]) -> Sheet | None:
    with suppress(FslkitError):
        return read_sheet(sheet, wanted)
    return None
