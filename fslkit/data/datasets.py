"""A dataset by name or path, as three splits that share no class."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from filelock import FileLock
from tqdm.auto import tqdm

from fslkit.data import airfields
from fslkit.data.cards import benchmark_names, load_card
from fslkit.data.fingerprints import distinct
from fslkit.data.folders import Files, Splits, class_folders, scan_dataset
from fslkit.data.images import Reader
from fslkit.data.imageset import ImageSet, Preparation
from fslkit.data.install import install, is_present
from fslkit.data.layouts import find_boxes, find_pictures
from fslkit.errors import FslkitError, check_name
from fslkit.profiles import Profile, get_profile
from fslkit.storage import atomic, cache_dir, data_dir


@dataclass(frozen=True, repr=False)
class Dataset:
    name: str
    profile: Profile
    files: Files
    splits: Splits
    query: int = 15
    partial: bool = False
    unconfirmed: Sequence[str] = ()
    prepare: Preparation = field(default_factory=Preparation)

    def __repr__(self) -> str:
        return "\n".join(map(repr, (self.train, self.val, self.test)))

    @cached_property
    def train(self) -> ImageSet:
        return self._images("train")

    @cached_property
    def val(self) -> ImageSet:
        return self._images("val")

    @cached_property
    def test(self) -> ImageSet:
        return self._images("test")

    def _images(self, split: str) -> ImageSet:
        profile = self.profile
        classes = [name for name in self.splits[split] if name in self.files][: profile.classes]
        per_class = max(profile.per_class, profile.images // max(1, len(classes))) if profile.images else None
        paths, labels, fingerprint = distinct({name: self.files[name] for name in classes}, per_class)
        facts = (self.name, split, profile, min(profile.query or self.query, self.query))
        found = (classes, paths, labels, self.prepare.mark(fingerprint, paths))
        return ImageSet(*facts, self.partial, split not in self.unconfirmed, self.prepare, *found)


def load_dataset(
    name: str | Path = "auto", profile: str = "quick", bands: Sequence[int] = (), limits: Sequence[float] = ()
) -> Dataset:
    """A benchmark (downloaded if missing), `airfields`, `auto`, or a folder with a subfolder per class.

    `bands` and `limits` are for a folder of multi-band, 16-bit or float pictures: see `Reader`.
    """
    budget, reader = get_profile(profile), Reader(tuple(bands), tuple(limits))
    names = ["auto", "airfields", *benchmark_names()]
    if name not in names and str(name) and (folder := Path(name).expanduser()).is_dir():
        return _own_folder(folder.resolve(), budget, reader)
    check_name("dataset or folder", str(name), names)
    if bands or limits:
        raise FslkitError(f"--bands and --range are for a folder of your own, not for {name}.")
    name = choose_dataset() if name == "auto" else str(name)
    if name == "airfields":
        return Dataset(name, budget, class_folders(draw_airfields() / "images"), airfields.SPLITS)
    return _benchmark(name, budget)


def _benchmark(name: str, budget: Profile) -> Dataset:
    card = load_card(name)
    if not is_present(card.name):
        install(card)
    found, notes = find_pictures(card, data_dir() / card.name)
    partial = sum(map(len, found.values())) < card.images
    files = {label: [path for path in paths if path.stem not in card.skip] for label, paths in found.items()}
    boxes = find_boxes(card, files, notes)
    if card.crop and not boxes:
        raise FslkitError(f"{name} needs {' and '.join(card.annotations)} in {data_dir() / card.name}.")
    prepare = Preparation(boxes=boxes, crop=card.crop, size=card.size if card.size < 224 else 0)
    return Dataset(name, budget, files, card.splits, card.query, partial, card.unconfirmed, prepare)


def _own_folder(folder: Path, budget: Profile, reader: Reader) -> Dataset:
    files, splits = scan_dataset(folder)
    if not splits["train"]:
        print(f"{folder.name} has no training classes, so it suits only the frozen models.")
    reader = reader.fitted(path for name in splits["train"] or files for path in files[name][:5])
    smallest = min(map(len, files.values()))
    query = max(1, min(15, (smallest - 4) // 2))  # room for five shots, where the classes are small
    return Dataset(f"folder:{folder.name}", budget, files, splits, query, prepare=Preparation(reader))


def choose_dataset() -> str:
    """What `auto` means here. It says which, and downloads nothing."""
    if is_present("ucmerced"):
        print("Dataset: UC Merced (Yang and Newsam 2010), found in the data folder.")
        return "ucmerced"
    print("Dataset: the built-in airfields. For real aerial images, run `fslkit data ucmerced` first.")
    return "airfields"


def draw_airfields() -> Path:
    """The folder of `airfields`, with images/ and masks/. The first call draws it into the cache."""
    target = cache_dir() / f"airfields-{airfields.VERSION}"
    if target.is_dir():
        return target
    with FileLock(target.with_suffix(".lock")):
        if not target.is_dir():
            with atomic(target) as folder:
                classes = [name for split in airfields.SPLITS.values() for name in split]
                for name in tqdm(classes, "drawing airfields", leave=False):
                    (folder / "images" / name).mkdir(parents=True)
                    (folder / "masks" / name).mkdir(parents=True)
                    for index in range(airfields.IMAGES_PER_CLASS):
                        picture, mask = airfields.draw(name, index)
                        picture.save(folder / "images" / name / f"{index:02}.jpg", quality=95)
                        mask.save(folder / "masks" / name / f"{index:02}.png")
    return target
