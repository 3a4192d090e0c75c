"""Put a benchmark into the data folder: whole, or not at all."""

import shutil
from pathlib import Path

from filelock import FileLock

from fslkit.data.benchmarks.cards import Card
from fslkit.data.benchmarks.copies import NOTE, ORIGINAL, describe_copy
from fslkit.data.benchmarks.layouts import find_pictures, unpack_cifar
from fslkit.data.reading.walking import CLUTTER
from fslkit.errors import FslkitError
from fslkit.progress_bars import tqdm
from fslkit.storage import atomic, data_dir, scratch_folder
from fslkit.storage.archives import unpack


def dataset_folder(name: str) -> Path:
    return data_dir() / name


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


def install(card: Card, source: Path | None = None) -> None:
    """Download the benchmark, or copy it from an archive or folder. What is already there stays."""
    target = dataset_folder(card.name)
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
    with scratch_folder(target.parent) as scratch:
        verified = source is None
        if source is None:
            source = [_download(card, url, scratch) for url in card.downloads][0]
        roots = [_opened(card, part, scratch / str(n)) for n, part in enumerate(_parts(card, source))]
        with atomic(target) as folder:
            for root in roots:
                files, notes = find_pictures(card, root)
                wanted = [*notes.values(), *(path for paths in files.values() for path in paths)]
                for path in tqdm(wanted, f"copying {card.title}", leave=False, delay=3):
                    copy = folder / path.relative_to(root.parent)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy)
            if verified:
                describe_copy(folder, ORIGINAL)
            if target.is_dir():
                _take_over(target, folder)


def _take_over(old: Path, new: Path) -> None:
    """`old` has no pictures, but may have hidden files such as .DS_Store. Those move, and it is removed."""
    for hidden in list(old.iterdir()):
        if hidden.name != NOTE and not (new / hidden.name).exists():
            hidden.rename(new / hidden.name)
    shutil.rmtree(old)


def _parts(card: Card, source: Path) -> list[Path]:
    """A benchmark of several archives, packed or not, from the folder that holds them or from any one."""
    if len(card.archives) < 2:
        return [source]
    is_a_part = any(source.name in (name, Path(name).stem) for name in card.archives)
    archives = [(source.parent if is_a_part else source) / name for name in card.archives]
    parts = [archive if archive.is_file() else archive.with_suffix("") for archive in archives]
    missing = [archive for archive, part in zip(archives, parts) if not part.exists()]
    if len(missing) == len(parts):  # a copy in some other arrangement
        return [source]
    if missing:
        raise FslkitError(f"{card.title} also needs {missing[0].name} in {missing[0].parent}.")
    return parts


def _opened(card: Card, source: Path, scratch: Path) -> Path:
    """A folder with the pictures of `source` as files."""
    root = source
    if source.is_file():
        root = unpack(source, scratch / "unpacked")
        for note in (source.with_name(name) for name in card.annotations):
            if note.is_file():  # Flowers' labels come as a file of their own
                shutil.copyfile(note, root / note.name)
    if card.name == "fc100" and (meta := next(root.rglob("meta"), None)):
        root = unpack_cifar(meta.parent, scratch / "images")
    return root


def _download(card: Card, url: str, folder: Path) -> Path:
    import pooch  # it is slow to load

    checksum = card.downloads[url]
    way_out = f"Try again, or fetch it yourself and run `fslkit data {card.name} --from FILE`."
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, checksum, url.rpartition("/")[2], folder, progressbar=True))
    except OSError as error:
        raise FslkitError(f"Could not download {url} ({type(error).__name__}). {way_out}") from error
    except ValueError as error:
        raise FslkitError(f"The download of {url} fails its checksum, {checksum}. {way_out}") from error
