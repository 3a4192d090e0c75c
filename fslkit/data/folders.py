"""Find the pictures in a folder with a subfolder per class, and split its classes."""

import os
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fslkit.data.cards import Splits
from fslkit.data.images import Source, check_format, is_picture
from fslkit.data.memory import (
    DatasetPictures,
    as_labels,
    as_source,
    is_array,
    is_list,
    is_one_picture,
    is_pair,
    is_torch_dataset,
)
from fslkit.errors import FslkitError
from fslkit.storage import digest

Sources = Any  # paths, folders, PIL images, arrays, tensors or torch datasets: one, or a list
Files = dict[str, list[Path]]  # class -> its pictures
SPLIT_FOLDERS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def plain(name: str) -> str:
    """One spelling for an accented name, which macOS and Linux store differently."""
    return unicodedata.normalize("NFC", name)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"}


def walk(folder: Path, parents: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file below a folder, in the same order on every machine. Links are followed, but not loops."""
    if folder.resolve() in parents:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: plain(entry.name)):
        if _is_clutter(entry.name):
            continue
        if entry.is_dir():
            yield from walk(Path(entry), parents | {folder.resolve()})
        else:
            yield Path(entry)


def list_pictures(sources: Sources) -> list[Source]:
    """Paths and PIL images, with each folder, batch or torch dataset replaced by the pictures in it."""
    found = list(_each_picture(sources))
    if not found:
        raise FslkitError("No pictures were given.")
    return found


def _each_picture(value: Any) -> Iterator[Source]:
    if is_torch_dataset(value):
        pictures = DatasetPictures(value)
        yield from (as_source(pictures[index]) for index in range(len(pictures)))
    elif is_array(value):
        yield from map(as_source, [value] if is_one_picture(value) else value)
    elif is_list(value):
        for item in value:
            yield from _each_picture(item)
    elif isinstance(source := as_source(value), Path) and source.is_dir():
        if not (below := list(filter(is_picture, walk(source)))):
            raise FslkitError(f"{source} has no pictures.")
        yield from below
    else:
        yield source


def labelled_pictures(X: Sources, y: Any = None) -> tuple[list[Source], list[Any]]:
    """Pictures and their labels, from those two, a pair of them, a class folder or a torch dataset."""
    if y is None and is_torch_dataset(X):
        y = DatasetPictures(X).labels()
    elif y is None and is_pair(X):
        X, y = X
    if y is not None:  # the labels show that an array is a batch, even one of three grey pictures
        sources = list_pictures(list(X) if is_array(X) and X.ndim > 2 else X)
        return sources, as_labels(y, len(sources))
    if not isinstance(X, str | os.PathLike):
        raise FslkitError("These pictures have no labels. Give labels too, or a folder of class folders.")
    if not Path(X).expanduser().is_dir():
        raise FslkitError(f"{X} is not a folder. The examples are a folder with a subfolder per class.")
    files = class_folders(Path(X).expanduser())
    return [path for paths in files.values() for path in paths], [name for name in files for _ in files[name]]


def say_found(files: Mapping[str, Sequence[object]], where: object) -> None:
    names = ", ".join([*files][:4] + ["..."] if len(files) > 5 else files)
    print(
        f"Found {len(files):,} classes ({names}) and {sum(map(len, files.values())):,} pictures in {where}."
    )


def _subfolders(folder: Path) -> list[Path]:
    found = [path for path in folder.iterdir() if path.is_dir() and not _is_clutter(path.name)]
    return sorted(found, key=lambda path: plain(path.name))


def class_folders(root: Path) -> Files:
    files: Files = {}
    for folder in _subfolders(root):
        files.setdefault(plain(folder.name), []).extend(filter(is_picture, walk(folder)))
    if not files:
        raise FslkitError(
            f"{root} has no class folders. Put each class's pictures in a subfolder of its own."
        )
    if outside := [
        path.name
        for path in root.iterdir()
        if not _is_clutter(path.name) and path.is_file() and is_picture(path)
    ]:
        print(f"Left out {len(outside)} pictures that are in no class folder, such as {min(outside)!r}.")
    for name, paths in files.items():
        if not paths:
            raise FslkitError(f"The class folder {root / name} has no pictures. Fill it or remove it.")
        for path in paths:
            check_format(path)
    return files


def split_classes(classes: list[str]) -> Splits:
    """A fixed shuffle into about 60/20/20, with 5 or more in each. Fewer than 15 are all test classes."""
    if len(classes) < 15:
        return {"train": [], "val": [], "test": sorted(classes)}
    order, held = sorted(classes, key=digest), max(5, len(classes) // 5)
    parts = {"train": order[2 * held :], "val": order[held : 2 * held], "test": order[:held]}
    return {split: sorted(part) for split, part in parts.items()}


def scan_dataset(root: Path) -> tuple[Files, Splits]:
    """A user's dataset. Its own train/val/test folders count as the split if they share no class.

    If they do share one, they split images and not classes: they are pooled, and the classes split afresh.
    """
    folders = _subfolders(root)
    if not folders or any(folder.name.lower() not in SPLIT_FOLDERS for folder in folders):
        files = class_folders(root)
        return files, split_classes(list(files))
    files = {}
    splits: Splits = {"train": [], "val": [], "test": []}
    for folder in folders:
        for name, paths in class_folders(folder).items():
            files.setdefault(name, []).extend(paths)
            splits[SPLIT_FOLDERS[folder.name.lower()]].append(name)
    disjoint = sum(map(len, splits.values())) == len(files)
    return files, splits if disjoint else split_classes(list(files))
