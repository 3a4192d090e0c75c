"""Keep the drawn datasets in the cache, and draw them again if a file is missing or damaged."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from fslkit.data.benchmarks.cards import Files
from fslkit.data.drawn import airfields, glyphs
from fslkit.progress_bars import tqdm
from fslkit.storage import atomic, cache_dir
from fslkit.storage.digests import checksum


def draw_airfields() -> Files:
    """The pictures of `airfields`. Their masks lie in masks/, beside images/."""

    def draw(name: str, folder: Path) -> None:
        (folder / "images" / name).mkdir(parents=True)
        (folder / "masks" / name).mkdir(parents=True)
        for index in range(airfields.IMAGES_PER_CLASS):
            picture, mask = airfields.draw(name, index)
            picture.save(folder / "images" / name / f"{index:02}.jpg", quality=95)
            mask.save(folder / "masks" / name / f"{index:02}.png")

    classes = [name for split in airfields.SPLITS.values() for name in split]
    root = _kept(cache_dir() / f"airfields-{airfields.VERSION}", classes, draw)
    indices = range(airfields.IMAGES_PER_CLASS)
    return {name: [root / "images" / name / f"{index:02}.jpg" for index in indices] for name in classes}


def draw_glyphs() -> Files:
    """The pictures of `glyphs`, in Omniglot's layout."""

    def draw(name: str, folder: Path) -> None:
        (folder / name).mkdir(parents=True)
        for writer, picture in enumerate(glyphs.draw(name)):
            picture.save(folder / name / f"{writer:02}.png")

    classes = [name for split in glyphs.SPLITS.values() for name in split]
    root = _kept(cache_dir() / f"glyphs-{glyphs.VERSION}", classes, draw)
    return {name: [root / name / f"{writer:02}.png" for writer in range(glyphs.WRITERS)] for name in classes}


def _kept(target: Path, classes: list[str], draw: Callable[[str, Path], None]) -> Path:
    """`target`, once it holds all that `draw(name, folder)` writes for each class."""
    with FileLock(target.with_suffix(".lock")):
        seal = target / "checksum"
        if not seal.is_file() or seal.read_bytes() != _checksum(target):
            with atomic(target) as folder:
                for name in tqdm(classes, f"drawing {target.name}", leave=False):
                    draw(name, folder)
                (folder / seal.name).write_bytes(_checksum(folder))
                shutil.rmtree(target, ignore_errors=True)
    return target


def _checksum(folder: Path) -> bytes:
    """Of the names and the bytes of all the pictures."""
    paths = sorted(folder.glob("*/*/[0-9][0-9].*"), key=str)
    return checksum(
        *(part for path in paths for part in (f"{path.parent.name}{path.name}".encode(), path.read_bytes()))
    ).encode()
