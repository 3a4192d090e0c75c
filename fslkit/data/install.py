"""Put a benchmark into the data folder: whole, or not at all."""

import shutil
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

import pooch
from filelock import FileLock
from tqdm.auto import tqdm

from fslkit.data.cards import Card
from fslkit.data.folders import walk
from fslkit.data.layouts import find_pictures, unpack_cifar
from fslkit.errors import FslkitError
from fslkit.storage import atomic, data_dir


def is_present(name: str) -> bool:
    folder = data_dir() / name
    return folder.is_dir() and any(walk(folder))


def install(card: Card, source: Path | None = None) -> None:
    """Download the benchmark, or copy it from an archive or folder. What is already there stays."""
    target = data_dir() / card.name
    if source is None and not card.downloads:
        raise FslkitError(f"{card.title} has no download. {card.source}")
    if source is not None and not source.exists():
        raise FslkitError(f"{source} does not exist. Give the path of an archive or a folder.")
    try:
        data_dir().mkdir(parents=True, exist_ok=True)
        with FileLock(data_dir() / f".{card.name}.lock"):
            if not is_present(card.name):
                _fill(card, source, target)
            elif source is not None:
                raise FslkitError(f"{card.title} is already in {target}. To replace it, remove that folder.")
    except OSError as error:
        raise FslkitError(f"Cannot write {target}: {error}. Set FSLKIT_DATA to a writable folder.") from error


def _fill(card: Card, source: Path | None, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unfinished-") as name:
        scratch = Path(name)
        root = source or [_download(card, url, scratch) for url in card.downloads][0]
        if root.is_file():
            beside = [root.with_name(name) for name in card.annotations if root.with_name(name).is_file()]
            root = _unpack(root, scratch / "unpacked")
            for note in beside:  # Flowers' labels come as a file of their own
                shutil.copyfile(note, root / note.name)
        if card.name == "fc100" and (meta := next(root.rglob("meta"), None)):
            root = unpack_cifar(meta.parent, scratch / "images")
        files, notes = find_pictures(card, root)
        wanted = [*notes.values(), *(path for paths in files.values() for path in paths)]
        with atomic(target) as folder:
            for path in tqdm(wanted, f"copying {card.title}", leave=False, delay=3):
                copy = folder / path.relative_to(root.parent)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
            if target.is_dir():
                target.rmdir()


def _download(card: Card, url: str, folder: Path) -> Path:
    checksum = card.downloads[url]
    way_out = f"Try again, or fetch it yourself and run `fslkit data {card.name} --from FILE`."
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, checksum, url.rpartition("/")[2], folder, progressbar=True))
    except OSError as error:
        raise FslkitError(f"Could not download {url} ({type(error).__name__}). {way_out}") from error
    except ValueError as error:
        raise FslkitError(f"The download of {url} fails its checksum, {checksum}. {way_out}") from error


def _unpack(archive: Path, folder: Path) -> Path:
    """Neither format's reader writes outside `folder`: zip drops `..`, and tar's data filter refuses it."""
    folder.mkdir()
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tarred:
                tarred.extractall(folder, filter="data")
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise FslkitError(f"Cannot unpack {archive.name} ({cause}). Give a whole zip or tar file.") from error
    return folder
