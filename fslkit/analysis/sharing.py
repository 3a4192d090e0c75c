"""Several copies of one command, as in a cluster's job array, share a folder and do each cell once."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from fslkit.storage.digests import digest


def folder_name(label: str, seed: int | None) -> str:
    """One that every system takes, and that no other label has, even where letter case is ignored."""
    name = re.sub(r"[^a-z0-9=+-]+", "_", label.lower())[:80]
    name = name if name == label else f"{name}-{digest(label)[:6]}"
    return name if seed is None else f"{name}-seed{seed}"


def claimed(names: Iterable[str], out: Path | None, wait: bool) -> Iterator[str]:
    """Each name, while no other copy works on it. The busy ones come last if we `wait`, and else not at all.

    The system frees the lock of a copy that dies, so another can take its cell up.
    """
    if out is None or int(os.environ.get("WORLD_SIZE", 1)) > 1:  # torchrun's processes work together
        yield from names
        return
    busy = []
    for name in names:
        try:
            with FileLock(out / f".{name}.lock", timeout=0):
                yield name
        except Timeout:
            print(f"Another copy is working on {name}.", flush=True)
            busy.append(name)
    for name in busy if wait else []:
        with FileLock(out / f".{name}.lock"):
            yield name
