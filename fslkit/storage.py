"""Where files live, and how they are written and named."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path


def data_dir() -> Path:
    """Datasets, one folder each. It may be read-only."""
    return Path(os.environ.get("FSLKIT_DATA") or user_cache_path("fslkit") / "data").expanduser().resolve()


def cache_dir() -> Path:
    """Pretrained weights, runs, features and the drawn `airfields` images."""
    return Path(os.environ.get("FSLKIT_CACHE") or user_cache_path("fslkit")).expanduser().resolve()


def shipped(folder: str) -> Path:
    """A folder that comes with the kit: the checkout's own, or else the wheel's copy."""
    package = Path(__file__).parent
    return (package / "shipped" if (package / "shipped").is_dir() else package.parent) / folder


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """A temporary path for a file or folder, which becomes `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unfinished-") as scratch:
        temporary = Path(scratch) / target.name
        yield temporary
        temporary.replace(target)


def write_json(target: Path, value: Any) -> None:
    with atomic(target) as temporary:
        temporary.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def digest(*values: Any) -> str:
    """A short name for JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
