"""List the files below a folder: each once, and in the same order on every machine."""

import os
import unicodedata
from pathlib import Path
from typing import NamedTuple

from fslkit.errors import FslkitError

CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"}  # what programs leave, and people do not see


class Found(NamedTuple):
    parts: tuple[str, ...]  # the names of the folders that lead to it, and then its own
    path: Path


class Listing(NamedTuple):
    files: list[Found]
    folders: list[Path]
    links: list[Path]  # those that were not followed
    hidden: list[Path]  # files whose name starts with a dot, which Windows shows like any other


def plain(name: str) -> str:
    """One spelling for an accented name, which macOS and Linux store differently."""
    return unicodedata.normalize("NFC", name)


def list_folder(root: Path) -> Listing:
    """Links to folders are followed last, and only if they lead neither back up nor to a listed folder."""
    listing, visited, links = Listing([], [], [], []), set(), []

    def visit(folder: Found, real: Path) -> None:
        visited.add(real)
        listing.folders.append(folder.path)
        for entry in _entries(folder.path):
            found = Found((*folder.parts, plain(entry.name)), folder.path / entry.name)
            if entry.name.startswith(".") or entry.name in CLUTTER:
                if not entry.name.startswith("._") and entry.is_file():
                    listing.hidden.append(found.path)
            elif not entry.is_dir():
                listing.files.append(found)
            elif found.path.resolve() != real / entry.name:  # a link, or one of Windows' junctions
                links.append(found)
            elif real / entry.name not in visited:
                visit(found, real / entry.name)

    visit(Found((), root), root.resolve())
    while links:
        links.remove(link := min(links, key=lambda link: (len(link.parts), link.parts)))
        target, way_here = link.path.resolve(), [link.path.parents[n] for n in range(len(link.parts))]
        if target in visited or any(folder.resolve().is_relative_to(target) for folder in way_here):
            listing.links.append(link.path)
        else:
            visit(link, target)
    listing.files.sort()
    return listing


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError as error:
        raise FslkitError(f"Cannot open the folder {folder}: {error.strerror}.") from error


def walk(folder: Path) -> list[Path]:
    """Every visible file below a folder."""
    return [found.path for found in list_folder(folder).files]
