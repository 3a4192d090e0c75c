"""Where each benchmark lies. fslkit 0.1.0 kept them in the cache, from which they are moved to safety."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from fslkit.data.cards import card_names
from fslkit.data.notes import say
from fslkit.data.walking import CLUTTER
from fslkit.storage import data_dir


def dataset_folder(name: str) -> Path:
    """The folder that has the benchmark, or will have it."""
    target, former = data_dir() / name, user_cache_path("fslkit") / "data"
    if os.environ.get("FSLKIT_DATA"):
        return target
    _move_datasets(former, data_dir())
    return former / name if _has_files(former / name) and not _has_files(target) else target


def is_present(name: str) -> bool:
    return _has_files(dataset_folder(name))


def _has_files(folder: Path) -> bool:
    """It stops at the first, so it is quick for a dataset of any size."""
    if not folder.is_dir():
        return False
    visible = (
        path for path in folder.iterdir() if not path.name.startswith(".") and path.name not in CLUTTER
    )
    return any(path.is_file() or _has_files(path) for path in visible)


@cache
def _move_datasets(former: Path, folder: Path) -> None:
    """By renaming, which cannot stop halfway. A link stays behind, for programs that know the old place."""
    for name in card_names():
        old, new = former / name, folder / name
        if not _has_files(old) or _has_files(new):
            continue
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if old.is_symlink():
                new.symlink_to(old.resolve(), target_is_directory=True)
                continue
            old.rename(new)
        except OSError as error:  # such as when the two are on different disks
            say(f"{old} is lost if the cache is cleared. Move it to {new}: fslkit cannot ({error.strerror}).")
            continue
        say(f"Moved {old} to {new}, where clearing the cache does not touch it.")
        with suppress(OSError):  # most Windows accounts may not make links
            old.symlink_to(new, target_is_directory=True)
