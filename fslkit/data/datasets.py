"""A dataset by name or path, as three splits that share no class."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock
from tqdm.auto import tqdm

from fslkit.data import airfields
from fslkit.data.cards import card_names, find_pictures, load_card
from fslkit.data.folders import Files, Splits, class_folders, scan_dataset
from fslkit.data.imageset import ImageSet, distinct
from fslkit.data.install import install, is_present
from fslkit.errors import check_name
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
        found = distinct({name: self.files[name] for name in classes}, per_class)
        return ImageSet(self.name, split, profile, profile.query or self.query, self.partial, classes, *found)


def load_dataset(name: str | Path = "auto", profile: str = "quick") -> Dataset:
    """A benchmark (downloaded if missing), `airfields`, `auto`, or a folder with a subfolder per class."""
    budget = get_profile(profile)
    if name == "auto":
        name = choose_dataset()
    if name == "airfields":
        return Dataset("airfields", budget, class_folders(draw_airfields() / "images"), airfields.SPLITS)
    if name not in card_names() and str(name) and (folder := Path(name).expanduser()).is_dir():
        return Dataset(f"folder:{folder.resolve().name}", budget, *scan_dataset(folder.resolve()))
    check_name("dataset or folder", str(name), ["auto", "airfields", *card_names()])
    card = load_card(str(name))
    if not is_present(card.name):
        install(card)
    found = find_pictures(card, data_dir() / card.name)
    partial = sum(map(len, found.values())) < card.images
    files = {label: [path for path in paths if path.stem not in card.skip] for label, paths in found.items()}
    return Dataset(card.name, budget, files, card.splits, card.query, partial)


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
