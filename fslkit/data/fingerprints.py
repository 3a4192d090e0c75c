"""Know pictures by their bytes: to leave copies out, and to name what was computed from them."""

import hashlib
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from fslkit.errors import FslkitError
from fslkit.storage import atomic, cache_dir, digest

LARGE_CLASS = 500  # from this many files on, their checksums are kept until one of them is touched


def distinct(files: dict[str, list[Path]], per_class: int | None) -> tuple[list[Path], np.ndarray, str]:
    """Paths, labels and fingerprint of each class's first `per_class` files.

    A copy of an earlier file is left out, or an episode could have one picture as both support and query.
    """
    kept: dict[str, tuple[Path, int]] = {}
    for label, paths in enumerate(tqdm(files.values(), "indexing", leave=False, delay=3, unit="class")):
        start, whole = len(kept), len(paths) >= LARGE_CLASS and (per_class or LARGE_CLASS) >= LARGE_CLASS
        try:
            for path, checksum in zip(paths, _remembered(paths) if whole else map(_checksum, paths)):
                kept.setdefault(checksum, (path, label))
                if len(kept) - start == per_class:
                    break
        except OSError as error:
            raise FslkitError(f"Cannot read {error.filename}: {error.strerror}.") from error
    labels = [label for _, label in kept.values()]
    return [path for path, _ in kept.values()], np.array(labels, dtype=np.int64), digest(list(kept), labels)


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:24]


def _remembered(paths: list[Path]) -> list[str]:
    stamps = [(str(path), (s := path.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for path in paths]
    file = cache_dir() / "checksums" / f"{digest(stamps)}.txt"
    if not file.exists():
        with atomic(file) as temporary:
            temporary.write_text("\n".join(map(_checksum, paths)))
    return file.read_text().split()
