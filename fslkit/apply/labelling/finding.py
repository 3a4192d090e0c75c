"""Which picture a row of a CSV is about. It loads no heavy library."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fslkit.apply.labelling.picture_cache import content_key
from fslkit.apply.labelling.table import path_cell
from fslkit.apply.spreadsheet import Row, folded
from fslkit.data.reading.images import is_picture
from fslkit.data.reading.walking import walk
from fslkit.errors import FslkitError

UPLOAD_ID = re.compile(r"[0-9a-f]{8}[0-9a-f-]*[-_](?=.)")  # what a server puts before the name of an upload


@dataclass(frozen=True)
class Finder:
    """A row that could mean two different pictures is refused."""

    folder: Path  # the CSV's own
    photos: Sequence[Path] | None  # or None for the pictures in that folder
    folder_columns: Sequence[str]
    sure: bool  # did the user say which columns make the path?

    def find(self, row: Row, key: str = "") -> Path | None:
        """Given a `content_key`, only that picture will do, under any name. None if it is gone."""
        files = self.candidates(row)
        if key:
            return next((file for file in files if content_key(file) == key), None) or self._by_key.get(key)
        if not (cell := self._cell(row)):
            raise FslkitError(f"{row.place} has a label, but names no picture.")
        if not files:
            where = f"in {self.folder}" if self.photos is None else "among the photos"
            raise FslkitError(
                f"{row.place}: there is no picture {cell} {where}. Mend that path, or remove the row."
            )
        if not self.sure and not self._is_beside_the_csv(cell):
            self._check_no_other_folder(row, cell, files[0])
        if other := next((file for file in files[1:] if not _same(file, files[0])), None):
            raise FslkitError(
                f"{row.place}: {cell} could be {files[0]} or {other}. Give more of its path. "
                "If another column has its folder, name both, as in --path Site/File."
            )
        return files[0]

    def candidates(self, row: Row) -> list[Path]:
        """The files that the row's path fits."""
        cell = self._cell(row)
        if self._is_beside_the_csv(cell):
            return [self.folder / cell]
        files = [file for file in (self.folder / cell, Path(cell)) if _is_file(file)]
        parts = _parts(cell)
        ending = [path for path, own in self._by_name.get(parts[-1], []) if own[-len(parts) :] == parts]
        if not files and not ending and (upload := UPLOAD_ID.match(parts[-1])) and len(parts) > 1:
            return [path for path, _ in self._by_name.get(parts[-1][upload.end() :], [])]
        named = [path for path in ending if any(path.samefile(file) for file in files)]
        return list(dict.fromkeys([*(named or ending), *files]))

    def _cell(self, row: Row) -> str:
        """The path, with its folder if that has a column of its own."""
        cell = row.cells["path"]
        if not cell or (len(_parts(cell)) > 1 and not self.sure):
            return cell
        return "/".join(filter(None, [*map(row.other, self.folder_columns), cell]))

    def _is_beside_the_csv(self, cell: str) -> bool:
        return self.photos is None and _is_file(self.folder / cell)

    def _check_no_other_folder(self, row: Row, cell: str, file: Path) -> None:
        """Cameras repeat their names, so another cell may say that the row is about another folder."""
        for column, value in row.others.items():
            for above in file.absolute().parents[1:4] if value else ():
                if _is_file(other := above / value / cell) and not _same(other, file):
                    raise FslkitError(
                        f"{row.place}: {cell} could be {file}, but the column {column} points to {other}. "
                        f"Say which columns make the path, as in --path '{column}/COLUMN' or --path COLUMN."
                    )

    @cached_property
    def _pictures(self) -> list[Path]:
        pictures = filter(is_picture, walk(self.folder)) if self.photos is None else self.photos
        return [path for path in pictures if path.exists()]

    @cached_property
    def _by_key(self) -> dict[str, Path]:
        return {content_key(path): path for path in self._pictures if os.access(path, os.R_OK)}

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[Path, list[str]]]]:
        """Each picture with the parts of its path, under its name both with and without the suffix."""
        index: dict[str, list[tuple[Path, list[str]]]] = {}
        for path in self._pictures:
            for name in {path.name, path.stem}:
                parts = _parts(path_cell(path.absolute().parent / name))
                index.setdefault(parts[-1], []).append((path, parts))
        return index


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113, since `Path.is_file` raises if a cell is too long for a name


def _parts(path: str) -> list[str]:
    return [folded(part) for part in path.replace("\\", "/").split("/") if part not in ("", ".")] or [""]


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) or content_key(one) == content_key(other)
