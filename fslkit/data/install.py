"""Put a benchmark into the data folder: whole, or not at all."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

import pooch
from filelock import FileLock

from fslkit.bars import tqdm
from fslkit.data.cards import Card
from fslkit.data.copies import NOTE, ORIGINAL, describe_copy
from fslkit.data.layouts import find_pictures, unpack_cifar
from fslkit.data.places import dataset_folder, is_present
from fslkit.errors import FslkitError
from fslkit.storage import atomic, data_dir, scratch_folder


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
        root = _unpack(source, scratch / "unpacked")
        for note in (source.with_name(name) for name in card.annotations):
            if note.is_file():  # Flowers' labels come as a file of their own
                shutil.copyfile(note, root / note.name)
    if card.name == "fc100" and (meta := next(root.rglob("meta"), None)):
        root = unpack_cifar(meta.parent, scratch / "images")
    return root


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
    folder.mkdir(parents=True)
    by_hand = "Unpack it with another program, and give that folder to --from."
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                if any(member.flag_bits & 1 for member in zipped.infolist()):
                    raise FslkitError(f"{archive.name} is encrypted with a password. {by_hand}")
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tarred:
                tarred.extractall(folder, filter="data")
    except NotImplementedError as error:  # such as Deflate64, which Windows uses for large archives
        raise FslkitError(f"{archive.name} uses a compression that Python cannot read. {by_hand}") from error
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise FslkitError(f"Cannot unpack {archive.name} ({cause}). Give a whole zip or tar file.") from error
    return folder
