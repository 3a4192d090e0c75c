"""Copy each photo into its label's folder. Only a copy under an earlier label is ever removed."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from fslkit.apply.labelling.outputs import check_sorted
from fslkit.apply.labelling.picture_cache import content_key
from fslkit.apply.spreadsheet import folded
from fslkit.data.reading.walking import CLUTTER, plain
from fslkit.storage import scratch_folder
from fslkit.storage.digests import digest
from fslkit.storage.outputs import check_outputs, content_mark, listing

UNREAD = "not labelled"  # the folder of the photos that could not be read
FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]|^[. ]|[. ]$')  # on some system, or hidden
DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)  # names that Windows keeps
LONGEST = 200  # bytes of a name, which leaves room for a number and a suffix
Keys = dict[Path, str]  # a file -> its `content_key`


def folder_names(labels: Sequence[str]) -> dict[str, str]:
    """A folder for each label, on any system. A label that cannot be one gets a mark of its own."""
    names, taken = {}, {UNREAD}
    for label in sorted(set(labels)):
        name = FORBIDDEN.sub("_", _shortened(plain(label)))
        if name != label or not name or DEVICE.fullmatch(name) or name in CLUTTER or folded(name) in taken:
            name = f"{name.replace('.', '_')}_{digest(label)[:6]}"
        names[label] = name
        taken.add(folded(name))
    return names


def sort_photos(photos: Sequence[tuple[Path, str]], folder: Path, force: bool = False) -> list[Path]:
    """From each photo and the name of its subfolder. Returns where each is. A copy that is there counts."""
    check_sorted(folder, [photo for photo, _ in photos])
    copies, keys = _earlier_copies(photos, folder)
    stale = _stale_copies(photos, copies, keys)
    check_outputs(stale, force, folder)
    there: dict[tuple[str, str, str], list[Path]] = {}
    for copy, key in sorted(copies.items(), key=lambda item: (len(item[0].name), item[0].name), reverse=True):
        there.setdefault((folded(copy.parent.name), _unnumbered(copy), key), []).append(copy)
    places: dict[Path, Path] = {}
    free: dict[Path, Iterator[Path]] = {}  # a name goes on from its last number
    taken = {folded(str(file)) for file in folder.glob("*/*")}
    with scratch_folder(folder) as scratch:
        for photo, name in dict(photos).items():
            if same := there.get((folded(name), _unnumbered(photo), keys.get(photo, ""))):
                places[photo] = same.pop()
                continue
            names = free.setdefault(folder / name / photo.name, _names(folder / name, photo))
            places[photo] = next(target for target in names if folded(str(target)) not in taken)
            taken.add(folded(str(places[photo])))
            _copy(photo, places[photo], scratch)
    ours = {place.relative_to(folder).as_posix(): content_mark(place) for place in places.values()}
    with listing(folder) as listed:
        listed |= ours
        for file in stale:
            file.unlink()
            listed.pop(file.relative_to(folder).as_posix(), None)
            with suppress(OSError):  # it holds other files
                file.parent.rmdir()
    return [places[photo] for photo, _ in photos]


def _names(folder: Path, photo: Path) -> Iterator[Path]:
    yield folder / photo.name
    for number in count(2):
        yield folder / f"{_shortened(photo.stem)} ({number}){photo.suffix[:20]}"


def _unnumbered(file: Path) -> str:
    """The same for a photo and for each of its `_names`."""
    return folded(_shortened(re.sub(r"( \(\d+\))+$", "", file.stem)))


def _copy(photo: Path, target: Path, scratch: Path) -> None:
    copy = Path(shutil.copyfile(photo, scratch / "copy"))  # so that a kill leaves no half of a photo
    os.utime(copy, ns=(photo.stat().st_atime_ns, photo.stat().st_mtime_ns))
    target.parent.mkdir(exist_ok=True)
    target.touch(exist_ok=False)
    copy.replace(target)


def _earlier_copies(photos: Sequence[tuple[Path, str]], folder: Path) -> tuple[Keys, Keys]:
    """The keys of the files that are there, and of the photos. Only those of one size could be the same."""
    files = {file: file.stat().st_size for file in folder.glob("[!.]*/*") if file.is_file()}
    sizes = set(files.values())
    keys = {photo: content_key(photo) for photo, _ in photos if photo.stat().st_size in sizes}
    sizes = {photo.stat().st_size for photo in keys}
    return {file: content_key(file) for file, size in files.items() if size in sizes}, keys


def _stale_copies(photos: Sequence[tuple[Path, str]], copies: Keys, keys: Keys) -> list[Path]:
    """Those under another label than their photo has now."""
    homes: dict[str, set[str]] = {}
    for photo, name in photos:
        if photo in keys and photo.stat().st_size:
            homes.setdefault(keys[photo], set()).add(folded(name))
    return [
        file for file, key in copies.items() if key in homes and folded(file.parent.name) not in homes[key]
    ]


def _shortened(name: str) -> str:
    return name.encode("utf-8", "replace")[:LONGEST].decode("utf-8", "ignore")
