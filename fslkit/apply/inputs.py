"""A job's examples and queries, checked before any work starts. It loads no heavy library."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fslkit.data.folders import Sources, labelled_pictures, list_pictures, plain
from fslkit.data.images import Source
from fslkit.data.memory import as_labels
from fslkit.errors import FslkitError

MAX_SUPPORT = 5000


class Examples(NamedTuple):
    sources: list[Source]  # none, if the classes come by name only
    labels: np.ndarray  # an index into `classes` for each source
    classes: np.ndarray  # sorted


def find_examples(X: Sources, y: Sequence[Any] | None = None) -> Examples:
    """From class folders, or from pictures and their labels. With no pictures, they name the classes."""
    sources, names = _labelled(X, y)
    classes, labels = np.unique(names, return_inverse=True)
    if len(classes) < 2:
        raise FslkitError("The support needs two or more classes. Put each in a subfolder of its own.")
    if len(sources) > MAX_SUPPORT:
        raise FslkitError(f"The support has {len(sources):,} pictures. Keep at most {MAX_SUPPORT:,}.")
    return Examples(sources, labels[: len(sources)], classes)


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


def find_queries(X: Sources) -> list[Source]:
    """The pictures to label. A path that leads nowhere is a typing mistake, and not a broken picture."""
    sources = list_pictures(X)
    for source in sources:
        if isinstance(source, Path) and not source.exists() and not source.is_symlink():
            raise FslkitError(f"{source} does not exist. Check the path.")
    return sources
