"""A dataset by name or path, as three splits that share no class."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from fslkit.data.benchmarks.cards import Card, Files, Splits, load_card
from fslkit.data.benchmarks.copies import described_copy
from fslkit.data.benchmarks.install import dataset_folder, install, is_present
from fslkit.data.benchmarks.layouts import find_boxes, find_pictures
from fslkit.data.benchmarks.names import check_dataset, dataset_names
from fslkit.data.benchmarks.wording import in_words
from fslkit.data.fingerprints import checksums, distinct
from fslkit.data.imageset import ImageSet, Preparation, with_turned
from fslkit.data.notes import say
from fslkit.data.own import own_pictures
from fslkit.data.own_split import own_split
from fslkit.data.reading.images import Reader
from fslkit.data.reading.memory import Stored
from fslkit.errors import FslkitError, check_name
from fslkit.profiles import PROFILES, Profile, get_profile


@dataclass(frozen=True, repr=False)
class Dataset:
    name: str
    profile: Profile
    files: Mapping[str, Sequence[Stored]]
    splits: Splits
    query: int = 15
    partial: bool = False
    unconfirmed: Sequence[str] = ()
    prepare: Preparation = field(default_factory=Preparation)
    framing: str = "crop"  # these four are passed on to each ImageSet
    flips: bool = True
    recipe: Mapping[str, Any] = field(default_factory=dict)
    wording: Callable[[str], str] = str
    quarter_turns: bool = False  # does each quarter turn of a class count as a new class?
    held_out: bool = False  # leave out of a split any picture that a later split has too
    copy: str = ""  # words on which copy of a benchmark this is
    usual_classes: Mapping[str, Splits] = field(default_factory=dict)  # see `ImageSet` for these two
    own_split: Splits | None = None

    def __post_init__(self) -> None:
        check_name("framing", self.framing, ["crop", "whole"])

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

    def _later_checksums(self, split: str) -> set[str]:
        """Those of the test pictures for "val", and of the validation pictures too for "train"."""
        if split == "test" or not self.held_out:
            return set()
        return self._test_checksums | (self._every_checksum("val") if split == "train" else set())

    @cached_property
    def _test_checksums(self) -> set[str]:
        return self._every_checksum("test")

    def _every_checksum(self, split: str) -> set[str]:
        """Also of the pictures that this profile leaves out, since a run can be tested at another."""
        return {checksum for name in self.splits[split] for checksum in checksums(self.files.get(name, []))}

    def _images(self, split: str) -> ImageSet:
        profile = self.profile
        present = [name for name in self.splits[split] if name in self.files]
        classes = present[: profile.classes]
        per_class = max(profile.per_class, profile.images // max(1, len(classes))) if profile.images else None
        files, taken = {name: self.files[name] for name in classes}, self._later_checksums(split)
        paths, labels, sums = distinct(files, per_class, taken)
        cut = per_class is not None and any(len(own) > per_class for own in files.values())
        images = ImageSet(
            dataset=self.name,
            split=split,
            profile=profile,
            query=min(profile.query or self.query, self.query),
            partial=self.partial,
            confirmed=split not in self.unconfirmed,
            prepare=self.prepare,
            classes=classes,
            paths=paths,
            labels=labels,
            checksums=sums,
            framing=self.framing,
            flips=self.flips,
            recipe=self.recipe,
            wording=self.wording,
            copy=self.copy,
            thinned=cut or classes != present,
            usual_classes=self.usual_classes,
            own_split=self.own_split,
        )
        # A profile that keeps only a few classes gets different characters, and not one character's turns.
        return images.with_quarter_turns() if self.quarter_turns and not profile.classes else images


def load_dataset(
    name: Any = "auto",
    profile: str = "quick",
    bands: Sequence[int] = (),
    limits: Sequence[float] = (),
    framing: str | None = None,
    split: str | Path | Mapping[str, Any] | None = None,
) -> Dataset:
    """A benchmark (downloaded if missing), `airfields`, `glyphs`, `auto`, or your own pictures.

    Your own are a folder of class folders, a torch Dataset of (picture, label), or a pair (images, labels).
    `bands` and `limits` are for your own multi-band, 16-bit or float files: see `Reader`.
    `framing` is "whole", the default for your own pictures, or "crop", as most benchmarks' papers have it.
    `split` has your own lists of classes under train, val and test: a dictionary, or a JSON or TOML file.
    """
    budget = get_profile(profile)
    if isinstance(name, str | Path):
        check_dataset(name)
    if not (isinstance(name, str) and name in dataset_names()):
        data = _own(name, budget, bands, limits)
    elif bands or limits:
        raise FslkitError(f"--bands and --range are for a folder of your own, not for {name}.")
    else:
        data = _named(choose_dataset() if name == "auto" else name, budget)
    present = {part: [one for one in own if one in data.files] for part, own in data.splits.items()}
    data = replace(data, usual_classes=classes_by_profile(present, data.quarter_turns))
    if split is not None:
        lists = own_split(split, data.files)
        data = replace(data, splits=lists, own_split=lists, unconfirmed=())
    return data if framing is None else replace(data, framing=framing)


def classes_by_profile(splits: Splits, quarter_turns: bool) -> dict[str, Splits]:
    """The classes that each profile has in each split."""

    def at(profile: Profile, classes: list[str]) -> list[str]:
        return with_turned(classes) if quarter_turns and not profile.classes else classes[: profile.classes]

    return {name: {split: at(one, own) for split, own in splits.items()} for name, one in PROFILES.items()}


def _named(name: str, budget: Profile) -> Dataset:
    from fslkit.data.drawn import airfields, glyphs, keeping  # they take a moment to load

    if name == "airfields":
        exact = Preparation(Reader(exact=True))
        return Dataset(name, budget, keeping.draw_airfields(), airfields.SPLITS, prepare=exact)
    if name == "glyphs":
        return _by_card(
            name, budget, keeping.draw_glyphs(), replace(load_card("omniglot"), splits=glyphs.SPLITS)
        )
    card = load_card(name)
    if not is_present(card.name):
        install(card)
    found, notes = find_pictures(card, dataset_folder(card.name))
    files = {label: [path for path in paths if path.stem not in card.skip] for label, paths in found.items()}
    boxes = find_boxes(card, files, notes)
    if card.crop and not boxes:
        raise FslkitError(f"{name} needs {' and '.join(card.annotations)} in {dataset_folder(card.name)}.")
    data = _by_card(name, budget, files, card)
    lacking = sum(map(len, found.values())) < card.images
    copy = described_copy(dataset_folder(card.name))
    return replace(data, partial=lacking, copy=copy, prepare=replace(data.prepare, boxes=boxes))


def _by_card(name: str, budget: Profile, files: Files, card: Card) -> Dataset:
    """These files, under the protocol that a card describes."""
    return Dataset(
        name,
        budget,
        files,
        card.splits,
        card.query,
        unconfirmed=card.unconfirmed,
        prepare=Preparation(Reader(exact=True), crop=card.crop, size=card.size if card.size < 224 else 0),
        framing=card.framing,
        flips=card.flips,
        recipe=card.recipe,
        wording=partial(in_words, card),
        quarter_turns=card.quarter_turns,
    )


def _own(source: Any, budget: Profile, bands: Sequence[int], limits: Sequence[float]) -> Dataset:
    name, files, splits, reader = own_pictures(source, Reader(tuple(bands), tuple(limits)))
    if not splits["train"]:
        say(f"{name} has no training classes, so it suits only the frozen models.")
    smallest = min(map(len, files.values()))
    query = max(1, min(15, (smallest - 4) // 2))  # room for five shots, where the classes are small
    prepare = Preparation(reader, limits_chosen=len(limits) > 0)
    return Dataset(name, budget, files, splits, query, prepare=prepare, framing="whole", held_out=True)


def choose_dataset(real: str = "ucmerced") -> str:
    """What `auto` means: `real` if it is present, or else its drawn stand-in. It downloads nothing."""
    card = load_card(real)
    if is_present(card.name):
        print(f"Dataset: {card.title}, found in the data folder.")
        return real
    stand_in = "glyphs" if real == "omniglot" else "airfields"
    print(f"Dataset: {stand_in}, which is drawn, since {card.title} is not in the data folder. {card.source}")
    return stand_in
