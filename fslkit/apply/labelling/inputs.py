"""A job's examples and queries, checked before any work starts. It loads no heavy library."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fslkit.apply.labelling.beside import check_folders_agree, sheet_in
from fslkit.apply.labelling.label_sheets import (
    NONE,
    TAKEN_BACK,
    USUAL,
    Answers,
    Columns,
    as_classes,
    is_sheet,
    read_labels,
)
from fslkit.data.folders import Sources, labelled_pictures, list_pictures, plain, say_found
from fslkit.data.reading.images import Source
from fslkit.data.reading.memory import as_labels, is_array, is_pair
from fslkit.errors import FslkitError
from fslkit.storage.archives import unpacked

MAX_SUPPORT = 5000


class Examples(NamedTuple):
    sources: list[Source]  # none, if the classes come by name only
    labels: np.ndarray  # an index into `classes` for each source
    classes: np.ndarray  # sorted
    sheet: Path | None = None  # the CSV that the labels came from
    grey: bool = False  # were they a batch of grey pictures [B, H, W]?


def find_examples(X: Sources, y: Sequence[Any] | None = None, columns: Columns = USUAL) -> Examples:
    """From class folders, a zip, a CSV, or pictures and their labels. Labels alone name the classes."""
    sheet = None
    if y is None and isinstance(X, str | Path):
        X = Path(X).expanduser()
        X = unpacked(X) if X.suffix.lower() == ".zip" and X.is_file() else X
        sheet = X if is_sheet(X) else sheet_in(X, columns)
    if sheet:
        rows = [row for row in zip(*read_labels(sheet, None, columns)) if row[1] != TAKEN_BACK]
        sources, texts = [source for source, _ in rows], [text for _, text in rows]
        names = [NONE if name is None else name for name in as_classes(texts, [], None)]
        say_found({name: [n for n in names if n == name] for name in sorted(set(names))}, sheet)
    else:
        sources, names = _labelled(X, y)
        if y is None and isinstance(X, Path):
            check_folders_agree(X, {Path(str(path)): name for path, name in zip(sources, names)}, columns)
    classes, labels = np.unique(names, return_inverse=True)
    if len(classes) < 2:
        raise FslkitError("The support needs two or more classes. Give each a subfolder, or a label.")
    if len(sources) > MAX_SUPPORT:
        raise FslkitError(f"The support has {len(sources):,} pictures. Keep at most {MAX_SUPPORT:,}.")
    pictures = X[0] if y is None and is_pair(X) else X
    return Examples(
        sources, labels[: len(sources)], classes, sheet, is_array(pictures) and pictures.ndim == 3
    )


def _labelled(X: Sources, y: Sequence[Any] | None) -> tuple[list[Source], list[Any]]:
    if y is not None and isinstance(X, list | tuple) and not X:
        return [], as_labels(y, len(y))
    if y is None and isinstance(X, str | Path) and (names := _empty_class_folders(Path(X).expanduser())):
        return [], names
    return labelled_pictures(X, y)


def _empty_class_folders(root: Path) -> list[str]:
    """The subfolders' names, if there is nothing else to see in `root` or in them."""

    def visible(folder: Path) -> list[Path]:
        return [path for path in folder.iterdir() if not path.name.startswith(".")]

    folders = visible(root) if root.is_dir() else []
    return [plain(f.name) for f in folders] if all(f.is_dir() and not visible(f) for f in folders) else []


def find_answers(
    X: Sources, y: Sequence[Any] | None, among: Sequence[Source], columns: Columns = USUAL
) -> Answers:
    """Labels that a person gave: in a CSV about the pictures `among`, in class folders, or as `y`."""
    if y is None and isinstance(X, str | Path) and not Path(X).expanduser().is_dir():
        photos = [source for source in among if isinstance(source, Path)]
        return read_labels(Path(X).expanduser(), photos, columns)
    return Answers(*labelled_pictures(X, y))


def is_saved(path: Path) -> bool:
    """Is this a saved classifier, and not examples? A file that is neither is refused."""
    if not path.is_file() or is_sheet(path) or path.suffix.lower() == ".zip":
        return False
    with path.open("rb") as stream:
        if stream.read(9)[8:] != b"{":  # a safetensors file starts with its header's length, and then JSON
            raise FslkitError(f"{path} is not a folder of examples, a zip, a CSV or a saved classifier.")
    return True


def find_queries(X: Sources) -> list[Source]:
    """The pictures to label. A path that leads nowhere is a typing mistake, and not a broken picture."""
    sources = list_pictures(X)
    for source in sources:
        if isinstance(source, Path) and not source.exists() and not source.is_symlink():
            raise FslkitError(f"{source} does not exist. Check the path.")
    return sources
