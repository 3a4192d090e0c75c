"""What a job has computed so far, kept beside its map so that a killed job goes on where it stopped."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from fslkit.apply.maps.windows import Corner, Values
from fslkit.errors import FslkitError
from fslkit.storage.cache import Cache


class KeptWindows:
    """An array for each window."""

    def __init__(self, folder: Path) -> None:
        self.cache = Cache(folder)

    def corners(self) -> set[Corner]:
        return {(int(file.parent.name), int(file.name)) for file in self.cache.folder.glob("[0-9]*/[0-9]*")}

    def find(self, corner: Corner) -> np.ndarray | None:
        stored = self.cache.get(f"{corner[0]}/{corner[1]}")
        return np.load(io.BytesIO(stored)) if stored else None

    def keeping(self, compute: Values) -> Values:
        """`compute`, but only once for each window."""

        def values(corner: Corner) -> np.ndarray:
            if (array := self.find(corner)) is None:
                np.save(stream := io.BytesIO(), array := compute(corner))
                self.cache.write(f"{corner[0]}/{corner[1]}", [stream.getvalue()])
            return array

        return values


@contextmanager
def progress_folder(out: Path) -> Iterator[Path]:
    """A hidden folder, which stays until the block has once succeeded."""
    folder = out.with_name(f".{out.name}.fslkit-progress")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / "lock", timeout=0):
            yield folder
    except Timeout as error:
        raise FslkitError(f"Another job is writing {out}. Wait for it, or choose another --out.") from error
    shutil.rmtree(folder, ignore_errors=True)
