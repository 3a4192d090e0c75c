"""Know pictures by their bytes or their pixels: to leave copies out, and to name what comes of them."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from pathlib import Path

import numpy as np

from fslkit.data.notes import say
from fslkit.data.reading.memory import Item, Stored
from fslkit.errors import FslkitError
from fslkit.progress_bars import tqdm
from fslkit.storage import cache_dir, digests
from fslkit.storage.cache import Cache

LARGE_CLASS = 500  # from this many files on, their checksums are kept until one of them is touched


def distinct(
    files: Mapping[str, Sequence[Stored]], per_class: int | None, taken: Set[str] = frozenset()
) -> tuple[list[Stored], np.ndarray, list[str]]:
    """Paths, labels and checksums of each class's first `per_class` files.

    A copy of an earlier file is left out, or an episode could have one picture as both support and query.
    So is a file whose checksum is in `taken`, or a model would be tested on what it was trained on.
    """
    kept: dict[str, tuple[Stored, int]] = {}
    leaks = []
    for label, paths in enumerate(tqdm(files.values(), "indexing", leave=False, delay=3, unit="class")):
        start, few = len(kept), per_class is not None and per_class < LARGE_CLASS
        for path, checksum in zip(paths, map(_checksum, paths) if few else checksums(paths)):
            if checksum in taken:
                leaks.append(path)
            else:
                kept.setdefault(checksum, (path, label))
            if len(kept) - start == per_class:
                break
    if leaks:
        say(f"{len(leaks):,} pictures are in two splits, such as {leaks[0]}. Only the later split has them.")
    labels = np.array([label for _, label in kept.values()], dtype=np.int64)
    return [path for path, _ in kept.values()], labels, list(kept)


def copies(paths: Sequence[Path]) -> list[list[Path]]:
    """The groups of files with the same bytes. Only files of the same size have to be read for it."""
    sizes = [_size(path) for path in paths]
    counts = Counter(sizes)
    alike = [path for path, size in zip(paths, sizes) if size and counts[size] > 1]
    groups: dict[str, list[Path]] = {}
    for path, checksum in zip(alike, checksums(alike)):
        groups.setdefault(checksum, []).append(path)
    return [group for group in groups.values() if len(group) > 1]


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0  # a broken link is named when it is read


def checksums(paths: Sequence[Stored]) -> list[str]:
    """One for each file. Those of many files are kept in the cache."""
    files = [path for path in paths if isinstance(path, Path)]
    if len(files) < LARGE_CLASS:
        return [_checksum(path) for path in paths]
    cache, key = Cache(cache_dir() / "checksums"), digests.digest([_stamp(path) for path in files])
    if stored := cache.get(key):
        return stored.decode().split()
    sums = [_checksum(path) for path in paths]
    cache.put(key, " ".join(sums).encode())
    return sums


def _checksum(path: Stored) -> str:
    if isinstance(path, Item):
        return path.checksum
    try:
        return digests.checksum(path.read_bytes())[:24]
    except OSError as error:
        raise FslkitError(f"Cannot read {path}: {error.strerror}.") from error


def _stamp(path: Path) -> tuple[str, int, int, int]:
    try:
        status = path.stat()
    except OSError as error:
        raise FslkitError(f"Cannot read {path}: {error.strerror}.") from error
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
