"""Find the pictures in a folder with a subfolder per class, and split its classes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fslkit.data.benchmarks.cards import Files, Splits
from fslkit.data.fingerprints import copies
from fslkit.data.notes import say, some
from fslkit.data.reading.classes import Tree, find_classes, folder_of, means_no_label, role, top_folders
from fslkit.data.reading.images import Source, check_format, is_picture
from fslkit.data.reading.memory import (
    DatasetPictures,
    as_labels,
    as_source,
    is_array,
    is_list,
    is_one_picture,
    is_pair,
    is_torch_dataset,
)
from fslkit.data.reading.walking import Found, Listing, list_folder
from fslkit.data.reading.walking import plain as plain
from fslkit.errors import FslkitError
from fslkit.storage.digests import digest

Sources = Any  # paths, folders, PIL images, arrays, tensors or torch datasets: one, or a list
SPLITS = ("train", "val", "test")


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
        if not (below := _visible_pictures(list_folder(source))):
            raise FslkitError(f"{source} has no pictures.")
        yield from (picture.path for picture in below)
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


def class_folders(root: Path) -> Files:
    """Each class below a folder, with its pictures. It prints what it found, and what it left out."""
    files, _ = _scan(root, skip_unlabelled=True)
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
    files, roles = _scan(root)
    used = set().union(*roles.values())
    if "" in used or used in ({"train"}, {"val"}) or any(len(own) > 1 for own in roles.values()):
        return files, split_classes(list(files))
    return files, {split: [name for name in files if roles[name] == {split}] for split in SPLITS}


def _scan(root: Path, skip_unlabelled: bool = False) -> tuple[Files, dict[str, set[str]]]:
    """Each class's pictures, and the splits that the folders above them stand for."""
    listing = list_folder(root)
    pictures = _visible_pictures(listing)
    top = top_folders(pictures)
    classes = dict(sorted(find_classes(top).items()))
    if skip_unlabelled:
        classes = {name: own for name, own in classes.items() if not means_no_label(name)}
    if not classes:
        raise FslkitError(
            f"{root} has no class folders with pictures. Put each class's pictures in a subfolder of its own."
        )
    _check_none_is_empty(classes, pictures, listing.folders[1:])
    files = {name: [picture.path for picture in own] for name, own in classes.items()}
    labelled = {path for paths in files.values() for path in paths}
    for picture in pictures:
        if picture.path in labelled:
            check_format(picture.path)
    _say_left_out(
        [picture.path for picture in pictures if picture.path not in labelled], "in no class folder"
    )
    top_of = {picture.path: name for name, own in top.items() for picture in own}
    files = _without_copies(files, top_of)
    say_found(files, root)
    _say_pooled(classes)
    return files, {name: {_role_above(picture, root) for picture in own} for name, own in classes.items()}


def _role_above(picture: Found, root: Path) -> str:
    """That of the nearest folder above its class folder that has one. A class may be called "train"."""
    above = picture.path.parts[len(root.parts) : -len(picture.parts) - 1]
    return next(filter(None, map(role, reversed(above))), "")


def _visible_pictures(listing: Listing) -> list[Found]:
    if links := listing.links:
        say(f"Links not followed, since they lead to a parent or to a listed folder: {_some_paths(links)}.")
    _say_left_out(sorted(filter(is_picture, listing.hidden)), "hidden by a dot before their name")
    return [found for found in listing.files if is_picture(found.path)]


def _check_none_is_empty(classes: Tree, pictures: list[Found], folders: list[Path]) -> None:
    """A folder beside the class folders was meant as a class too."""
    beside = {folder_of(own[0]).parent for own in classes.values()}
    used = {picture.path.parent for picture in pictures}
    used |= {parent for folder in used for parent in folder.parents}
    for folder in sorted(folders):
        is_empty = folder not in used and plain(folder.name) not in classes
        if folder.parent in beside and is_empty and not means_no_label(folder.name):
            raise FslkitError(f"The class folder {folder} has no pictures. Fill it or remove it.")


def _without_copies(files: Files, top_of: dict[Path, str]) -> Files:
    """A class keeps one copy of a file that is in two splits. A file in two classes is only reported."""
    class_of = {path: name for name, paths in files.items() for path in paths}
    in_two_splits, in_two_classes = {}, {}
    for first, *others in copies(list(class_of)):
        for other in others:
            if class_of[other] != class_of[first]:
                in_two_classes[other] = first
            elif top_of[other] != top_of[first]:
                in_two_splits[other] = first
    _say_copies(in_two_splits, "splits", "Each counts once.")
    _say_copies(in_two_classes, "classes", "Check their labels.")
    return {name: [path for path in paths if path not in in_two_splits] for name, paths in files.items()}


def say_found(files: Mapping[str, Sequence[object]], where: object) -> None:
    count = sum(map(len, files.values()))
    say(f"Found {len(files):,} classes and {count:,} pictures in {where}: {some(files)}")


def _say_pooled(classes: Tree) -> None:
    """Name the first class that was put together from several folders, so that a misreading shows."""
    for name, own in classes.items():
        if len(folders := sorted({picture.path.parent for picture in own})) > 1:
            say(f"Some classes join several folders. {name!r} is {_some_paths(folders)}.")
            return


def _say_left_out(paths: list[Path], cause: str) -> None:
    if paths:
        say(f"Left out {len(paths):,} pictures that are {cause}, such as {paths[0]}.")


def _say_copies(originals: dict[Path, Path], places: str, advice: str) -> None:
    if originals:
        copy, original = next(iter(originals.items()))
        say(f"{len(originals):,} files are in two {places}, such as {original} and {copy}. {advice}")


def _some_paths(paths: list[Path]) -> str:
    return some([str(path) for path in paths])
