"""Where files live, and how they are written whole or not at all. Importing this loads no torch."""

import errno
import json
import os
import platform
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from platformdirs import user_cache_path, user_data_path

from fslkit.errors import FslkitError
from fslkit.storage.digests import digest

UNFINISHED = ".unfinished-"
HOST = digest(platform.node())[:6]


def data_dir() -> Path:
    """Datasets, one folder each. It may be read-only."""
    default = user_data_path("fslkit") / "datasets"  # on Windows the cache is Cache/, beside this one
    return Path(os.environ.get("FSLKIT_DATA") or default).expanduser().resolve()


def cache_dir() -> Path:
    """Pretrained weights, runs, features and the drawn `airfields` images."""
    return Path(os.environ.get("FSLKIT_CACHE") or user_cache_path("fslkit")).expanduser().resolve()


def shipped(folder: str) -> Path:
    """A folder that comes with the kit: the checkout's own, or else the wheel's copy."""
    package = Path(__file__).parents[1]
    return (package / "shipped" if (package / "shipped").is_dir() else package.parent) / folder


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder that is removed afterwards. If a kill prevents that, the next call here does it."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        clear_unfinished(parent)
        with tempfile.TemporaryDirectory(dir=parent, prefix=f"{UNFINISHED}{HOST}-{os.getpid()}-") as scratch:
            yield Path(scratch)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise FslkitError(
            f"There is no room to write in {parent}: {error.strerror}. What was saved before is whole. "
            "Free some space, and repeat the command."
        ) from error


def clear_unfinished(parent: Path) -> None:
    """Remove the scratch folders of dead processes. Those of another machine count as dead after a day."""
    for folder in parent.glob(f"{UNFINISHED}*"):
        with suppress(OSError):  # another process is removing it too
            here = re.match(rf"{UNFINISHED}{HOST}-(\d+)-", folder.name)
            if not psutil.pid_exists(int(here[1])) if here else time.time() - folder.stat().st_mtime > 86400:
                shutil.rmtree(folder)


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """A temporary path for a file or folder, which becomes `target` only if the block succeeds."""
    with scratch_folder(target.parent) as scratch:
        temporary = scratch / target.name
        yield temporary
        temporary.replace(target)


def write_json(target: Path, value: Any) -> None:
    with atomic(target) as temporary:
        temporary.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")
