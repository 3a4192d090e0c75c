"""A user's own pictures, sorted into classes: from a folder, a torch dataset or a pair (images, labels)."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from fslkit.data.benchmarks.cards import Splits
from fslkit.data.folders import say_found, scan_dataset, split_classes
from fslkit.data.reading.images import Reader
from fslkit.data.reading.memory import (
    DatasetPictures,
    Item,
    as_labels,
    as_source,
    check_steady,
    is_array,
    is_pair,
    is_torch_dataset,
)
from fslkit.data.reading.walking import plain
from fslkit.errors import FslkitError

FITTED = 5  # the range of 16-bit and float pictures comes from this many of each training class


class Own(NamedTuple):
    name: str
    files: dict[str, list[Any]]  # class -> its paths or Items
    splits: Splits
    reader: Reader


def own_pictures(source: Any, reader: Reader) -> Own:
    if isinstance(source, str | PathLike):
        folder = Path(source).expanduser().resolve()
        files, splits = scan_dataset(folder)
        reader = reader.fitted(path for name in splits["train"] or files for path in files[name][:FITTED])
        return Own(f"folder:{folder.name}", files, splits, reader)
    if is_torch_dataset(source):
        pictures = DatasetPictures(source)
        return _held(f"torch:{type(pictures.base).__name__}", pictures, pictures.labels(), reader)
    if is_pair(source):
        images = source[0] if is_array(source[0]) else list(source[0])
        return _held("arrays", images, as_labels(source[1], len(images)), reader)
    raise FslkitError(
        f"A dataset is a name, a folder, a torch Dataset or a pair (images, labels), not this "
        f"{type(source).__name__}."
    )


def _held(name: str, pictures: Any, labels: list[Any], reader: Reader) -> Own:
    if not labels:
        raise FslkitError("No pictures were given.")
    members: dict[str, list[int]] = {}
    for index, label in enumerate(labels):
        members.setdefault(plain(str(label)), []).append(index)
    splits = split_classes(list(members))
    some = (pictures[index] for label in splits["train"] or members for index in members[label][:FITTED])
    reader = reader.fitted(map(as_source, some))
    files: dict[str, list[Any]]
    if _are_paths(pictures):
        files = {label: [as_source(pictures[i]) for i in indices] for label, indices in members.items()}
    else:
        files = {label: [Item(pictures, i, reader) for i in indices] for label, indices in members.items()}
        check_steady([item for items in files.values() for item in items])
    say_found(files, name)
    return Own(name, files, splits, reader)


def _are_paths(pictures: Any) -> bool:
    known = pictures if isinstance(pictures, list) else [pictures[0]]
    return all(isinstance(picture, str | PathLike) for picture in known)
